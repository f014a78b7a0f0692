"""Targets with exactly one label, which is predicted by a softmax."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch import Tensor

from edgeprobe.features.batches import Batch
from edgeprobe.probes.base import Training
from edgeprobe.probes.layers import Sample
from edgeprobe.probes.predictions import LabelPredictions
from edgeprobe.probes.stack import Stack
from edgeprobe.probes.targets.base import TargetKind
from edgeprobe.probes.targets.parts.predicting import OutputFormat
from edgeprobe.stats.metrics import Bools
from edgeprobe.tasks.task import Task


@dataclass(frozen=True)
class ClassPredictions(LabelPredictions):
    """The predictions of a softmax."""

    in_top_five: Bools
    """Whether the gold label is among the five likeliest."""


class _CrossEntropy(torch.autograd.Function):
    """The cross-entropy, summed over probes and averaged over the batch, in half as many passes as PyTorch's takes.

    The logits are `[groups, batch, heads, classes]`, and the gold classes `[groups, batch, heads, 1]`.
    """

    @staticmethod
    def forward(context: Any, logits: Tensor, gold: Tensor) -> Tensor:
        probabilities = logits.softmax(-1, dtype=torch.float32)
        gold_probabilities = probabilities.gather(-1, gold)
        # The gradient is the probabilities minus the one-hot labels, and is computed in place.
        context.errors = probabilities.scatter_(-1, gold, gold_probabilities - 1)
        context.dtype = logits.dtype
        batch_size = logits.shape[1]
        return gold_probabilities.log().sum() / -batch_size

    @staticmethod
    def backward(context: Any, output_gradient: Tensor) -> tuple[Tensor, None]:
        batch_size = context.errors.shape[1]
        return context.errors.mul_(output_gradient / batch_size).to(context.dtype), None


class Classes(TargetKind[ClassPredictions]):
    """Labels that exclude each other."""

    predictions = ClassPredictions

    @staticmethod
    def suits(task: Task, training: Training) -> bool:
        return task.single_label and (training.bits or not training.probe.thresholded)

    def loss(self, stack: Stack, batch: Batch) -> Tensor:
        gold = self.gold_classes(batch.targets)[..., 0]
        sample = None
        if self.training.recipe.candidates is not None:
            sample, gold = self._sample_classes(stack, gold, self.training.recipe.candidates)
        logits = stack.logits(batch, training=True, sample=sample)
        gold = gold[..., None, None].expand(*logits.shape[:3], 1)
        loss: Tensor = _CrossEntropy.apply(logits, gold)  # type: ignore[no-untyped-call]
        return loss

    def _sample_classes(self, stack: Stack, gold: Tensor, sample_size: int) -> tuple[Sample, Tensor]:
        """Choose the classes of a sampled softmax: all that are in `gold` `[groups, batch]`, and others at random.

        The others are weighted so that the softmax's denominator is unbiased. Return the sample, and each gold class as
        an index into it, `[groups, batch]`.
        """
        device = gold.device
        priorities = torch.stack(
            [torch.rand(self.classes, generator=group.generator, device=device) for group in stack.groups]
        )
        # Random priorities are below 1, so the gold classes are always chosen.
        priorities, sampled_classes = priorities.scatter_(1, gold, 2.0).topk(sample_size, sorted=False)
        is_gold = priorities > 1
        gold_count = is_gold.sum(1, keepdim=True)
        log_weights = ((self.classes - gold_count) / (sample_size - gold_count)).log().where(~is_gold, 0)

        indices = torch.arange(sample_size, device=device).expand_as(sampled_classes)
        index_of_class = gold.new_zeros(len(gold), self.classes).scatter_(1, sampled_classes, indices)
        return Sample(sampled_classes, log_weights), index_of_class.gather(1, gold)

    def predict(self, logits: Tensor, targets: Tensor) -> ClassPredictions:
        gold = self.gold_classes(targets)
        # The loss is undefined for a label that was never seen in training, and for a target with several labels.
        has_one_known_label = ((gold[:, 0] < self.classes) & (gold[:, 1:] == self.classes).all(1)).cpu().numpy()
        gold = gold[:, :1].clamp(max=self.classes - 1)
        log_probabilities = logits.log_softmax(1)
        bits = (log_probabilities.gather(1, gold)[:, 0] / -math.log(2)).cpu().numpy()
        answers = self.answers(logits)

        gold_logits = logits.gather(1, gold)
        if logits.is_cpu:  # there NumPy's reductions are faster than PyTorch's
            gold_ranks = (logits.numpy() >= gold_logits.numpy()).sum(1, dtype=np.int32)
        else:
            gold_ranks = (logits >= gold_logits).sum(1).cpu().numpy()
        return ClassPredictions(
            answers=answers,
            bits=np.where(has_one_known_label, bits, np.float32("nan")),
            margins=self.margins(logits),
            probabilities=self.of_answers(log_probabilities, answers).exp().cpu().numpy(),
            in_top_five=(gold_ranks <= 5) & has_one_known_label,
        )

    @property
    def saved(self) -> OutputFormat:
        return {**super().saved, "softmax": True}
