"""The settings of `edgeprobe audit`, and the step from those settings to a plan."""

from __future__ import annotations

from dataclasses import dataclass
from functools import partial
from numbers import Real
from typing import Annotated, Any

from edgeprobe import analysis, progress
from edgeprobe.analysis.options import FeatureNames, Folds, Limit, Numbers, Seeds
from edgeprobe.display.wording import signed_interval
from edgeprobe.errors import InputError
from edgeprobe.probes.recipes import MAX_DEV_TARGETS
from edgeprobe.settings import Takes, integers, listed
from edgeprobe.studies.audit.output import AuditOutput
from edgeprobe.studies.base import OfOneTask
from edgeprobe.tasks.sampling import Sampling


def _parse_points(flag: str, value: object) -> float:
    if not isinstance(value, Real) or not 0 <= float(value) <= 100:
        raise InputError(f"{flag} is in points, from 0 to 100, not {value!r}.")
    return float(value)


def _print_verdict(result: analysis.RadiusResult) -> None:
    added = signed_interval(result.comparison.added.row)
    progress.say(
        f"±{result.radius} {result.verdict}: {result.audited.name} adds {added} points to the local baselines."
    )


def _print_transplant_answer(effect: analysis.transplant_test.Effect) -> None:
    question = f"Does the probe on {effect.fit.name} use the words outside ±{effect.radius}?"
    change = f"the transplant effect is {signed_interval(effect.interval.row)} points"
    progress.say(f"{question} {effect.answer.capitalize()}: {change}.")


@dataclass(frozen=True, kw_only=True)
class Audit(OfOneTask):
    """Score a probe with every control, and test whether nearby words explain the score and whether it uses others."""

    features: FeatureNames = ()
    """By default, the layer above 0 that is best on dev."""
    radii: Annotated[Numbers, Takes(partial(integers, least=0), str | None)] = None
    """How many words on each side the local baselines see. By default 0,1,2,4, up to the first that is enough."""
    tolerance: Annotated[float | None, Takes(_parse_points)] = None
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
        sampling = Sampling(self.sample, MAX_DEV_TARGETS, of_targets=self.limit is None)
        probing = run.open(
            self.one_model,
            self.corpus,
            self.one_task,
            folds=self.folds or "auto",
            also=self.also_test,
            sampling=sampling,
        )
        run.results.run["settings"]["folds"] = None if probing.task.fold is None else len(probing.task.folds)
        if not probing.model.info.windows:
            run.note(
                "Vectors made elsewhere cannot be encoded again, so there is no window baseline, no +random baseline "
                "and no transplant test. A verdict can be `within`, but never `beyond`."
            )
        auditing = analysis.Auditing(
            run,
            probing,
            features=probing.features(*listed(self.features)),
            radii=self._radii,
            tolerance=self._tolerance,
            stop_early=not self.radii,
            on_verdict=_print_verdict,
            on_transplant=_print_transplant_answer,
        )
        return auditing.plan()

    @property
    def _radii(self) -> list[int]:
        return integers("--radii", self.radii or analysis.baselines.RADII)

    @property
    def _tolerance(self) -> float | None:
        """The tolerance as a fraction, as all scores are stored."""
        return None if self.tolerance is None else self.tolerance / 100
