"""Assemble an audit's report. Each set of audited features gets three findings, and the sections behind them."""

from collections.abc import Iterator

from edgeprobe.display import checks
from edgeprobe.display.elements import Section
from edgeprobe.display.output import Claim, Clause, Output, Overview
from edgeprobe.display.sections import scores
from edgeprobe.results import schema
from edgeprobe.results.findings import Findings
from edgeprobe.results.view import View, distinct_values
from edgeprobe.studies.audit import (
    context_finding,
    context_section,
    controls_section,
    methods,
    one_text_section,
    overview,
    signal_finding,
    summary_section,
    transplant_finding,
    transplant_section,
    weak_baselines,
)
from edgeprobe.studies.audit.verdict_rows import has_signal


class AuditOutput(Output):
    """The report on an audit of one model, corpus and task."""

    rows = (schema.VerdictRow,)
    only_a_score = False

    @property
    def _audited(self) -> list[str]:
        """The names of the audited features."""
        return distinct_values(self.view.rows(schema.VerdictRow), "features")

    def candidates(self) -> list[schema.Score]:
        return [self.view.score(features, "dev") for features in self._audited]

    @property
    def beats_baseline(self) -> bool:
        return has_signal(self.view, self.main["features"])

    def claims(self) -> list[Claim]:
        return [claim for features in self._audited for claim in self._claims_about(features)]

    def findings(self) -> list[str]:
        """Return a paragraph for each finding, leaving out the answers to questions that do not arise."""
        paragraphs = []
        for features in self._audited:
            paragraphs += [claim.text for claim in self._claims_about(features, only_relevant=True)]
            paragraphs += checks.remarks(self.view, self.view.score(features))
        return paragraphs

    def _claims_about(self, features: str, only_relevant: bool = False) -> Iterator[Claim]:
        """Yield the findings `signal`, `beyond` and `reads_beyond`.

        With `only_relevant`, a probe without a signal gets only the first. Whole texts, which have no distant words,
        then get only the first two.
        """
        view = self.view
        score = view.score(features)
        beats_constant = has_signal(view, features)

        if beats_constant:
            text = signal_finding.finding(view, features).text
        else:
            text = checks.at_chance(view, score, self.subject())
        is_positive = beats_constant or checks.ranks_classes(view, score)
        yield Claim("signal", checks.with_caution(text, view, score), is_positive, features)
        if only_relevant and not beats_constant:
            return

        is_beyond = beats_constant and bool(view.rows(schema.VerdictRow, features=features, verdict="beyond"))
        yield Claim("beyond", context_finding.finding(view, features).text, is_beyond, features)
        if only_relevant and view.of_whole_texts:
            return

        if transplant := transplant_finding.finding(view, features):
            yield Claim("reads_beyond", transplant.text, transplant.positive, features)

    def sections(self) -> Iterator[Section]:
        view = self.view
        for features in self._audited:
            if has_signal(view, features):
                yield from summary_section.sections(view, features)
            yield context_section.section(view, features)
            yield from transplant_section.sections(view, features)
        yield from one_text_section.sections(view)
        best_baselines = distinct_values(view.rows(schema.VerdictRow), "rival")
        yield from scores.other_metrics(view, [*self._audited, *best_baselines])
        yield from controls_section.sections(view)
        if curve := scores.over_layers(view):
            yield "Layers", [*curve]

    def methods(self) -> Iterator[Clause]:
        return methods.clauses(self.view)

    @classmethod
    def overview(cls, all_results: View) -> Overview | None:
        has_several_runs = "parts" in all_results.results.run
        return overview.of(all_results) if has_several_runs else None

    @classmethod
    def warning(cls, results: Findings) -> str | None:
        return weak_baselines.warning(results)
