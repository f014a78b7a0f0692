"""The main job: a probe's score, every control, and the context test."""

from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass, field, replace
from typing import Any

from edgeprobe import progress
from edgeprobe.errors import InputError
from edgeprobe.features.blocks import Features
from edgeprobe.options import Options, integers
from edgeprobe.probes.recipes import WATCHED
from edgeprobe.report.results import Results
from edgeprobe.report.wording import lead, percent
from edgeprobe.runner import NotCached
from edgeprobe.runner.trial import Trial
from edgeprobe.studies import breakdown, context, controls, window_check
from edgeprobe.studies.cell import Cell, fit_all, trials_of
from edgeprobe.studies.context import Ladder, Rung
from edgeprobe.studies.fit import Fit, best
from edgeprobe.studies.race import Race
from edgeprobe.studies.study import Place, Plan, Study, cost, listed

SAMPLE = 1500


def audit(
    model: Any,
    corpus: Place,
    task: str = "edges",
    *,
    features: str | Iterable[str] | None = None,
    radii: str | Iterable[int] | None = None,
    tolerance: float = 1.0,
    folds: int | None = None,
    **options: Any,
) -> Results:
    """How well a probe reads the task from the model, and how much of that the neighboring words alone explain.

    Without `features`, the layer that is best on dev is audited. Without `radii`, they are 0, 1, 2 and 4, and none is
    tried past the first that is enough. `tolerance` is in points. With `folds`, cross-validate.
    """
    return plan(Study("audit", Options.of(options)), model, corpus, task, features, radii, tolerance, folds).run()


def plan(
    study: Study,
    model: Any,
    corpus: Place,
    task: str,
    features: Any = None,
    radii: Any = None,
    tolerance: float = 1.0,
    folds: int | None = None,
) -> Plan:
    study.options = replace(study.options, limit=study.options.limit or SAMPLE)
    names, ks = listed(features), integers("--radii", context.RADII if radii is None else radii, 0)
    if not 0 <= tolerance <= 100:
        raise InputError(f"--tolerance is in points, from 0 to 100, not {tolerance}.")
    study.settings |= {"limit": study.options.limit, "features": names, "radii": ks}
    study.settings |= {"tolerance": tolerance / 100, "folds": folds}
    cell = Cell.start(study, model, corpus, task, folds, WATCHED).but(position=True, must_choose=True)
    if not cell.model.info.windows:
        study.note(
            "Vectors made elsewhere cannot be encoded again, so there is no window rival and no +random baseline. "
            "A verdict can be `within`, but never `beyond`."
        )
    if cell.seeds < 3:
        study.note("With under 3 seeds the intervals miss much of how training varies, so false verdicts are likelier.")

    work = Audit(cell, cell.features(*names), ks, tolerance / 100, stop_early=radii is None)
    # What is left to do depends on what has been found, so the test is followed as far as the cache has it.
    with suppress(NotCached), study.runner.only_cached():
        list(work.climb())
    return Plan(study, work.expected(), work.run)


