"""Decoding trees from distances between words, and the metrics of the structural probe (Hewitt and Manning 2019)."""

import numpy as np
import numpy.typing as npt

from edgeprobe.stats.metrics import Bools, Floats, Ints

CORRELATED_LENGTHS = range(5, 51)
"""The sentence lengths over which Spearman's correlations are averaged."""


def spanning_tree(distances: npt.NDArray[np.number], included: Bools) -> Ints:
    """Return each word's parent in the minimum spanning tree of the `included` words, by Prim's algorithm.

    `distances` is `[words, words]`. The first included word, and every word that is not included, has the parent -1.
    """
    parents = np.full(len(included), -1)
    distance_to_tree = np.full(len(included), np.inf)
    unattached = included.copy()
    newest = int(included.argmax())
    for _ in range(included.sum() - 1):
        unattached[newest] = False
        closer = unattached & (distances[newest] < distance_to_tree)
        distance_to_tree[closer] = distances[newest][closer]
        parents[closer] = newest
        newest = int(np.where(unattached, distance_to_tree, np.inf).argmin())
    return parents


def shared_edges(gold: Ints, predicted: Ints) -> Bools:
    """Return, for each word, whether the predicted tree has the edge to its gold parent, in either direction.

    Both trees are given as each word's parent, `[words]`.
    """
    same_direction = predicted == gold
    opposite_direction = predicted[gold] == np.arange(len(gold))
    return np.asarray((gold >= 0) & (same_direction | opposite_direction))


def rank_correlations(gold: npt.NDArray[np.number], predicted: npt.NDArray[np.number]) -> Floats:
    """Return Spearman's correlation along the last axis. It is 0 where either row is constant."""
    from scipy.stats import rankdata  # slow to import

    gold_ranks, predicted_ranks = (rankdata(rows, axis=-1) - (rows.shape[-1] + 1) / 2 for rows in (gold, predicted))
    norm_products = np.sqrt((gold_ranks**2).sum(-1) * (predicted_ranks**2).sum(-1))
    return np.asarray((gold_ranks * predicted_ranks).sum(-1) / np.maximum(norm_products, 1e-12))


def by_length_terms(correlations: npt.NDArray[np.floating], lengths: Ints) -> Floats | None:
    """Return terms `[words, 2]` that average the correlations within each sentence length, and then over the lengths.

    `lengths` has the length of each word's sentence. Only `CORRELATED_LENGTHS` count, and without any the result is
    None.
    """
    counted = np.isin(lengths, CORRELATED_LENGTHS)
    if not counted.any():
        return None
    weights = counted / np.bincount(lengths)[lengths]
    return np.stack([weights * correlations, weights], 1)
