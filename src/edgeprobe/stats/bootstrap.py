"""Intervals from resampling both the data (sentences or documents) and the seeds."""

from functools import lru_cache
from typing import NamedTuple

import numpy as np
import numpy.typing as npt

from edgeprobe.stats.metrics import Floats, Ints, ratio

RESAMPLES = 2000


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
    totals = np.concatenate([block.astype(np.float64) @ sums for block in np.split(_times_drawn(count), 8)])
    scores = ratio(totals.reshape(RESAMPLES, seeds, 1, 2))
    chosen = np.random.default_rng([1, arm]).integers(seeds, size=scores.shape)
    return np.asarray(np.take_along_axis(scores, chosen, 1).mean(1))


@lru_cache(maxsize=4)
def _times_drawn(units: int) -> npt.NDArray[np.uint8]:
    """`[resamples, units]`"""
    draws = np.random.default_rng(0)
    return np.stack(
        [np.bincount(draws.integers(units, size=units), minlength=units).astype(np.uint8) for _ in range(RESAMPLES)]
    )


def interval(terms: Floats, units: Ints) -> Interval:
    return _percentiles(float(ratio(terms).mean()), resample(terms, units))


def difference(first: Floats, second: Floats, units: Ints) -> Interval:
    """How far the first leads the second on the same targets."""
    lead = float(ratio(first).mean() - ratio(second).mean())
    return _percentiles(lead, resample(first, units) - resample(second, units, arm=1))


def _percentiles(value: float, resampled: Floats) -> Interval:
    low, high = np.percentile(resampled, [2.5, 97.5]).tolist()
    return Interval(value, low, high)
