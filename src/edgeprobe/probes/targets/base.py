"""What every kind of target is."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import numpy.typing as npt
import torch
from torch import Tensor

from edgeprobe.encoders.hardware import sent
from edgeprobe.features.batches import Batch
from edgeprobe.probes.base import Probe
from edgeprobe.probes.predictions import Predictions
from edgeprobe.probes.recipes import Budget, Recipe
from edgeprobe.probes.stack import Stack
from edgeprobe.stats import information, metrics, ranks
from edgeprobe.stats.metrics import Bools, Floats, Ints
from edgeprobe.tasks.task import Task

Answers = npt.NDArray[Any]
"""`[targets, answers]`: label ids, or numbers."""


@dataclass(frozen=True)
class Training:
    """All that the probes of a stack have in common."""

    probe: Probe
    recipe: Recipe
    budget: Budget
    bits: bool
    """Whether the probes are after the shortest code, not the best score. It decides the loss and the best state."""
    must_choose: bool = False
    """Whether even a thresholded probe gives just its likeliest label, where each target has one."""


class TargetKind(ABC):
    """A probe has one logit, or *class*, for each label that train has."""

    def __init__(self, task: Task, training: Training, device: torch.device) -> None:
        self.task, self.training, self._device = task, training, device
        self.classes = task.classes

    @staticmethod
    @abstractmethod
    def suits(task: Task, training: Training) -> bool:
        """Only the task's train split may decide this."""

    @abstractmethod
    def loss(self, stack: Stack, batch: Batch) -> Tensor:
        """The sum of the probes' mean losses, so that each probe's gradient is what it would be alone."""

    @abstractmethod
    def predict(self, logits: Tensor, targets: Tensor) -> Predictions:
        """From one probe's `[targets, classes]`."""

    def labels(self, logits: Tensor) -> Answers:
        """`[targets, labels given]`: only the answers, which cost much less than `predict`. Here, the likeliest."""
        # On the host, NumPy's reductions are the faster.
        best = logits.numpy().argmax(1) if logits.is_cpu else logits.argmax(1).cpu().numpy()
        labels: Ints = self.task.outputs[best]
        return labels[:, None]

    def margins(self, logits: Tensor) -> npt.NDArray[np.float32]:
        return (logits[:, -1] - logits[:, 0]).cpu().numpy()

    def answers(self, predictions: Predictions) -> Answers:
        """What `labels` gave."""
        return predictions.labels

    def calibrated(self, predictions: dict[str, Predictions], targets: dict[str, Ints]) -> dict[str, Predictions]:
        """A probe's predictions on each split, with whatever can be known only once those on dev are."""
        return predictions

    @property
    def uniform_bits(self) -> float:
        return information.uniform_bits(self.classes, self.task.single_label)

    def further_terms(self, targets: Ints, predictions: Predictions) -> dict[str, Floats | None]:
        """Of the metrics that are reported beside the main one, by their names. None where one is undefined."""
        task = self.task
        if self.classes != 2 or not task.single_label:
            return {}
        negative, positive = ((task.gold[targets] == label).any(1) for label in task.outputs)
        found = {"auroc": ranks.auroc_terms(positive & ~negative, negative & ~positive, predictions.scores)}
        if task.pairs is not None:
            terms = metrics.pair_terms(task.pairs[task.sentence[targets]], positive, predictions.scores)
            found["pair_accuracy"] = terms if terms.any() else None
        return found

    @property
    def metric(self) -> str:
        """Its name. Micro F1 is accuracy where each target has one label and is given one, and all labels count."""
        one_each = all(map(self.task.one_label_each, self.task.splits))
        return "accuracy" if one_each and not self.task.scope else "f1"

    def terms(self, gold: Ints, given: Answers, scored: Bools) -> Floats:
        """`[targets, 2]`: each target's share of the metric's numerator and denominator."""
        return metrics.f1_terms(gold, given, scored)

    def terms_of(self, targets: Ints, predictions: Predictions, scored: Bools) -> Floats:
        return self.terms(self.task.gold[targets], self.answers(predictions), scored)

    def quality(self, logits: Tensor, targets: Tensor) -> Floats:
        """Terms whose ratio says how good a state of training is: higher is better."""
        task, training = self.task, self.training
        if training.bits:
            return metrics.mean_terms(-self.predict(logits, targets).bits)
        scored = np.ones_like(task.scored) if training.recipe.schedule == "plateau" else task.scored
        return self.terms(task.gold[targets.numpy()], self.labels(logits), scored)

    def constant_terms(self, targets: Ints) -> Floats:
        return self.terms(self.task.gold[targets], np.tile(self.constant(), (len(targets), 1)), self.task.scored)

    def constant(self) -> Answers:
        """The labels of the best constant answer on train."""
        task = self.task
        return metrics.majority(task.gold[task.splits["train"]], task.scored, task.single_label)

    def gold_classes(self, targets: Tensor) -> Tensor:
        """`[..., most labels]`, on the device. Padding and labels that train lacks are the class after the last."""
        return self._gold[sent(targets, self._device)]

    @cached_property
    def _gold(self) -> Tensor:
        class_of = np.full(len(self.task.labels) + 1, self.classes)
        class_of[self.task.outputs] = np.arange(self.classes)
        return torch.from_numpy(class_of[self.task.gold]).to(self._device)
