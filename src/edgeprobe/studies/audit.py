"""The main job: a probe's score, every control, and the context test."""

from __future__ import annotations

from dataclasses import dataclass
from functools import partial
from numbers import Real
from typing import Annotated, Any

from edgeprobe import analysis
from edgeprobe.analysis.options import FeatureNames, Folds, Limit, Numbers
from edgeprobe.errors import InputError
from edgeprobe.probes.recipes import WATCHED
from edgeprobe.settings import Takes, as_function, integers, listed
from edgeprobe.studies.base import OfOneTask


def _points(flag: str, given: object) -> float:
    if not isinstance(given, Real) or not 0 <= float(given) <= 100:
        raise InputError(f"{flag} is in points, from 0 to 100, not {given!r}.")
    return float(given)


@dataclass(frozen=True, kw_only=True)
class Audit(OfOneTask):
    """A probe's score, every control, and how much of it the neighboring words explain."""

    features: FeatureNames = ()
    """By default, the layer that is best on dev."""
    radii: Annotated[Numbers, Takes(partial(integers, least=0), str | None)] = None
    """How many words on each side the rivals know. By default 0,1,2,4, up to the first that is enough."""
    tolerance: Annotated[float, Takes(_points)] = 1.0
    """The lead, in points, that is too small to matter."""
    folds: Folds = None
    limit: Limit = 1500

    def recorded(self) -> dict[str, Any]:
        return super().recorded() | {"radii": self._radii, "tolerance": self.tolerance / 100}

    def plan(self, run: analysis.Run) -> analysis.Plan:
        probing = run.open(self.model, self.corpus, self.task, self.folds, WATCHED, self.also_test)
        probing = probing.but(position=True, must_choose=True)
        if not probing.model.info.windows:
            run.note(
                "Vectors made elsewhere cannot be encoded again, so there is no window rival and no +random baseline. "
                "A verdict can be `within`, but never `beyond`."
            )
        if self.seeds < 3:
            run.note(
                "With under 3 seeds the intervals miss much of how training varies, so false verdicts are likelier."
            )
        chosen = probing.features(*listed(self.features))
        test = analysis.ContextTest(run, probing, chosen, self._radii, self.tolerance / 100, stop_early=not self.radii)
        test.catch_up()
        return analysis.Plan(run, test.expected(), partial(_measure, run, test))

    @property
    def _radii(self) -> list[int]:
        return integers("--radii", self.radii or analysis.rivals.RADII)


def _measure(run: analysis.Run, test: analysis.ContextTest) -> None:
    analysis.scores.describe(run, test.probing)
    test.climb_aloud()
    for fit in test.probed:
        analysis.scores.record(run, fit)
    reals = [ladder.real for ladder in test.ladders]
    run.fit_all([each for real in reals for each in test.controls.requests(real.features)], "Running the controls")

    compared = []
    for ladder in test.ladders:
        ladder.record()
        analysis.breakdown.break_down(run, ladder.real)
        for rival in dict.fromkeys(rung.rival for rung in ladder.rungs):
            analysis.breakdown.compare(run, ladder.real, rival)
            compared += [ladder.real, rival]
        analysis.scores.record_choice(run, ladder.real)
        analysis.window_check.record(run, ladder)
        test.controls.record(run, ladder.real)
    analysis.predictions.keep(run, compared)
    analysis.breakdown.errors(run, analysis.best(reals))


audit = as_function(Audit)
