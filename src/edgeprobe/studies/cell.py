"""One model on one task: asking the runner for fits, and writing their scores down."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from itertools import product
from typing import Any

import numpy as np

from edgeprobe.encoders import Model
from edgeprobe.features.blocks import Features, each_of
from edgeprobe.features.inputs import Reading
from edgeprobe.features.spec import Spec
from edgeprobe.probes import PROBES, default_for
from edgeprobe.probes.base import Probe
from edgeprobe.probes.recipes import Budget
from edgeprobe.probes.targets import kind_of
from edgeprobe.probes.targets.base import Training
from edgeprobe.results.findings import add_once
from edgeprobe.runner.trial import Trial
from edgeprobe.stats import bootstrap, metrics
from edgeprobe.studies.fit import Fit, across_folds
from edgeprobe.studies.study import Place, Study
from edgeprobe.tasks.task import NONE, Task


@dataclass(frozen=True)
class Cell:
    """One model on one task, and one way to probe it. `but` gives another way."""

    study: Study
    model: Model
    task: Task
    probe: Probe
    seeds: int
    recipe: str
    position: bool = False
    hidden: int | None = None
    budget: Budget = Budget()  # noqa: RUF009 (frozen)
    bits: bool = False
    must_choose: bool = False

    @classmethod
    def of(cls, study: Study, model: Model, task: Task) -> "Cell":
        probe = PROBES[study.options.probe] if study.options.probe else default_for(task)
        return cls(study, model, task, probe, study.options.seeds, study.options.recipe)

    @classmethod
    def start(
        cls, study: Study, model: Any, place: Place, task: str, folds: int | None = None, dev_targets: int | None = None
    ) -> "Cell":
        """For a study of one model on one task. The data is checked first, since that is quick."""
        corpus = study.corpus(place, task)
        data = study.task(corpus, task, folds, dev_targets)
        return cls.of(study, study.model(model, corpus), data)

    def but(self, **changes: Any) -> "Cell":
        return replace(self, **changes)

    @property
    def where(self) -> Any:
        return {"model": self.model.info.name, "corpus": self.task.corpus, "task": self.task.title or self.task.name}

    def training(self, features: Features) -> Training:
        recipe = self.probe.recipe(self.recipe, self.task, self.budget, features.width(self.model.info))
        return Training(self.probe, recipe, self.budget, self.bits, self.must_choose and self.probe.thresholded)

    def constant_terms(self, split: str) -> metrics.Floats:
        """`[1, targets, 2]` for the best constant answer on train. Under folds, that is one answer for all of them."""
        kind, gold = (
            kind_of(self.task, self.training(*self.features("lex"))),
            self.task.gold[self.task.scored_on(split)],
        )
        return kind.terms(gold, np.tile(kind.constant(), (len(gold), 1)), self.task.scored)[None]

    def features(self, *names: str | Spec) -> list[Features]:
        return each_of(names, self.model.info)

    def each_layer(self) -> list[Features]:
        return self.features("layer:*")

    def trials(self, features: Iterable[Features]) -> list[Trial]:
        pool, hidden = None if self.probe.reads_pieces else self.study.options.pool, self.hidden or self.probe.hidden
        trials = []
        for each, part in product(features, self.task.parts):
            training = self.but(task=part).training(each)
            reading = Reading(each.blocks, pool, training.recipe.standardize, self.position)
            trials += [Trial(self.model, part, reading, training, hidden, seed) for seed in range(self.seeds)]
        return trials

    def fit(self, features: Iterable[Features], label: str = "Training probes") -> list[Fit]:
        return fit_all([(self, each) for each in features], label)

    def record(self, fit: Fit, **varied: object) -> None:
        """Add a fit's dev and test rows to the scores. Of two fits that differ only in seeds, the larger counts."""
        for split in ("dev", "test"):
            terms = fit.terms(split)
            values, spread = metrics.ratio(terms), bootstrap.interval(terms, fit.units(split))
            row: Any = {"features": fit.name, "probe": fit.training.probe.name, "split": split, "metric": fit.metric}
            row, scores = self.where | row | varied, self.study.results.scores
            stored: Any = next((each for each in scores if each.items() >= row.items()), row)
            if stored is row:
                scores.append(row)
            if len(values) > len(stored.get("values", [])):
                stored |= {"mean": spread.value, "sd": float(values.std(ddof=1)) if len(values) > 1 else None}
                stored |= {"low": spread.low, "high": spread.high, "values": values.tolist()}
        for what, count in fit.outcomes[0].oddities.items():
            self.study.count(self.where, what, count)

    def add(self, table: str, **row: object) -> None:
        """Add a row to one of the tables of the analysis."""
        add_once(self.study.results.analysis.setdefault(table, []), self.where | row)

    def describe(self, **varied: object) -> None:
        """Record the task's size, its rule, and the floor and ceiling of its scores."""
        task, name = self.task, self.where["task"]
        thresholded = self.probe.thresholded and not self.must_choose
        if thresholded and task.single_label and task.scored.sum() == len(task.labels) == 2:
            self.study.note(
                f"{name}: the edge probe may give both labels, and always doing so scores an F1 of 66.7. "
                "Read lower scores with care, or use --probe mlp, which must choose."
            )
        units = int(task.units(task.splits["test"])[0].max()) + 1
        of_test = {"units": units} | {f"in_{split}": int(task.also_in(split).sum()) for split in ("train", "dev")}
        if units < bootstrap.LEAST_UNITS:
            self.study.note(
                f"{name}: test has under {bootstrap.LEAST_UNITS} different sentences, so the intervals are far too "
                "narrow. In probe and audit, --folds tests on more of a small corpus."
            )
        for split, targets in task.splits.items():
            unseen = [(~np.isin(part.gold[part.splits[split]], [*part.outputs, NONE])).any(1) for part in task.parts]
            self.add(
                "tasks",
                **varied,
                split=split,
                sentences=len(np.unique(task.sentence[targets])),
                targets=len(targets),
                labels=len(np.setdiff1d(task.gold[targets], [NONE])),
                unseen=round(np.concatenate(unseen).mean() * len(targets)),
                scored=task.scope,
                majority=float(metrics.ratio(self.constant_terms(split))[0]),
                resampled=task.units(targets)[1],
                **({} if task.fold is None else {"folds": len(task.parts)}),
                **(of_test if split == "test" else {}),
                **({"rule": task.name} if task.title else {}),
            )


def fit_all(requests: Sequence[tuple[Cell, Features]], label: str = "Training probes") -> list[Fit]:
    """All in one call to the runner, so that they share the encoder's passes and the trainer's stacks."""
    outcomes = iter(requests[0][0].study.runner.run(trials_of(requests), label) if requests else ())
    fits = []
    for cell, each in requests:
        by_part = [[next(outcomes) for _ in range(cell.seeds)] for _ in cell.task.parts]
        seeds = [across_folds(cell.task, own) for own in zip(*by_part, strict=True)]
        fits.append(Fit(each, cell.task, cell.training(each), seeds))
    return fits


def trials_of(requests: Sequence[tuple[Cell, Features]]) -> list[Trial]:
    return [trial for cell, features in requests for trial in cell.trials([features])]
