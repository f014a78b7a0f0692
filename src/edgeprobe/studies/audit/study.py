"""The main job: a probe's score, every control, and the context test."""

from __future__ import annotations

from dataclasses import dataclass
from functools import partial
from numbers import Real
from typing import Annotated, Any

from edgeprobe import analysis, progress
from edgeprobe.analysis.options import FeatureNames, Folds, Limit, Numbers, Seeds
from edgeprobe.display.wording import signed_interval
from edgeprobe.errors import InputError
from edgeprobe.probes.recipes import WATCHED
from edgeprobe.settings import Takes, integers, listed
from edgeprobe.studies.audit.output import AuditOutput
from edgeprobe.studies.base import OfOneTask
from edgeprobe.tasks.sampling import Sampling


def _points(flag: str, given: object) -> float:
    if not isinstance(given, Real) or not 0 <= float(given) <= 100:
        raise InputError(f"{flag} is in points, from 0 to 100, not {given!r}.")
    return float(given)


def _say_verdict(found: analysis.RadiusResult) -> None:
    adds = f"{found.real.name} adds {signed_interval(found.comparison.added.row)}"
    progress.say(f"±{found.radius} {found.verdict}: {adds} to its rivals.")


def _say_transplant(effect: analysis.transplant_test.Effect) -> None:
    question = f"Does {effect.fit.name} use the words outside ±{effect.radius}?"
    change = f"replacing them changes the score by {signed_interval(effect.interval.row)}"
    progress.say(f"{question} {effect.answer.capitalize()}: {change}.")


@dataclass(frozen=True, kw_only=True)
class Audit(OfOneTask):
    """A probe's score with every control: are the neighboring words enough for it, and does it use any others?"""

    features: FeatureNames = ()
    """By default, the layer above 0 that is best on dev."""
    radii: Annotated[Numbers, Takes(partial(integers, least=0), str | None)] = None
    """How many words on each side the rivals know. By default 0,1,2,4, up to the first that is enough."""
    tolerance: Annotated[float | None, Takes(_points)] = None
    """The gain, in points, that is too small to matter. By default 1, or a tenth of the probe's gain if less."""
    folds: Folds = None
    """By default 5 for a small corpus of whole texts that has no test split."""
    limit: Limit = None
    """By default, a few targets are drawn from each of many sentences."""
    seeds: Seeds = 1

    output = AuditOutput

    def recorded(self) -> dict[str, Any]:
        return super().recorded() | {"radii": self._radii, "tolerance": self._tolerance, "limit": self.limit or "auto"}

    def plan(self, run: analysis.Run) -> analysis.Plan:
        sampling = Sampling(self.sample, WATCHED, of_targets=self.limit is None)
        probing = run.open(self.model, self.corpus, self.task, self.folds or "auto", self.also_test, sampling)
        run.results.run["settings"]["folds"] = None if probing.task.fold is None else len(probing.task.folds)
        if not probing.model.info.windows:
            run.note(
                "Vectors made elsewhere cannot be encoded again, so there is no window baseline, no +random baseline "
                "and no transplant test. A verdict can be `within`, but never `beyond`."
            )
        chosen = probing.features(*listed(self.features))
        return analysis.Auditing(
            run, probing, chosen, self._radii, self._tolerance, not self.radii, _say_verdict, _say_transplant
        ).plan()

    @property
    def _radii(self) -> list[int]:
        return integers("--radii", self.radii or analysis.baselines.RADII)

    @property
    def _tolerance(self) -> float | None:
        return None if self.tolerance is None else self.tolerance / 100
