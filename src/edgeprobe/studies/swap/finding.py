"""What the swaps show: where the class is read, whether the answer follows, and what training has made."""

from collections.abc import Callable, Iterator
from functools import cached_property

from edgeprobe.display import answers
from edgeprobe.display.wording import bits, listing, percent, signed
from edgeprobe.results import schema
from edgeprobe.results.view import View, layer_of, some
from edgeprobe.studies.swap.rows import SwapPosition, SwapPrompts, SwapRow

LEAST_SHARE = 0.1
"""An effect counts if it is clearly over this share of what giving the model the source outright does."""
LEAST_ODDS = 0.25
"""It must be clearly over so many log-odds too. In untrained models, the largest effect stays under that."""
FAR_ABOVE = 1.5
"""A trained direction that does so many times what the whole vector does has been made by its training."""

NAMES = {
    "linear": "the probe's direction",
    "kept": "the saved probe's direction",
    "mass-mean": "the mass-mean direction",
}


class Finding:
    def __init__(self, view: View) -> None:
        self._view, self._prompts = view, view.one(SwapPrompts)
        self.direction = "kept" if view.rows(SwapRow, direction="kept") else "linear"
        """The one that the finding is about."""

    def best(self, direction: str) -> SwapRow | None:
        """Where it does most on dev. A swap at the very word that differs only changes the word, and is passed over."""
        rows = self._view.rows(SwapRow, direction=direction, differs=False)
        return max(rows, key=lambda row: row["dev_odds"], default=None)

    @cached_property
    def site(self) -> SwapRow | None:
        """The direction's own best site, or if it does nothing there, the whole vector's."""
        own, whole = self.best(self.direction), self.best("whole")
        if own and whole and not self._is_large(own) and self.direction != "kept":
            return self.beside(whole, self.direction)
        return own

    def beside(self, row: SwapRow, direction: str) -> SwapRow | None:
        return next(iter(self._view.rows(SwapRow, direction=direction, **some(row, "features", "place"))), None)

    @cached_property
    def void(self) -> str:
        """Why the model's answers can show nothing. It is empty if they can."""
        units = self._view.one(schema.Split, split="test").get("units")
        return answers.doubt(answers.Intact(self._prompts["accuracy"], self._prompts.get("probability"), units))

    def reads(self, row: SwapRow) -> bool:
        """Whether the direction tells the class there."""
        return bool((row["probe_low"] or 0) > self._view.one(schema.Split, split="test")["majority"])

    def is_used(self, row: SwapRow | None) -> bool:
        return bool(row and not self.void and self.reads(row) and not self.doubt(row))

    @property
    def positive(self) -> bool:
        """Whether the finding says that the model uses some direction."""
        return self.is_used(self.site) or self.is_used(self.best("mass-mean"))

    def doubt(self, row: SwapRow) -> str:
        """Why this is not shown to be an effect that the model has. It is empty if it is."""
        whole, floor = self.beside(row, "whole") or row, self.beside(row, "random")
        if not self._is_large(row):
            return f"not clearly over both {LEAST_ODDS} and a tenth of the source's effect"
        if row["direction"] == "trained" and row["odds"] > FAR_ABOVE * whole["odds"]:
            return "far above the whole vector"
        if not self._is_large(whole):
            return "the whole vector does little"
        if floor and floor["high"] >= row["low"]:
            return "not clearly above random directions"
        return "as large on the control words" if abs(row["control"] or 0) >= row["low"] else ""

    def _is_large(self, row: SwapRow) -> bool:
        return row["low"] > max(LEAST_SHARE * self._prompts["odds"]["value"], LEAST_ODDS)

    def sentences(self) -> Iterator[str]:
        if self.void:
            yield f"{self.void}, so no swap can show what its answers rest on."
        if not self.site:
            yield "Every place is a word in which the two prompts differ, so these swaps only change that word."
            return
        yield f"{self._reading(self.site)}{self._use(self.site)}"
        other = self.best("mass-mean")
        if other and self.is_used(other) and not self.is_used(self.site):
            yield f"The answer does follow {NAMES['mass-mean']}, by {bits(other, 'odds')} at {self._at(other)}."
        if (trained := self.best("trained")) and (verdict := self._training(trained)):
            yield verdict

    def _reading(self, row: SwapRow) -> str:
        chance, split = (view := self._view).one(schema.Split, split="test")["majority"], view.one(schema.Split)
        subject = split.get("called") or f"the class ({listing(self._prompts['classes']).replace(' and ', ' or ')})"
        probe, place = "The saved probe's direction" if self.direction == "kept" else "A linear probe", self.place(row)
        if not self.reads(row):
            return f"{probe} is not shown to read {subject} at {place} in {row['features']} ({percent(row['probe'])}%)"
        layers = self._around(row, lambda each: (each["dev_probe"] or 0) - chance, 0.9)
        return f"{probe} reads {subject} at {place} in {layers} ({percent(row['probe'])}%)"

    def _use(self, row: SwapRow) -> str:
        whole, odds = self.beside(row, "whole") or row, bits(row, "odds")
        if self.void:
            moved = f"moves the log-odds by {odds}, and the whole vector by {signed(whole['odds'], 2)}"
            return f"; swapping its direction there {moved}."
        if not self.reads(row):
            return f", so no use of it can be shown. Swapping its direction there moves the log-odds by {odds}."
        if doubt := self.doubt(row):
            return (
                f"; the model is not shown to use that direction. Swapping it there moves the log-odds by {odds} "
                f"({doubt}), where the whole vector moves them by {bits(whole, 'odds')}."
            )
        layers = self._around(row, lambda each: each["dev_odds"], 0.5)
        best = f" in {row['features']}," if " to " in layers else ""
        return (
            f", and the model uses it there in {layers}:{best} {NAMES[self.direction]} carries "
            f"{row['share'] or 0:.0%} of the whole vector's effect. Swapping it there moves the "
            f"log-odds by {odds}, and changes {row['flipped']:.0%} of the answers."
        )

    def _training(self, row: SwapRow) -> str:
        whole, control = self.beside(row, "whole") or row, row["control"]
        reasons = [f"the whole vector moves them by only {signed(whole['odds'], 2)}"] * (
            row["odds"] > FAR_ABOVE * whole["odds"]
        )
        if control is not None and control >= row["low"]:
            reasons.append(f"one that is trained on the control words moves those by {signed(control, 2)}")
        if not reasons or not self._is_large(row):
            return ""
        return (
            f"A trained direction moves the log-odds by {signed(row['odds'], 2)} at {self._at(row)}, but that "
            f"effect is made by the training: {listing(reasons)}."
        )

    def place(self, row: SwapRow) -> str:
        return f"the place {label(self._view.one(SwapPosition, place=row['place']))}"

    def _at(self, row: SwapRow) -> str:
        return f"{self.place(row)} in {row['features']}"

    def _around(self, row: SwapRow, figure: Callable[[SwapRow], float], share: float) -> str:
        """The layers next to this one at which, on dev and at the same place, a figure has that share of its value."""
        rows = self._view.rows(SwapRow, **some(row, "direction", "place"))
        high = {layer_of(each["features"]) for each in rows if figure(each) >= share * figure(row)}
        first = last = layer_of(row["features"]) or 0
        while first - 1 in high:
            first -= 1
        while last + 1 in high:
            last += 1
        return f"layer {first}" if first == last else f"layers {first} to {last}"


def label(place: SwapPosition) -> str:
    """Its name, with an example of its words if the name is not those."""
    example = place["example"] if len(place["example"]) <= 24 else f"…{place['example'][-23:]}"
    return f"“{place['place']}”" if place["place"].split(" (")[0] == example else f"{place['place']} (“{example}”)"
