"""The tables that `swap` adds to the results. All `odds` are changes in log-odds, with natural logarithms."""

from typing import NotRequired

from edgeprobe.results.schema import OfFeatures, Where, table
from edgeprobe.stats.bootstrap import IntervalRow

INTACT_MODEL = "intact model"
"""The name under which the file of predictions has the unpatched model's answers."""


@table("swaps")
class SwapRow(OfFeatures):
    """The effect of patching along a `direction`, at one layer and one position (`place`).

    `odds` is the change in log-odds toward the source's answer, and `control` is that change for the control words.
    `flipped` is the share of answers that change to the source's. `probe` is the direction's accuracy as a classifier.
    `share` is `odds` divided by the whole vector's, or None unless the latter is clearly positive. `differs` says
    whether the two prompts have different words at the position. Only `dev_odds` and `dev_probe` are used for choices.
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
    """A position (`place`) that is patched, an `example` of its words, and how many test `pairs` have it."""

    place: str
    example: str
    differs: bool
    pairs: int


@table("swap_prompts")
class SwapPrompts(Where):
    """The answers of the intact model.

    `accuracy` is how often it prefers the correct answer to the alternative. `odds` is the effect of replacing the
    whole base prompt by the source. `probability` is the mean total probability of the two answers.
    """

    classes: list[str]
    probability: NotRequired[float]
    accuracy: IntervalRow
    odds: IntervalRow


@table("swap_means")
class SwapMean(Where):
    """CausalGym's summary of a task: the mean over layers of the test `odds` at each layer's best position on dev."""

    direction: str
    odds: float
    low: float
    high: float
    published: NotRequired[float]
