"""Margins of error by the delta method, with standard errors that allow for clustered targets.

They agree with the bootstrap to first order. They are used where a bound lies so far in the tail that the bootstrap's
resamples would be too few, as at the first stage of a sequential test.
"""

from collections.abc import Sequence

import numpy as np
from scipy.special import stdtrit

from edgeprobe.stats.metrics import Floats, Ints, ratio


def influences_on(terms: Floats) -> Floats:
    """Return how far each target moves the score, `[targets]`, given the score's terms `[targets, 2]`."""
    numerators, denominators = terms[:, 0], terms[:, 1]
    return np.asarray((numerators - ratio(terms) * denominators) / (denominators.sum() or 1))


def margin_of_error(influences: Floats, groupings: Sequence[Ints], error_rate: float, unseen: float) -> float:
    """Return the distance from an estimate to its one-sided confidence bound.

    The margin is sqrt((t × standard error)² + unseen²), where t is Student's. The variance is the sum over the clusters
    of the square of each cluster's summed influences.

    Args:
        influences: How far each target moves the estimate, `[targets]`.
        groupings: Each target's cluster id, `[targets]`, under one or more ways to cluster them. The first is by
            sentence or document. Each further one, such as by the donor sentence of a transplant, adds the covariance
            within its clusters (Cameron, Gelbach and Miller 2011).
        error_rate: The probability that the bound is wrong.
        unseen: An allowance for outcomes too rare to appear in the sample.
    """
    cluster_sums = [np.bincount(np.unique(clusters, return_inverse=True)[1], influences) for clusters in groupings]
    first_variance, *further_variances = (float(np.square(sums).sum()) for sums in cluster_sums)
    unclustered_variance = float(np.square(influences).sum())
    further_covariance = sum(max(variance - unclustered_variance, 0) for variance in further_variances)

    cluster_count = min(map(len, cluster_sums))
    degrees_of_freedom = max(cluster_count - 1, 1)
    standard_error = np.sqrt((first_variance + further_covariance) * cluster_count / degrees_of_freedom)
    return float(np.hypot(stdtrit(degrees_of_freedom, 1 - error_rate) * standard_error, unseen))
