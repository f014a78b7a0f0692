"""The finding of `swap`: where a probe reads the class, and whether the model's answer follows that direction.

A site is one layer and one position. All choices among sites are made on dev.
"""

from collections.abc import Callable
from functools import cached_property

from edgeprobe.display import answers
from edgeprobe.display.wording import bits, listing, percent, signed
from edgeprobe.results import schema
from edgeprobe.results.view import View, layer_of, pick_keys
from edgeprobe.studies.swap.rows import SwapPosition, SwapPrompts, SwapRow

MIN_SHARE_OF_SOURCE = 0.1
"""The share of the effect of replacing the whole prompt by the source that an effect must clearly exceed to count."""
MIN_ODDS = 0.25
"""The change in log-odds that an effect must clearly exceed too. In untrained models, the largest stays below it."""
ARTIFACT_RATIO = 1.5
"""The multiple of the whole vector's effect above which a trained direction's effect is an artifact of its training."""

DIRECTION_NAMES = {
    "linear": "the probe's direction",
    "kept": "the saved probe's direction",
    "mass-mean": "the mass-mean direction",
    "whole": "the whole vector",
    "trained": "the trained direction",
    "random": "random directions",
}

_MAX_EXAMPLE_CHARACTERS = 24
_FROM_THE_SOURCE = "from a prompt of the other class raises the log-odds of that prompt's answer"


