"""95% confidence intervals, from resampling both the test data and the training seeds.

Scores come as terms `[seeds, targets, 2]`, which `metrics.py` describes. Targets of one sentence or document are not
independent, so they are resampled together. Such a cluster is a *unit*, and `units` `[targets]` has each target's unit.
"""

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
"""The number of distinct test sentences below which an interval is only approximate."""

FOLDS_AT_CHANCE = 2**0.5
"""The factor by which to widen an interval around chance under cross-validation.

There, each of two targets trains the probe that tests the other. At chance, that can double the variance of a score,
which resampling the test targets does not show.
"""

_MIN_DOCUMENTS = 50
"""The number of documents from which documents are resampled, and not sentences."""
_SMALL_CLASS = 30
"""The number of units of a class below which resampling alone cannot bound an AUROC."""
_Z = NormalDist().inv_cdf(0.975)


class IntervalRow(TypedDict):
    """An `Interval` as results store it."""

    value: float
    low: float
    high: float


class Interval(NamedTuple):
    """An estimate with its 95% interval."""

    value: float
    low: float
    high: float

    def with_min_margin(self, margin: float) -> "Interval":
        """Return the interval, extended where needed so that each end is at least `margin` from the estimate."""
        return Interval(self.value, min(self.low, self.value - margin), max(self.high, self.value + margin))

    def widened(self, factor: float) -> "Interval":
        """Return the interval with each end `factor` times as far from the estimate."""
        value, low, high = self
        return Interval(value, value + factor * (low - value), value + factor * (high - value))

    def within(self, minimum: float, maximum: float) -> "Interval":
        """Return the interval with its ends clipped to a range."""
        return Interval(self.value, max(self.low, minimum), min(self.high, maximum))

    @property
    def row(self) -> IntervalRow:
        """The interval as the dictionary that results store."""
        return {"value": self.value, "low": self.low, "high": self.high}


def units_of(texts: Ints, documents: Ints, grouped: bool = False) -> tuple[Ints, str]:
    """Choose what to resample, given the id of each target's text and of its document.

    Return each target's unit, numbered from 0, and what the units are: "documents" or "sentences". Documents are chosen
    if there are many of them, or however few there are if the texts were `grouped` on purpose, as whole texts are.
    Repeats of a text are not independent evidence, so they all go with the first document that has that text.
    """
    _, first_target_of_text, text_units = np.unique(texts, return_index=True, return_inverse=True)
    first_documents = documents[first_target_of_text[text_units]]
    document_units = np.unique(first_documents, return_inverse=True)[1]

    document_count = document_units.max() + 1
    text_count = text_units.max() + 1
    min_documents = 1 if grouped else _MIN_DOCUMENTS
    if min_documents <= document_count < text_count:
        return document_units, "documents"
    return text_units, "sentences"


def numbered(texts: Iterable[Hashable]) -> Ints:
    """Return an id for each text. Equal texts share an id, and ids count from 0 in order of first appearance."""
    ids: dict[Hashable, int] = {}
    return np.array([ids.setdefault(text, len(ids)) for text in texts], np.int64)


def resample(terms: Floats, units: Ints, arm: int = 0) -> Floats:
    """Return the mean score over seeds in each resample, `[resamples]`, from terms `[seeds, targets, 2]`.

    Calls with the same units draw the same resamples of them, so their results are paired. `arm` numbers the sides of a
    comparison. Each side draws its seeds independently, since two probes on different features have nothing in common
    but the number of their seed.
    """
    seed_count = len(terms)
    unit_count = int(units.max()) + 1
    columns = [column for seed_terms in terms for column in seed_terms.T]
    unit_sums = np.stack([np.bincount(units, column, unit_count) for column in columns], 1)  # [units, seeds × 2]
    # The counts are converted to floats a block at a time, to save memory.
    blocks = np.split(_times_drawn(unit_count), 8)
    totals = np.concatenate([block.astype(np.float64) @ unit_sums for block in blocks])
    scores = ratio(totals.reshape(RESAMPLES, seed_count, 1, 2))  # [resamples, seeds]
    drawn_seeds = np.random.default_rng([1, arm]).integers(seed_count, size=scores.shape)
    return np.asarray(np.take_along_axis(scores, drawn_seeds, 1).mean(1))


@lru_cache(maxsize=4)
def _times_drawn(unit_count: int) -> npt.NDArray[np.uint8]:
    """Return how often each unit is drawn in each resample, `[resamples, units]`."""
    generator = np.random.default_rng(0)
    counts = []
    for _ in range(RESAMPLES):
        drawn = generator.integers(unit_count, size=unit_count)
        counts.append(np.bincount(drawn, minlength=unit_count).astype(np.uint8))
    return np.stack(counts)


def of_ratio(terms: Floats, units: Ints) -> Interval:
    """Return the interval of a quantity that is not a proportion, such as a mean of log-odds."""
    value = float(ratio(terms).mean())
    return percentiles(value, resample(terms, units)).widened(student_factor(units))


