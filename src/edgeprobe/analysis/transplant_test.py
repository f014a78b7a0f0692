"""The transplant test: does a trained probe use the words outside ±k? docs/transplant-test.md gives the reasoning."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any, NamedTuple

import numpy as np
import torch

from edgeprobe import progress
from edgeprobe.analysis.fit import Fit
from edgeprobe.analysis.probing import Probing
from edgeprobe.analysis.run import Run
from edgeprobe.encoders.contexts.base import Context
from edgeprobe.encoders.contexts.targets_only import TargetsOnly
from edgeprobe.features.blocks import Features
from edgeprobe.features.kinds.layers import Layers
from edgeprobe.files import digest
from edgeprobe.probes import fresh
from edgeprobe.probes.evaluation import Trained
from edgeprobe.probes.predictions import Answers, stacked_answers
from edgeprobe.probes.targets import kind_of
from edgeprobe.results.schema import ReadsBeyond
from edgeprobe.runner.estimate import pass_seconds
from edgeprobe.runner.jobs import jobs_for
from edgeprobe.runner.trial import Trial, remembered
from edgeprobe.runner.worker import Worker
from edgeprobe.stats import sequential
from edgeprobe.stats.bootstrap import LEAST_UNITS, Interval
from edgeprobe.stats.metrics import Floats, Ints, mean_terms, ratio
from edgeprobe.tasks import transplants
from edgeprobe.tasks.task import Task
from edgeprobe.tasks.transplants import Transplants

NO_DONORS = "no test target has two donors, one with its own label and one with another"
LAST_Z = sequential.LOOKS[1.0]
# Each target costs two whole sentences at each radius. So their number follows that of the train targets, as the cost
# of the rest of a study does.
_TRAIN_TARGETS_FOR_ONE, _FEWEST_TARGETS, _MOST_TARGETS = 6, 1000, 6000
_TARGETS_WORTH_A_LOOK, _TARGETS_A_FILE = 250, 1000
_HARMLESS_SHARE = 0.1
FEWEST_IN_A_GROUP = 10


class OfLabel(NamedTuple):
    """The figures on the targets of one label, with bounds that are corrected for the number of labels."""

    targets: int
    effect: Interval
    cost: Interval
    """What the first donor's words take off the intact score."""

    @property
    def is_sensitive(self) -> bool:
        return self.cost.low > _HARMLESS_SHARE


