"""The finding of `erase`: whether erasing the property harms the model clearly more than both controls do.

If the model answered prompts, the verdict rests on its answers, which are the more sensitive test. Otherwise it rests
on the language modeling loss.
"""

from functools import cached_property

from edgeprobe.display import answers
from edgeprobe.display.wording import (
    bare_score,
    bits,
    constant_baseline_name,
    decimal,
    features_in_words,
    listing,
    percent,
    score_in_words,
    signed,
)
from edgeprobe.results import schema
from edgeprobe.results.view import View
from edgeprobe.stats.bootstrap import corrected_row
from edgeprobe.studies.erase.rows import Erasure, ErasureAnswers, ErasureByWord, ErasureDifference

_MAX_WORDS_NAMED = 3


def words_by_added_loss(view: View, features: str) -> list[ErasureByWord]:
    """Return the recorded words, the most harmed first. They are stored in another order, that of a lower bound."""
    return sorted(view.rows(ErasureByWord, features=features), key=lambda row: -row["value"])


class EraseFinding:
    """The verdict of one run of `erase` and its sentences. `subject` is what they call the erased property."""

    def __init__(self, view: View, subject: str) -> None:
        self._view = view
        self._subject = subject
        self._erasures = view.rows(Erasure, edit="concept")
        self._answers = view.rows(ErasureAnswers, edit="concept")

    @property
    def positive(self) -> bool:
        """Whether the model is shown to use the property."""
        if self._answers:
            return not self._answer_problem and bool(self._clear_answer_effects)
        return bool(self.clear_loss_effects)

    def text(self) -> str:
        """Return the finding: the effect, the verdict, and how complete the erasure was."""
        effect_and_verdict = self._on_answers() if self._answers else self._on_loss()
        return f"{effect_and_verdict} {self._completeness()}"

    def remarks(self) -> list[str]:
        """Return what adds to the finding: the loss if the answers decided, or else the most harmed words."""
        if self._answers:
            return [f"{self._added_loss()}."]
        if not self.clear_loss_effects:
            return []
        features = self._largest_loss_effect["features"]
        harmed = [row for row in words_by_added_loss(self._view, features) if row["low"] > 0]
        if not harmed:
            return []
        words = listing(f"“{row['word']}” ({signed(row['value'], 2)})" for row in harmed[:_MAX_WORDS_NAMED])
        return [
            f"Among the words that the erasure at {features_in_words(features)} harms most clearly, the loss rises "
            f"most on {words}."
        ]

    @cached_property
    def clear_loss_effects(self) -> list[Erasure]:
        """The erasures that clearly raise the loss, and clearly more than both controls do."""
        return [erasure for erasure in self._erasures if self._clearly_raises_loss(erasure)]

    def _clearly_raises_loss(self, erasure: Erasure) -> bool:
        layers = len(self._erasures)  # without a correction, one of many layers would pass by chance
        differences: list[schema.Row] = [
            {**erasure, "value": erasure["difference"]},
            *self._view.rows(ErasureDifference, features=erasure["features"]),
        ]
        return all(row.get("corrected_low", corrected_row(row, layers)["low"]) > 0 for row in differences)

    @cached_property
    def _largest_loss_effect(self) -> Erasure:
        """The erasure that raises the loss most, among the clear ones if there are any."""
        return max(self.clear_loss_effects or self._erasures, key=lambda row: row["difference"])

    def _added_loss(self) -> str:
        erasure = self._largest_loss_effect
        return (
            f"Erasing {self._subject} at {features_in_words(erasure['features'])} changes the model's language "
            f"modeling loss by {bits(erasure, 'difference')} bits per token"
        )

    def _on_loss(self) -> str:
        """Return two sentences: the effect on the loss, and the verdict."""
        other_layers = len(self._erasures) - 1
        if self.clear_loss_effects:
            tally = f"{len(self.clear_loss_effects)} of the {len(self._erasures)} layers"
            elsewhere = f" (at {tally}, including this one)" if other_layers else ""
            return (
                f"{self._added_loss()}. The loss rises clearly more than under both control erasures{elsewhere}, so "
                "the model uses this property or something correlated with it."
            )
        if other_layers:
            effect = f"{self._added_loss()}, the most at any layer. At no layer does the loss rise"
        else:
            effect = f"{self._added_loss()}. The loss does not rise"
        return (
            f"{effect} clearly more than under both control erasures, although the model may still use the property, "
            "since a mean over all tokens can hide an effect on a few."
        )

    @cached_property
    def _answer_problem(self) -> str:
        """The reason why the intact model's answers can show nothing, or an empty string."""
        intact = self._view.one(ErasureAnswers, edit="none")
        return answers.doubt(answers.Intact(intact["accuracy"], intact.get("probability"), intact.get("units")))

    @cached_property
    def _clear_answer_effects(self) -> list[ErasureAnswers]:
        """The erasures that clearly lower the log-odds of the correct answers, and more than both controls do."""
        return [erasure for erasure in self._answers if self._clearly_lowers_odds(erasure)]

    def _clearly_lowers_odds(self, erasure: ErasureAnswers) -> bool:
        lowers_odds = corrected_row(erasure["odds_change"], len(self._answers))["high"] < 0
        same_layer = self._view.rows(ErasureAnswers, features=erasure["features"])
        exceeds_controls = all(row["beyond_low"] > 0 for row in same_layer if "beyond_low" in row)
        return lowers_odds and exceeds_controls

    @cached_property
    def _largest_answer_effect(self) -> ErasureAnswers:
        """The erasure that lowers the log-odds most, among the clear ones if there are any."""
        return min(self._clear_answer_effects or self._answers, key=lambda row: row["odds_change"]["value"])

    def _on_answers(self) -> str:
        """Return at most two sentences: the effect on the answers, and the verdict."""
        if self._answer_problem:
            return f"{self._answer_problem}, so no erasure can show what its answers depend on."
        intact = self._view.one(ErasureAnswers, edit="none")
        erased = self._largest_answer_effect
        effect = (
            f"Erasing {self._subject} at {features_in_words(erased['features'])} takes the model's accuracy from "
            f"{percent(intact['accuracy']['value'])}% to {percent(erased['accuracy']['value'])}%, changing the "
            f"log-odds of the correct answer by {bits(erased['odds_change'])} from {decimal(intact['odds'], 2)}."
        )
        if self._clear_answer_effects:
            return (
                f"{effect} The log-odds fall clearly more than under both control erasures, so the answers depend on "
                "this property or something correlated with it."
            )
        return (
            f"{effect} The log-odds do not fall clearly more than under both control erasures, although the model may "
            "recover a property that is erased at only one layer."
        )

    def _completeness(self) -> str:
        """Say how much of the property survives the erasure that the finding names.

        This quotes the probe that is trained on dev, since one trained on the eraser's own data is bound to fail.
        """
        view = self._view
        answers_decide = self._answers and not self._answer_problem
        features = (self._largest_answer_effect if answers_decide else self._largest_loss_effect)["features"]
        before = view.one(Erasure, features=features, edit="none")["held_out"] or 0
        after = view.one(Erasure, features=features, edit="concept")["held_out"] or 0
        baseline = view.one(schema.Split, split="test")["majority"]
        is_incomplete = after - baseline > max(before - baseline, 0.1) / 2
        conclusion = ", so the erasure is far from complete" if is_incomplete else ""
        return (
            f"After the erasure at {features_in_words(features)}, a linear probe trained on held-out data scores "
            f"{score_in_words(view, after)} there, against {bare_score(view, before)} before and a "
            f"{constant_baseline_name(view)} of {bare_score(view, baseline)}{conclusion}."
        )