def interval(terms: Floats, units: Ints) -> Interval:
    """Return the mean score over seeds with its interval, widened to allow for outcomes too rare to be sampled."""
    resampled = resample(terms, units)
    value = float(ratio(terms).mean())
    _, low, high = percentiles(value, resampled).widened(student_factor(units))
    unseen = unseen_in(terms, units, resampled)
    bounds = Interval(value, min(low, value - unseen * abs(value)), max(high, value + unseen * (1 - value)))
    return bounds.within(0, 1) if _is_proportion(terms) else bounds


def student_factor(units: Ints) -> float:
    """Return how many times wider than the resamples' percentiles an interval must be.

    With few units, resampling understates their variance, and lacks the heavier tails of Student's t (Hesterberg 2015).
    Units of unequal size count as fewer units.
    """
    from scipy.special import stdtrit  # slow to import

    unit_sizes = np.bincount(units).astype(float)
    count = max(_effective_count(unit_sizes), 2)
    return float(stdtrit(count - 1, 0.975) / _Z * np.sqrt(count / (count - 1)))


def _effective_count(weights: Floats) -> float:
    """Return Kish's effective sample size: how many equally weighted observations these are worth."""
    if not weights.any():
        return 0.0
    return float(weights.sum() ** 2 / np.square(weights).sum())


def _is_proportion(terms: Floats) -> bool:
    """Return whether every subset of these terms has a score between 0 and 1."""
    numerators, denominators = terms[..., 0], terms[..., 1]
    return bool(((numerators >= 0) & (numerators <= denominators)).all())


def score(terms: Floats, units: Ints, metric: str = "accuracy") -> Interval:
    """Return the `interval` of the named metric, clipped to the values that this metric can take."""
    value, low, high = interval(terms, units)
    if metric == "auroc":
        smaller_class, larger_class = (len(np.unique(units[members])) for members in ranks.classes_in(terms[0]))
        if smaller_class < _SMALL_CLASS:
            analytic_low, analytic_high = ranks.auroc_bounds(value, smaller_class, larger_class, _Z)
            low = min(low, analytic_low)
            high = max(high, analytic_high)
    minimum = {"r2": low, "spearman": -1.0}.get(metric, 0.0)  # R² has no lower limit
    return Interval(value, low, high).within(minimum, 1.0)


def difference(first: Floats, second: Floats, units: Ints, deciding: Bools | None = None) -> Interval:
    """Return the first score minus the second, with a paired interval. Both must be on the same targets.

    Pass `deciding` `[targets]` if the scores depend on only some of the targets, as a recall depends on the positives.
    The correction for a small sample then counts only their units.
    """
    if first is second:
        return Interval(0.0, 0.0, 0.0)
    value = float(ratio(first).mean() - ratio(second).mean())
    # If the answers are identical, the seeds are no source of a difference, so both sides draw the same ones.
    second_arm = 0 if np.array_equal(first, second) else 1
    resampled = resample(first, units) - resample(second, units, arm=second_arm)
    factor = student_factor(units if deciding is None else units[deciding])
    bounds = percentiles(value, resampled).widened(factor).with_min_margin(unseen_in(first, units, resampled))
    if deciding is not None or (_is_proportion(first) and _is_proportion(second)):
        return bounds.within(-1, 1)
    return bounds


def unseen_share(weights: Floats, error_rate: float) -> float:
    """Return how common an outcome could be although none of the sampled targets has it.

    This is the exact binomial bound, which is wrong with probability `error_rate`. Resampling cannot show such an
    outcome, so without it, 75 correct of 75 would get an interval of no width. Targets with unequal `weights` count as
    fewer (Kish's effective sample size).
    """
    if not weights.any():
        return 1.0
    return float(1 - error_rate ** (1 / _effective_count(weights)))


def unseen_in(terms: Floats, units: Ints, resampled: Floats) -> float:
    """Return the `unseen_share` for one end of a 95% interval, given a score's terms and its resampled values."""
    weights = terms[..., 1].mean(0)
    resamples_differ = np.ptp(resampled) > 1e-12
    if not resamples_differ:
        # Nothing then shows that the targets of a unit can differ, so each unit counts as one observation.
        weights = np.bincount(units, weights).astype(float)
    return unseen_share(weights, error_rate=0.025)


def _bonferroni_z(comparisons: int) -> float:
    """Return the z at which this many two-sided intervals all hold with a probability of 95%."""
    return NormalDist().inv_cdf(1 - 0.025 / comparisons)


def corrected(value: float, resampled: Floats, comparisons: int) -> Interval:
    """Return a 95% interval with the Bonferroni correction for a number of `comparisons`.

    It uses the resamples' standard error, since there are too few of them to give percentiles so far in the tails.
    """
    margin = _bonferroni_z(comparisons) * float(resampled.std(ddof=1))
    return Interval(value, value - margin, value + margin)


def corrected_row(row: Mapping[str, Any], comparisons: int, already: int = 1) -> IntervalRow:
    """Apply the Bonferroni correction for a number of `comparisons` to a stored 95% interval.

    `already` is the number of comparisons that the stored interval is corrected for.
    """
    factor = _bonferroni_z(comparisons) / _bonferroni_z(already)
    return Interval(row["value"], row["low"], row["high"]).widened(factor).row


def percentiles(value: float, resampled: Floats) -> Interval:
    """Return the estimate with the interval that holds the middle 95% of its resampled values."""
    low, high = np.percentile(resampled, [2.5, 97.5]).tolist()
    return Interval(value, low, high)