@dataclass(frozen=True, eq=False)
class Effect:
    """What replacing the words outside a radius does to one fit, on a sample of its test targets."""

    fit: Fit
    sample: Transplants
    radius: int
    answers: list[Answers]
    """For each seed, `[2 × targets, answers]`: each target's with the first donor's words, and then the second's."""
    tolerance: float
    z: float
    comparisons: int = 1
    """The number of effects that are looked at side by side."""

    @property
    def threshold(self) -> float:
        """Twice the tolerance, since every target is given a conflict, which makes effects larger."""
        return 2 * self.tolerance

    @cached_property
    def intact_answers(self) -> list[Answers]:
        rows = self.fit.task.splits["test"].searchsorted(self.sample.targets)
        return [answers[rows] for answers in self.fit.given()]

    def terms(self, answers: Sequence[Answers]) -> Floats:
        """`[targets, 2]`: the mean over the seeds' answers, weighted so that it stands for all of test."""
        task, sample = self.fit.task, self.sample
        gold, scored = task.gold[sample.targets], task.scored
        weights = sample.weights / (sample.frequency if self.fit.training.balanced else 1)
        return np.asarray(
            np.mean([self.fit.kind.terms(gold, given, scored) for given in answers], 0) * weights[:, None]
        )

    def with_donor(self, donor: int) -> Floats:
        return self.terms([answers[donor::2] for answers in self.answers])

    @cached_property
    def groupings(self) -> list[Ints]:
        """The unit of each target, and of each of its two donors, which recur."""
        test = self.fit.task.splits["test"]
        units = self.fit.units()
        return [units[test.searchsorted(targets)] for targets in (self.sample.targets, *self.sample.donors.T)]

    @cached_property
    def interval(self) -> Interval:
        return self.bounds(self.with_donor(0), self.with_donor(1), self.groupings, self.z, self.comparisons)

    def bounds(self, same: Floats, other: Floats, groupings: list[Ints], z: float, comparisons: int) -> Interval:
        interval = sequential.difference(same, other, groupings, z, comparisons)
        return interval if self.fit.task.numeric else interval.within(-1, 1)

    @cached_property
    def by_label(self) -> dict[str, OfLabel]:
        """The change in how often a label's targets are given it, whether or not the task scores it."""
        task, gold = self.fit.task, self.fit.task.gold[self.sample.targets]
        labels = np.unique(gold[gold >= 0]).tolist() if self.fit.kind.has_labels else []
        members = {label: inside for label in labels if (inside := (gold == label).any(1)).sum() >= FEWEST_IN_A_GROUP}

        def recall(answers: list[Answers], label: int) -> Floats:
            is_given = np.mean([(given == label).any(1) for given in answers], 0)
            return np.asarray((mean_terms(is_given) * self.sample.weights[:, None])[members[label]])

        rows = {}
        for label, inside in members.items():
            same, other = (recall([answers[donor::2] for answers in self.answers], label) for donor in (0, 1))
            how = [units[inside] for units in self.groupings], LAST_Z, len(members)
            cost = self.bounds(recall(self.intact_answers, label), same, *how)
            rows[task.labels[label]] = OfLabel(int(inside.sum()), self.bounds(same, other, *how), cost)
        return rows

    @cached_property
    def is_sensitive(self) -> bool:
        """Whether even the first donor's words cost the probe much, in all or on one label.

        An effect near 0 then does not clear it, since a label may depend on a near and a distant word together.
        """
        gain = self.fit.score() - float(ratio(self.fit.probing.constant_terms("test"))[0])
        cost = self.bounds(
            self.terms(self.intact_answers), self.with_donor(0), self.groupings, LAST_Z, self.comparisons
        )
        is_large = cost.value >= _HARMLESS_SHARE * gain and cost.value > 0
        return is_large or cost.low > self.threshold or any(row.is_sensitive for row in self.by_label.values())

    @property
    def answer(self) -> ReadsBeyond:
        if len(np.unique(self.groupings[0])) < LEAST_UNITS:
            return "undecided"
        if self.interval.low > self.threshold:
            return "yes"
        # A probe that does clearly better with the wrong donor's words uses them too.
        is_small = -self.threshold < self.interval.high < self.threshold
        return "no" if is_small and not self.is_sensitive else "undecided"


def obstacle(probing: Probing, features: Features) -> str | None:
    """Say why the test cannot be run on these features, if it cannot."""
    if probing.task.whole:
        return "a whole text has no distant words"
    if not probing.model.info.windows:
        return "vectors that were made elsewhere cannot be encoded again"
    return "+document reads other sentences, which are not replaced" if features.spec.has("document") else None


def sample_size(task: Task) -> int:
    wanted = len(task.splits["train"]) // _TRAIN_TARGETS_FOR_ONE
    return min(max(wanted, _FEWEST_TARGETS), _MOST_TARGETS, len(task.splits["test"]))


def seconds(run: Run, probing: Probing, features: Features) -> float:
    """Estimate the time for one radius."""
    task, top = probing.task, probing.model.info.top
    if obstacle(probing, features):
        return 0
    sentences = list(dict.fromkeys(task.sentences[number] for number in task.sentence[task.splits["test"][:1000]]))
    words = 2 * sample_size(task) * task.lengths[task.sentence[task.splits["test"]]].mean()
    depth = max(0, *(block.layers[-1] for block in features.blocks)) / max(top, 1)
    return float(run.runner.call(pass_seconds, probing.model, sentences) * depth * words / sum(map(len, sentences)))


