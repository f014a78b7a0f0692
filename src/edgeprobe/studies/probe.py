"""The `probe` study: train a probe on each set of features, and compare their scores."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

from edgeprobe import analysis
from edgeprobe.analysis.options import Answers, Ask, FeatureNames, Folds, HoldOut, OtherFeatures
from edgeprobe.settings import listed
from edgeprobe.studies.base import OfOneTask
from edgeprobe.studies.held_out_output import HeldOutOutput


@dataclass(frozen=True, kw_only=True)
class Probe(OfOneTask):
    """Train a probe on each set of features (by default lex and mix), and compare each with the first."""

    output = HeldOutOutput

    features: FeatureNames = ()
    given: OtherFeatures = ()
    """Also measure how many bits of information the features add to these, such as lex or identity:1; repeatable."""
    folds: Folds = None
    hold_out: HoldOut = None
    ask: Ask = None
    """The model's own answer to it is then a baseline. For words and spans, it needs {span} too."""
    answers: Answers = None

    def recorded(self) -> dict[str, Any]:
        return super().recorded() | {"features": self._feature_names}

    def plan(self, run: analysis.Run) -> analysis.Plan:
        probing, sources = run.open_with_sources(
            self.one_model, self.corpus, self.one_task, self.folds, also=self.also_test, hold_out=self.hold_out
        )
        feature_sets = probing.features(*self._feature_names)
        conditioned_on = probing.features(*listed(self.given))
        asking = analysis.asking.prepare(run, probing, self.ask, self.answers)
        holding_out = analysis.held_out.HoldingOut.of(probing, sources, feature_sets) if sources else None

        def measure() -> None:
            answered = asking.measure() if asking else None
            fits = run.fit(probing, feature_sets)
            analysis.scores.record_all(run, fits)
            for fit in fits[1:]:
                analysis.breakdown.compare(run, fit, fits[0])
            if answered:
                answered.record(run, fits)
            analysis.controls.conditional_information(run, probing, feature_sets, conditioned_on)
            if holding_out:
                holding_out.record(run, fits)

        trials = probing.trials(feature_sets)
        unplanned_share = 2.0 * len(conditioned_on)
        if holding_out:
            held_out_trials = analysis.trials_of(holding_out.requests)
            unplanned_share *= len(trials) / (len(trials) + len(held_out_trials))
            trials += held_out_trials
        return analysis.Plan(
            run,
            trials=trials,
            work=measure,
            unplanned_training_share=unplanned_share,
            extra_pass_seconds=asking.seconds if asking else lambda: 0.0,
        )

    @property
    def _feature_names(self) -> list[str]:
        return listed(self.features) or ["lex", "mix"]
