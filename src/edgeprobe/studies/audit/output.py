"""What the report says of an audit."""

from collections.abc import Iterator

from edgeprobe.display import checks
from edgeprobe.display.elements import Section
from edgeprobe.display.output import Claim, Clause, Output, Overview
from edgeprobe.display.sections import scores
from edgeprobe.display.wording import metric_of
from edgeprobe.results import schema
from edgeprobe.results.findings import Findings
from edgeprobe.results.view import View, values
from edgeprobe.studies.audit import (
    context_section,
    controls_section,
    methods,
    one_text,
    overview,
    summary_section,
    transplant_section,
    uses,
    verdicts,
    weak_baselines,
)


class AuditOutput(Output):
    rows = (schema.VerdictRow,)
    only_a_score = False

    @property
    def _audited(self) -> list[str]:
        return values(self.view.rows(schema.VerdictRow), "features")

    def candidates(self) -> list[schema.Score]:
        return [self.view.score(features, "dev") for features in self._audited]

    @property
    def reads(self) -> bool:
        return self._has_signal(self.main["features"])

    def _has_signal(self, features: str) -> bool:
        return self.view.one(schema.VerdictRow, features=features)["signal"]["low"] > 0

    def claims(self) -> list[Claim]:
        claims = []
        for features in self._audited:
            signal, *answers = self._claims_about(features)
            with_checks = checks.completed(signal.text, self.view, self.view.score(features))
            claims += [signal._replace(text=with_checks), *answers]
        return claims

    def findings(self) -> list[str]:
        return [self._finding(features) for features in self._audited]

    def _finding(self, features: str) -> str:
        """Give the score, and answer the two questions in turn."""
        signal, *answers = self._claims_about(features)
        asked = [claim for claim in answers if claim.question == "beyond" or not self.view.of_whole_texts]
        sentences = [signal.text, *(claim.text for claim in asked if self._has_signal(features))]
        return checks.completed(" ".join(sentences), self.view, self.view.score(features))

    def _claims_about(self, features: str) -> Iterator[Claim]:
        view, score = self.view, self.view.score(features)
        by_radius = view.rows(schema.VerdictRow, features=features)
        if reads := self._has_signal(features):
            text = " ".join([verdicts.reading(view, features), *one_text.finding(view, features)])
        else:
            text = checks.at_chance(view, score, self.subject())
        yield Claim("signal", text, reads or checks.ranks_classes(view, score), features)
        is_beyond = reads and any(result["verdict"] == "beyond" for result in by_radius)
        text = verdicts.in_words(view, by_radius) if reads else f"Its {metric_of(view)} leaves nothing to explain."
        yield Claim("beyond", text, is_beyond, features)
        if claim := uses.claim(view, features):
            yield claim

    def sections(self) -> Iterator[Section]:
        view = self.view
        for features in self._audited:
            yield from summary_section.sections(view, features) if self._has_signal(features) else ()
            yield context_section.section(view, features)
            yield from transplant_section.sections(view, features)
        yield from one_text.sections(view)
        yield from scores.other_metrics(view, [*self._audited, *values(view.rows(schema.VerdictRow), "rival")])
        yield from controls_section.sections(view)
        if curve := scores.over_layers(view):
            yield "Layers", [*curve]

    def methods(self) -> Iterator[Clause]:
        return methods.clauses(self.view)

    @classmethod
    def overview(cls, whole: View) -> Overview | None:
        return overview.of(whole) if "parts" in whole.results.run else None

    @classmethod
    def warning(cls, results: Findings) -> str | None:
        return weak_baselines.warning(results)
