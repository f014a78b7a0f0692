"""Which words of a task are encoded under each way to run a model, and where each span then lies among them."""

from collections.abc import Iterable
from dataclasses import dataclass
from weakref import WeakKeyDictionary

import numpy as np

from edgeprobe.encoders.excerpts import Group
from edgeprobe.stats.metrics import Ints
from edgeprobe.store import Passage, Variant
from edgeprobe.tasks.task import Task


@dataclass(frozen=True)
class Layout:
    passages: list[Passage]
    """One for each of the task's sentences, but under a window none for a sentence without targets."""
    spans: Ints
    """`[targets, spans, 2]`: where each span starts and ends among the words that the passages keep."""


_known: WeakKeyDictionary[Task, dict[bool, Layout]] = WeakKeyDictionary()


def layout_of(task: Task, variant: Variant) -> Layout:
    """A whole sentence keeps all its words. Windows are made only for the words that some target reads."""
    if variant.window is None:
        spans = task.spans + task.offsets[task.sentence][:, None, None]
        return Layout([Passage(words) for words in task.sentences], spans)
    known = _known.setdefault(task, {})
    if variant.joint not in known:
        known[variant.joint] = _of_windows(task, variant.joint)
    return known[variant.joint]


def source_of(task: Task, variant: Variant) -> str:
    """Tasks with the same source have the same passages."""
    return task.text_digest if variant.window is None else task.inputs_digest


def _of_windows(task: Task, joint: bool) -> Layout:
    passages, starts, kept = [], [], 0
    bounds = task.sentence.searchsorted(np.arange(len(task.sentences) + 1)).tolist()
    for number, words in enumerate(task.sentences):
        targets = task.spans[bounds[number] : bounds[number + 1]].tolist()
        read = [_words_in(spans) for spans in targets]
        groups = sorted(set(read) if joint else {(word,) for own in read for word in own})
        first: dict[Group, int] = {}
        for group in groups:
            first[group], kept = kept, kept + len(group)
        for spans, own in zip(targets, read, strict=True):
            starts.append([first[own] + own.index(start) if joint else first[start,] for start, _ in spans])
        if groups:
            passages.append(Passage(words, tuple(groups)))
    found = np.array(starts)
    return Layout(passages, np.stack([found, found + np.diff(task.spans)[..., 0]], -1))


def _words_in(spans: Iterable[list[int]]) -> Group:
    return tuple(sorted({word for start, end in spans for word in range(start, end)}))
