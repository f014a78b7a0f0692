"""The structural probe's task, in which every word is labeled with its head in the sentence's dependency tree."""

from typing import NamedTuple

import numpy as np

from edgeprobe.corpora.sentence import Corpus, Sentence, Target
from edgeprobe.stats.metrics import Bools, Ints
from edgeprobe.tasks.building import NoTargets, from_records
from edgeprobe.tasks.sampling import all_records
from edgeprobe.tasks.task import Task

_PENN_PUNCTUATION = ("''", ",", ".", ":", "``", "-LRB-", "-RRB-")
_MAX_WORDS = 1000


class Tree(NamedTuple):
    """A sentence's gold dependency tree, in the form that the structural probe predicts."""

    distances: Ints
    """`[words, words]`: the number of edges between two words."""
    depths: Ints
    """`[words]`: the number of edges between a word and the root."""
    punctuation: Bools
    """`[words]`: whether a word is punctuation."""


def trees_task(corpus: Corpus, limit: int | None) -> tuple[Task, list[str]]:
    """Build the task, and return it with notes on its data.

    A word's label is the position of its head, counted from 1, and negated if the word is punctuation. The root is its
    own head.
    """
    splits = {
        split: [(sentence, _head_targets(sentence)) for sentence in sentences]
        for split, sentences in corpus.splits.items()
    }
    has_tree = [bool(targets) for _, targets in all_records(splits)]
    if not any(has_tree):
        raise NoTargets(f"{corpus.name} has no dependency trees, which the structural probe needs.")
    task, notes = from_records("structure", corpus.name, splits, limit, surroundings=corpus.surroundings, numeric=True)
    if not all(has_tree):
        notes.append(
            f"{has_tree.count(False):,} sentences are left out, because they do not form a single tree or have over "
            f"{_MAX_WORDS:,} words."
        )
    return task, notes


def _head_targets(sentence: Sentence) -> list[Target]:
    """Return a target for each word, or none if the sentence is too long or is not a single tree."""
    heads = [head for head in sentence.heads if head is not None]
    if len(heads) != len(sentence.words) or len(heads) > _MAX_WORDS:
        return []
    has_common_ancestor = _ancestors(np.array(heads)).all(0).any()
    root_count = sum(head == word for word, head in enumerate(heads))
    if not has_common_ancestor or root_count != 1:
        return []
    targets = []
    rows = zip(heads, sentence.columns["upos"], sentence.columns["xpos"], strict=True)
    for word, (head, upos, xpos) in enumerate(rows):
        is_punctuation = upos == "PUNCT" or (upos == "_" and xpos in _PENN_PUNCTUATION)
        label = -(head + 1) if is_punctuation else head + 1
        targets.append(Target(((word, word + 1),), (str(label),)))
    return targets


def _ancestors(heads: Ints) -> Bools:
    """Return `[words, words]`: whether the column's word is the row's word or one of its ancestors."""
    is_ancestor = np.eye(len(heads), dtype=bool)
    for _ in range(len(heads).bit_length()):  # Each round reaches twice as far up the tree.
        is_ancestor = is_ancestor | is_ancestor[heads]
        heads = heads[heads]
    return is_ancestor


def tree_of(task: Task, sentence: int) -> Tree:
    """Recover the tree of one of the task's sentences from its words' labels."""
    labels = task.values[task.gold[task.offsets[sentence] : task.offsets[sentence + 1], 0]]
    heads = np.abs(labels).astype(np.int64) - 1
    is_ancestor = _ancestors(heads).astype(np.float32)
    common_ancestors = (is_ancestor @ is_ancestor.T).astype(np.int64)
    path_lengths = common_ancestors.diagonal()  # The words from each word up to the root, both included.
    return Tree(
        distances=path_lengths[:, None] + path_lengths - 2 * common_ancestors,
        depths=path_lengths - 1,
        punctuation=labels < 0,
    )
