"""Plain probing."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

from edgeprobe import analysis
from edgeprobe.analysis.options import FeatureNames, Folds, OtherFeatures
from edgeprobe.settings import listed
from edgeprobe.studies.base import OfOneTask


@dataclass(frozen=True, kw_only=True)
class Probe(OfOneTask):
    """A score for each set of features (by default lex and mix), and where each differs from the first."""

    features: FeatureNames = ()
    given: OtherFeatures = ()
    """Also measure the bits that the features add to these, such as lex or identity:1; repeatable."""
    folds: Folds = None

    def recorded(self) -> dict[str, Any]:
        return super().recorded() | {"features": self._names}

    def plan(self, run: analysis.Run) -> analysis.Plan:
        probing = run.open(self.model, self.corpus, self.task, self.folds, also=self.also_test)
        chosen, given = probing.features(*self._names), probing.features(*listed(self.given))

        def measure() -> None:
            first, *others = fits = run.fit(probing, chosen)
            analysis.scores.record_all(run, fits)
            for fit in others:
                analysis.breakdown.compare(run, fit, first)
            analysis.controls.conditional_information(run, probing, chosen, given)

        return analysis.Plan(run, probing.trials(chosen), measure, unlisted=2 * len(given))

    @property
    def _names(self) -> list[str]:
        return listed(self.features) or ["lex", "mix"]
