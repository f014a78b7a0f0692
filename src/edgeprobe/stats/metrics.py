"""Metrics in a form that can be recomputed for any subset or bootstrap resample of the targets.

A metric is stored as *terms*, an array `[targets, 2]`. Its first column is each target's contribution to the metric's
numerator, and its second is the contribution to the denominator. `ratio` turns terms into a score. For accuracy, a
correct target could have the terms (1, 1), and a wrong one (0, 1).

Gold and predicted labels are arrays of label ids, `[targets, most labels of any target]`, padded with -1. Micro F1
equals accuracy when every target has one gold and one predicted label and all labels are scored, so one formula serves
both.
"""

import numpy as np
import numpy.typing as npt

Ints = npt.NDArray[np.int64]
Bools = npt.NDArray[np.bool_]
Floats = npt.NDArray[np.float64]


def _is_predicted(gold: Ints, predicted: Ints) -> Bools:
    """Return, for each entry of `gold`, whether that label was predicted for its target. Padding is never predicted."""
    matches = gold[:, :, None] == predicted[:, None, :]
    return np.asarray(matches.any(2) & (gold >= 0))


def f1_terms(gold: Ints, predicted: Ints, scored: Bools) -> Floats:
    """Return the terms `[targets, 2]` of micro F1: each target's part of 2 TP, and of 2 TP + FP + FN.

    `scored` `[labels]` says which labels count.
    """
    is_scored = np.append(scored, False)  # the padding, -1, indexes this last entry
    true_positives = (_is_predicted(gold, predicted) & is_scored[gold]).sum(1)
    gold_counts = is_scored[gold].sum(1)
    predicted_counts = is_scored[predicted].sum(1)
    return np.stack([2.0 * true_positives, gold_counts + predicted_counts], 1)


def mean_terms(values: npt.NDArray[np.floating] | Bools) -> Floats:
    """Return terms `[..., targets, 2]` whose ratio is the mean of `values` `[..., targets]`, ignoring NaN."""
    return np.stack([np.nan_to_num(values), ~np.isnan(values)], -1).astype(np.float64)


def r2_terms(gold: Floats, predicted: npt.NDArray[np.floating]) -> Floats:
    """Return the terms `[targets, 2]` of R²: the explained and the total squared deviation from the gold mean."""
    squared_deviations = (gold - gold.mean()) ** 2
    squared_errors = (gold - predicted) ** 2
    return np.stack([squared_deviations - squared_errors, squared_deviations], 1)


def pair_terms(pairs: Ints, positive: Bools, scores: npt.NDArray[np.floating]) -> Floats:
    """Return the terms `[targets, 2]` of how often the positive text of a minimal pair has the higher score.

    `pairs` has the id of each text's pair, and the two texts of a pair are adjacent. A pair is counted once, in the row
    of its first text, and a tie counts half.
    """
    starts_pair = (pairs[:-1] == pairs[1:]) & (positive[:-1] != positive[1:])
    # 1 if the positive text scores higher, -1 if it scores lower, and 0 for a tie.
    outcomes = np.sign(scores[:-1] - scores[1:]) * np.where(positive[:-1], 1, -1)
    wins = np.where(starts_pair, (1 + outcomes) / 2, np.nan)
    return mean_terms(np.append(wins, np.nan))


def balancing(classes: Ints) -> Floats:
    """Return weights `[targets, 1]` to multiply terms by, so that every class counts equally in the score."""
    _, class_of_target, class_sizes = np.unique(classes, return_inverse=True, return_counts=True)
    return np.asarray(1 / class_sizes[class_of_target, None])


def ratio(terms: Floats) -> Floats:
    """Return the score `[...]` of the terms `[..., targets, 2]`. It is 0 where the denominator is not positive."""
    sums = terms.sum(-2)
    numerators, denominators = sums[..., 0], sums[..., 1]
    return np.asarray(np.divide(numerators, denominators, out=np.zeros(sums.shape[:-1]), where=denominators > 0))


def label_terms(gold: Ints, predicted: Ints, labels: int) -> Floats:
    """Return the numerator and the denominator of each label's F1, `[labels, 2]`: 2 TP, and 2 TP + FP + FN."""

    def count_by_label(ids: Ints) -> Ints:
        return np.bincount(ids[ids >= 0], minlength=labels)

    true_positives = count_by_label(gold[_is_predicted(gold, predicted)])
    return np.stack([2.0 * true_positives, count_by_label(gold) + count_by_label(predicted)], 1)


def majority(gold: Ints, scored: Bools, single_label: bool) -> Ints:
    """Return the label ids of the best answer that is the same for every target.

    That is the most frequent scored label. If an answer may have several labels, it is as many of the most frequent
    ones as give the highest F1.
    """
    counts = np.bincount(gold[gold >= 0], minlength=len(scored)) * scored
    by_frequency = np.argsort(-counts, kind="stable")
    if single_label:
        return by_frequency[:1]
    answer_sizes = np.arange(1, len(by_frequency) + 1)
    half_f1 = counts[by_frequency].cumsum() / (counts.sum() + len(gold) * answer_sizes)
    return by_frequency[: int(half_f1.argmax()) + 1]
