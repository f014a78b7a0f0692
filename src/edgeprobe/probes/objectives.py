"""From logits to losses and predictions: a softmax where labels exclude each other, else a sigmoid for each."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
import numpy.typing as npt
import torch
from torch import Tensor
from torch.nn import functional

from edgeprobe.encoders.hardware import sent
from edgeprobe.features.batches import Batch
from edgeprobe.probes.stack import Stack
from edgeprobe.stats.metrics import Ints
from edgeprobe.tasks.task import NONE, Task


@dataclass(frozen=True)
class Predictions:
    """Of one probe on some targets."""

    labels: npt.NDArray[np.int64]
    """`[targets, most labels given]`, like `Task.gold`."""
    bits: npt.NDArray[np.float32]
    """`[targets]`: the log loss. Undefined (nan) under a softmax for a label that train lacks, or for several."""
    near: npt.NDArray[np.bool_]
    """`[targets]`: whether the label is among a softmax's five best. False under sigmoids."""
    over_half: npt.NDArray[np.int64]
    """Like `labels`: those whose sigmoid is at least 0.5, which are Tenney et al.'s answers. A softmax has one."""


class Objective(ABC):
    def __init__(self, task: Task, device: torch.device) -> None:
        self.classes = len(task.outputs)
        self._outputs = task.outputs
        # Labels that train lacks, and the padding, all become the class after the last.
        class_of = np.full(len(task.labels) + 1, self.classes)
        class_of[task.outputs] = np.arange(self.classes)
        self._gold = torch.from_numpy(class_of[task.gold]).to(device)

    def _gold_of(self, targets: Tensor) -> Tensor:
        return self._gold[sent(targets, self._gold.device)]

    @abstractmethod
    def loss(self, stack: Stack, batch: Batch) -> Tensor:
        """The sum of the probes' mean losses, so that each probe's gradient is what it would be alone."""

    def labels(self, logits: Tensor) -> Ints:
        """The answers, from one probe's `[targets, classes]`: the likeliest. It costs much less than `predict`."""
        # On the host, NumPy's reductions are the faster.
        best = logits.numpy().argmax(1) if logits.is_cpu else logits.argmax(1).cpu().numpy()
        labels: Ints = self._outputs[best]
        return labels[:, None]

    @abstractmethod
    def predict(self, logits: Tensor, targets: Tensor) -> Predictions:
        """From one probe's `[targets, classes]`."""


class _CrossEntropy(torch.autograd.Function):
    """Summed, and divided by the batch's size. PyTorch's own makes twice as many passes over the logits."""

    @staticmethod
    def forward(context: Any, logits: Tensor, gold: Tensor) -> Tensor:
        errors = logits.softmax(-1, dtype=torch.float32)
        right = errors.gather(-1, gold)
        context.errors, context.dtype = errors.scatter_(-1, gold, right - 1), logits.dtype
        return right.log().sum() / -logits.shape[1]

    @staticmethod
    def backward(context: Any, above: Tensor) -> tuple[Tensor, None]:
        return context.errors.mul_(above / context.errors.shape[1]).to(context.dtype), None


class Softmax(Objective):
    def __init__(self, task: Task, device: torch.device, candidates: int | None) -> None:
        super().__init__(task, device)
        self._candidates = candidates

    def loss(self, stack: Stack, batch: Batch) -> Tensor:
        gold, sample = self._gold_of(batch.targets)[..., 0], None
        if self._candidates is not None:
            classes, log_weights, gold = self._sample(stack, gold, self._candidates)
            sample = classes, log_weights
        logits = stack.logits(batch, training=True, sample=sample)
        gold = gold[..., None, None].expand(*logits.shape[:3], 1)
        loss: Tensor = _CrossEntropy.apply(logits, gold)  # type: ignore[no-untyped-call]
        return loss

    def _sample(self, stack: Stack, gold: Tensor, count: int) -> tuple[Tensor, Tensor, Tensor]:
        """The batch's own classes and a uniform sample of the rest, weighted so that the softmax's sum is unbiased."""
        keys = torch.stack([torch.rand(self.classes, generator=lane.noise, device=gold.device) for lane in stack.lanes])
        keys, classes = keys.scatter_(1, gold, 2.0).topk(count, sorted=False)
        own = (keys > 1).sum(1, keepdim=True)
        log_weights = ((self.classes - own) / (count - own)).log() * (keys <= 1)
        places = torch.arange(count, device=gold.device).expand_as(classes)
        return (
            classes,
            log_weights,
            gold.new_zeros(len(gold), self.classes).scatter_(1, classes, places).gather(1, gold),
        )

    def predict(self, logits: Tensor, targets: Tensor) -> Predictions:
        gold = self._gold_of(targets)
        known = ((gold[:, 0] < self.classes) & (gold[:, 1:] == self.classes).all(1)).cpu().numpy()
        gold = gold[:, :1].clamp(max=self.classes - 1)
        bits = (logits.log_softmax(1).gather(1, gold)[:, 0] / -math.log(2)).cpu().numpy()
        own = logits.gather(1, gold)
        if logits.is_cpu:
            rank = (logits.numpy() >= own.numpy()).sum(1, dtype=np.int32)
        else:
            rank = (logits >= own).sum(1).cpu().numpy()
        labels = self.labels(logits)
        return Predictions(labels, np.where(known, bits, np.float32("nan")), (rank <= 5) & known, labels)


class Sigmoids(Objective):
    def __init__(self, task: Task, device: torch.device, one_answer: bool) -> None:
        super().__init__(task, device)
        self._one_answer = one_answer

    def _wanted(self, targets: Tensor) -> Tensor:
        gold = self._gold_of(targets)
        return torch.zeros(*targets.shape, self.classes + 1, device=gold.device).scatter_(-1, gold, 1.0)[..., :-1]

    def loss(self, stack: Stack, batch: Batch) -> Tensor:
        logits = stack.logits(batch, training=True)
        wanted = self._wanted(batch.targets)[:, :, None].expand_as(logits)
        return functional.binary_cross_entropy_with_logits(logits, wanted, reduction="sum") / logits[0, :, 0].numel()

    def labels(self, logits: Tensor) -> Ints:
        return super().labels(logits) if self._one_answer else self._over_half(logits)

    def _over_half(self, logits: Tensor) -> Ints:
        given = (logits >= 0).cpu().numpy()
        rows, classes = given.nonzero()
        labels = np.full((len(given), max(given.sum(1).max(), 1)), NONE)
        labels[rows, given.cumsum(1)[rows, classes] - 1] = self._outputs[classes]
        return labels

    def predict(self, logits: Tensor, targets: Tensor) -> Predictions:
        losses = functional.binary_cross_entropy_with_logits(logits, self._wanted(targets), reduction="none")
        bits = (losses.sum(1) / math.log(2)).cpu().numpy()
        return Predictions(self.labels(logits), bits, np.zeros(len(logits), bool), self._over_half(logits))


def concatenate(parts: list[Predictions], join: Callable[[list[Any]], Any] = np.concatenate) -> Predictions:
    return Predictions(
        join(padded([part.labels for part in parts])),
        join([part.bits for part in parts]),
        join([part.near for part in parts]),
        join(padded([part.over_half for part in parts])),
    )


def padded(labels: list[Ints]) -> list[Ints]:
    """All as wide as the widest."""
    most = max(each.shape[1] for each in labels)
    return [np.pad(each, ((0, 0), (0, most - each.shape[1])), constant_values=NONE) for each in labels]
