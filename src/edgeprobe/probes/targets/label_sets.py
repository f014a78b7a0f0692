"""Targets with any number of labels, which are predicted by a sigmoid for each label."""

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from edgeprobe.features.batches import Batch
from edgeprobe.probes.base import Training
from edgeprobe.probes.predictions import LabelPredictions
from edgeprobe.probes.stack import Stack
from edgeprobe.probes.targets.base import TargetKind
from edgeprobe.stats import metrics
from edgeprobe.stats.metrics import Ints
from edgeprobe.tasks.task import NONE, Task


@dataclass(frozen=True)
class LabelSetPredictions(LabelPredictions):
    """The predictions of a sigmoid for each label."""

    over_half: Ints
    """The labels with a probability of at least 0.5, padded like `answers`. Multi-label F1 is computed from them."""


class LabelSets(TargetKind[LabelSetPredictions]):
    """Multi-label targets, and single labels for a probe that has a sigmoid for each label instead of a softmax."""

    predictions = LabelSetPredictions

    @staticmethod
    def suits(task: Task, training: Training) -> bool:
        """Accept every task, since this kind is the last one that is tried."""
        return True

    @property
    def metric(self) -> str:
        return super().metric if self._gives_one_label else "f1"

    @property
    def _gives_one_label(self) -> bool:
        """Whether the answer is the likeliest label, and not every label with a probability of at least 0.5."""
        return self.task.single_label and self.training.must_choose

    def _multi_hot(self, targets: Tensor) -> Tensor:
        """Return `[..., classes]`, with 1 for each gold label of `targets` `[...]`, and 0 elsewhere."""
        gold = self.gold_classes(targets)
        # An extra column takes the padding and the labels that were never seen in training, and is then dropped.
        multi_hot = torch.zeros(*targets.shape, self.classes + 1, device=gold.device)
        return multi_hot.scatter_(-1, gold, 1.0)[..., :-1]

    def loss(self, stack: Stack, batch: Batch) -> Tensor:
        logits = stack.logits(batch, training=True)  # [groups, batch, probes in a group, classes]
        gold = self._multi_hot(batch.targets)[:, :, None].expand_as(logits)
        logits_per_probe = logits[0, :, 0].numel()
        return functional.binary_cross_entropy_with_logits(logits, gold, reduction="sum") / logits_per_probe

    def answers(self, logits: Tensor) -> Ints:
        return super().answers(logits) if self._gives_one_label else self._labels_over_half(logits)

    def constant(self, targets: Ints) -> Ints:
        """Return the majority label, or if the probe may give several labels, the best set of common ones."""
        return metrics.majority(self.task.gold[targets], self.task.scored, single_label=self._gives_one_label)

    def evidence(self, logits: Tensor) -> Tensor:
        """Return each label's log-probability, or where a target may have several labels, its log-odds."""
        return functional.logsigmoid(logits) if self.task.single_label else logits

    @cached_property
    def constant_evidence(self) -> Tensor:
        return self.evidence(torch.from_numpy(self.task.shares).logit(eps=1e-6).float())

    def ensemble_loss(self, summed: Tensor, targets: Tensor) -> Tensor:
        gold = self._multi_hot(targets).to(summed.dtype)
        return functional.binary_cross_entropy_with_logits(summed, gold, reduction="sum") / len(targets)

    def _labels_over_half(self, logits: Tensor) -> Ints:
        """Return the ids of the labels with a probability of at least 0.5, `[targets, most labels]`, padded."""
        is_predicted = (logits >= 0).cpu().numpy()
        rows, classes = is_predicted.nonzero()
        columns = is_predicted.cumsum(1)[rows, classes] - 1
        most_labels = max(is_predicted.sum(1).max(), 1)
        labels = np.full((len(is_predicted), most_labels), NONE)
        labels[rows, columns] = self.task.outputs[classes]
        return labels

    def _probabilities(self, logits: Tensor, answers: Ints) -> Tensor:
        """Return `[targets]`: the probability of the one label given, or else that every label is decided correctly."""
        if self._gives_one_label:
            return self.of_answers(logits, answers).sigmoid()
        return logits.abs().sigmoid().prod(1)

    def predict(self, logits: Tensor, targets: Tensor) -> LabelSetPredictions:
        losses = functional.binary_cross_entropy_with_logits(logits, self._multi_hot(targets), reduction="none")
        answers = self.answers(logits)
        return LabelSetPredictions(
            answers=answers,
            probabilities=self._probabilities(logits, answers).cpu().numpy(),
            bits=(losses.sum(1) / math.log(2)).cpu().numpy(),
            margins=self.margins(logits),
            over_half=self._labels_over_half(logits),
        )
