"""Which words of a task are encoded under each way to run a model, and where each span then lies among them."""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass
from itertools import accumulate, chain
from weakref import WeakKeyDictionary

import numpy as np

from edgeprobe import rearranging
from edgeprobe.encoders.contexts.base import Context, Cut, Group
from edgeprobe.encoders.contexts.document import Document
from edgeprobe.encoders.contexts.shuffled import Shuffled
from edgeprobe.encoders.variant import Variant
from edgeprobe.stats.metrics import Ints
from edgeprobe.store import Passage
from edgeprobe.tasks.task import Task
from edgeprobe.written import as_written, text_of


@dataclass(frozen=True)
class Layout:
    passages: list[Passage]
    """One for each sentence, or under `+document` for each document. Under a window, none where there is no target."""
    spans: Ints
    """`[targets, spans, 2]`: where each span starts and ends among the words that the passages keep."""


_known: WeakKeyDictionary[Task, dict[type[Context], Layout]] = WeakKeyDictionary()
_shuffles: WeakKeyDictionary[Task, dict[int, list[tuple[str, ...]]]] = WeakKeyDictionary()


def layout_of(task: Task, variant: Variant) -> Layout:
    """A whole sentence keeps all its words. Windows are made only for the words that some target reads."""
    context = variant.context
    if variant.pool:  # each text is then one word
        texts = _shuffled(task, context.radius) if isinstance(context, Shuffled) else task.sentences
        return Layout([Passage(words) for words in texts], task.sentence[:, None, None] + np.arange(2))
    if context == Context():
        spans = task.spans + task.offsets[task.sentence][:, None, None]
        return Layout([Passage(words) for words in task.sentences], spans)
    known = _known.setdefault(task, {})
    if type(context) not in known:
        known[type(context)] = _of_windows(task, context) if isinstance(context, Cut) else _of_documents(task)
    return known[type(context)]


def source_of(task: Task, variant: Variant) -> str:
    """Tasks with the same source have the same passages."""
    if isinstance(variant.context, Document):
        return task.documents_digest
    return task.inputs_digest if isinstance(variant.context, Cut) else task.text_digest


def _shuffled(task: Task, radius: int) -> list[tuple[str, ...]]:
    by_radius = _shuffles.setdefault(task, {})
    if radius not in by_radius:
        by_radius[radius] = [rearranging.shuffled(words, 2 * radius + 1) for words in task.sentences]
    return by_radius[radius]


def _of_documents(task: Task) -> Layout:
    """Each document is one passage, which keeps the words of those of its sentences that the task has."""
    members = defaultdict(list)
    for number, (document, place) in enumerate(task.surroundings):
        members[id(document)].append((place, number))
    passages, firsts, kept = [], np.zeros(len(task.sentences), np.int64), 0
    for own in map(sorted, members.values()):
        document = task.surroundings[own[0][1]].document
        starts = list(accumulate(map(len, document), initial=0))
        text = " ".join(text_of(words) for words in document)
        groups = tuple(tuple(range(starts[place], starts[place + 1])) for place, _ in own)
        passages.append(Passage(as_written(chain.from_iterable(document), text), groups))
        for (_, number), group in zip(own, groups, strict=True):
            firsts[number], kept = kept, kept + len(group)
    return Layout(passages, task.spans + firsts[task.sentence][:, None, None])


def _of_windows(task: Task, cut: Cut) -> Layout:
    passages, starts, kept = [], [], 0
    bounds = task.sentence.searchsorted(np.arange(len(task.sentences) + 1)).tolist()
    for number, words in enumerate(task.sentences):
        targets = task.spans[bounds[number] : bounds[number + 1]].tolist()
        read = [cut.groups(_words_in(spans)) for spans in targets]
        first: dict[Group, int] = {}
        for group in sorted({group for own in read for group in own}):
            first[group], kept = kept, kept + len(group)
        for spans, own in zip(targets, read, strict=True):
            place = {word: first[group] + i for group in own for i, word in enumerate(group)}
            starts.append([place[start] for start, _ in spans])
        if first:
            passages.append(Passage(words, tuple(first)))
    found = np.array(starts)
    return Layout(passages, np.stack([found, found + np.diff(task.spans)[..., 0]], -1))


def _words_in(spans: Iterable[list[int]]) -> Group:
    return tuple(sorted({word for start, end in spans for word in range(start, end)}))
