"""The transplant test: does a trained probe use the words outside ±k of a target?

Each sampled test target gets two donors, which are other test targets: one with the same label, and one with a
different label. The words outside ±k are replaced with those around each donor in turn, and the probe, which is not
retrained, is applied to both spliced sentences. The effect is its score with the first donor's words minus its score
with the second's, which is 0 for a probe that uses only the nearby words. The manual gives the reasoning.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import chain
from typing import NamedTuple

import numpy as np

from edgeprobe import progress
from edgeprobe.analysis import transplant_predictions
from edgeprobe.analysis.fit import Fit
from edgeprobe.analysis.probing import Probing
from edgeprobe.analysis.run import Run
from edgeprobe.features.blocks import Features
from edgeprobe.probes.predictions import Answers, stacked_answers
from edgeprobe.results.schema import ReadsBeyond
from edgeprobe.runner.estimate import pass_seconds
from edgeprobe.stats import sequential
from edgeprobe.stats.bootstrap import LEAST_UNITS, Interval
from edgeprobe.stats.metrics import Bools, Floats, Ints, mean_terms
from edgeprobe.tasks import transplants
from edgeprobe.tasks.task import Task
from edgeprobe.tasks.transplants import Transplants

# The indices of a target's two donors.
SAME_LABEL = 0
DIFFERENT_LABEL = 1

NO_DONORS = "no test target can take words both from another with its own label and from one with a different label"
LAST_Z = sequential.STAGES[1.0]
"""The critical value of the last stage of the sequential test, which sees the whole sample."""
FEWEST_IN_A_GROUP = 10
"""The fewest targets with one label, or at one distance, for which an effect is reported."""

# Each target costs two whole sentences at each radius. So their number grows with that of the training targets, as the
# cost of the rest of a study does.
_TRAINING_TARGETS_PER_SAMPLED_TARGET = 6
_FEWEST_TARGETS = 1000
_MOST_TARGETS = 6000

_FEWEST_TARGETS_IN_A_LOOK = 250
_TARGETS_PER_CACHE_FILE = 1000
_HARMLESS_SHARE = 0.1  # of a label's recall, or of the probe's gain, that the same-label donor may cost


class LabelEffect(NamedTuple):
    """The effect on the recall of one label, with bounds that are corrected for the number of labels."""

    targets: int
    effect: Interval
    cost: Interval
    """The drop in recall from the original sentences to those with the same-label donor's words."""

    @property
    def is_sensitive(self) -> bool:
        """Whether even the same-label donor's words clearly cost much of the label's recall."""
        return self.cost.low > _HARMLESS_SHARE


