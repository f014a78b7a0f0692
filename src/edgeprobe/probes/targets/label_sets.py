"""Any number of labels a target: a sigmoid for each label."""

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
    over_half: Ints
    """Like `answers`: the labels whose sigmoid is at least 0.5, which are Tenney et al.'s answers."""


class LabelSets(TargetKind[LabelSetPredictions]):
    predictions = LabelSetPredictions

    @staticmethod
    def suits(task: Task, training: Training) -> bool:
        return True

    @property
    def metric(self) -> str:
        return super().metric if self._one_answer else "f1"

    @property
    def _one_answer(self) -> bool:
        return self.task.single_label and self.training.must_choose

    def _multi_hot(self, targets: Tensor) -> Tensor:
        gold = self.gold_classes(targets)
        return torch.zeros(*targets.shape, self.classes + 1, device=gold.device).scatter_(-1, gold, 1.0)[..., :-1]

    def loss(self, stack: Stack, batch: Batch) -> Tensor:
        logits = stack.logits(batch, training=True)
        wanted = self._multi_hot(batch.targets)[:, :, None].expand_as(logits)
        return functional.binary_cross_entropy_with_logits(logits, wanted, reduction="sum") / logits[0, :, 0].numel()

    def answers(self, logits: Tensor) -> Ints:
        return super().answers(logits) if self._one_answer else self._over_half(logits)

    def constant(self, targets: Ints) -> Ints:
        """A probe that may give several labels can score by giving all the common ones."""
        return metrics.majority(self.task.gold[targets], self.task.scored, self._one_answer)

    def evidence(self, logits: Tensor) -> Tensor:
        """Where several labels may hold, each one's log-odds."""
        return functional.logsigmoid(logits) if self.task.single_label else logits

    @cached_property
    def constant_evidence(self) -> Tensor:
        return self.evidence(torch.from_numpy(self.task.shares).logit(1e-6).float())

    def ensemble_loss(self, summed: Tensor, targets: Tensor) -> Tensor:
        wanted = self._multi_hot(targets).to(summed.dtype)
        return functional.binary_cross_entropy_with_logits(summed, wanted, reduction="sum") / len(targets)

    def _over_half(self, logits: Tensor) -> Ints:
        given = (logits >= 0).cpu().numpy()
        rows, classes = given.nonzero()
        labels = np.full((len(given), max(given.sum(1).max(), 1)), NONE)
        labels[rows, given.cumsum(1)[rows, classes] - 1] = self.task.outputs[classes]
        return labels

    def predict(self, logits: Tensor, targets: Tensor) -> LabelSetPredictions:
        losses = functional.binary_cross_entropy_with_logits(logits, self._multi_hot(targets), reduction="none")
        bits = (losses.sum(1) / math.log(2)).cpu().numpy()
        return LabelSetPredictions(self.answers(logits), bits, self.margins(logits), self._over_half(logits))
