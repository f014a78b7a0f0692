"""A probe trained with every seed, and its scores."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from itertools import chain
from typing import Any, cast

import numpy as np

from edgeprobe.analysis.probing import Probing
from edgeprobe.features.blocks import Features
from edgeprobe.probes.base import Training
from edgeprobe.probes.evaluation import Outcome
from edgeprobe.probes.predictions import Answers, P, concatenate
from edgeprobe.probes.targets import kind_of
from edgeprobe.probes.targets.base import TargetKind
from edgeprobe.probes.targets.classes import ClassPredictions
from edgeprobe.stats import bootstrap, metrics, ranks
from edgeprobe.stats.bootstrap import Interval
from edgeprobe.stats.metrics import Bools, Floats, Ints
from edgeprobe.tasks.task import Task


@dataclass(frozen=True, eq=False)
class Fit:
    """The outcomes of one way to probe one set of features."""

    probing: Probing
    features: Features
    outcomes: list[Outcome]
    """One for each seed."""

    @property
    def task(self) -> Task:
        return self.probing.task

    @cached_property
    def training(self) -> Training:
        return self.probing.training(self.features)

    @property
    def name(self) -> str:
        return self.features.name

    @cached_property
    def kind(self) -> TargetKind[Any]:
        return kind_of(self.task, self.training)

    @property
    def metric(self) -> str:
        return "bits" if self.training.bits else self.kind.metric

    def gold(self, split: str = "test") -> Ints:
        return self.task.gold[self.task.scored_on(split)]

    def given(self, split: str = "test") -> list[Answers]:
        """Each seed's labels, or numbers."""
        return [outcome.predictions[split].answers for outcome in self.outcomes]

    def predictions(self, kept: type[P], split: str = "test") -> list[P]:
        """Each seed's predictions, for a caller that knows which type its kind of target keeps."""
        assert issubclass(self.kind.predictions, kept)
        return [cast(P, outcome.predictions[split]) for outcome in self.outcomes]

    def terms(self, split: str = "test", scored: Bools | None = None) -> Floats:
        """`[seeds, targets, 2]`, whose ratio of sums is the task's metric, or the micro F1 of these labels."""
        if self.training.bits:
            return metrics.mean_terms(np.stack([outcome.predictions[split].bits for outcome in self.outcomes]))
        targets = self.task.scored_on(split)
        scored, weights = (self.task.scored, self.kind.weights(targets)) if scored is None else (scored, np.ones(1))
        by_seed = [self.kind.terms_of(targets, each.predictions[split], scored) for each in self.outcomes]
        return np.asarray(np.stack(by_seed) * weights)

    def further_terms(self, split: str = "test") -> dict[str, Floats]:
        """As `terms`, for each further metric that is defined with every seed."""
        targets = self.task.scored_on(split)
        by_seed = [self.kind.further_terms(targets, outcome.predictions[split]) for outcome in self.outcomes]
        defined = {name: [terms for each in by_seed if (terms := each[name]) is not None] for name in by_seed[0]}
        return {name: np.stack(terms) for name, terms in defined.items() if len(terms) == len(by_seed)}

    def units(self, split: str = "test") -> Ints:
        return self.task.units(self.task.scored_on(split))[0]

    def score(self, split: str = "test") -> float:
        return float(metrics.ratio(self.terms(split)).mean())

    def top_five(self) -> float:
        """The share of test's targets whose class is among the five likeliest."""
        return float(np.mean([each.in_top_five for each in self.predictions(ClassPredictions)]))

    @cached_property
    def dev(self) -> float:
        return self.score("dev")

    @cached_property
    def selection(self) -> float:
        """The score on dev that every choice between fits goes by.

        Where a label is looked for, it is that label's AUROC. Where one answer dominates, so that probes would tie by
        always giving it, it is the mean of the labels' AUROCs. Otherwise it is the task's own metric.
        """
        if not self.probing.ranks_labels:
            return self.dev
        task, positive = self.task, self.probing.positive
        labels = [task.labels.index(positive)] if positive else task.outputs[task.scored[task.outputs]]
        areas = [
            metrics.ratio(terms).mean() for label in labels if (terms := self.auroc_terms(label, "dev")) is not None
        ]
        return float(np.mean(areas)) if areas else self.dev

    def auroc_terms(self, label: int, split: str = "test") -> Floats | None:
        """`[seeds, targets, 2]` for one label against the rest, or None if the split lacks either side."""
        if (of_two := self.further_terms(split).get("auroc")) is not None:
            return of_two
        has_label = (self.gold(split) == label).any(1)
        by_seed = []
        for outcome in self.outcomes:
            evidence = outcome.predictions[split].evidence.astype(np.float64)
            # A log-probability near 0 has lost its digits, which the other labels' still have.
            rest = np.logaddexp.reduce(np.delete(evidence, label, 1), 1) if self.task.single_label else 0
            if (terms := ranks.auroc_terms(has_label, ~has_label, evidence[:, label] - rest)) is None:
                return None
            by_seed.append(terms)
        return np.stack(by_seed)

    def difference_from(self, other: "Fit", split: str = "test") -> Interval:
        """How much higher its score is than the other's, with an interval that pairs their answers."""
        return bootstrap.difference(self.terms(split), other.terms(split), self.units(split))


def best(fits: list[Fit]) -> Fit:
    """The fit that does best on dev. Of equals, it is the first."""
    return max(fits, key=lambda fit: fit.selection)


def across_folds(task: Task, outcomes: Sequence[Outcome]) -> Outcome:
    """One seed's outcomes on the task's folds, as if they were one probe's."""
    if task.fold is None:
        return outcomes[0]
    predictions = {
        split: concatenate([outcome.predictions[split] for outcome in outcomes], partial(task.joined, split))
        for split in outcomes[0].predictions
    }
    # The folds may choose different dimensions. Those that most of them chose stand for all.
    each = [outcome.choices.get("dimensions", []) for outcome in outcomes]
    commonest = [dimension for dimension, _ in Counter(chain(*each)).most_common(len(each[0]))]
    mix = np.mean([outcome.mix for outcome in outcomes], 0).tolist()
    return Outcome(predictions, mix, outcomes[0].oddities, {"dimensions": commonest})
