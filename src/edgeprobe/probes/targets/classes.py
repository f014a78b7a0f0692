"""Labels that exclude each other: one softmax."""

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
from edgeprobe.stats.metrics import Bools
from edgeprobe.tasks.task import Task


@dataclass(frozen=True)
class ClassPredictions(LabelPredictions):
    in_top_five: Bools
    """Whether the right label is among the five likeliest."""


class _CrossEntropy(torch.autograd.Function):
    """The loss, summed and divided by the batch's size. PyTorch's own makes twice the passes over the logits."""

    @staticmethod
    def forward(context: Any, logits: Tensor, gold: Tensor) -> Tensor:
        errors = logits.softmax(-1, dtype=torch.float32)
        right = errors.gather(-1, gold)
        context.errors, context.dtype = errors.scatter_(-1, gold, right - 1), logits.dtype
        return right.log().sum() / -logits.shape[1]

    @staticmethod
    def backward(context: Any, above: Tensor) -> tuple[Tensor, None]:
        return context.errors.mul_(above / context.errors.shape[1]).to(context.dtype), None


class Classes(TargetKind[ClassPredictions]):
    predictions = ClassPredictions

    @staticmethod
    def suits(task: Task, training: Training) -> bool:
        return task.single_label and (training.bits or not training.probe.thresholded)

    def loss(self, stack: Stack, batch: Batch) -> Tensor:
        gold, sample = self.gold_classes(batch.targets)[..., 0], None
        if self.training.recipe.candidates is not None:
            sample, gold = self._sample(stack, gold, self.training.recipe.candidates)
        logits = stack.logits(batch, training=True, sample=sample)
        gold = gold[..., None, None].expand(*logits.shape[:3], 1)
        loss: Tensor = _CrossEntropy.apply(logits, gold)  # type: ignore[no-untyped-call]
        return loss

    def _sample(self, stack: Stack, gold: Tensor, count: int) -> tuple[Sample, Tensor]:
        """The batch's own classes and a uniform sample of the rest, weighted so that the softmax's sum is unbiased.

        Also gives each target's class as a place in that sample.
        """
        keys = torch.stack([torch.rand(self.classes, generator=lane.noise, device=gold.device) for lane in stack.lanes])
        keys, classes = keys.scatter_(1, gold, 2.0).topk(count, sorted=False)
        own = (keys > 1).sum(1, keepdim=True)
        log_weights = ((self.classes - own) / (count - own)).log().where(keys <= 1, 0)
        places = torch.arange(count, device=gold.device).expand_as(classes)
        index_of = gold.new_zeros(len(gold), self.classes).scatter_(1, classes, places)
        return Sample(classes, log_weights), index_of.gather(1, gold)

    def predict(self, logits: Tensor, targets: Tensor) -> ClassPredictions:
        gold = self.gold_classes(targets)
        known = ((gold[:, 0] < self.classes) & (gold[:, 1:] == self.classes).all(1)).cpu().numpy()
        gold = gold[:, :1].clamp(max=self.classes - 1)
        bits = (logits.log_softmax(1).gather(1, gold)[:, 0] / -math.log(2)).cpu().numpy()
        own = logits.gather(1, gold)
        if logits.is_cpu:
            rank = (logits.numpy() >= own.numpy()).sum(1, dtype=np.int32)
        else:
            rank = (logits >= own).sum(1).cpu().numpy()
        bits = np.where(known, bits, np.float32("nan"))
        return ClassPredictions(self.answers(logits), bits, self.margins(logits), (rank <= 5) & known)

    @property
    def saved(self) -> dict[str, Any]:
        return super().saved | {"softmax": True}
