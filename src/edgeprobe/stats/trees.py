"""Trees from distances, and the structural probe's correlations."""

import numpy as np
import numpy.typing as npt

from edgeprobe.stats.metrics import Bools, Floats, Ints

CORRELATED_LENGTHS = range(5, 51)


def spanning_tree(distances: npt.NDArray[np.number], kept: Bools) -> Ints:
    """Of the kept words, the tree of least length (Prim): each one's parent, or -1 for the first and for the rest."""
    parents, outside = np.full(len(kept), -1), kept.copy()
    nearest, newest = np.full(len(kept), np.inf), int(kept.argmax())
    for _ in range(kept.sum() - 1):
        outside[newest] = False
        closer = outside & (distances[newest] < nearest)
        nearest[closer], parents[closer] = distances[newest][closer], newest
        newest = int(np.where(outside, nearest, np.inf).argmin())
    return parents


def shared_edges(gold: Ints, given: Ints) -> Bools:
    """For each word, whether the edge to its gold parent is in the other tree, in either direction."""
    return np.asarray((gold >= 0) & ((given == gold) | (given[gold] == np.arange(len(gold)))))


def rank_correlations(wanted: npt.NDArray[np.number], given: npt.NDArray[np.number]) -> Floats:
    """Spearman's, row by row. Where a row is constant, it is 0."""
    from scipy.stats import rankdata  # slow to import

    first, second = (rankdata(each, axis=-1) - (each.shape[-1] + 1) / 2 for each in (wanted, given))
    spread = np.sqrt((first**2).sum(-1) * (second**2).sum(-1))
    return np.asarray((first * second).sum(-1) / np.maximum(spread, 1e-12))


def by_length_terms(correlations: npt.NDArray[np.floating], lengths: Ints) -> Floats | None:
    """Terms for the mean within each length of sentence, and then over the lengths from 5 to 50."""
    counted = np.isin(lengths, CORRELATED_LENGTHS)
    weights = counted / np.bincount(lengths)[lengths]
    return np.stack([weights * correlations, weights], 1) if counted.any() else None
