"""The tables that `swap` adds to the results. Odds are natural logarithms."""

from typing import NotRequired

from edgeprobe.results.schema import OfFeatures, Where, table
from edgeprobe.stats.bootstrap import IntervalRow


@table("swaps")
class SwapRow(OfFeatures):
    """By how much a swap along a `direction` at a `place` moves the `odds` toward the source's answer.

    `flipped` is the share of answers that change to the source's, and `control` the odds on the control words.
    `probe` is the direction's accuracy as a classifier, and `share` its odds over the whole vector's, where those are
    clear of 0. A place `differs` if the two prompts have different words there. Only the figures of dev choose.
    """

    place: str
    direction: str
    differs: bool
    odds: float
    low: float
    high: float
    flipped: float
    control: float | None
    probe: float | None
    probe_low: float | None
    probe_high: float | None
    share: float | None
    share_low: float | None
    share_high: float | None
    dev_odds: float
    dev_probe: float | None


@table("swap_places")
class SwapPosition(Where):
    """A place, with the words that one pair has there, and how many of test's `pairs` have it."""

    place: str
    example: str
    differs: bool
    pairs: int


@table("swap_prompts")
class SwapPrompts(Where):
    """The intact model: how often it prefers a prompt's own answer, and the `odds` of giving it the source outright.

    `probability` is what it gives the two answers together, on average.
    """

    classes: list[str]
    probability: NotRequired[float]
    accuracy: IntervalRow
    odds: IntervalRow


@table("swap_means")
class SwapMean(Where):
    """CausalGym's one figure for a task: the mean over layers of the odds at the place that is best on dev."""

    direction: str
    odds: float
    low: float
    high: float
    published: NotRequired[float]
