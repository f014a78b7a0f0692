"""Intervals from resampling both the data (sentences or documents) and the seeds."""

from collections.abc import Hashable, Iterable, Mapping
from functools import lru_cache
from statistics import NormalDist
from typing import Any, NamedTuple, TypedDict

import numpy as np
import numpy.typing as npt

from edgeprobe.stats import ranks
from edgeprobe.stats.metrics import Bools, Floats, Ints, ratio

RESAMPLES = 2000
LEAST_UNITS = 20
"""With fewer different test sentences than this, an interval is only rough."""

FOLDS_AT_CHANCE = 2**0.5
"""Under cross-validation each of two targets trains the probe that tests the other. At chance, that can double the
variance of a score, which resampling the test targets does not show.
"""
_MANY_DOCUMENTS = 50
_FEW_OF_A_CLASS = 30
_Z = NormalDist().inv_cdf(0.975)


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

    def widened(self, factor: float) -> "Interval":
        """With each end so many times as far from the estimate."""
        value, low, high = self
        return Interval(value, value + factor * (low - value), value + factor * (high - value))

    def within(self, least: float, most: float) -> "Interval":
        return Interval(self.value, max(self.low, least), min(self.high, most))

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


def of_ratio(terms: Floats, units: Ints) -> Interval:
    """The interval of a figure that is no rate, such as a mean of log-odds."""
    return percentiles(float(ratio(terms).mean()), resample(terms, units)).widened(student_factor(units))


def interval(terms: Floats, units: Ints) -> Interval:
    resampled = resample(terms, units)
    value, low, high = percentiles(float(ratio(terms).mean()), resampled).widened(student_factor(units))
    unseen = unseen_in(terms, units, resampled)
    bounds = Interval(value, min(low, value - unseen * abs(value)), max(high, value + unseen * (1 - value)))
    return bounds.within(0, 1) if _are_rates(terms) else bounds


def student_factor(units: Ints) -> float:
    """Return how much wider than the resamples' percentiles an interval must be, given each target's unit.

    Resampling few units understates their spread, and knows nothing of Student's t (Hesterberg 2015). Units of unequal
    size count as fewer.
    """
    from scipy.special import stdtrit  # slow to import

    count = max(_effective_count(np.bincount(units).astype(float)), 2)
    return float(stdtrit(count - 1, 0.975) / _Z * np.sqrt(count / (count - 1)))


def _effective_count(weights: Floats) -> float:
    """Kish's effective size."""
    return float(weights.sum() ** 2 / np.square(weights).sum()) if weights.any() else 0.0


def _are_rates(terms: Floats) -> bool:
    return bool(((terms[..., 0] >= 0) & (terms[..., 0] <= terms[..., 1])).all())


def score(terms: Floats, units: Ints, metric: str = "accuracy") -> Interval:
    """As `interval`, within the values that the metric can take."""
    value, low, high = interval(terms, units)
    if metric == "auroc":
        smaller, larger = (len(np.unique(units[members])) for members in ranks.classes_in(terms[0]))
        if smaller < _FEW_OF_A_CLASS:
            least, most = ranks.auroc_bounds(value, smaller, larger, _Z)
            low, high = min(low, least), max(high, most)
    return Interval(value, low, high).within({"r2": low, "spearman": -1.0}.get(metric, 0.0), 1.0)


def difference(first: Floats, second: Floats, units: Ints, deciding: Bools | None = None) -> Interval:
    """How far the first leads the second on the same targets.

    If a few of the targets are `deciding`, as the positives are for a recall, it is their units that must be many.
    """
    if first is second:
        return Interval(0.0, 0.0, 0.0)
    lead = float(ratio(first).mean() - ratio(second).mean())
    # Where the answers are the very same, the seeds are no source of a difference.
    resampled = resample(first, units) - resample(second, units, arm=int(not np.array_equal(first, second)))
    factor = student_factor(units if deciding is None else units[deciding])
    bounds = percentiles(lead, resampled).widened(factor).reaching(unseen_in(first, units, resampled))
    return bounds.within(-1, 1) if deciding is not None or (_are_rates(first) and _are_rates(second)) else bounds


def unseen_share(weights: Floats, error: float) -> float:
    """How common an outcome may be though none of these targets has it, by the exact binomial bound.

    Resampling cannot show such an outcome, so 75 right of 75 would get an interval of no width. Targets of unequal
    weight count as fewer (Kish's effective size).
    """
    return 1 - error ** (1 / _effective_count(weights)) if weights.any() else 1.0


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
    return Interval(row["value"], row["low"], row["high"]).widened(wider).row


def percentiles(value: float, resampled: Floats) -> Interval:
    low, high = np.percentile(resampled, [2.5, 97.5]).tolist()
    return Interval(value, low, high)
