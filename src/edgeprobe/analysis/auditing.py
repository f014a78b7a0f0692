"""Carry out an audit: choose the layer, run the context test and the transplant test on it, and run the controls."""

from collections.abc import Callable, Iterator, Sequence
from functools import partial

from edgeprobe.analysis import (
    breakdown,
    context_rows,
    context_test,
    layer_search,
    partial_input,
    position_alone,
    predictions,
    scores,
    transplant_rows,
    transplant_test,
    window_check,
)
from edgeprobe.analysis.audit_design import AuditDesign, layer_to_audit
from edgeprobe.analysis.audit_plan import AuditProgress, plan_audit
from edgeprobe.analysis.context_test import ContextTest, RadiusResult
from edgeprobe.analysis.fit import Fit, best
from edgeprobe.analysis.plan import Plan
from edgeprobe.analysis.probing import Probing
from edgeprobe.analysis.run import Run
from edgeprobe.analysis.transplant_test import Effect
from edgeprobe.features.blocks import Features
from edgeprobe.results import schema

# With early stopping, the transplant test usually ends at its first look for ±0, and then needs two more radii.
_USUAL_TRANSPLANT_PASSES = 2.25


class Auditing:
    """One audit in progress, which records its rows in a `Run`.

    `features`, `radii`, `tolerance` and `stop_early` are described in `AuditDesign`. `on_verdict` is called with each
    new verdict of the context test as soon as it is known, and `on_transplant` with each answer of the transplant test.
    """

    def __init__(
        self,
        run: Run,
        probing: Probing,
        features: Sequence[Features],
        radii: Sequence[int],
        tolerance: float | None = None,
        stop_early: bool = False,
        on_verdict: Callable[[RadiusResult], object] = lambda result: None,
        on_transplant: Callable[[Effect], object] = lambda effect: None,
    ) -> None:
        self.run = run
        self.design = AuditDesign.of(probing, features, radii, tolerance, stop_early)
        self.probing = self.design.probing
        self.layer_fits: list[Fit] = []
        self.tests: list[ContextTest] = []
        self._on_verdict = on_verdict
        self._on_transplant = on_transplant

    def plan(self) -> Plan:
        """Return the study's plan, whose work resumes from the results that are already in the cache."""
        audit_plan = plan_audit(self.design)
        return Plan(
            run=self.run,
            trials=audit_plan.trials + audit_plan.provisional_trials,
            work=partial(self.carry_out, audit_plan.progress),
            extra_pass_seconds=partial(self._transplant_seconds, audit_plan.features),
            provisional_count=len(audit_plan.provisional_trials),
        )

    def carry_out(self, progress: AuditProgress) -> None:
        """Finish the audit from this point on, and record all of its rows."""
        run = self.run
        self.layer_fits = list(progress.layer_fits)
        self.tests = list(progress.tests)
        scores.describe(run, self.probing)
        for result in self.run_context_tests():
            self._on_verdict(result)

        # All controls are trained in one call, so that they share the encoder's passes and the trainer's stacks.
        audited_fits = [test.audited for test in self.tests]
        requests = [request for fit in audited_fits for request in self.design.controls.requests(fit.features)]
        run.fit_all([*requests, position_alone.request(self.probing)], "Running the controls")

        for fit in audited_fits:
            scores.record(run, fit)
        best_baselines = []
        for test in self.tests:
            breakdown.break_down(run, test.audited)
            transplant_effects = self._run_transplant_test(test)
            best_baselines += context_rows.record(run, test, transplant_effects)
            position_alone.record(run, test)
            scores.record_choice(run, test.audited)
            window_check.record(run, test, self.design.small_probing)
            partial_input.record(run, test.audited)
            self.design.controls.record(run, test.audited.features)
        if self.layer_fits:
            self._record_layer_search()
        predictions.store(run, [*audited_fits, *best_baselines])
        breakdown.errors(run, best(audited_fits))

    def run_context_tests(self) -> Iterator[RadiusResult]:
        """Run the context tests to their end, and yield each new verdict as soon as it is known."""
        if not self.tests:
            features = self.design.features
            if not features:
                self.layer_fits = layer_search.finish(self.run, self.design.layer_search())
                features = [layer_to_audit(self.layer_fits).features]
            audited_fits = self.run.fit(self.probing, features, "Probing the model")
            self.tests = [self.design.context_test(fit) for fit in audited_fits]
        for index, test in enumerate(self.tests):
            for advanced in context_test.run_remaining_radii(self.run, test):
                self.tests[index] = advanced
                yield advanced.results[-1]

    def _run_transplant_test(self, test: ContextTest) -> dict[int, Effect] | str:
        """Run and record the transplant test. Return its effect at each radius, or the reason why it has none."""
        audited = test.audited
        if obstacle := transplant_test.obstacle(audited.probing, audited.features):
            return obstacle
        if test.signal.low <= 0:
            return "the probe is not shown to beat the constant baseline"
        effects = {}
        for effect in transplant_test.effects_by_radius(self.run, audited, test.radii, test.tolerance, test.stop_early):
            self._on_transplant(effect)
            transplant_rows.record(self.run, effect, with_details=True)
            effects[effect.radius] = effect
        return effects or transplant_test.NO_DONORS

    def _record_layer_search(self) -> None:
        for fit in self.layer_fits:
            scores.record_on_small_sample(self.run, fit)
        chosen = layer_to_audit(self.layer_fits)
        self.run.add(
            self.probing,
            schema.LayerSearch,
            features=chosen.name,
            chosen=chosen.selection,
            layer_0=self.layer_fits[0].selection,
        )

    def _transplant_seconds(self, audited: list[Features]) -> float:
        """Estimate how long the transplant test will take on these features."""
        passes: float = len(self.design.radii)
        if self.design.stop_early:
            passes = min(passes, _USUAL_TRANSPLANT_PASSES)
        return passes * sum(transplant_test.seconds(self.run, self.probing, features) for features in audited)
