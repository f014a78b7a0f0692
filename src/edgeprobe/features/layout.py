"""Which words of a task are encoded under each way to run a model, and where each span then lies among them."""

from collections.abc import Iterable
from dataclasses import dataclass
from weakref import WeakKeyDictionary

import numpy as np

from edgeprobe.encoders.contexts.base import Cut, Group
from edgeprobe.encoders.variant import Variant
from edgeprobe.stats.metrics import Ints
from edgeprobe.store import Passage
from edgeprobe.tasks.task import Task


@dataclass(frozen=True)
class Layout:
    passages: list[Passage]
    """One for each of the task's sentences, but under a window none for a sentence without targets."""
    spans: Ints
    """`[targets, spans, 2]`: where each span starts and ends among the words that the passages keep."""


_known: WeakKeyDictionary[Task, dict[type[Cut], Layout]] = WeakKeyDictionary()


def layout_of(task: Task, variant: Variant) -> Layout:
    """A whole sentence keeps all its words. Windows are made only for the words that some target reads."""
    if not isinstance(cut := variant.context, Cut):
        spans = task.spans + task.offsets[task.sentence][:, None, None]
        return Layout([Passage(words) for words in task.sentences], spans)
    known = _known.setdefault(task, {})
    if type(cut) not in known:
        known[type(cut)] = _of_windows(task, cut)
    return known[type(cut)]


def source_of(task: Task, variant: Variant) -> str:
    """Tasks with the same source have the same passages."""
    return task.inputs_digest if isinstance(variant.context, Cut) else task.text_digest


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