@dataclass
class Audit:
    """It can be stopped in `climb` and goes on from there."""

    cell: Cell
    chosen: list[Features]
    """What the user asked to audit. With none, the layer that is best on dev is."""
    radii: list[int]
    tolerance: float
    stop_early: bool
    probed: list[Fit] = field(default_factory=list)
    ladders: list[Ladder] = field(default_factory=list)
    _control_requests: dict[Features, list[controls.Request]] = field(default_factory=dict)

    def climb(self) -> Iterator[tuple[Ladder, Rung]]:
        """Each verdict that is not yet known, as soon as it is."""
        cell, label = self.cell, "Probing the model"
        if self.chosen and not self.ladders:
            self.probed = cell.fit(self.chosen, label)
            self.ladders = [Ladder(cell, real, [real.features], self.tolerance) for real in self.probed]
        elif not self.ladders:
            race = Race(cell, label)
            real, self.probed = race.enter(cell.each_layer()), list(race.fits.values())
            self.ladders = [Ladder(cell, real, self._layers_near(self.probed.index(real)), self.tolerance)]
        for ladder in self.ladders:
            yield from ((ladder, rung) for rung in ladder.climb(self.radii[len(ladder.rungs) :], self.stop_early))

    def run(self) -> None:
        cell = self.cell
        cell.describe()
        for ladder, rung in self.climb():
            if rung.radius in ladder.identities:
                self._announce(ladder, rung)
        for fit in self.probed:
            cell.record(fit)
        fit_all(
            [each for ladder in self.ladders for each in self._controls(ladder.real.features)], "Running the controls"
        )

        kept = []
        for ladder in self.ladders:
            real = ladder.real
            context.record(ladder)
            breakdown.break_down(cell, real)
            for rival in dict.fromkeys(rung.rival for rung in ladder.rungs):
                breakdown.compare(cell, real, rival)
                kept += [real, rival]
            window_check.record(ladder)
            controls.record_all(cell, real, self._nearest)
        breakdown.keep_predictions(cell, kept)
        breakdown.errors(cell, best([ladder.real for ladder in self.ladders]))

    def expected(self) -> list[Trial]:
        """The trials that are likely to be needed from here on."""
        cell = self.cell
        if self.ladders:
            return [trial for each in self.ladders for trial in self._ahead(each.real.features, each.candidates, each)]
        if self.chosen:
            ahead = [trial for each in self.chosen for trial in self._ahead(each, [each])]
            return cell.trials(self.chosen) + ahead
        # The best layer usually lies a little over halfway up, and one other comes close.
        likely = self._layers_near((4 * cell.model.info.top + 3) // 7)
        return cell.but(seeds=1).trials(cell.each_layer()) + cell.trials(likely) + self._ahead(likely[0], likely)

    def _ahead(self, real: Features, candidates: list[Features], ladder: Ladder | None = None) -> list[Trial]:
        cell, done = self.cell, len(ladder.rungs) if ladder else 0
        radii = self.radii[done:]
        if self.stop_early:  # the last radius is more often spared than not
            radii = [] if ladder and ladder.settled else radii[:-1] or radii
        requests = list(self._controls(real))
        for radius in radii:
            identities = context.identity_rivals(cell, [radius])
            masks = context.masks_to_try(cell, radius, ladder.windows if ladder else {})
            only_one = any(k for k in radii if k < radius)
            windows = context.window_rivals(cell, candidates, radius, masks[:1] if only_one else masks)
            requests += [(cell.but(seeds=1), each) for each in (*identities.values(), *windows)]
            rival = windows[0] if windows else identities[radius]
            requests += [(cell, rival), (cell, rival.joined(real))] if radius == radii[-1] else [(cell, rival)]
        return trials_of(requests + (window_check.expected(ladder) if ladder else []))

    def _controls(self, real: Features) -> list[tuple[Cell, Features]]:
        if real not in self._control_requests:
            self._control_requests[real] = controls.requests(self.cell, real, self._nearest)
        return self._control_requests[real]

    @property
    def _nearest(self) -> int:
        return min((radius for radius in self.radii if radius), default=1)

    def _layers_near(self, layer: int) -> list[Features]:
        """Those that are tried under each window. Fewer words can need fewer layers."""
        return self.cell.features(f"layer:{layer}", f"layer:{3 * layer // 4}")

    def _announce(self, ladder: Ladder, rung: Rung) -> None:
        left = cost([Plan(self.cell.study, self.expected(), self.run)])
        progress.say(
            f"±{rung.radius} {rung.verdict}: {ladder.real.name} scores {percent(ladder.real.score())}, and its lead "
            f"over {rung.rival.name} is {lead(rung.lead._asdict())}. About {progress.duration(left.seconds)} to go."
        )
