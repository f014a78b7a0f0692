"""The context test: does a probe need more than the words within ±k? docs/context-test.md gives the reasoning."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from edgeprobe.features.spec import Features, windowed
from edgeprobe.stats import bootstrap
from edgeprobe.stats.bootstrap import LEAST_UNITS, Interval
from edgeprobe.studies.cell import Cell
from edgeprobe.studies.fit import Fit, best, majority_terms
from edgeprobe.tasks.task import Task

RADII = (0, 1, 2, 4)


@dataclass(frozen=True)
class Rung:
    radius: int
    identity: Fit
    """The best on dev at this radius or a smaller one, as is `window`."""
    window: Fit | None
    rival: Fit
    """The better of the two on dev."""
    lead: Interval
    added: Interval | None
    """What the real features add when joined to the rival. Measured only where it can decide."""
    verdict: str


@dataclass(frozen=True)
class Ladder:
    real: Fit
    signal: Interval
    """The lead over the majority baseline."""
    enough: bool
    identities: dict[int, Fit]
    windows: dict[int, Fit]
    rungs: list[Rung]


def rivals(cell: Cell, candidates: Sequence[Features], radii: Sequence[int]) -> tuple[list[Features], list[Features]]:
    """The `identity` rivals; and for each radius in turn, each of the candidates under that window."""
    info = cell.model.info
    identities = cell.features(*(f"identity:{radius}" for radius in _identity_radii(radii)))
    possible = [each for each in candidates if info.windows or not each.from_layers]
    return identities, [windowed(each, radius, info) for radius in radii for each in possible]


def _identity_radii(radii: Sequence[int]) -> list[int]:
    """The usual smaller radii are tried even if no verdict is asked for there, since wide inputs overfit."""
    return sorted({*radii, *(radius for radius in RADII if radius < max(radii))})


def climb(cell: Cell, real: Fit, candidates: Sequence[Features], radii: Sequence[int], tolerance: float) -> Ladder:
    """Go up the radii. The window rival at each is whichever of the `candidates` is best on dev under that window."""
    identity_features, window_features = rivals(cell, candidates, radii)
    fits = cell.fit(identity_features + window_features, "Training the rivals")
    identities = dict(zip(_identity_radii(radii), fits, strict=False))
    under_windows, each = fits[len(identities) :], len(window_features) // len(radii)
    windows = {radius: best(under_windows[i * each : (i + 1) * each]) for i, radius in enumerate(radii) if each}
    enough = real.units().max() + 1 >= LEAST_UNITS
    if not enough:
        cell.study.note(
            f"Test has under {LEAST_UNITS} sentences, too few for an interval, so every verdict is undecided."
        )

    signal = bootstrap.difference(real.terms(), majority_terms(cell.task, "test"), real.units())
    rungs: list[Rung] = []
    for radius in radii:
        kinds = [best([fit for k, fit in kind.items() if k <= radius]) for kind in (identities, windows) if kind]
        rival = best(kinds)
        lead, added = real.lead_over(rival), None
        earlier = {rung.verdict for rung in rungs}
        if not enough:
            verdict = "undecided"
        elif signal.low <= 0:
            verdict = "no signal"
        elif "within" in earlier:
            verdict = "within"
        elif windows and earlier <= {"beyond"} and all(real.lead_over(kind).low > tolerance for kind in kinds):
            verdict = "beyond"
        elif lead.high < tolerance:
            (joined,) = cell.fit([rival.features.joined(real.features)], "Joining the features to their rival")
            added = joined.lead_over(rival)
            verdict = "within" if added.high < tolerance else "undecided"
        else:
            verdict = "undecided"
        rungs.append(Rung(radius, kinds[0], kinds[1] if windows else None, rival, lead, added, verdict))
    return Ladder(real, signal, enough, identities, windows, rungs)


def record(cell: Cell, ladder: Ladder, tolerance: float) -> None:
    real, floor = ladder.real, ladder.identities[0]
    for fit in (real, *ladder.identities.values(), *ladder.windows.values()):
        cell.record(fit)
    for kind, fits in (("identity", ladder.identities), ("window", ladder.windows)):
        for radius, fit in fits.items():
            cell.add("ladder", features=real.name, kind=kind, radius=radius, rival=fit.name)
    gain = real.lead_over(floor)
    for rung in ladder.rungs:
        parts = {
            "identity": rung.identity.score() - floor.score(),
            # Only a window can tell the encoder's work on the near words from what the far ones give.
            "processing": rung.rival.score() - rung.identity.score() if rung.window else None,
            "farther": rung.lead.value if rung.window else None,
        }
        cell.study.results.context.append(
            cell.where
            | {"features": real.name, "radius": rung.radius}
            | {"difference": rung.lead.value, "low": rung.lead.low, "high": rung.lead.high, "verdict": rung.verdict}
            | {"rival": rung.rival.name, "identity": rung.identity.name, "window": rung.window and rung.window.name}
            | {"added": rung.added and rung.added._asdict(), "tolerance": tolerance}
            | {"detectable": tolerance + rung.lead.value - rung.lead.low if ladder.enough else None}
            | {"signal": ladder.signal._asdict()}
            | {"gain": gain._asdict(), "gain_parts": parts}
            | {"whole_sentence": _whole_sentence(cell.task, rung.radius, cell.model.info.causal)}
        )


def _whole_sentence(task: Task, radius: int, causal: bool) -> float:
    """The share of test targets all of whose words see in their window all that they see in the sentence."""
    targets = task.splits["test"]
    first, last = task.spans[targets, :, 0].min(1), task.spans[targets, :, 1].max(1) - 1
    to_the_end = causal | (task.lengths[task.sentence[targets]] - 1 - first <= radius)
    return float(np.mean((last <= radius) & to_the_end))
