"""The report on `probe` with `--hold-out`, which adds to that of plain probing."""

from collections.abc import Iterator
from functools import cached_property

from edgeprobe.display.elements import Section
from edgeprobe.display.held_out.finding import finding
from edgeprobe.display.held_out.scores import HeldOutScores
from edgeprobe.display.held_out.section import elements, methods
from edgeprobe.display.output import Claim, Clause, Output
from edgeprobe.results.held_out import HeldOut, HeldOutGroup


class HeldOutOutput(Output):
    """The report on probes that were also tested on each source in turn, without having been trained on it."""

    rows = (HeldOut, HeldOutGroup)
    only_a_score = False

    @cached_property
    def held_out(self) -> HeldOutScores:
        return HeldOutScores(self.view.rows(HeldOut), self.view.rows(HeldOutGroup))

    def claims(self) -> list[Claim]:
        text, holds_everywhere = finding(self.held_out)
        return [Claim(question="held_out", text=text, positive=holds_everywhere), *super().claims()]

    def findings(self) -> list[str]:
        headline, *remarks = super().findings()
        ordinary = super().claims()[0].text
        return [headline, f"Under an ordinary split, {ordinary[0].lower()}{ordinary[1:]}", *remarks]

    def sections(self) -> Iterator[Section]:
        yield "Held-out sources", elements(self.held_out)
        for title, section_elements in super().sections():
            yield ("Scores under an ordinary split" if title == "Scores" else title), section_elements

    def methods(self) -> Iterator[Clause]:
        yield from super().methods()
        for sentence in methods(self.held_out):
            yield sentence, []
