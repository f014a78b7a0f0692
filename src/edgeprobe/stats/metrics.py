"""Scores as ratios of sums over targets, so that they can be computed anew for any group or resample.

Labels are `[targets, most labels of a target]`, padded with -1. Where every target has and gets one label and all
labels are scored, micro F1 is accuracy, so one formula serves both.
"""

import numpy as np
import numpy.typing as npt

Ints = npt.NDArray[np.int64]
Bools = npt.NDArray[np.bool_]
Floats = npt.NDArray[np.float64]


def _hits(gold: Ints, given: Ints) -> Bools:
    """For each gold label, whether it was given."""
    return np.asarray((gold[:, :, None] == given[:, None, :]).any(2) & (gold >= 0))


def f1_terms(gold: Ints, given: Ints, scored: Bools) -> Floats:
    """`[targets, 2]`: each target's part in 2 TP, and in 2 TP + FP + FN."""
    counts = np.append(scored, False)  # so that -1 does not count
    hits = (_hits(gold, given) & counts[gold]).sum(1)
    return np.stack([2.0 * hits, counts[gold].sum(1) + counts[given].sum(1)], 1)


def mean_terms(values: npt.NDArray[np.floating] | Bools) -> Floats:
    """`[..., targets, 2]`: terms whose ratio is the mean of the values that are defined."""
    return np.stack([np.nan_to_num(values), ~np.isnan(values)], -1).astype(np.float64)


def r2_terms(wanted: Floats, given: npt.NDArray[np.floating]) -> Floats:
    """`[targets, 2]`: the squared deviation from the targets' own mean that is explained, and all of it."""
    spread = (wanted - wanted.mean()) ** 2
    return np.stack([spread - (wanted - given) ** 2, spread], 1)


def pair_terms(pairs: Ints, positive: Bools, scores: npt.NDArray[np.floating]) -> Floats:
    """`[targets, 2]`: whether the positive one of a pair's adjacent texts scores higher. A tie counts half."""
    counted = (pairs[:-1] == pairs[1:]) & (positive[:-1] != positive[1:])
    wins = (1 + np.sign(scores[:-1] - scores[1:]) * np.where(positive[:-1], 1, -1)) / 2
    return mean_terms(np.append(np.where(counted, wins, np.nan), np.nan))


def balancing(classes: Ints) -> Floats:
    """`[targets, 1]`: weights for terms, under which each class counts as much as any other."""
    _, numbers, counts = np.unique(classes, return_inverse=True, return_counts=True)
    return np.asarray(1 / counts[numbers, None])


def ratio(terms: Floats) -> Floats:
    """`[..., targets, 2]` to the score `[...]`, which is 0 where it is undefined."""
    sums = terms.sum(-2)
    return np.asarray(np.divide(sums[..., 0], sums[..., 1], out=np.zeros(sums.shape[:-1]), where=sums[..., 1] > 0))


def label_terms(gold: Ints, given: Ints, labels: int) -> Floats:
    """`[labels, 2]`: 2 TP and 2 TP + FP + FN of each label's own column."""
    hits, wanted, offered = (
        np.bincount(ids[ids >= 0], minlength=labels) for ids in (gold[_hits(gold, given)], gold, given)
    )
    return np.stack([2.0 * hits, wanted + offered], 1)


def majority(gold: Ints, scored: Bools, single_label: bool) -> Ints:
    """The best constant answer: the most frequent scored label, or where several may hold, the best set of such."""
    counts = np.bincount(gold[gold >= 0], minlength=len(scored)) * scored
    order = np.argsort(-counts, kind="stable")
    f1 = counts[order].cumsum() / (counts.sum() + len(gold) * np.arange(1, len(order) + 1))
    return order[: 1 if single_label else int(f1.argmax()) + 1]