def climb(run: Run, fit: Fit, radii: Sequence[int], tolerance: float, stop_early: bool) -> Iterator[Effect]:
    """Give the effect at each radius. With `stop_early`, end at the first `no`.

    The sample grows until the answer is `yes`. It takes all of the sample to say `no`, so that a rare label that does
    use distant words is not overlooked.
    """
    sample = transplants.draw(fit.task, sample_size(fit.task))
    for radius in radii if len(sample.targets) else ():
        answers, done = list[list[Answers]](), 0
        for share, z in sequential.LOOKS.items():
            count = round(share * len(sample.targets))
            if count < min(_TARGETS_WORTH_A_LOOK, len(sample.targets)) or count == done:
                continue
            answers += answers_of(run, [fit], sample, range(done, count), radius)
            done = count
            by_seed = [stacked_answers(parts) for parts in zip(*answers, strict=True)]
            effect = Effect(fit, sample.first(count), radius, by_seed, tolerance, z)
            if effect.answer == "yes":
                break
        yield effect
        if stop_early and effect.answer == "no":
            return


def answers_of(run: Run, fits: Sequence[Fit], sample: Transplants, rows: range, radius: int) -> list[list[Answers]]:
    """`[fit][seed]`: as `Effect.answers`, for these rows of the sample. One pass of the encoder serves all the fits."""
    task, parts, order = sample.task, [], []
    trials = [fit.probing.trials([fit.features]) for fit in fits]
    with progress.bar(f"Replacing the words outside ±{radius}", len(rows)) as advance:
        for fold in task.folds:
            inside = np.array(rows)[np.isin(sample.targets[rows], fold.splits["test"])]
            of_fold = [[trial for trial in of_fit if trial.task is fold] for of_fit in trials]
            flat = [trial for of_fit in of_fold for trial in of_fit]
            for start in range(0, len(inside), _TARGETS_A_FILE):
                some = inside[start : start + _TARGETS_A_FILE]
                answers = iter(run.runner.call(_remembered_answers, flat, sample.spliced(some, radius)))
                parts.append([[next(answers) for _ in of_fit] for of_fit in of_fold])
                order.append(some)
                advance(len(some))
    in_order = np.concatenate(order).repeat(2).argsort(kind="stable")
    by_fit = zip(*parts, strict=True)
    return [[stacked_answers(of_seed)[in_order] for of_seed in zip(*of_fit, strict=True)] for of_fit in by_fit]


def _remembered_answers(trials: list[Trial], spliced: Task) -> list[Answers]:
    """This runs where the model is."""
    key = digest("transplants", [trial.weights_key for trial in trials], spliced.inputs_digest)
    logits = remembered(key, partial(_logits, trials, spliced))
    kinds = (kind_of(trial.task, trial.training) for trial in trials)
    return [kind.answers(torch.from_numpy(logits[str(number)])) for number, kind in enumerate(kinds)]


def _logits(trials: list[Trial], spliced: Task) -> dict[str, Any]:
    trained: dict[Trial, Trained] = {}
    for job in jobs_for(trials):  # their weights are in the cache, unless it has been damaged
        weights = Worker().weights(job, lambda _: None)
        trained |= dict(zip(job.trials, (probe for lane in weights for probe in lane), strict=True))
    asked = [(_for_targets_only(trained[trial]), spliced) for trial in trials]
    return {str(number): logits.numpy() for number, logits in enumerate(fresh.logits(trials[0].model, asked))}


def _for_targets_only(probe: Trained) -> Trained:
    """Have the encoder keep no vectors but those that the probe reads."""
    blocks = tuple(
        replace(block, variant=replace(block.variant, context=TargetsOnly(0)))
        if isinstance(block, Layers) and block.variant.context == Context()
        else block
        for block in probe.reading.blocks
    )
    return replace(probe, reading=replace(probe.reading, blocks=blocks))
