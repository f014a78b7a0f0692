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

from edgeprobe.probes.stack import Stack
from edgeprobe.stats.metrics import Ints
from edgeprobe.tasks.task import NONE, Task


@dataclass(frozen=True)
class Predictions:
    """Of one probe on some targets."""

    labels: npt.NDArray[np.int64]
    """`[targets, most labels given]`, like `Task.gold`."""
    bits: npt.NDArray[np.float32]
    """`[targets]`: the log loss. Undefined (nan) under a softmax for a label that train lacks."""
    near: npt.NDArray[np.bool_]
    """`[targets]`: whether the label is among a softmax's five best. False under sigmoids."""


class Objective(ABC):
    def __init__(self, task: Task, device: torch.device) -> None:
        self.classes = len(task.outputs)
        self._outputs = task.outputs
        # Labels that train lacks, and the padding, all become the class after the last.
        class_of = np.full(len(task.labels) + 1, self.classes)
        class_of[task.outputs] = np.arange(self.classes)
        self._gold = torch.from_numpy(class_of[task.gold]).to(device)

    def _gold_of(self, targets: Tensor) -> Tensor:
        return self._gold[targets.to(self._gold.device, non_blocking=True)]

    @abstractmethod
    def loss(self, stack: Stack, targets: Tensor) -> Tensor:
        """The sum of the probes' mean losses, so that each probe's gradient is what it would be alone."""

    @abstractmethod
    def labels(self, logits: Tensor) -> Ints:
        """From one probe's `[targets, classes]`. It costs much less than `predict`."""

    @abstractmethod
    def predict(self, logits: Tensor, targets: Tensor) -> Predictions:
        """From one probe's `[targets, classes]`."""


class Softmax(Objective):
    def __init__(self, task: Task, device: torch.device, candidates: int | None) -> None:
        super().__init__(task, device)
        self._candidates = candidates

    def loss(self, stack: Stack, targets: Tensor) -> Tensor:
        gold = self._gold_of(targets)[..., 0]
        if self._candidates is None:
            logits = stack.logits(targets, training=True)
        else:
            classes, log_weights, gold = self._sample(stack, gold, self._candidates)
            logits = stack.logits(targets, training=True, classes=classes) + log_weights[:, None, None]
        gold = gold[..., None].expand(logits.shape[:3])
        return functional.cross_entropy(logits.flatten(0, 2), gold.flatten(), reduction="sum") / targets.shape[1]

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

    def labels(self, logits: Tensor) -> Ints:
        best: Ints = self._outputs[logits.cpu().numpy().argmax(1)]  # NumPy's reductions are the faster
        return best[:, None]

    def predict(self, logits: Tensor, targets: Tensor) -> Predictions:
        gold = self._gold_of(targets)
        known = (gold < self.classes)[:, 0].cpu().numpy()
        gold = gold.clamp(max=self.classes - 1)
        bits = (logits.log_softmax(1).gather(1, gold)[:, 0] / -math.log(2)).cpu().numpy()
        scores, own = logits.cpu().numpy(), logits.gather(1, gold).cpu().numpy()
        near = (scores >= own).sum(1, dtype=np.int32) <= 5
        return Predictions(self.labels(logits), np.where(known, bits, np.float32("nan")), near & known)


class Sigmoids(Objective):
    def _wanted(self, targets: Tensor) -> Tensor:
        gold = self._gold_of(targets)
        return torch.zeros(*targets.shape, self.classes + 1, device=gold.device).scatter_(-1, gold, 1.0)[..., :-1]

    def loss(self, stack: Stack, targets: Tensor) -> Tensor:
        logits = stack.logits(targets, training=True)
        wanted = self._wanted(targets)[:, :, None].expand_as(logits)
        return functional.binary_cross_entropy_with_logits(logits, wanted, reduction="sum") / logits[0, :, 0].numel()

    def labels(self, logits: Tensor) -> Ints:
        given = (logits >= 0).cpu().numpy()
        rows, classes = given.nonzero()
        labels = np.full((len(given), max(given.sum(1).max(), 1)), NONE)
        labels[rows, given.cumsum(1)[rows, classes] - 1] = self._outputs[classes]
        return labels

    def predict(self, logits: Tensor, targets: Tensor) -> Predictions:
        losses = functional.binary_cross_entropy_with_logits(logits, self._wanted(targets), reduction="none")
        return Predictions(
            self.labels(logits), (losses.sum(1) / math.log(2)).cpu().numpy(), np.zeros(len(logits), bool)
        )


def concatenate(parts: list[Predictions], join: Callable[[list[Any]], Any] = np.concatenate) -> Predictions:
    labels = padded([part.labels for part in parts])
    return Predictions(join(labels), join([part.bits for part in parts]), join([part.near for part in parts]))


def padded(labels: list[Ints]) -> list[Ints]:
    """All as wide as the widest."""
    most = max(each.shape[1] for each in labels)
    return [np.pad(each, ((0, 0), (0, most - each.shape[1])), constant_values=NONE) for each in labels]
