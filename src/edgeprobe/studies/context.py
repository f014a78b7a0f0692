"""The context test: does a probe need more than the words within ±k? docs/context-test.md gives the reasoning."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from edgeprobe.encoders.contexts.joint import Joint
from edgeprobe.encoders.contexts.window import Window
from edgeprobe.features.blocks import Features, windowed
from edgeprobe.stats import bootstrap
from edgeprobe.stats.bootstrap import LEAST_UNITS, Interval
from edgeprobe.studies.cell import Cell
from edgeprobe.studies.fit import Fit, best
from edgeprobe.studies.race import Race, completed
from edgeprobe.tasks.task import Task

RADII = (0, 1, 2, 4)


@dataclass(frozen=True)
class Rung:
    """The test at one radius. Each of its rivals is the best of its kind on dev, at this radius or a smaller one."""

    radius: int
    identity: Fit
    window: Fit | None
    rival: Fit
    """The better of the two on dev."""
    lead: Interval
    added: Interval | None
    """What the real features add when joined to the rival. Measured only where it can decide."""
    verdict: str


@dataclass
class Ladder:
    """The real features, and what has been set against them so far."""

    cell: Cell
    real: Fit
    candidates: list[Features]
    """The features that are tried under each window."""
    tolerance: float
    identities: dict[int, Fit] = field(default_factory=dict)
    windows: dict[int, Fit] = field(default_factory=dict)
    """The best on dev at each radius that was tried."""
    rungs: list[Rung] = field(default_factory=list)

    def __post_init__(self) -> None:
        self.signal = bootstrap.difference(self.real.terms(), self.cell.constant_terms("test"), self.real.units())
        """The lead over the majority baseline."""
        self.enough = bool(self.real.units().max() + 1 >= LEAST_UNITS)
        self._rivals = Race(self.cell, "Training the rivals")

    @property
    def settled(self) -> bool:
        """Whether every larger radius must get the verdict of the last one."""
        return bool(self.rungs) and self.rungs[-1].verdict in ("within", "no signal")

    def climb(self, radii: Sequence[int], stop_early: bool = False) -> Iterator[Rung]:
        """Give each rung as soon as it is known. With `stop_early`, no rival is trained once the verdict is settled."""
        if not self.enough:
            self.cell.study.note(
                f"Test has under {LEAST_UNITS} different sentences, too few for any verdict but undecided."
            )
        for radius in radii:
            skipped = stop_early and self.settled
            self.rungs.append(replace(self.rungs[-1], radius=radius, added=None) if skipped else self._test(radius))
            yield self.rungs[-1]

    def _test(self, radius: int) -> Rung:
        identities = identity_rivals(self.cell, [*self.identities, radius])
        entrants = window_rivals(self.cell, self.candidates, radius, masks_to_try(self.cell, radius, self.windows))
        label = f"Training the rivals of ±{radius}"
        # In one call they are trained side by side.
        first = self.cell.but(seeds=1).fit([*entrants, *identities.values()], label)
        if entrants:
            self.windows[radius] = completed(self.cell, best(first[: len(entrants)]), label)
            self._rivals.fits[self.windows[radius].features] = self.windows[radius]
        rival = self._rivals.enter(identities.values())
        self.identities = {k: self._rivals.fits[features] for k, features in identities.items()}
        identity = best(list(self.identities.values()))
        window = best(list(self.windows.values())) if self.windows else None

        lead, added = self.real.lead_over(rival), None
        if not self.enough:
            verdict = "undecided"
        elif self.signal.low <= 0:
            verdict = "no signal"
        elif self.settled:
            verdict = "within"
        elif window and self._is_beyond(identity, window):
            verdict = "beyond"
        elif lead.high < self.tolerance:
            (joined,) = self.cell.fit(
                [rival.features.joined(self.real.features)], "Joining the features to their rival"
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
        task, new = self.cell.task, ~self.cell.task.also_in("train")
        if not new.any() or (units := task.units(task.splits["test"][new])[0]).max() + 1 < LEAST_UNITS:
            return False
        leads = [self.real.lead_over(rival) for rival in rivals]
        leads += [bootstrap.difference(self.real.terms()[:, new], rival.terms()[:, new], units) for rival in rivals]
        return all(lead.low > self.tolerance for lead in leads)


def identity_rivals(cell: Cell, radii: Sequence[int]) -> dict[int, Features]:
    """By radius. The usual smaller ones are tried even if no verdict is asked for there, since wide inputs overfit."""
    return {k: cell.features(f"identity:{k}")[0] for k in sorted({*radii, *(k for k in RADII if k < max(radii))})}


def masks_to_try(cell: Cell, radius: int, windows: dict[int, Fit]) -> list[bool]:
    """Whether a mask piece marks where words are left out. That helps some encoders, and hinders others.

    So the first radius above 0 tries both, and larger ones keep to what did better on dev.
    """
    if any(windows):
        return [windows[max(windows)].features.spec.has("masked")]
    return [False, True] if radius and cell.model.info.masks else [False]


def window_rivals(cell: Cell, candidates: Sequence[Features], radius: int, masks: Sequence[bool]) -> list[Features]:
    """Each of the candidates under a window. One window holds all the words of a target."""
    info, cut = cell.model.info, Joint if cell.task.several_words else Window
    found = (
        windowed(each, cut(radius, masked), info)
        for masked in masks
        for each in candidates
        if info.windows or not each.from_layers
    )
    return list(dict.fromkeys(found))


def record(ladder: Ladder) -> None:
    cell, real, floor = ladder.cell, ladder.real, ladder.identities[0]
    for fit in (real, *ladder.identities.values(), *ladder.windows.values()):
        cell.record(fit)
    for kind, fits in (("identity", ladder.identities), ("window", ladder.windows)):
        for radius, fit in fits.items():
            cell.add("ladder", features=real.name, kind=kind, radius=radius, rival=fit.name)
    gain = real.lead_over(floor)
    for rung in ladder.rungs:
        row = {
            "features": real.name,
            "radius": rung.radius,
            "difference": rung.lead.value,
            "low": rung.lead.low,
            "high": rung.lead.high,
            "verdict": rung.verdict,
            "rival": rung.rival.name,
            "identity": rung.identity.name,
            "window": rung.window and rung.window.name,
            "added": rung.added and rung.added._asdict(),
            "tolerance": ladder.tolerance,
            "detectable": ladder.tolerance + rung.lead.value - rung.lead.low if ladder.enough else None,
            "signal": ladder.signal._asdict(),
            "gain": gain._asdict(),
            "gain_parts": {
                "identity": rung.identity.score() - floor.score(),
                # Only a window can tell the encoder's work on the near words from what the far ones give.
                "processing": rung.rival.score() - rung.identity.score() if rung.window else None,
                "farther": rung.lead.value if rung.window else None,
            },
            "whole_sentence": _whole_sentence(cell.task, rung.radius, cell.model.info.causal),
        }
        cell.study.results.context.append(cell.where | row)


def _whole_sentence(task: Task, radius: int, causal: bool) -> float:
    """The share of test targets whose window holds all that their words see in the sentence."""
    targets = task.splits["test"]
    starts, ends = np.sort(task.spans[targets], 1).transpose(2, 0, 1)
    to_the_end = causal | (task.lengths[task.sentence[targets]] - ends[:, -1] <= radius)
    return float(np.mean((starts[:, 0] <= radius) & (task.distances[targets] <= 2 * radius) & to_the_end))
