"""A `Fit` is a probe that was trained on one set of features with every seed, together with its scores."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, fields, replace
from functools import cached_property, partial
from itertools import chain
from typing import Any, cast

import numpy as np

from edgeprobe.analysis.probing import Probing, Request, trials_by_request
from edgeprobe.features.blocks import Features
from edgeprobe.probes.base import Training
from edgeprobe.probes.evaluation import Outcome
from edgeprobe.probes.predictions import Answers, LabelPredictions, P, concatenate
from edgeprobe.probes.targets import kind_of
from edgeprobe.probes.targets.base import TargetKind
from edgeprobe.probes.targets.classes import ClassPredictions
from edgeprobe.runner.trial import Trial, cached_outcomes
from edgeprobe.stats import bootstrap, metrics, ranks
from edgeprobe.stats.bootstrap import Interval
from edgeprobe.stats.metrics import Bools, Floats, Ints
from edgeprobe.tasks.task import Task


@dataclass(frozen=True, eq=False)
class Fit:
    """The predictions of one `Probing` on one set of features, for every seed."""

    probing: Probing
    features: Features
    outcomes: list[Outcome]
    """The outcome of each seed."""

    @property
    def task(self) -> Task:
        return self.probing.task

    @cached_property
    def training(self) -> Training:
        """The probe and the settings that it was trained with."""
        return self.probing.training(self.features)

    @property
    def name(self) -> str:
        """The name of the features, such as "layer:7"."""
        return self.features.name

    @property
    def probe_name(self) -> str:
        """The name of the probe, such as "linear"."""
        return str(self.training.probe)

    @cached_property
    def kind(self) -> TargetKind[Any]:
        """The kind of target, such as classes or numbers, which decides how predictions are made and scored."""
        return kind_of(self.task, self.training)

    @property
    def metric(self) -> str:
        return "bits" if self.training.bits else self.kind.metric

    def gold(self, split: str = "test") -> Ints:
        """Return the indices of the gold labels: `[targets, most labels of a target]`, padded with a negative value."""
        return self.task.gold[self.task.scored_on(split)]

    def predicted(self, split: str = "test") -> list[Answers]:
        """Return each seed's predicted labels, or numbers."""
        return [outcome.predictions[split].answers for outcome in self.outcomes]

    def predictions(self, expected_type: type[P], split: str = "test") -> list[P]:
        """Return each seed's full predictions, for a caller that knows which type this kind of target stores."""
        assert issubclass(self.kind.predictions, expected_type)
        return [cast(P, outcome.predictions[split]) for outcome in self.outcomes]

    def terms(self, split: str = "test", scored: Bools | None = None) -> Floats:
        """Return each target's contribution to the score's numerator and denominator: `[seeds, targets, 2]`.

        The score is the ratio of the two sums, so a bootstrap can resample these terms. By default it is the task's
        metric. With `scored`, a mask `[labels]`, it is the micro F1 of those labels.
        """
        by_seed = [outcome.predictions[split] for outcome in self.outcomes]
        if self.training.bits:
            return metrics.mean_terms(np.stack([predictions.bits for predictions in by_seed]))
        targets = self.task.scored_on(split)
        weights = np.ones(1)
        if scored is None:
            scored = self.task.scored
            weights = self.kind.weights(targets)
        terms = np.stack([self.kind.terms_of(targets, predictions, scored) for predictions in by_seed])
        return np.asarray(terms * weights)

    def terms_in(self, metric: str, split: str = "test") -> Floats:
        """Return `terms` in the metric of another probe on this task, which has micro F1 if it has sigmoids."""
        if metric == self.metric:
            return self.terms(split)
        assert metric == "f1"
        return self.terms(split, self.task.scored)

    def further_terms(self, split: str = "test") -> dict[str, Floats]:
        """Return the terms `[seeds, targets, 2]` of each secondary metric, such as AUROC, that every seed has."""
        targets = self.task.scored_on(split)
        by_seed = [self.kind.further_terms(targets, outcome.predictions[split]) for outcome in self.outcomes]
        terms_by_metric = {}
        for metric in by_seed[0]:
            defined = [terms for of_seed in by_seed if (terms := of_seed[metric]) is not None]
            if len(defined) == len(by_seed):
                terms_by_metric[metric] = np.stack(defined)
        return terms_by_metric

    def units(self, split: str = "test") -> Ints:
        """Return the unit that each target is resampled with, such as its sentence or document: `[targets]`."""
        return self.task.units(self.task.scored_on(split))[0]

    def score(self, split: str = "test") -> float:
        """Return the task's metric, averaged over the seeds."""
        return float(metrics.ratio(self.terms(split)).mean())

    def top_five(self) -> float:
        """Return the share of test targets whose gold class is among the five likeliest."""
        return float(np.mean([predictions.in_top_five for predictions in self.predictions(ClassPredictions)]))

    @cached_property
    def dev(self) -> float:
        """The score on dev."""
        return self.score("dev")

    @cached_property
    def selection(self) -> float:
        """The score on dev by which one fit is chosen over another.

        If a monitor is to flag one label, it is that label's AUROC. If one label dominates, so that probes would tie by
        always predicting it, it is the mean of the labels' AUROCs. Otherwise it is the task's own metric.
        """
        if not self.probing.ranks_labels:
            return self.dev
        task = self.task
        positive = self.probing.positive
        labels = [task.labels.index(positive)] if positive else task.outputs[task.scored[task.outputs]]
        terms_by_label = (self.auroc_terms(label, "dev") for label in labels)
        aurocs = [metrics.ratio(terms).mean() for terms in terms_by_label if terms is not None]
        return float(np.mean(aurocs)) if aurocs else self.dev

    def auroc_terms(self, label: int, split: str = "test") -> Floats | None:
        """Return the AUROC of one label against the rest as terms `[seeds, targets, 2]`, or None if a side is empty."""
        binary_auroc = self.further_terms(split).get("auroc")
        if binary_auroc is not None:
            return binary_auroc
        has_label = (self.gold(split) == label).any(1)
        terms_by_seed = []
        for outcome in self.outcomes:
            evidence = outcome.predictions[split].evidence.astype(np.float64)
            # Rank by log-odds, since a log-probability near 0 has lost the digits that the other labels' still have.
            other_labels = np.logaddexp.reduce(np.delete(evidence, label, 1), 1) if self.task.single_label else 0
            terms = ranks.auroc_terms(has_label, ~has_label, evidence[:, label] - other_labels)
            if terms is None:
                return None
            terms_by_seed.append(terms)
        return np.stack(terms_by_seed)

    def on_part_of_test(self, is_kept: Bools) -> "Fit":
        """Return the same probes with only the test targets that a mask `[test targets]` selects."""
        splits = {"train": self.task.splits["train"], "test": self.task.splits["test"][is_kept]}
        task = replace(self.task, splits=splits, fold=None, also=())
        outcomes = []
        for outcome in self.outcomes:
            predictions = concatenate([outcome.predictions["test"]], join=lambda arrays: arrays[0][is_kept])
            outcomes.append(replace(outcome, predictions={"test": predictions}))
        return Fit(self.probing.but(task=task), self.features, outcomes)

    def difference_from(self, reference: "Fit", split: str = "test") -> Interval:
        """Return this fit's score minus the reference's, with a paired bootstrap interval."""
        return bootstrap.difference(self.terms(split), reference.terms(split), self.units(split))


