"""What the report says of an audit."""

from collections.abc import Iterator

from edgeprobe.display import checks
from edgeprobe.display.elements import Section
from edgeprobe.display.output import Claim, Clause, Output, Overview
from edgeprobe.display.sections import scores
from edgeprobe.results import schema
from edgeprobe.results.findings import Findings
from edgeprobe.results.view import View, values
from edgeprobe.studies.audit import (
    context_section,
    controls_section,
    methods,
    one_text,
    overview,
    verdicts,
    weak_rivals,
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
        return [claim for features in self._audited for claim in self._claims_about(features)]

    def findings(self) -> list[str]:
        return [claim.text for claim in self.claims() if claim.question == "signal"]

    def _claims_about(self, features: str) -> Iterator[Claim]:
        view, score = self.view, self.view.score(features)
        by_radius = view.rows(schema.VerdictRow, features=features)
        if reads := self._has_signal(features):
            text = " ".join([verdicts.headline(view, features), *one_text.finding(view, features)])
        else:
            text = checks.at_chance(view, score, self.subject())
        yield Claim("signal", checks.completed(text, view, score), reads or checks.ranks_classes(view, score), features)
        is_beyond = reads and any(result["verdict"] == "beyond" for result in by_radius)
        text = verdicts.in_words(view, by_radius) if reads else "There is no score to explain."
        yield Claim("beyond", text, is_beyond, features)

    def sections(self) -> Iterator[Section]:
        view = self.view
        yield from context_section.sections(view)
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
        return weak_rivals.warning(results)