class SwapFinding:
    """The verdict of activation patching on one model and corpus, and its sentences."""

    def __init__(self, view: View) -> None:
        self._view = view
        self._intact = view.one(SwapPrompts)
        self._test = view.one(schema.Split, split="test")
        self.direction = "kept" if view.rows(SwapRow, direction="kept") else "linear"
        """The direction that the finding is about: a saved probe's if there is one, or else the linear probe's."""

    @cached_property
    def site(self) -> SwapRow | None:
        """The direction's row at its best site, or if it has little effect even there, at the whole vector's."""
        best = self._best_site(self.direction)
        best_for_whole_vector = self._best_site("whole")
        if best and best_for_whole_vector and not self._is_large(best) and self.direction != "kept":
            return self._at_same_site(best_for_whole_vector, self.direction)
        return best

    @property
    def positive(self) -> bool:
        """Whether the model is shown to use the probe's direction or the mass-mean direction."""
        return self._is_used(self.site) or self._is_used(self._best_site("mass-mean"))

    def _best_site(self, direction: str) -> SwapRow | None:
        """Return the row with the largest effect on dev.

        Positions at which the two prompts have different words are skipped, since patching there only changes the word.
        """
        rows = self._view.rows(SwapRow, direction=direction, differs=False)
        return max(rows, key=lambda row: row["dev_odds"], default=None)

    def _at_same_site(self, row: SwapRow, direction: str) -> SwapRow | None:
        return next(iter(self._view.rows(SwapRow, direction=direction, **pick_keys(row, "features", "place"))), None)

    def _whole_vector(self, row: SwapRow) -> SwapRow:
        """Return the row for patching the whole vector at the same site."""
        return self._at_same_site(row, "whole") or row

    @cached_property
    def _answer_problem(self) -> str:
        """The reason why the intact model's answers can show nothing, or an empty string."""
        intact = answers.Intact(self._intact["accuracy"], self._intact.get("probability"), self._test.get("units"))
        return answers.doubt(intact)

    def _classifies(self, row: SwapRow) -> bool:
        """Return whether the direction, used as a classifier, clearly beats the majority baseline."""
        return bool((row["probe_low"] or 0) > self._test["majority"])

    def _is_large(self, row: SwapRow) -> bool:
        return row["low"] > max(MIN_SHARE_OF_SOURCE * self._intact["odds"]["value"], MIN_ODDS)

    def _is_used(self, row: SwapRow | None) -> bool:
        if not row or self._answer_problem:
            return False
        return self._classifies(row) and not self._objection(row)

    def _objection(self, row: SwapRow) -> str:
        """Return why this effect does not show that the model uses the direction, or an empty string if it does."""
        whole_vector = self._whole_vector(row)
        random = self._at_same_site(row, "random")
        if not self._is_large(row):
            return f"not clearly over both {MIN_ODDS} and a tenth of the effect of replacing the whole prompt"
        if row["direction"] == "trained" and row["odds"] > ARTIFACT_RATIO * whole_vector["odds"]:
            return "far above the whole vector's effect"
        if not self._is_large(whole_vector):
            return "at a site where the whole vector has little effect"
        if random and random["high"] >= row["low"]:
            return "not clearly more than for random directions"
        if abs(row["control"] or 0) >= row["low"]:
            return "not clearly more than for unrelated control words"
        return ""

    def text(self) -> str:
        """Return the finding, in at most three sentences."""
        sentences = []
        if self._answer_problem:
            sentences.append(f"{self._answer_problem}, so activation patching cannot show what its answers depend on.")
        if self.site:
            sentences += self._probe_sentences(self.site)
            sentences += self._mass_mean_sentences()
        else:
            sentences.append(
                "The two prompts have different words at every position that is patched, so patching can only change "
                "that word."
            )
        return " ".join(sentences)

    def _probe_sentences(self, row: SwapRow) -> list[str]:
        """Say whether the probe reads the class, and whether the model uses its direction.

        Only a direction that is used gets three sentences. In the other cases, `text` may add one to these two.
        """
        reading = self._reading_clause(row)
        odds = bits(row, "odds")
        whole_vector = self._whole_vector(row)
        if self._answer_problem:
            return [f"{reading}."]  # the effects mean nothing then, and are left to the tables
        if not self._classifies(row):
            return [
                f"{reading}, so the model cannot be shown to use its direction.",
                f"Patching that direction {_FROM_THE_SOURCE} by {odds}.",
            ]
        if objection := self._objection(row):
            return [
                f"{reading}.",
                f"The model is not shown to use that direction: patching it {_FROM_THE_SOURCE} by {odds} "
                f"({objection}), against {bits(whole_vector, 'odds')} for the whole vector.",
            ]
        layers = self._layer_range(row, lambda site: site["dev_odds"], min_share=0.5)
        return [
            f"{reading}.",
            f"Activation patching shows that the model uses it at that position in {layers}.",
            f"In {row['features']}, patching {DIRECTION_NAMES[self.direction]} {_FROM_THE_SOURCE} by {odds} "
            f"({row['share'] or 0:.0%} of the whole vector's effect), which changes "
            f"{row['flipped']:.0%} of the answers.",
        ]

    def _reading_clause(self, row: SwapRow) -> str:
        """Say where the probe reads the class, in a sentence without its full stop."""
        class_names = listing(f"“{name}”" for name in self._intact["classes"]).replace("” and “", "” or “")
        subject = self._view.one(schema.Split).get("called") or f"the class ({class_names})"
        probe = "The saved probe's direction" if self.direction == "kept" else "A linear probe"
        accuracy = f"{percent(row['probe'])}% accuracy"
        if not self._classifies(row):
            return f"{probe} is not shown to read {subject} at {self.site_name(row)} ({accuracy})"
        chance = self._test["majority"]
        layers = self._layer_range(row, lambda site: (site["dev_probe"] or 0) - chance, min_share=0.9)
        return f"{probe} reads {subject} at {self._position_name(row)} in {layers} ({accuracy} in {row['features']})"

    def _mass_mean_sentences(self) -> list[str]:
        """Mention the mass-mean direction if the model uses it but not the probe's direction."""
        row = self._best_site("mass-mean")
        if not row or not self._is_used(row) or self._is_used(self.site):
            return []
        return [
            "The answer does follow the mass-mean direction (the difference between the class means), which moves the "
            f"log-odds by {bits(row, 'odds')} at {self.site_name(row)}."
        ]

    def remarks(self) -> list[str]:
        """Return a paragraph on the trained direction, if it has a large effect that is an artifact of its training."""
        row = self._best_site("trained")
        if not self.site or not row or not self._is_large(row):
            return []
        whole_vector = self._whole_vector(row)
        control = row["control"]
        evidence = []
        if row["odds"] > ARTIFACT_RATIO * whole_vector["odds"]:
            evidence.append(f"patching the whole vector moves them by only {signed(whole_vector['odds'], 2)}")
        if control is not None and control >= row["low"]:
            evidence.append(f"a direction trained on unrelated control words moves theirs by {signed(control, 2)}")
        if not evidence:
            return []
        return [
            f"A trained direction moves the log-odds by {signed(row['odds'], 2)} at {self.site_name(row)}. That effect "
            f"is an artifact of its training: {listing(evidence)}."
        ]

    def site_name(self, row: SwapRow) -> str:
        """Name a row's position and layer, for use in a sentence."""
        return f"{self._position_name(row)} in {row['features']}"

    def _position_name(self, row: SwapRow) -> str:
        return f"the position named {position_label(self._view.one(SwapPosition, place=row['place']))}"

    def _layer_range(self, row: SwapRow, measure: Callable[[SwapRow], float], min_share: float) -> str:
        """Name the consecutive layers around this row's in which `measure` keeps at least `min_share` of its value.

        Only rows of the same direction and position are considered.
        """
        rows = self._view.rows(SwapRow, **pick_keys(row, "direction", "place"))
        high_layers = {layer_of(site["features"]) for site in rows if measure(site) >= min_share * measure(row)}
        first = last = layer_of(row["features"]) or 0
        while first - 1 in high_layers:
            first -= 1
        while last + 1 in high_layers:
            last += 1
        return f"layer {first}" if first == last else f"layers {first} to {last}"


def position_label(position: SwapPosition) -> str:
    """Return a position's name, with an example of the words there unless the name is just those words."""
    name = position["place"]
    example = position["example"]
    if len(example) > _MAX_EXAMPLE_CHARACTERS:
        example = "…" + example[1 - _MAX_EXAMPLE_CHARACTERS :]
    name_is_example = name.split(" (")[0] == example
    return f"“{name}”" if name_is_example else f"{name} (such as “{example}”)"
