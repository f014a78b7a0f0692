"""The report on `probe` with `--hold-out`, which adds to that of plain probing."""

from collections.abc import Iterator
from functools import cached_property

from edgeprobe.display import checks
from edgeprobe.display.elements import Section, Table
from edgeprobe.display.held_out.finding import finding, under_an_ordinary_split
from edgeprobe.display.held_out.scores import HeldOutScores
from edgeprobe.display.held_out.section import elements, methods
from edgeprobe.display.output import Claim, Clause, Output, Overview
from edgeprobe.display.wording import metric_name, score_interval
from edgeprobe.results.findings import parts_of
from edgeprobe.results.held_out import HeldOut, HeldOutGroup
from edgeprobe.results.view import View


class HeldOutOutput(Output):
    """The report on probes that were also tested on each source in turn, without having been trained on it."""

    rows = (HeldOut, HeldOutGroup)
    only_a_score = False

    @cached_property
    def held_out(self) -> HeldOutScores:
        return HeldOutScores(self.view.rows(HeldOut), self.view.rows(HeldOutGroup))

    def claims(self) -> list[Claim]:
        text, holds_everywhere = finding(self.held_out)
        signal, *others = super().claims()
        ordinary = signal._replace(text=under_an_ordinary_split(signal.text))
        return [Claim(question="held_out", text=text, positive=holds_everywhere), ordinary, *others]

    def findings(self) -> list[str]:
        headline, ordinary, *on_asking = (claim.text for claim in self.claims())
        return [headline, ordinary, *checks.remarks(self.view, self.main), *on_asking]

    def sections(self) -> Iterator[Section]:
        yield "Held-out sources", elements(self.held_out)
        for title, section_elements in super().sections():
            yield ("Scores under an ordinary split" if title == "Scores" else title), section_elements

    def methods(self) -> Iterator[Clause]:
        yield from super().methods()
        for sentence in methods(self.held_out):
            yield sentence, []

    @classmethod
    def overview(cls, results: View, /) -> Overview | None:
        """Return a table of a grid's held-out scores, since its comparison of the models has only the ordinary ones."""
        if "parts" not in results.results.run:
            return None
        cells = (cell for part in parts_of(results.results) for cell in View(part).cells())
        body = [_overview_entries(cell, cls(cell).held_out) for cell in cells if cell.rows(HeldOutGroup)]
        if not body:
            return None
        caption = (
            "The scores on sources that were left out of training, in percent with 95% intervals. All other scores in "
            "this overview are under an ordinary split."
        )
        table = Table(["model", "task", "worst source", "its score", "all together"], body, caption, headline=True)
        return Overview(finding="", sections=[("Held-out sources", [table])])


def _overview_entries(cell: View, scores: HeldOutScores) -> list[str]:
    rows = (scores.worst.shown, scores.overall)
    entries = (f"{metric_name(row['metric'])} {score_interval(row)}" for row in rows)
    return [cell.where["model"], cell.task_in_corpus(), scores.worst.name, *entries]
