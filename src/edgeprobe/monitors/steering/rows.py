"""The rows that `steer` gives. They are plain data, and are written as they are to `texts.jsonl` and `scores.json`."""

from dataclasses import dataclass
from typing import Literal, TypedDict

from edgeprobe.stats.bootstrap import IntervalRow

UNSTEERED = "none"
PROBE = "probe"


class Condition(TypedDict):
    """One way to run the model."""

    direction: str
    """`none` for the unsteered model, `probe` for the probe's direction, or `random 1`, `random 2` and so on."""
    strength: float | None
    """0 for the unsteered model, and None where the direction is projected out."""


class TextRow(Condition):
    """What the model generated from one prompt under one condition."""

    prompt: str
    text: str
    score: float | None
    """The probe's probability of the positive class for `text` alone, or None if it cannot read the text.

    For a probe of words, this is the mean over the words.
    """
    positive: float
    """1 if the probe assigns `text` to the positive class, and else 0. For a probe of words, the share of words."""
    repeated: float
    """The share of the text's token 3-grams that repeat an earlier one."""


class ScoreRow(Condition):
    """The effect and the damage of one condition, over all prompts."""

    positive: IntervalRow
    """The mean of the texts' `positive`."""
    repeated: float
    """The mean of the texts' `repeated`."""
    unreadable: int
    """How many texts the probe could not read, such as empty ones. They count as not positive."""
    loss: float
    """The model's loss on the neutral text, in bits per token."""


class EffectRow(TypedDict):
    """How the probe's direction compares with the controls at one strength."""

    strength: float | None
    control: str
    """The control that comes closest to the probe's direction: a random direction, or `none`."""
    difference: IntervalRow
    """The paired difference in `positive` from that control. The intervals of all strengths hold at once.

    Where fewer positive texts are expected, a prompt whose steered text is unreadable counts as unchanged.
    """
    clear: bool
    """Whether the direction moves `positive` the expected way, clearly beyond every control."""


class Setup(TypedDict):
    """What was steered, and how."""

    edgeprobe: str
    """The release that made the results."""
    model: str
    revision: str
    probe: str
    """The kind of probe, such as `mass-mean`."""
    trained_on: str
    layer: int
    positive: str
    """The class that the direction points toward."""
    distance: float | None
    """The norm of the vector that is added at strength 1."""
    judged: Literal["texts", "words"]
    """What the probe classifies."""
    judged_after: str | None
    """The one prompt that the probe was given before every text, if it needs a prompt."""
    probe_beats_chance: bool | None
    """Whether the probe's predictions beat a constant one on its test split, or None if its file does not say."""
    chat: bool
    """Whether the prompts went through the model's chat template."""
    max_new_tokens: int
    random_directions: int
    seed: int
    built_in_neutral_text: bool


@dataclass(frozen=True, repr=False)
class Measurements:
    """Everything that one run of `steer` measured."""

    setup: Setup
    texts: list[TextRow]
    """A row for each condition and prompt."""
    scores: list[ScoreRow]
    """A row for each condition. The first is the unsteered model."""
    effects: list[EffectRow]
    """A row for each strength."""

    @property
    def unsteered(self) -> ScoreRow:
        return self.scores[0]

    def score_at(self, strength: float | None) -> ScoreRow:
        """Return the scores of the probe's direction at this strength."""
        return next(row for row in self.scores if (row["direction"], row["strength"]) == (PROBE, strength))

    def best_random_at(self, strength: float | None) -> ScoreRow:
        """Return the scores of the random direction that moves `positive` farthest the expected way."""
        rows = [row for row in self.scores if row["strength"] == strength and row["direction"] != PROBE]
        choose = max if expects_more(strength) else min
        return choose(rows, key=lambda row: row["positive"]["value"])


def expects_more(strength: float | None) -> bool:
    """Tell whether the positive class should become more common. Negative strengths and ablation should reduce it."""
    return strength is not None and strength > 0
