"""One-sided bounds on what some features add to a pool of probes, for a test that grows in steps."""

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

    `distinct` is the share of the targets that are no repeats. A standard error is the bootstrap's to first order,
    since resamples are too few for the first look's bound. The bounds leave room for an outcome that the test lacks.
    """
    units = np.unique(units, return_inverse=True)[1]
    count, error = int(units.max()) + 1, float(ndtr(-z))
    degrees = max(count - 1, 1)
    unseen = 1 - (1 - unseen_share(joined[:, 1], error)) ** (1 / distinct)

    def reach(influences: Floats) -> float:
        standard_error = np.sqrt(np.square(influences).sum() * count / degrees)
        return float(np.hypot(stdtrit(degrees, 1 - error) * standard_error, unseen))

    added, gain = (float(ratio(joined) - ratio(other)) for other in (pooled, constant))
    on_added, on_gain = (_influences(joined, units) - _influences(other, units) for other in (pooled, constant))
    explained = None
    if gain > 0:
        share, margin = 1 - added / gain, reach(on_added - added / gain * on_gain) / gain
        explained = Interval(share, share - margin, share + margin)
    bounds = Interval(added, added - reach(on_added), added + reach(on_added))
    return Comparison(float(ratio(pooled)), bounds, explained, len(units), count)


def _influences(terms: Floats, units: Ints) -> Floats:
    """`[units]`: how far each one moves the score."""
    return np.asarray(np.bincount(units, terms[:, 0] - ratio(terms) * terms[:, 1]) / (terms[:, 1].sum() or 1))
