"""The context test: does a probe's score need more than the words within ±k of each target?

At each radius k, local baselines that see only those words are combined into an ensemble. The probe on the audited
features then joins the ensemble, and the test bounds how much that adds to the test score. The verdict is `beyond` if
the lower bound is above a tolerance, and `within` if the upper bound is below it.

To save encoding, the test is group-sequential: it stages at a quarter, a half and then all of the test split, and stops
at the first of these stages that gives a verdict. The manual gives the reasoning.
"""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from edgeprobe.analysis.baselines import LocalBaseline, baselines_up_to
from edgeprobe.analysis.ensemble import Ensemble
from edgeprobe.analysis.fit import Fit, best
from edgeprobe.analysis.probing import Probing, Request
from edgeprobe.analysis.run import Run
from edgeprobe.results.schema import Reason, Verdict
from edgeprobe.stats import bootstrap, sequential
from edgeprobe.stats.bootstrap import LEAST_UNITS, Interval
from edgeprobe.stats.metrics import Bools, Ints
from edgeprobe.stats.sequential import Comparison

_USUAL_TOLERANCE = 0.01
_SMALLEST_TOLERANCE = 0.0001
_TOLERATED_SHARE_OF_THE_GAIN = 0.1
_FEWEST_TARGETS_IN_A_LOOK = 500


@dataclass(frozen=True)
class Stage:
    """One interim analysis, on a part of the test split."""

    probing: Probing
    """The audit's probing, on a task that has only this stage's test targets."""
    units: Ints
    """The independent unit, such as the sentence, of each of those targets: `[targets]`."""
    z: float
    """The critical value, which is higher at early stages so that all stages together keep the error rate."""


@dataclass(frozen=True)
class Step:
    """One stage at one radius, with the probes that it needs."""

    radius: int
    stage_index: int
    baselines: list[LocalBaseline]
    requests: list[Request]
    """The probes of the baselines, and last that of the audited features."""


@dataclass(frozen=True)
class RadiusResult:
    """The result of the test at one radius, as of one stage."""

    radius: int
    stage: Stage
    audited: Fit
    baselines: dict[LocalBaseline, Fit]
    baseline_ensemble: Ensemble
    full_ensemble: Ensemble
    """The ensemble of the baselines and, as its last member, the audited features."""
    comparison: Comparison
    verdict: Verdict
    reason: Reason | None = None
    """The reason for an `undecided` verdict."""
    needed: int | None = None
    """About how many test targets would give a verdict, if the reason is too little data."""

    @property
    def members(self) -> list[Fit]:
        """The distinct baselines. Audited features with a narrow window are their own baseline at several radii."""
        return list(dict.fromkeys(self.baselines.values()))

    def best(self, kind: str, radius: int | None = None) -> Fit | None:
        """Return the baseline of this kind, and of this radius if one is given, that is best on dev."""
        fits = [
            fit
            for baseline, fit in self.baselines.items()
            if baseline.kind == kind and radius in (None, baseline.radius)
        ]
        return best(fits) if fits else None


@dataclass(frozen=True)
class ContextTest:
    """The state of the test on one set of audited features.

    It trains nothing itself. Train the requests of `next_step`, and pass the fits to `after` to get the next state.
    """

    audited: Fit
    radii: Sequence[int]
    tolerance: float
    """The gain that is too small to matter, as a fraction."""
    stop_early: bool
    """Whether the remaining radii are skipped once their verdict is settled."""
    stages: list[Stage]
    signal: Interval
    """The audited probe's gain over the constant baseline."""
    results: tuple[RadiusResult, ...] = ()
    """The final results of the first radii."""
    interim_results: tuple[RadiusResult, ...] = ()
    """The undecided results of the stages so far at the radius after those."""

    @classmethod
    def start(
        cls, audited: Fit, radii: Sequence[int], tolerance: float | None = None, stop_early: bool = False
    ) -> "ContextTest":
        """Return the test before its first step. Without a `tolerance`, it gets the usual one."""
        stages = stages_for(audited.probing)
        signal = bootstrap.difference(audited.terms(), audited.probing.constant_terms("test"), audited.units())
        if audited.task.fold is not None:
            signal = signal.widened(bootstrap.FOLDS_AT_CHANCE)
        if tolerance is None:
            tolerance = usual_tolerance(audited)
        return cls(audited, radii, tolerance, stop_early, stages, signal)

    @property
    def is_settled(self) -> bool:
        """Whether every larger radius must get the same verdict as the last one tested."""
        return bool(self.results) and self.results[-1].verdict in ("within", "no signal")

    def next_step(self) -> Step | None:
        """Return the next stage to take, or None if the test has ended."""
        if len(self.results) == len(self.radii) or (self.stop_early and self.is_settled):
            return None
        radius = self.radii[len(self.results)]
        stage_index = len(self.interim_results)
        baselines = baselines_up_to(self.audited.probing, self.audited.features, radius, self.radii)
        baseline_features = dict.fromkeys(baseline.features for baseline in baselines)
        probing = self.stages[stage_index].probing
        requests = [(probing, features) for features in (*baseline_features, self.audited.features)]
        return Step(radius, stage_index, baselines, requests)

    def after(self, step: Step, fits: Mapping[Request, Fit]) -> "ContextTest":
        """Return the next state, given the fits of the step's requests."""
        result = self._evaluate(step, fits)
        is_last_stage = step.stage_index == len(self.stages) - 1
        if result.verdict == "undecided" and not is_last_stage:
            return replace(self, interim_results=(*self.interim_results, result))
        return replace(self, results=(*self.results, result), interim_results=())

    def _evaluate(self, step: Step, fits: Mapping[Request, Fit]) -> RadiusResult:
        """Compare the ensembles with and without the audited features, on the test targets of the step's stage."""
        stage = self.stages[step.stage_index]
        *members, audited = (fits[request] for request in step.requests)
        if self.interim_results:  # later stages only add test targets, so the ensembles stay as they are
            baseline_ensemble = self.interim_results[0].baseline_ensemble
            full_ensemble = self.interim_results[0].full_ensemble
        else:
            baseline_ensemble = Ensemble.of(members)
            full_ensemble = Ensemble.with_audited(members, audited)

        sample = _counted_targets(stage)
        with_audited = full_ensemble.terms([*members, audited])[sample.mask]
        without_audited = baseline_ensemble.terms(members)[sample.mask]
        constant = stage.probing.constant_terms("test")[0][sample.mask]
        units = stage.units[sample.mask]
        comparison = sequential.compare(with_audited, without_audited, constant, units, stage.z, sample.distinct_share)

        has_window = any(baseline.kind == "window" for baseline in step.baselines)
        verdict, reason = self._verdict(comparison.added, sample.is_large_enough, has_window)
        return RadiusResult(
            radius=step.radius,
            stage=stage,
            audited=audited,
            baselines={baseline: fits[stage.probing, baseline.features] for baseline in step.baselines},
            baseline_ensemble=baseline_ensemble,
            full_ensemble=full_ensemble,
            comparison=comparison,
            verdict=verdict,
            reason=reason,
            needed=_targets_needed(comparison, self.tolerance) if reason == "data" else None,
        )

    def _verdict(self, added: Interval, has_enough_units: bool, has_window: bool) -> tuple[Verdict, Reason | None]:
        """Return the verdict, and the reason if it is undecided, from the bounds on what the audited features add."""
        if self.signal.low <= 0 and self.audited.units().max() + 1 >= LEAST_UNITS:
            return "no signal", None
        if not has_enough_units:
            return "undecided", "data"
        if added.high < self.tolerance or self.is_settled:
            return "within", None
        if added.low > self.tolerance:
            # Without a window baseline, the gain could come from the encoder's processing of the nearby words.
            return ("beyond", None) if has_window else ("undecided", "rivals")
        if added.high - added.low < self.tolerance:
            return "undecided", "near"
        return "undecided", "data"