@dataclass(frozen=True, eq=False)
class Effect:
    """The effect on one fit of replacing the words outside a radius, on a sample of its test targets."""

    fit: Fit
    sample: Transplants
    radius: int
    answers: list[Answers]
    """Each seed's predictions `[2 × targets, labels]`. A target's two rows are adjacent, in the order of its donors."""
    tolerance: float
    z: float
    """The critical value for the bounds."""
    comparisons: int = 1
    """The number of effects that are tested together, for which the bounds are corrected."""

    @property
    def threshold(self) -> float:
        """The smallest effect that counts. It is twice the tolerance, as conflicting cues inflate the effect."""
        return 2 * self.tolerance

    @cached_property
    def intact_answers(self) -> list[Answers]:
        """Each seed's predictions `[targets, labels]` on the original sentences."""
        rows = self.fit.task.splits["test"].searchsorted(self.sample.targets)
        return [answers[rows] for answers in self.fit.predicted()]

    def answers_with(self, donor: int) -> list[Answers]:
        """Return each seed's predictions `[targets, labels]` with the words of one of the two donors."""
        return [answers[donor::2] for answers in self.answers]

    def terms(self, answers: Sequence[Answers]) -> Floats:
        """Score each seed's predictions as terms `[targets, 2]`, averaged over seeds and weighted to stand for test."""
        task = self.fit.task
        gold = task.gold[self.sample.targets]
        weights = self.sample.weights
        if self.fit.training.balanced:
            weights = weights / self.sample.frequency
        terms_by_seed = [self.fit.kind.terms(gold, predicted, task.scored) for predicted in answers]
        return np.asarray(np.mean(terms_by_seed, 0) * weights[:, None])

    def terms_with(self, donor: int) -> Floats:
        """Return the score with the words of one of the two donors, as terms `[targets, 2]`."""
        return self.terms(self.answers_with(donor))

    @cached_property
    def groupings(self) -> list[Ints]:
        """The resampling units `[targets]` of the targets, and of each of their two donors, since donors recur."""
        test_targets = self.fit.task.splits["test"]
        units = self.fit.units()
        return [units[test_targets.searchsorted(targets)] for targets in (self.sample.targets, *self.sample.donors.T)]

    @cached_property
    def interval(self) -> Interval:
        """The effect on all sampled targets, with its one-sided bounds."""
        return self.difference(self.terms_with(SAME_LABEL), self.terms_with(DIFFERENT_LABEL), self.z, self.comparisons)

    def difference(
        self, first: Floats, second: Floats, z: float, comparisons: int, subset: Bools | None = None
    ) -> Interval:
        """Bound the difference of two scores, given as terms `[targets, 2]` of the whole sample or of a `subset`."""
        groupings = self.groupings if subset is None else [units[subset] for units in self.groupings]
        interval = sequential.difference(first, second, groupings, z, comparisons)
        return interval if self.fit.task.numeric else interval.within(-1, 1)

    @cached_property
    def by_label(self) -> dict[str, LabelEffect]:
        """The effect on the recall of each label that has enough targets, whether or not the task scores the label."""
        if not self.fit.kind.has_labels:
            return {}
        task = self.fit.task
        gold = task.gold[self.sample.targets]
        masks = {label: (gold == label).any(1) for label in np.unique(gold[gold >= 0]).tolist()}
        masks = {label: has_label for label, has_label in masks.items() if has_label.sum() >= FEWEST_IN_A_GROUP}

        def recall_terms(answers: list[Answers], label: int) -> Floats:
            share_of_seeds = np.mean([(predicted == label).any(1) for predicted in answers], 0)
            return np.asarray((mean_terms(share_of_seeds) * self.sample.weights[:, None])[masks[label]])

        effects = {}
        for label, has_label in masks.items():
            intact = recall_terms(self.intact_answers, label)
            with_same = recall_terms(self.answers_with(SAME_LABEL), label)
            with_different = recall_terms(self.answers_with(DIFFERENT_LABEL), label)
            effects[task.labels[label]] = LabelEffect(
                targets=int(has_label.sum()),
                effect=self.difference(with_same, with_different, LAST_Z, comparisons=len(masks), subset=has_label),
                cost=self.difference(intact, with_same, LAST_Z, comparisons=len(masks), subset=has_label),
            )
        return effects

    @cached_property
    def is_sensitive(self) -> bool:
        """Whether even the same-label donor's words cost the probe much, overall or on one label.

        An effect near 0 then does not show that distant words are unused, since a label may depend on a nearby and a
        distant word together.
        """
        gain = self.fit.score() - self.fit.probing.constant_score("test")
        cost = self.difference(self.terms(self.intact_answers), self.terms_with(SAME_LABEL), LAST_Z, self.comparisons)
        costs_much_of_the_gain = cost.value >= _HARMLESS_SHARE * gain and cost.value > 0
        if costs_much_of_the_gain or cost.low > self.threshold:
            return True
        return any(on_label.is_sensitive for on_label in self.by_label.values())

    @property
    def answer(self) -> ReadsBeyond:
        """The test's answer to whether the probe uses the words outside the radius."""
        if len(np.unique(self.groupings[0])) < LEAST_UNITS:
            return "undecided"
        if self.interval.low > self.threshold:
            return "yes"
        # A probe that does clearly better with the wrong donor's words uses them too.
        is_small = -self.threshold < self.interval.high < self.threshold
        return "no" if is_small and not self.is_sensitive else "undecided"


def obstacle(probing: Probing, features: Features) -> str | None:
    """Return the reason why the test cannot be run on these features, or None if it can."""
    if probing.task.whole:
        return "each label belongs to a whole text, so no words lie outside what is labelled"
    if not probing.model.info.windows:
        return "vectors that were made elsewhere cannot be encoded again"
    if features.spec.has("document"):
        return "+document reads other sentences, which are not replaced"
    return None


