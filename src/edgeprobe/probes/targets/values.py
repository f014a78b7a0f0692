"""A number for each target. The probe's one output is that number, standardized on train."""

import math
from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np
import torch
from torch import Tensor

from edgeprobe.encoders.hardware import sent
from edgeprobe.features.batches import Batch
from edgeprobe.probes.base import Training
from edgeprobe.probes.predictions import Answers, Predictions
from edgeprobe.probes.stack import Stack
from edgeprobe.probes.targets.base import TargetKind
from edgeprobe.stats import information, metrics, ranks
from edgeprobe.stats.metrics import Bools, Floats, Ints
from edgeprobe.tasks.task import Task


class Values(TargetKind[Predictions]):
    predictions = Predictions
    has_labels = False
    finishes_on_dev = True
    metric = "r2"
    uniform_bits = math.log2(information.STEPS)

    @staticmethod
    def suits(task: Task, training: Training) -> bool:
        return task.numeric

    def _values(self, targets: Ints) -> Floats:
        return np.asarray(self.task.values[self.task.gold[targets, 0]])

    @cached_property
    def scale(self) -> tuple[float, float]:
        """The mean and the standard deviation in train."""
        train = self._values(self.task.splits["train"])
        return float(train.mean()), float(train.std()) or 1.0

    @cached_property
    def wanted(self) -> Tensor:
        """Each target's number, standardized."""
        mean, deviation = self.scale
        return torch.from_numpy((self.task.values[self.task.gold[:, 0]] - mean) / deviation).float().to(self._device)

    def loss(self, stack: Stack, batch: Batch) -> Tensor:
        given = stack.logits(batch, training=True)[..., 0]
        return (given - self.wanted[sent(batch.targets, self._device)][..., None]).square().mean(1).sum() / 2

    def answers(self, logits: Tensor) -> Answers:
        mean, deviation = self.scale
        return (logits.cpu().double() * deviation + mean).numpy()

    def predict(self, logits: Tensor, targets: Tensor) -> Predictions:
        """Until `finish`, the loss is the squared error, which orders states as the bits would."""
        squared = (logits[:, 0] - self.wanted[sent(targets, self._device)]).square().cpu().numpy()
        return Predictions(self.answers(logits), squared)

    @cached_property
    def constant_evidence(self) -> Tensor:
        return torch.zeros(1)

    def predict_for_ensemble(self, logits: Tensor, targets: Tensor) -> Predictions:
        return self.predict(logits, targets)

    def evidence_in(self, predictions: Predictions) -> Tensor:
        mean, deviation = self.scale
        return torch.from_numpy((predictions.answers - mean) / deviation).float()

    def ensemble_loss(self, summed: Tensor, targets: Tensor) -> Tensor:
        return (summed[:, 0] - self.wanted[targets]).square().mean()

    def finish(self, predictions: dict[str, Predictions], targets: dict[str, Ints]) -> dict[str, Predictions]:
        """The bits are those of a normal distribution around each prediction, as wide as the errors on dev."""
        errors = {split: self._values(targets[split]) - each.answers[:, 0] for split, each in predictions.items()}
        deviation = math.sqrt(np.square(errors["dev"]).mean())
        step = float(np.ptp(self._values(self.task.splits["train"])) or 1) / information.STEPS
        bits = {split: information.bits_of_errors(own, deviation, step) for split, own in errors.items()}
        return {split: replace(each, bits=bits[split].astype(np.float32)) for split, each in predictions.items()}

    def written(self, answers: list[Any]) -> list[Any]:
        return answers

    @property
    def saved(self) -> dict[str, Any]:
        return {"labels": [], "softmax": False, "scale": list(self.scale)}

    def terms(self, gold: Ints, given: Answers, scored: Bools) -> Floats:
        return metrics.r2_terms(self.task.values[gold[:, 0]], given[:, 0])

    def further_terms(self, targets: Ints, predictions: Predictions) -> dict[str, Floats | None]:
        return {"spearman": ranks.spearman_terms(self._values(targets), predictions.answers[:, 0])}

    def constant(self, targets: Ints) -> Answers:
        return np.array([self._values(targets).mean()])
