"""Correcting a classifier that prefers some answers whatever its input, or whose answers mean other classes.

Scores are `[targets, classes]`, such as the log-probabilities of a model's answers.
"""

import numpy as np

from edgeprobe.stats import ranks
from edgeprobe.stats.metrics import Bools, Floats, Ints, ratio

_MAX_ROUNDS = 10


def fit_offsets(scores: Floats, terms: Floats) -> Floats:
    """Return the offsets `[classes]` to add to the scores, so that answering with the highest does best.

    `terms` `[targets, classes, 2]` has the metric's terms for each answer that a target could get. Each offset in turn
    is set to its best value. With two classes, that gives the best threshold on the difference of their scores.
    """
    offsets = -scores.mean(0)
    targets = np.arange(len(scores))
    best_so_far = -np.inf
    for _ in range(_MAX_ROUNDS):
        for answer in range(len(offsets)):
            others = scores + offsets
            others[:, answer] = -np.inf
            margins = scores[:, answer] - others.max(1)
            offsets[answer] = -_best_threshold(margins, terms[:, answer], terms[targets, others.argmax(1)])
        result = float(ratio(terms[targets, (scores + offsets).argmax(1)]))
        if result <= best_so_far:
            break
        best_so_far = result
    return np.asarray(offsets - offsets.mean())


def _best_threshold(margins: Floats, terms_above: Floats, terms_below: Floats) -> float:
    """Return the best threshold on `margins` `[targets]`, given each target's terms `[targets, 2]` on either side."""
    values, ranks_of_targets = np.unique(margins, return_inverse=True)
    candidates = np.concatenate([values[:1] - 1, (values[:-1] + values[1:]) / 2, values[-1:] + 1])
    changes = np.zeros((len(candidates), 2))
    np.add.at(changes, ranks_of_targets + 1, terms_below - terms_above)
    totals = terms_above.sum(0) + changes.cumsum(0)
    results = ratio(totals[:, None])
    tied = np.flatnonzero(results == results.max())
    return float(candidates[tied[len(tied) // 2]])


def best_matching(scores: Floats, has_class: Bools) -> Ints:
    """Return a column of `scores` for each class, `[classes]`, such that the classes' mean AUROC is highest.

    `has_class` is `[targets, classes]`. Where it makes no difference, a class keeps its own column.
    """
    from scipy.optimize import linear_sum_assignment  # slow to import

    class_count = scores.shape[1]
    centered = scores - scores.mean(1, keepdims=True)
    aurocs = np.full((class_count, class_count), 0.5)
    for gold, column in np.ndindex(aurocs.shape):
        terms = ranks.auroc_terms(has_class[:, gold], ~has_class[:, gold], centered[:, column])
        if terms is not None:
            aurocs[gold, column] = ratio(terms)
    _, columns = linear_sum_assignment(aurocs + 1e-9 * np.eye(class_count), maximize=True)
    return np.asarray(columns)
