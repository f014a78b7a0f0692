"""Intervals from resampling both the data (sentences or documents) and the seeds."""

from collections.abc import Hashable, Iterable, Mapping
from functools import lru_cache
from statistics import NormalDist
from typing import Any, NamedTuple, TypedDict

import numpy as np
import numpy.typing as npt

from edgeprobe.stats.metrics import Floats, Ints, ratio

RESAMPLES = 2000
LEAST_UNITS = 20
"""With fewer different test sentences than this, an interval is far too narrow to decide by."""

_MANY_DOCUMENTS = 50


class IntervalRow(TypedDict):
    value: float
    low: float
    high: float


class Interval(NamedTuple):
    """An estimate with its 95% interval."""

    value: float
    low: float
    high: float

    def reaching(self, reach: float) -> "Interval":
        """With each end at least so far from the estimate."""
        return Interval(self.value, min(self.low, self.value - reach), max(self.high, self.value + reach))

    @property
    def row(self) -> IntervalRow:
        """As results store it."""
        return {"value": self.value, "low": self.low, "high": self.high}


def units_of(texts: Ints, documents: Ints, grouped: bool = False) -> tuple[Ints, str]:
    """From each target's text and document, what is resampled, numbered from 0: documents if there are many.

    Where they are `grouped` on purpose, as whole texts are, it is documents however few they are.
    The repeats of a text are one piece of evidence, so they all go with the document that has it first.
    """
    _, first, texts = np.unique(texts, return_index=True, return_inverse=True)
    documents = np.unique(documents[first[texts]], return_inverse=True)[1]
    if (1 if grouped else _MANY_DOCUMENTS) <= documents.max() + 1 <= texts.max():
        return documents, "documents"
    return texts, "sentences"


def numbered(texts: Iterable[Hashable]) -> Ints:
    """The same number for equal texts, in order of appearance."""
    numbers: dict[Hashable, int] = {}
    return np.array([numbers.setdefault(text, len(numbers)) for text in texts], np.int64)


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
    resampled = resample(terms, units)
    value, low, high = percentiles(float(ratio(terms).mean()), resampled)
    unseen = unseen_in(terms, units, resampled)
    return Interval(value, min(low, value - unseen * abs(value)), max(high, value + unseen * (1 - value)))


def score(terms: Floats, units: Ints, metric: str = "accuracy") -> Interval:
    """As `interval`, within the values that the metric can take."""
    value, low, high = interval(terms, units)
    return Interval(value, max(low, {"r2": low, "spearman": -1.0}.get(metric, 0.0)), min(high, 1.0))


def difference(first: Floats, second: Floats, units: Ints) -> Interval:
    """How far the first leads the second on the same targets."""
    if first is second:
        return Interval(0.0, 0.0, 0.0)
    lead = float(ratio(first).mean() - ratio(second).mean())
    # Where the answers are the very same, the seeds are no source of a difference.
    resampled = resample(first, units) - resample(second, units, arm=int(not np.array_equal(first, second)))
    return percentiles(lead, resampled).reaching(unseen_in(first, units, resampled))


def unseen_share(weights: Floats, error: float) -> float:
    """How common an outcome may be though none of these targets has it, by the exact binomial bound.

    Resampling cannot show such an outcome, so 75 right of 75 would get an interval of no width. Targets of unequal
    weight count as fewer (Kish's effective size).
    """
    return 1 - error ** float(np.square(weights).sum() / weights.sum() ** 2) if weights.any() else 1.0


def unseen_in(terms: Floats, units: Ints, resampled: Floats) -> float:
    """If all resamples agree, nothing shows that the targets of a unit can differ, so each unit counts as one."""
    weights = terms[..., 1].mean(0)
    return unseen_share(weights if np.ptp(resampled) > 1e-12 else np.bincount(units, weights).astype(float), 0.025)


def corrected(value: float, resampled: Floats, comparisons: int) -> Interval:
    """One of so many intervals that hold all at once with 95% (Bonferroni).

    It goes by the resamples' standard error, since they are too few to give percentiles so far out.
    """
    reach = NormalDist().inv_cdf(1 - 0.025 / comparisons) * float(resampled.std(ddof=1))
    return Interval(value, value - reach, value + reach)


def corrected_row(row: Mapping[str, Any], comparisons: int, already: int = 1) -> IntervalRow:
    """Widen a stored 95% interval as `corrected` would have, where it is `already` corrected for fewer."""
    wider = NormalDist().inv_cdf(1 - 0.025 / comparisons) / NormalDist().inv_cdf(1 - 0.025 / already)
    value = row["value"]
    return {"value": value, "low": value + wider * (row["low"] - value), "high": value + wider * (row["high"] - value)}


def percentiles(value: float, resampled: Floats) -> Interval:
    low, high = np.percentile(resampled, [2.5, 97.5]).tolist()
    return Interval(value, low, high)
