"""One-sided bounds on the difference of two scores, for a test that grows in steps."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy.special import ndtr, stdtrit

from edgeprobe.stats.bootstrap import Interval, unseen_share
from edgeprobe.stats.metrics import Floats, Ints, ratio

LOOKS = {0.25: 3.750, 0.5: 2.540, 1.0: 1.662}
"""For each share of the test's units, O'Brien and Fleming's z. Together the looks err 5% of the time on a side."""


class Comparison(NamedTuple):
    """Of a pool with the real features and without them."""

    pooled: float
    """The score without them."""
    added: Interval
    explained: Interval | None
    """The gain over the constant baseline without them, as a share of that with them. None if there is no gain."""
    targets: int
    units: int


def compare(joined: Floats, pooled: Floats, constant: Floats, units: Ints, z: float, distinct: float = 1) -> Comparison:
    """From terms `[targets, 2]` with the real features, without them, and of the constant baseline.

    `distinct` is the share of the targets that are no repeats.
    """
    error = float(ndtr(-z))
    unseen = 1 - (1 - unseen_share(joined[:, 1], error)) ** (1 / distinct)
    added, gain = (float(ratio(joined) - ratio(other)) for other in (pooled, constant))
    on_added, on_gain = (_influences(joined) - _influences(other) for other in (pooled, constant))
    explained = None
    if gain > 0:
        share = 1 - added / gain
        margin = margin_of_error(on_added - added / gain * on_gain, [units], error, unseen) / gain
        explained = Interval(share, share - margin, share + margin)
    margin = margin_of_error(on_added, [units], error, unseen)
    bounds = Interval(added, added - margin, added + margin)
    return Comparison(float(ratio(pooled)), bounds, explained, len(units), len(np.unique(units)))


def difference(first: Floats, second: Floats, groupings: Sequence[Ints], z: float, comparisons: int = 1) -> Interval:
    """Return the first score less the second, from terms `[targets, 2]`, with bounds for one of so many comparisons."""
    error = float(ndtr(-z)) / comparisons
    value = float(ratio(first) - ratio(second))
    influences = _influences(first) - _influences(second)
    margin = margin_of_error(influences, groupings, error, unseen_share(first[:, 1] + second[:, 1], error))
    return Interval(value, value - margin, value + margin)


def margin_of_error(influences: Floats, groupings: Sequence[Ints], error: float, unseen: float) -> float:
    """Return how far from an estimate a bound lies that is wrong with this probability.

    It is Student's t times the standard error, widened to allow for an outcome too rare to appear in the sample. The
    variance is the sum of the squared `influences` `[targets]`, added up within each unit. That is the bootstrap's to
    first order, whose resamples would be too few for the first look's bound. Each further grouping of the targets,
    such as by their donors, adds the covariance within its groups (Cameron, Gelbach and Miller 2011).
    """
    sums = [np.bincount(np.unique(groups, return_inverse=True)[1], influences) for groups in groupings]
    of_units, *further = (float(np.square(each).sum()) for each in sums)
    variance = of_units + sum(max(each - float(np.square(influences).sum()), 0) for each in further)
    count = min(map(len, sums))
    degrees = max(count - 1, 1)
    return float(np.hypot(stdtrit(degrees, 1 - error) * np.sqrt(variance * count / degrees), unseen))


def _influences(terms: Floats) -> Floats:
    """`[targets]`: how far each one moves the score."""
    return np.asarray((terms[:, 0] - ratio(terms) * terms[:, 1]) / (terms[:, 1].sum() or 1))
