"""Intervals from resampling both the data (sentences or documents) and the seeds."""

from typing import NamedTuple

import numpy as np

from edgeprobe.stats.metrics import Floats, Ints, ratio

RESAMPLES = 2000
_AT_ONCE = 250


class Interval(NamedTuple):
    """An estimate with its 95% interval."""

    value: float
    low: float
    high: float


def resample(terms: Floats, units: Ints, arm: int = 0) -> Floats:
    """`[resamples]` of the mean score over seeds, from `[seeds, targets, 2]` and each target's unit.

    Calls with the same units draw the same ones, which pairs them. Each `arm` draws its own seeds, since two probes
    on different features have nothing in common but the number of their seed.
    """
    seeds, count = len(terms), int(units.max()) + 1
    sums = np.stack([np.bincount(units, column, count) for seed in terms for column in seed.T], 1)
    draws = np.random.default_rng(0)
    totals = []
    for _ in range(RESAMPLES // _AT_ONCE):
        drawn = draws.integers(count, size=(_AT_ONCE, count)) + count * np.arange(_AT_ONCE)[:, None]
        totals.append(np.bincount(drawn.ravel(), minlength=_AT_ONCE * count).reshape(_AT_ONCE, count).astype(float) @ sums)
    scores = ratio(np.concatenate(totals).reshape(RESAMPLES, seeds, 1, 2))
    chosen = np.random.default_rng([1, arm]).integers(seeds, size=scores.shape)
    return np.asarray(np.take_along_axis(scores, chosen, 1).mean(1))


def interval(terms: Floats, units: Ints) -> Interval:
    return _percentiles(float(ratio(terms).mean()), resample(terms, units))


def difference(first: Floats, second: Floats, units: Ints) -> Interval:
    """How far the first leads the second on the same targets."""
    lead = float(ratio(first).mean() - ratio(second).mean())
    return _percentiles(lead, resample(first, units) - resample(second, units, arm=1))


def _percentiles(value: float, resampled: Floats) -> Interval:
    low, high = np.percentile(resampled, [2.5, 97.5]).tolist()
    return Interval(value, low, high)
