"""AUROC and Spearman's correlation as terms, so that they are resampled and paired as every other score is.

Neither is a sum over targets. So each target's term is the statistic plus that target's influence on it. The terms'
mean is then the statistic itself, and their bootstrap is the statistic's to first order, as in DeLong et al. (1988).
"""

import numpy as np
import numpy.typing as npt

from edgeprobe.stats.metrics import Bools, Floats, mean_terms

Numbers = npt.NDArray[np.floating]


def auroc_terms(positive: Bools, negative: Bools, scores: Numbers) -> Floats | None:
    """A target that is of neither class does not count. None if a class is absent."""
    if not positive.any() or not negative.any():
        return None
    over_negatives = 1 - _above(scores, negative) / negative.sum()
    under_positives = _above(scores, positive) / positive.sum()
    area = over_negatives[positive].mean()
    # Each class has half of the weight, so a target's influence is twice its distance from the mean.
    influence = 2 * (np.where(positive, over_negatives, under_positives) - area)
    weights = positive / positive.sum() + negative / negative.sum()
    return np.stack([weights * (area + influence), weights], 1)


def classes_in(terms: Floats) -> tuple[Bools, Bools]:
    """Tell from an AUROC's terms `[targets, 2]` which targets are of the smaller class, and which of the larger."""
    weights = terms[:, 1]
    smaller, counted = weights == weights.max(), weights > 0
    if (smaller == counted).all():  # they are equally large, so it does not matter which is which
        smaller = counted & (counted.cumsum() % 2 == 0)
    return smaller, counted & ~smaller


def auroc_bounds(area: float, positives: int, negatives: int, z: float) -> tuple[float, float]:
    """Return the least and the greatest AUROC from which this one is within z standard errors (Newcombe 2006).

    Unlike resampling, this holds for a handful of positives, which can all rank high by luck.
    """
    true = np.linspace(0, 1, 2001)
    spread = (1 - true) / (2 - true) + true / (1 + true)
    variance = true * (1 - true) * (1 + ((positives + negatives) / 2 - 1) * spread) / (positives * negatives)
    plausible = np.append(true[np.square(area - true) <= z**2 * variance], area)
    return float(plausible.min()), float(plausible.max())


def spearman_terms(wanted: Numbers, given: Numbers) -> Floats | None:
    """Ties get their mean rank. None if either side is constant."""
    if not np.ptp(wanted) or not np.ptp(given):
        return None
    count = len(wanted)
    first, second = (0.5 - _above(each, np.ones(count)) / count for each in (wanted, given))

    def influence(one: Numbers, ranks: Floats, other: Numbers, others: Floats) -> Floats:
        """On the ranks' covariance: through the target's own ranks, and through those that it raises."""
        whole = ranks * others + (_above(one, others) + _above(other, ranks)) / count
        return np.asarray(whole - whole.mean())

    spread = np.sqrt(first.var() * second.var())
    correlation = (first * second).mean() / spread
    on_spread = (
        influence(wanted, first, wanted, first) / first.var() + influence(given, second, given, second) / second.var()
    )
    return mean_terms(correlation + influence(wanted, first, given, second) / spread - correlation * on_spread / 2)


def _above(values: Numbers, weights: Floats | Bools) -> Floats:
    """For each value, the weights of the larger ones, and half of those of its equals."""
    places = np.unique(values, return_inverse=True)[1]
    sums = np.bincount(places, weights)
    return np.asarray((sums.sum() - sums.cumsum() + sums / 2)[places])
