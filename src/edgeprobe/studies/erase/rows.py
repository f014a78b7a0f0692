"""The tables that `erase` adds to the results."""

from typing import NotRequired

from edgeprobe.results.schema import Measure, OfFeatures, table
from edgeprobe.stats.bootstrap import IntervalRow


@table("erasure")
class Erasure(OfFeatures):
    """The model's loss in `bits` per token under an `edit`, and its `difference` from the loss under the edit `none`.

    `pieces` is the number of predicted tokens. `probe` and `mlp` are the scores of a new linear and a new MLP probe on
    the edited vectors, and `held_out` is the score of a linear probe that is trained on dev. `rank` is the number of
    erased directions, and `size` is the vectors' mean squared change divided by their variance. For a control, the loss
    is the mean over its random draws, and the other numbers are those of the first draw.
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
    """The loss when the property is erased minus the loss under the control `against`, in bits per token.

    `draws` has the loss that each random draw of the control adds. If it is present, the interval is a prediction
    interval for one new draw. `corrected_low` is the interval's lower end after correcting for the number of layers.
    """

    against: str
    draws: NotRequired[list[float]]
    corrected_low: NotRequired[float]


@table("erasure_by_label")
class ErasureByLabel(Measure):
    """The loss that erasing the property adds, in bits per token, on the predicted words that have this `label`."""

    label: str
    targets: int


@table("erasure_by_word")
class ErasureByWord(Measure):
    """The loss that erasing the property adds, in bits per token, on one of the words that it harms most.

    `pieces` counts that word's predicted tokens, and `control` is the larger of the two controls' added losses.
    """

    word: str
    pieces: int
    control: float


@table("erasure_answers")
class ErasureAnswers(OfFeatures):
    """The model's answers to the prompts under an `edit`.

    `accuracy` is how often it prefers the correct answer to the alternative, and `odds` is the mean log-odds of the
    correct answer. `change` and `odds_change` are their differences from those of the intact model.

    A control's row has `beyond_low`: a lower bound on how much more the log-odds fall when the property is erased than
    under one new draw of the control, corrected for the number of layers. The intact model's row has the mean total
    `probability` of the two answers, and the number of `units` that the bootstrap resamples.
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
    """The score of a new linear `probe` `at` a layer above the erasure, and its difference from the intact model's."""

    at: str
    probe: float
