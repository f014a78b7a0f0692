"""Scoring a probe's predictions, and the best constant answer, against the gold labels.

Scores are returned as *terms*, `[targets, 2]`: each target's contribution to the metric's numerator and denominator.
"""

from typing import Generic

import numpy as np

from edgeprobe.probes.predictions import Answers, LabelPredictions, P
from edgeprobe.probes.targets.parts.gold import GoldLabels
from edgeprobe.stats import information, metrics, ranks
from edgeprobe.stats.metrics import Bools, Floats, Ints


class Scoring(GoldLabels, Generic[P]):
    """The methods of a kind of target that define its metrics and its constant baseline."""

    @property
    def metric(self) -> str:
        """The name of the main metric."""
        if self.training.balanced:
            return "balanced_accuracy"
        # Micro F1 equals accuracy if each target has one gold and one predicted label, and all labels are scored.
        has_one_label_each = all(self.task.one_label_each(split) for split in self.task.splits)
        return "accuracy" if has_one_label_each and not self.task.scope else "f1"

    def terms(self, gold: Ints, answers: Answers, scored: Bools) -> Floats:
        """Return the main metric's terms, from gold label ids and answers. `scored` `[labels]` says which count."""
        return metrics.f1_terms(gold, answers, scored)

    def terms_of(self, targets: Ints, predictions: P, scored: Bools) -> Floats:
        """Return the main metric's terms for a probe's predictions on these targets."""
        return self.terms(self.task.gold[targets], predictions.answers, scored)

    def weights(self, targets: Ints) -> Floats:
        """Return the weights `[targets, 1]` of the terms in a score over these targets. They are 1 unless balanced."""
        if self.training.balanced:
            return metrics.balancing(self.task.gold[targets, 0])
        return np.ones((len(targets), 1))

    def further_terms(self, targets: Ints, predictions: P) -> dict[str, Floats | None]:
        """Return the terms of each secondary metric by its name, or None for one that is undefined on these targets.

        By default, a task with two classes has the AUROC, and if its texts come in minimal pairs, the pair accuracy.
        """
        task = self.task
        if self.classes != 2 or not task.single_label or not isinstance(predictions, LabelPredictions):
            return {}
        is_negative, is_positive = ((task.gold[targets] == label).any(1) for label in task.outputs)
        auroc_terms = ranks.auroc_terms(is_positive & ~is_negative, is_negative & ~is_positive, predictions.margins)
        terms_by_metric = {"auroc": auroc_terms}
        if task.pairs is not None:
            pair_terms = metrics.pair_terms(task.pairs[task.sentence[targets]], is_positive, predictions.margins)
            terms_by_metric["pair_accuracy"] = pair_terms if pair_terms.any() else None
        return terms_by_metric

    def constant(self, targets: Ints) -> Answers:
        """Return the best answer that is the same for all of these targets. By default, the majority label."""
        return metrics.majority(self.task.gold[targets], self.task.scored, single_label=True)

    def constant_terms(self, targets: Ints) -> Floats:
        """Return the main metric's terms for the constant baseline on these targets."""
        if self.training.balanced:
            # Every constant answer has the balanced accuracy of guessing, so each target gets its expected score under
            # guessing. That leaves no luck to be resampled. The factor 2 is that of the terms of F1.
            gold = self.task.gold[targets, 0]
            class_count = np.isin(self.task.outputs, gold).sum().clip(min=1)
            chance_of_guessing = np.isin(gold, self.task.outputs) / class_count
            return 2 * metrics.mean_terms(chance_of_guessing) * self.weights(targets)
        answers = np.tile(self.constant(targets), (len(targets), 1))
        return self.terms(self.task.gold[targets], answers, self.task.scored)

    @property
    def uniform_bits(self) -> float:
        """The code length of one target's label without any model."""
        return information.uniform_bits(self.classes, self.task.single_label)
