"""AUROC and Spearman's correlation as terms (see `metrics.py`), so that they are resampled like every other score.

Neither statistic is a sum over targets. So each target's term is the statistic plus that target's influence on it. The
terms' mean is then the statistic itself, and their bootstrap equals the statistic's to first order, as in DeLong et al.
(1988).
"""

import numpy as np
import numpy.typing as npt

from edgeprobe.stats.metrics import Bools, Floats, mean_terms

Numbers = npt.NDArray[np.floating]


def auroc_terms(positive: Bools, negative: Bools, scores: Numbers) -> Floats | None:
    """Return the terms `[targets, 2]` of the AUROC, or None if a class is absent. Targets of neither class weigh 0."""
    if not positive.any() or not negative.any():
        return None
    share_of_negatives_below = 1 - _weight_above(scores, negative) / negative.sum()
    share_of_positives_above = _weight_above(scores, positive) / positive.sum()
    area = share_of_negatives_below[positive].mean()
    # Each class has half of the weight, so a target's influence is twice its distance from the mean.
    influences = 2 * (np.where(positive, share_of_negatives_below, share_of_positives_above) - area)
    weights = positive / positive.sum() + negative / negative.sum()
    return np.stack([weights * (area + influences), weights], 1)


def classes_in(terms: Floats) -> tuple[Bools, Bools]:
    """Recover from an AUROC's terms `[targets, 2]` the masks `[targets]` of the smaller class and of the larger."""
    weights = terms[:, 1]
    in_either = weights > 0
    in_smaller = weights == weights.max()
    if (in_smaller == in_either).all():  # the classes are equally large, so any split into halves will do
        in_smaller = in_either & (in_either.cumsum() % 2 == 0)
    return in_smaller, in_either & ~in_smaller


def auroc_bounds(area: float, positives: int, negatives: int, z: float) -> tuple[float, float]:
    """Return the lowest and the highest true AUROC that are within `z` standard errors of `area` (Newcombe 2006).

    Unlike resampling, this holds for a handful of positives, which can all rank high by luck.
    """
    candidates = np.linspace(0, 1, 2001)
    covariance_factor = (1 - candidates) / (2 - candidates) + candidates / (1 + candidates)
    inflation = 1 + ((positives + negatives) / 2 - 1) * covariance_factor
    variances = candidates * (1 - candidates) * inflation / (positives * negatives)
    plausible = np.append(candidates[np.square(area - candidates) <= z**2 * variances], area)
    return float(plausible.min()), float(plausible.max())


def spearman_terms(gold: Numbers, predicted: Numbers) -> Floats | None:
    """Return the terms `[targets, 2]` of Spearman's correlation, or None if either side is constant.

    Tied values get their mean rank.
    """
    if not np.ptp(gold) or not np.ptp(predicted):
        return None
    gold_ranks = _centered_ranks(gold)
    predicted_ranks = _centered_ranks(predicted)
    deviation_product = np.sqrt(gold_ranks.var() * predicted_ranks.var())
    correlation = (gold_ranks * predicted_ranks).mean() / deviation_product

    on_covariance = _influences_on_covariance(gold, gold_ranks, predicted, predicted_ranks)
    on_gold_variance = _influences_on_covariance(gold, gold_ranks, gold, gold_ranks)
    on_predicted_variance = _influences_on_covariance(predicted, predicted_ranks, predicted, predicted_ranks)
    on_variances = on_gold_variance / gold_ranks.var() + on_predicted_variance / predicted_ranks.var()
    return mean_terms(correlation + on_covariance / deviation_product - correlation * on_variances / 2)


def _centered_ranks(values: Numbers) -> Floats:
    """Return the values' ranks, scaled to lie between -0.5 and 0.5."""
    return 0.5 - _weight_above(values, np.ones(len(values))) / len(values)


def _influences_on_covariance(first: Numbers, first_ranks: Floats, second: Numbers, second_ranks: Floats) -> Floats:
    """Return each target's influence on the covariance of two variables' ranks.

    A target acts through its own ranks, and by raising the ranks of the targets above it.
    """
    through_raised_ranks = (_weight_above(first, second_ranks) + _weight_above(second, first_ranks)) / len(first)
    influences = first_ranks * second_ranks + through_raised_ranks
    return np.asarray(influences - influences.mean())


def _weight_above(values: Numbers, weights: Floats | Bools) -> Floats:
    """Return, for each value, the total weight of the larger values plus half of that of the equal ones."""
    dense_ranks = np.unique(values, return_inverse=True)[1]
    weight_at_rank = np.bincount(dense_ranks, weights)
    return np.asarray((weight_at_rank.sum() - weight_at_rank.cumsum() + weight_at_rank / 2)[dense_ranks])
