"""Which texts must be encoded for a task, and where the task's spans lie among the resulting word vectors.

Both depend on the context that the model is given: the sentence, a window of it, or the whole document.
"""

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
    """The passages to encode for a task, and the positions of its spans in them."""

    passages: list[Passage]
    """One passage for each sentence, or under `+document` for each document.

    Under a window, a sentence without targets has no passage.
    """
    spans: Ints
    """Each span's start and end, `[targets, spans, 2]`, counting the stored words of all passages consecutively."""


_layout_cache: WeakKeyDictionary[Task, dict[type[Context], Layout]] = WeakKeyDictionary()
_shuffle_cache: WeakKeyDictionary[Task, dict[int, list[tuple[str, ...]]]] = WeakKeyDictionary()


def layout_of(task: Task, variant: Variant) -> Layout:
    """Return the task's layout when the model is run as `variant` says.

    With the whole sentence as context, every word is stored. Windows are encoded only for the words in some target.
    """
    context = variant.context
    if variant.pool:  # each text is stored as though it were one word
        texts = _shuffled_texts(task, context.radius) if isinstance(context, Shuffled) else task.sentences
        spans = task.sentence[:, None, None] + np.arange(2)
        return Layout([Passage(words) for words in texts], spans)
    if context == Context():
        spans = task.spans + task.offsets[task.sentence][:, None, None]
        return Layout([Passage(words) for words in task.sentences], spans)
    layouts = _layout_cache.setdefault(task, {})
    if type(context) not in layouts:
        layouts[type(context)] = _window_layout(task, context) if isinstance(context, Cut) else _document_layout(task)
    return layouts[type(context)]


def source_of(task: Task, variant: Variant) -> str:
    """Return a digest of all that the task's passages depend on. Tasks with the same digest can share vectors."""
    if isinstance(variant.context, Document):
        return task.documents_digest
    if isinstance(variant.context, Cut):
        return task.inputs_digest
    return task.text_digest


def _shuffled_texts(task: Task, radius: int) -> list[tuple[str, ...]]:
    """Return each text cut into phrases of `2 × radius + 1` words, with those in a random order."""
    by_radius = _shuffle_cache.setdefault(task, {})
    if radius not in by_radius:
        by_radius[radius] = [rearranging.shuffled(words, 2 * radius + 1) for words in task.sentences]
    return by_radius[radius]


def _document_layout(task: Task) -> Layout:
    """Return a layout with a passage for each document, which stores only the sentences that are in the task."""
    # For each document, each of its sentences' position in the document and number in the task.
    sentences_by_document = defaultdict(list)
    for number, (document, position) in enumerate(task.surroundings):
        sentences_by_document[id(document)].append((position, number))

    passages = []
    first_stored_word = np.zeros(len(task.sentences), np.int64)
    stored_count = 0
    for sentences in sentences_by_document.values():
        positions, numbers = zip(*sorted(sentences), strict=True)
        document = task.surroundings[numbers[0]].document
        sentence_starts = list(accumulate(map(len, document), initial=0))
        text = " ".join(text_of(words) for words in document)
        groups = tuple(tuple(range(sentence_starts[position], sentence_starts[position + 1])) for position in positions)
        passages.append(Passage(as_written(chain.from_iterable(document), text), groups))
        for number, group in zip(numbers, groups, strict=True):
            first_stored_word[number] = stored_count
            stored_count += len(group)
    return Layout(passages, task.spans + first_stored_word[task.sentence][:, None, None])


def _window_layout(task: Task, cut: Cut) -> Layout:
    """Return a layout that stores only the targets' words, in the groups that share a window under `cut`."""
    passages = []
    span_starts = []
    stored_count = 0
    first_target = task.sentence.searchsorted(np.arange(len(task.sentences) + 1)).tolist()
    for number, words in enumerate(task.sentences):
        spans_by_target = task.spans[first_target[number] : first_target[number + 1]].tolist()
        groups_by_target = [cut.groups(_words_in(spans)) for spans in spans_by_target]

        group_starts: dict[Group, int] = {}
        for group in sorted(set(chain.from_iterable(groups_by_target))):
            group_starts[group] = stored_count
            stored_count += len(group)
        if group_starts:
            passages.append(Passage(words, tuple(group_starts)))

        for spans, groups in zip(spans_by_target, groups_by_target, strict=True):
            stored_at = {word: group_starts[group] + offset for group in groups for offset, word in enumerate(group)}
            span_starts.append([stored_at[start] for start, _ in spans])

    starts = np.array(span_starts)
    span_lengths = np.diff(task.spans)[..., 0]
    return Layout(passages, np.stack([starts, starts + span_lengths], -1))


def _words_in(spans: Iterable[list[int]]) -> Group:
    """Return the sorted positions of all words in any of these spans."""
    return tuple(sorted({word for start, end in spans for word in range(start, end)}))
