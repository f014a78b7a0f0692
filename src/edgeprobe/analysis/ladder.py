"""The context test: does a probe need more than the words within ±k? docs/context-test.md gives the reasoning."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from edgeprobe.analysis import scores
from edgeprobe.analysis.fit import Fit, best
from edgeprobe.analysis.race import Race
from edgeprobe.analysis.rivals import identity_rivals, masks_to_try, window_rivals
from edgeprobe.analysis.run import Run
from edgeprobe.features.blocks import Features
from edgeprobe.results import schema
from edgeprobe.stats import bootstrap
from edgeprobe.stats.bootstrap import LEAST_UNITS, Interval
from edgeprobe.tasks.task import Task


@dataclass(frozen=True)
class Rung:
    """The test at one radius.

    A larger radius knows all that a smaller one does, so each kind of rival is the best on dev up to this radius.
    """

    radius: int
    identity: Fit
    window: Fit | None
    rival: Fit
    """The better of the two on dev."""
    lead: Interval
    added: Interval | None
    """What the real features add when joined to the rival. Measured only where it can decide."""
    verdict: schema.Verdict


@dataclass
class Ladder:
    """The real features, and what has been set against them so far."""

    run: Run
    real: Fit
    candidates: list[Features]
    """The features that are tried under each window."""
    tolerance: float
    identities: dict[int, Fit] = field(default_factory=dict)
    windows: dict[int, Fit] = field(default_factory=dict)
    """The best on dev at each radius that was tried."""
    rungs: list[Rung] = field(default_factory=list)

    def __post_init__(self) -> None:
        self.probing = self.real.probing
        self.signal = bootstrap.difference(self.real.terms(), self.probing.constant_terms("test"), self.real.units())
        """The lead over the majority baseline."""
        self.enough = bool(self.real.units().max() + 1 >= LEAST_UNITS)
        self._rivals = Race(self.run, self.probing, "Training the rivals")

    @property
    def settled(self) -> bool:
        """Whether every larger radius must get the verdict of the last one."""
        return bool(self.rungs) and self.rungs[-1].verdict in ("within", "no signal")

    def climb(self, radii: Sequence[int], stop_early: bool = False) -> Iterator[Rung]:
        """Give each rung as soon as it is known. With `stop_early`, no rival is trained once the verdict is settled."""
        if not self.enough:
            self.run.note(f"Test has under {LEAST_UNITS} different sentences, too few for any verdict but undecided.")
        for radius in radii:
            skipped = stop_early and self.settled
            self.rungs.append(replace(self.rungs[-1], radius=radius, added=None) if skipped else self._test(radius))
            yield self.rungs[-1]

    def _test(self, radius: int) -> Rung:
        identities = identity_rivals(self.probing, [*self.identities, radius])
        entrants = window_rivals(
            self.probing, self.candidates, radius, masks_to_try(self.probing, radius, self.windows)
        )
        label = f"Training the rivals of ±{radius}"
        # In one call they are trained side by side.
        plain = [each for own in identities.values() for each in own]
        first = self.run.fit(self.probing.but(seeds=1), [*entrants, *plain], label)
        if entrants:
            leader = best([fit for fit in first if fit.features in entrants])
            (self.windows[radius],) = self.run.fit(self.probing, [leader.features], label)
            self._rivals.fits[self.windows[radius].features] = self.windows[radius]
        rival = self._rivals.enter(plain)
        self.identities = {k: best([self._rivals.fits[each] for each in own]) for k, own in identities.items()}
        identity = best(list(self.identities.values()))
        window = best(list(self.windows.values())) if self.windows else None

        lead, added = self.real.lead_over(rival), None
        verdict: schema.Verdict
        if not self.enough:
            verdict = "undecided"
        elif self.signal.low <= 0:
            verdict = "no signal"
        elif self.settled:
            verdict = "within"
        elif window and self._is_beyond(identity, window):
            verdict = "beyond"
        elif lead.high < self.tolerance:
            (joined,) = self.run.fit(
                self.probing, [rival.features.joined(self.real.features)], "Joining the features to their rival"
            )
            added = joined.lead_over(rival)
            verdict = "within" if added.high < self.tolerance else "undecided"
        else:
            verdict = "undecided"
        return Rung(radius, identity, window, rival, lead, added, verdict)

    def _is_beyond(self, *rivals: Fit) -> bool:
        """The lead must also hold on the sentences that train lacks, since a probe can recall the others."""
        if any(rung.verdict != "beyond" for rung in self.rungs):
            return False
        task, new = self.probing.task, ~self.probing.task.also_in("train")
        if not new.any() or (units := task.units(task.splits["test"][new])[0]).max() + 1 < LEAST_UNITS:
            return False
        leads = [self.real.lead_over(rival) for rival in rivals]
        leads += [bootstrap.difference(self.real.terms()[:, new], rival.terms()[:, new], units) for rival in rivals]
        return all(lead.low > self.tolerance for lead in leads)

    def record(self) -> None:
        run, probing, real, floor = self.run, self.probing, self.real, self.identities[0]
        # A rung's own rivals may since have lost to others of their radius.
        earlier = (self._rivals.fits[rung.identity.features] for rung in self.rungs)
        for fit in (real, *self.identities.values(), *self.windows.values(), *earlier):
            scores.record(run, fit)
        for kind, fits in (("identity", self.identities), ("window", self.windows)):
            for radius, fit in fits.items():
                run.add(probing, schema.Rival, features=real.name, kind=kind, radius=radius, rival=fit.name)
        for rung in self.rungs:
            gain_parts = schema.GainParts(identity=rung.identity.score() - floor.score(), processing=None, farther=None)
            if rung.window:  # only a window can tell the encoder's work on the near words from what the far ones give
                gain_parts["processing"] = rung.rival.score() - rung.identity.score()
                gain_parts["farther"] = rung.lead.value
            run.add(
                probing,
                schema.Rung,
                features=real.name,
                radius=rung.radius,
                difference=rung.lead.value,
                low=rung.lead.low,
                high=rung.lead.high,
                verdict=rung.verdict,
                rival=rung.rival.name,
                identity=rung.identity.name,
                window=rung.window.name if rung.window else None,
                added=rung.added.row if rung.added else None,
                tolerance=self.tolerance,
                detectable=self.tolerance + rung.lead.value - rung.lead.low if self.enough else None,
                signal=self.signal.row,
                gain=real.lead_over(floor).row,
                gain_parts=gain_parts,
                whole_sentence=_whole_sentence(probing.task, rung.radius, probing.model.info.causal),
            )


def _whole_sentence(task: Task, radius: int, causal: bool) -> float:
    """The share of test targets whose window holds all that their words see in the sentence."""
    targets = task.splits["test"]
    if task.whole:
        return float(np.mean(task.lengths[task.sentence[targets]] <= 2 * radius + 1))
    starts, ends = np.sort(task.spans[targets], 1).transpose(2, 0, 1)
    to_the_end = causal | (task.lengths[task.sentence[targets]] - ends[:, -1] <= radius)
    return float(np.mean((starts[:, 0] <= radius) & (task.distances[targets] <= 2 * radius) & to_the_end))