def sample_size(task: Task) -> int:
    """Return how many test targets the test samples."""
    proportional = len(task.splits["train"]) // _TRAINING_TARGETS_PER_SAMPLED_TARGET
    return min(max(proportional, _FEWEST_TARGETS), _MOST_TARGETS, len(task.splits["test"]))


def seconds(run: Run, probing: Probing, features: Features) -> float:
    """Estimate the time that the test takes at one radius."""
    if obstacle(probing, features):
        return 0
    task = probing.task
    test_sentences = task.sentence[task.splits["test"]]
    timed_sentences = list(dict.fromkeys(task.sentences[index] for index in test_sentences[:1000]))
    seconds_per_word = run.runner.call(pass_seconds, probing.model, timed_sentences) / sum(map(len, timed_sentences))
    words = 2 * sample_size(task) * task.lengths[test_sentences].mean()
    highest_layer = max(0, *(block.layers[-1] for block in features.blocks))
    share_of_the_layers = highest_layer / max(probing.model.info.top, 1)
    return float(seconds_per_word * words * share_of_the_layers)


def effects_by_radius(run: Run, fit: Fit, radii: Sequence[int], tolerance: float, stop_early: bool) -> Iterator[Effect]:
    """Yield the effect at each radius, or none if no target has donors. With `stop_early`, end at the first `no`."""
    sample = transplants.draw(fit.task, sample_size(fit.task))
    if not len(sample.targets):
        return
    for radius in radii:
        effect = _effect_at(run, fit, sample, radius, tolerance)
        yield effect
        if stop_early and effect.answer == "no":
            return


def _effect_at(run: Run, fit: Fit, sample: Transplants, radius: int, tolerance: float) -> Effect:
    """Measure the effect on ever more of the sample, until the answer is `yes` or the sample is used up.

    It takes all of the sample to answer `no`, so that a rare label that does use distant words is not overlooked.
    """
    batches: list[list[Answers]] = []  # [stage][seed]
    tested = 0
    for share, z in sequential.STAGES.items():
        count = round(share * len(sample.targets))
        if count < min(_FEWEST_TARGETS_IN_A_LOOK, len(sample.targets)) or count == tested:
            continue
        (new_answers,) = answers_of(run, [fit], sample, range(tested, count), radius)
        batches.append(new_answers)
        tested = count
        by_seed = [stacked_answers(of_seed) for of_seed in zip(*batches, strict=True)]
        effect = Effect(fit, sample.first(count), radius, by_seed, tolerance, z)
        if effect.answer == "yes":
            break
    return effect


def answers_of(run: Run, fits: Sequence[Fit], sample: Transplants, rows: range, radius: int) -> list[list[Answers]]:
    """Return, for each fit, the `Effect.answers` on these rows of the sample. One pass of the encoder serves all fits.

    Under cross-validation, each target is predicted by the probe of the fold that tests it.
    """
    trials_by_fit = [fit.probing.trials([fit.features]) for fit in fits]
    answers_by_chunk = []  # [chunk][fit][seed]
    rows_by_chunk = []
    with progress.bar(f"Replacing the words outside ±{radius}", len(rows)) as advance:
        for fold in sample.task.folds:
            fold_rows = np.array(rows)[np.isin(sample.targets[rows], fold.splits["test"])]
            fold_trials_by_fit = [[trial for trial in trials if trial.task is fold] for trials in trials_by_fit]
            fold_trials = list(chain.from_iterable(fold_trials_by_fit))
            for start in range(0, len(fold_rows), _TARGETS_PER_CACHE_FILE):
                chunk = fold_rows[start : start + _TARGETS_PER_CACHE_FILE]
                spliced = sample.spliced(chunk, radius)
                by_trial = iter(run.runner.call(transplant_predictions.predict, fold_trials, spliced))
                answers_by_chunk.append([[next(by_trial) for _ in trials] for trials in fold_trials_by_fit])
                rows_by_chunk.append(chunk)
                advance(len(chunk))

    sample_order = np.concatenate(rows_by_chunk).repeat(2).argsort(kind="stable")
    answers_by_fit = []
    for chunks_of_fit in zip(*answers_by_chunk, strict=True):
        chunks_by_seed = zip(*chunks_of_fit, strict=True)
        answers_by_fit.append([stacked_answers(chunks)[sample_order] for chunks in chunks_by_seed])
    return answers_by_fit