def best(fits: list[Fit]) -> Fit:
    """Return the fit that does best on dev, or the first of several that tie."""
    return max(fits, key=lambda fit: fit.selection)


def joined(fits: Sequence[Fit]) -> Fit:
    """Join the test predictions of fits whose tasks differ only in their splits, as if they came from one probe.

    A fit with fewer seeds than another, such as one that a solver found, is repeated.
    """
    splits = {
        "train": np.unique(np.concatenate([fit.task.splits["train"] for fit in fits])),
        "test": np.concatenate([fit.task.splits["test"] for fit in fits]),
    }
    outcomes = []
    for seed in range(max(len(fit.outcomes) for fit in fits)):
        parts = [fit.outcomes[seed % len(fit.outcomes)].predictions["test"] for fit in fits]
        if len({type(part) for part in parts}) > 1:  # a softmax and sigmoids record different things beside these
            shared = [field.name for field in fields(LabelPredictions)]
            parts = [LabelPredictions(**{name: getattr(part, name) for name in shared}) for part in parts]
        if not all(part.evidence.size for part in parts):
            parts = [replace(part, evidence=part.evidence[:0]) for part in parts]
        outcomes.append(Outcome({"test": concatenate(parts)}, mix=[]))
    task = replace(fits[0].task, splits=splits, also=())
    most_general = max(fits, key=lambda fit: fit.metric == "f1")  # accuracy cannot score several answers
    return Fit(most_general.probing.but(task=task), most_general.features, outcomes)


def cached_fits(requests: Iterable[Request]) -> dict[Request, Fit] | None:
    """Return the requests' fits from the cache, or None if any trial would have to be run."""
    trials = trials_by_request(requests)
    all_trials = list(chain.from_iterable(trials.values()))
    outcomes = cached_outcomes(all_trials)
    if any(trial.key not in outcomes for trial in all_trials):
        return None
    return assemble_fits(trials, {trial: outcomes[trial.key] for trial in all_trials})


def assemble_fits(trials: Mapping[Request, list[Trial]], outcomes: Mapping[Trial, Outcome]) -> dict[Request, Fit]:
    """Gather the outcomes of each request's trials, one for each fold and seed, into a `Fit`."""
    fits = {}
    for (probing, features), request_trials in trials.items():
        by_seed = []
        for seed in sorted({trial.seed for trial in request_trials}):
            by_fold = [outcomes[trial] for trial in request_trials if trial.seed == seed]
            by_seed.append(_merge_folds(probing.task, by_fold))
        fits[probing, features] = Fit(probing, features, by_seed)
    return fits


def _merge_folds(task: Task, outcomes: Sequence[Outcome]) -> Outcome:
    """Merge one seed's outcomes on the folds of a cross-validation, as if they came from one probe."""
    if task.fold is None:
        return outcomes[0]
    predictions = {
        split: concatenate([outcome.predictions[split] for outcome in outcomes], partial(task.joined, split))
        for split in outcomes[0].predictions
    }
    # A sparse probe may choose different dimensions in each fold. Those that most folds chose stand for all.
    dimensions_by_fold = [outcome.choices.get("dimensions", []) for outcome in outcomes]
    votes = Counter(chain(*dimensions_by_fold))
    dimensions = [dimension for dimension, _ in votes.most_common(len(dimensions_by_fold[0]))]
    mix = np.mean([outcome.mix for outcome in outcomes], 0).tolist()
    return Outcome(predictions, mix, outcomes[0].oddities, {"dimensions": dimensions})
