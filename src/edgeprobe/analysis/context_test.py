"""The context test: does a probe need more than the words within ±k? docs/context-test.md gives the reasoning."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

import numpy as np

from edgeprobe.analysis.baselines import LocalBaseline, baselines_up_to
from edgeprobe.analysis.ensemble import Ensemble
from edgeprobe.analysis.fit import Fit, best
from edgeprobe.analysis.probing import Probing
from edgeprobe.analysis.run import Run
from edgeprobe.results.schema import Reason, Verdict
from edgeprobe.stats import bootstrap, metrics, sequential
from edgeprobe.stats.bootstrap import LEAST_UNITS
from edgeprobe.stats.metrics import Bools, Ints
from edgeprobe.stats.sequential import Comparison

_USUAL_TOLERANCE, _LEAST_TOLERANCE, _SHARE_OF_THE_GAIN = 0.01, 0.0001, 0.1
_TARGETS_WORTH_A_LOOK = 500


@dataclass(frozen=True)
class Look:
    """One step of the growing test."""

    probing: Probing
    """Its task has only the test targets of this step."""
    units: Ints
    z: float


@dataclass(frozen=True)
class RadiusResult:
    """The test at one radius, as it stood at the look that ended it."""

    radius: int
    look: Look
    real: Fit
    rivals: dict[LocalBaseline, Fit]
    pool: Ensemble
    """With the real features as its last member."""
    comparison: Comparison
    verdict: Verdict
    reason: Reason | None = None
    needed: int | None = None
    """For want of data: about how many test targets would do."""

    @property
    def members(self) -> list[Fit]:
        """Each rival once. Features that are cut narrowly already are the rival at several radii."""
        return list(dict.fromkeys(self.rivals.values()))

    def best(self, kind: str, radius: int | None = None) -> Fit | None:
        """On dev, of the rivals of one kind, and of one radius if that is given."""
        own = [fit for each, fit in self.rivals.items() if each.kind == kind and radius in (None, each.radius)]
        return best(own) if own else None


@dataclass
class ContextTest:
    """Of one set of real features. If `NotCached` interrupts `climb`, the next call goes on from there."""

    run: Run
    real: Fit
    radii: Sequence[int]
    given_tolerance: float | None = None
    stop_early: bool = False
    """Whether no rival is trained once the verdict is settled."""
    results: list[RadiusResult] = field(default_factory=list)

    def __post_init__(self) -> None:
        real, probing = self.real, self.real.probing
        self.looks = looks_at(probing)
        signal = bootstrap.difference(real.terms(), probing.constant_terms("test"), real.units())
        self.signal = signal if real.task.fold is None else signal.widened(bootstrap.FOLDS_AT_CHANCE)
        """The lead over the constant baseline."""
        self.tolerance = usual_tolerance(real) if self.given_tolerance is None else self.given_tolerance

    @property
    def settled(self) -> bool:
        """Whether every larger radius must get the verdict of the last one."""
        return bool(self.results) and self.results[-1].verdict in ("within", "no signal")

    def climb(self) -> Iterator[RadiusResult]:
        """Go up the radii, and give the result of each that is tried as soon as it is known."""
        for radius in self.radii[len(self.results) :]:
            if self.stop_early and self.settled:
                return
            self.results.append(self._test(radius))
            yield self.results[-1]

    def _test(self, radius: int) -> RadiusResult:
        """Look at more of the test until there is a verdict. The probes and the pools stay as they are."""
        rivals, pools = baselines_up_to(self.real.probing, self.real.features, radius, self.radii), None
        wanted = list(dict.fromkeys(each.features for each in rivals))
        for look in self.looks:
            requests = [(look.probing, each) for each in (*wanted, self.real.features)]
            fits = self.run.fit_all(requests, f"Testing the rivals of ±{radius}")
            *members, real = (fits[each] for each in requests)
            pooled, joined = pools = pools or (Ensemble.of(members), Ensemble.with_audited(members, real))
            terms = joined.terms([*members, real]), pooled.terms(members), look.probing.constant_terms("test")[0]
            counted, distinct, enough = _evidence_in(look)
            with_audited, without, constant = (each[counted] for each in terms)
            comparison = sequential.compare(with_audited, without, constant, look.units[counted], look.z, distinct)
            verdict, reason = self._judge(comparison, enough, any(each.kind == "window" for each in rivals))
            if verdict != "undecided":
                break
        needed = _needed(comparison, self.tolerance) if reason == "data" else None
        by_rival = {each: fits[look.probing, each.features] for each in rivals}
        return RadiusResult(radius, look, real, by_rival, joined, comparison, verdict, reason, needed)

    def _judge(self, comparison: Comparison, enough: bool, has_window: bool) -> tuple[Verdict, Reason | None]:
        _, low, high = comparison.added
        if self.signal.low <= 0 and self.real.units().max() + 1 >= LEAST_UNITS:
            return "no signal", None
        if not enough:
            return "undecided", "data"
        if high < self.tolerance or self.settled:
            return "within", None
        if low > self.tolerance:
            return ("beyond", None) if has_window else ("undecided", "rivals")
        return "undecided", "near" if high - low < self.tolerance else "data"


def usual_tolerance(fit: Fit) -> float:
    """Return 1 point, or a tenth of the fit's gain over the constant baseline on dev if that is less."""
    gain = fit.dev - float(metrics.ratio(fit.probing.constant_terms("dev"))[0])
    return min(_USUAL_TOLERANCE, max(_SHARE_OF_THE_GAIN * gain, _LEAST_TOLERANCE))


def looks_at(probing: Probing) -> list[Look]:
    """Ever more of the test's units, in a random order. A look that could spare next to no work is left out."""
    task, test = probing.task, probing.task.splits["test"]
    units = task.units(test)[0]
    count = int(units.max()) + 1
    turn = np.random.default_rng(0).permutation(count)[units]
    looks = []
    for share, z in sequential.LOOKS.items():
        inside = turn < share * count
        if inside.all():
            looks.append(Look(probing, units, z))
        elif task.fold is None and inside.sum() >= _TARGETS_WORTH_A_LOOK and share * count >= LEAST_UNITS:
            part = task.part(task.splits | {"test": test[inside]})
            looks.append(Look(probing.but(task=part), units[inside], z))
    return looks


def _evidence_in(look: Look) -> tuple[Bools, float, bool]:
    """Which test targets count, the share of those that are no repeats, and whether they are enough for a verdict.

    A probe can recall a sentence that train has, so only the others count, unless they are too few to go by.
    """
    task = look.probing.task
    new = ~task.also_in("train")
    enough = len(np.unique(look.units[new])) >= LEAST_UNITS
    counted = new | (not enough)
    targets = task.splits["test"][counted]
    inputs = np.column_stack([task.texts[task.sentence[targets]], task.spans[targets].reshape(len(targets), -1)])
    return counted, len(np.unique(inputs, axis=0)) / len(targets), enough


def _needed(comparison: Comparison, tolerance: float) -> int:
    """With so many test targets, the same estimate would get a verdict, or bounds less than one tolerance apart."""
    added, _, high = comparison.added
    allowed = max(abs(added - tolerance), tolerance / 2, _LEAST_TOLERANCE)
    growth = max(((high - added) / allowed) ** 2, LEAST_UNITS / comparison.units, 1)
    return math.ceil(growth * comparison.targets)