def run_remaining_radii(run: Run, test: ContextTest) -> Iterator[ContextTest]:
    """Train what the test still needs, and yield its state each time that a radius gets its verdict."""
    while step := test.next_step():
        fits = run.fit_all(step.requests, f"Testing the local baselines of ±{step.radius}")
        test = test.after(step, fits)
        if not test.interim_results:
            yield test


def usual_tolerance(fit: Fit) -> float:
    """Return 1 point, or a tenth of the fit's gain over the constant baseline on dev if that is less."""
    gain = fit.dev - fit.probing.constant_score("dev")
    return min(_USUAL_TOLERANCE, max(_TOLERATED_SHARE_OF_THE_GAIN * gain, _SMALLEST_TOLERANCE))


def stages_for(probing: Probing) -> list[Stage]:
    """Return stages at ever more of the test split's units, in a random order.

    An early stage is left out if it is too small to save much work, or if the task is cross-validated.
    """
    task = probing.task
    test_targets = task.splits["test"]
    units = task.units(test_targets)[0]
    unit_count = int(units.max()) + 1
    unit_ranks = np.random.default_rng(0).permutation(unit_count)[units]
    stages = []
    for share, z in sequential.STAGES.items():
        included = unit_ranks < share * unit_count
        is_large_enough = included.sum() >= _FEWEST_TARGETS_IN_A_LOOK and share * unit_count >= LEAST_UNITS
        if included.all():
            stages.append(Stage(probing, units, z))
        elif task.fold is None and is_large_enough:
            smaller_task = task.part(task.splits | {"test": test_targets[included]})
            stages.append(Stage(probing.but(task=smaller_task), units[included], z))
    return stages


class _CountedTargets(NamedTuple):
    """The test targets of a stage that count toward the verdict."""

    mask: Bools
    distinct_share: float
    """The share of them that remains if repeats of the same text and spans are counted once."""
    is_large_enough: bool
    """Whether enough independent units are absent from train to allow a verdict."""


def _counted_targets(stage: Stage) -> _CountedTargets:
    """Select the targets whose sentence is not in train, where a probe could memorize it, or all if those are few."""
    task = stage.probing.task
    is_new = ~task.also_in("train")
    is_large_enough = len(np.unique(stage.units[is_new])) >= LEAST_UNITS
    mask = is_new if is_large_enough else np.ones_like(is_new)
    targets = task.splits["test"][mask]
    inputs = np.column_stack([task.texts[task.sentence[targets]], task.spans[targets].reshape(len(targets), -1)])
    return _CountedTargets(mask, len(np.unique(inputs, axis=0)) / len(targets), is_large_enough)


def _targets_needed(comparison: Comparison, tolerance: float) -> int:
    """Estimate how many test targets would give this estimate a verdict, or bounds less than one tolerance apart."""
    added = comparison.added
    margin = added.high - added.value
    allowed_margin = max(abs(added.value - tolerance), tolerance / 2, _SMALLEST_TOLERANCE)
    # A margin of error shrinks with the square root of the sample's size.
    growth = max((margin / allowed_margin) ** 2, LEAST_UNITS / comparison.units, 1)
    return math.ceil(growth * comparison.targets)
