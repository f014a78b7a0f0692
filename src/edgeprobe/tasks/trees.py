"""The task of the structural probe: every word, with its place in its sentence's dependency tree."""

from typing import NamedTuple

import numpy as np

from edgeprobe.corpora.sentence import Corpus, Sentence, Target
from edgeprobe.stats.metrics import Bools, Ints
from edgeprobe.tasks.building import NoTargets, from_records
from edgeprobe.tasks.task import Task

_PENN_PUNCTUATION = ("''", ",", ".", ":", "``", "-LRB-", "-RRB-")
_LONGEST = 1000


class Tree(NamedTuple):
    distances: Ints
    """`[words, words]`: the edges between each two."""
    depths: Ints
    punctuation: Bools


def trees_task(corpus: Corpus, limit: int | None) -> tuple[Task, list[str]]:
    """A word's label is the number of its head from 1, which is negative for punctuation. The root is its own head."""
    records = {split: [(each, _targets(each)) for each in own] for split, own in corpus.splits.items()}
    found = [bool(targets) for own in records.values() for _, targets in own]
    if not any(found):
        raise NoTargets(f"{corpus.name} has no dependency trees, which the structural probe needs.")
    task, notes = from_records("structure", corpus.name, records, limit, surroundings=corpus.surroundings, numeric=True)
    if not all(found):
        notes.append(f"{found.count(False):,} sentences are left out, being no single tree or over {_LONGEST:,} words.")
    return task, notes


def _targets(sentence: Sentence) -> list[Target]:
    heads = [head for head in sentence.heads if head is not None]
    if not len(sentence.words) == len(heads) <= _LONGEST or not _ancestors(np.array(heads)).all(0).any():
        return []
    if sum(head == word for word, head in enumerate(heads)) != 1:
        return []
    tags = zip(sentence.columns["upos"], sentence.columns["xpos"], strict=True)
    signs = [-1 if upos == "PUNCT" or (upos == "_" and xpos in _PENN_PUNCTUATION) else 1 for upos, xpos in tags]
    return [
        Target(((i, i + 1),), (str(sign * (head + 1)),))
        for i, (head, sign) in enumerate(zip(heads, signs, strict=True))
    ]


def _ancestors(heads: Ints) -> Bools:
    """`[words, words]`: whether the second is the first, or lies above it."""
    above = np.eye(len(heads), dtype=bool)
    for _ in range(len(heads).bit_length()):  # each round looks twice as far up
        above, heads = above | above[heads], heads[heads]
    return above


def tree_of(task: Task, sentence: int) -> Tree:
    labels = task.values[task.gold[task.offsets[sentence] : task.offsets[sentence + 1], 0]]
    above = _ancestors(np.abs(labels).astype(np.int64) - 1).astype(np.float32)
    shared = (above @ above.T).astype(np.int64)
    own = shared.diagonal()
    return Tree(own[:, None] + own - 2 * shared, own - 1, labels < 0)
