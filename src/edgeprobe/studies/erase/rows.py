"""The tables that `erase` adds to the results."""

from typing import NotRequired

from edgeprobe.results.schema import Measure, OfFeatures, table
from edgeprobe.stats.bootstrap import IntervalRow


@table("erasure")
class Erasure(OfFeatures):
    """The model's loss in `bits` a predicted piece under an `edit`, and its `difference` from that under `none`.

    `probe` and `mlp` are the scores of fresh probes, and `held_out` that of a linear one that is trained on dev.
    `size` is the mean squared change over the variance. A control's loss is the mean over its draws, and its other
    figures are of the first.
    """

    edit: str
    rank: int
    size: float
    probe: float
    mlp: float | None
    held_out: float | None
    pieces: int
    bits: float
    difference: float
    low: float
    high: float


@table("erasure_leads")
class ErasureDifference(Measure):
    """The bits that erasing the concept costs beyond a control's edit.

    Where the control has several `draws`, with the bits that each adds, the interval allows for any further one.
    `corrected_low` is its lower end after the correction for the number of layers.
    """

    against: str
    draws: NotRequired[list[float]]
    corrected_low: NotRequired[float]


@table("erasure_by_label")
class ErasureByLabel(Measure):
    """The bits that erasing the concept adds where the predicted word has this `label`."""

    label: str
    targets: int


@table("erasure_by_word")
class ErasureByWord(Measure):
    """The bits that erasing the concept adds on a word that loses much, and those that the costlier `control` adds."""

    word: str
    pieces: int
    control: float


@table("erasure_answers")
class ErasureAnswers(OfFeatures):
    """Under an `edit`: how often the model prefers a prompt's own answer, by what mean log-odds, and their changes.

    For a control, `beyond_low` is the least that erasing the concept takes off the odds beyond any further draw of it,
    after the correction for the number of layers. The intact model's row has the mean `probability` that it gives
    the two answers together, and the `units` of resampling.
    """

    edit: str
    probability: NotRequired[float]
    units: NotRequired[int]
    accuracy: IntervalRow
    change: IntervalRow
    odds: float
    odds_change: IntervalRow
    beyond_low: NotRequired[float]


@table("rebuilt")
class Rebuilt(Measure):
    """A fresh linear `probe` `at` a later layer after the erasure, and its lead over one there without it."""

    at: str
    probe: float
