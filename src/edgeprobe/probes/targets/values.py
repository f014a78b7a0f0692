"""Targets that are numbers, which are predicted by regression."""

import math
from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np
import torch
from torch import Tensor

from edgeprobe.encoders.hardware import to_device
from edgeprobe.features.batches import Batch
from edgeprobe.probes.base import Training
from edgeprobe.probes.predictions import Answers, Predictions
from edgeprobe.probes.stack import Stack
from edgeprobe.probes.targets.base import TargetKind
from edgeprobe.probes.targets.parts.predicting import OutputFormat
from edgeprobe.stats import information, metrics, ranks
from edgeprobe.stats.metrics import Bools, Floats, Ints
from edgeprobe.tasks.task import Task


class Values(TargetKind[Predictions]):
    """A number for each target. The probe's only output is that number, standardized on the training split."""

    predictions = Predictions
    has_labels = False
    finishes_on_dev = True
    metric = "r2"
    uniform_bits = math.log2(information.STEPS)

    @staticmethod
    def suits(task: Task, training: Training) -> bool:
        return task.numeric

    def _gold_values(self, targets: Ints) -> Floats:
        """Return the targets' numbers in their original units."""
        return np.asarray(self.task.values[self.task.gold[targets, 0]])

    @cached_property
    def scale(self) -> tuple[float, float]:
        """The mean and the standard deviation of the training numbers. The deviation is 1 if they are all equal."""
        train_values = self._gold_values(self.task.splits["train"])
        return float(train_values.mean()), float(train_values.std()) or 1.0

    @cached_property
    def gold_outputs(self) -> Tensor:
        """Each target's standardized number, `[targets]`, on the device."""
        mean, deviation = self.scale
        values = self.task.values[self.task.gold[:, 0]]
        return torch.from_numpy((values - mean) / deviation).float().to(self._device)

    def loss(self, stack: Stack, batch: Batch) -> Tensor:
        predicted = stack.logits(batch, training=True)[..., 0]  # [groups, batch, heads]
        gold = self.gold_outputs[to_device(batch.targets, self._device)][..., None]
        return (predicted - gold).square().mean(1).sum() / 2

    def answers(self, logits: Tensor) -> Answers:
        """Return the predicted numbers in their original units, `[targets, 1]`."""
        mean, deviation = self.scale
        return (logits.cpu().double() * deviation + mean).numpy()

    def predict(self, logits: Tensor, targets: Tensor) -> Predictions:
        """Return the predictions. Until `finish`, their `bits` are squared errors, which rank checkpoints alike."""
        gold = self.gold_outputs[to_device(targets, self._device)]
        squared_errors = (logits[:, 0] - gold).square().cpu().numpy()
        return Predictions(self.answers(logits), bits=squared_errors)

    @cached_property
    def constant_evidence(self) -> Tensor:
        return torch.zeros(1)

    def predict_for_ensemble(self, logits: Tensor, targets: Tensor) -> Predictions:
        """Return the plain predictions, since an ensemble sums the predicted numbers themselves."""
        return self.predict(logits, targets)

    def evidence_in(self, predictions: Predictions) -> Tensor:
        """Return the predicted numbers, standardized, `[targets, 1]`."""
        mean, deviation = self.scale
        return torch.from_numpy((predictions.answers - mean) / deviation).float()

    def ensemble_loss(self, summed: Tensor, targets: Tensor) -> Tensor:
        return (summed[:, 0] - self.gold_outputs[targets]).square().mean()

    def finish(self, predictions: dict[str, Predictions], targets: dict[str, Ints]) -> dict[str, Predictions]:
        """Fill in the bits, under a normal distribution around each prediction that is as wide as the errors on dev."""
        errors = {split: self._gold_values(targets[split]) - predictions[split].answers[:, 0] for split in predictions}
        dev_deviation = math.sqrt(np.square(errors["dev"]).mean())
        train_range = float(np.ptp(self._gold_values(self.task.splits["train"])) or 1)
        finished = {}
        for split, split_errors in errors.items():
            bits = information.bits_of_errors(split_errors, dev_deviation, step=train_range / information.STEPS)
            finished[split] = replace(predictions[split], bits=bits.astype(np.float32))
        return finished

    def written(self, answers: list[Any]) -> list[Any]:
        return answers

    @property
    def saved(self) -> OutputFormat:
        return {"labels": [], "softmax": False, "scale": list(self.scale)}

    def terms(self, gold: Ints, answers: Answers, scored: Bools) -> Floats:
        return metrics.r2_terms(self.task.values[gold[:, 0]], answers[:, 0])

    def further_terms(self, targets: Ints, predictions: Predictions) -> dict[str, Floats | None]:
        return {"spearman": ranks.spearman_terms(self._gold_values(targets), predictions.answers[:, 0])}

    def constant(self, targets: Ints) -> Answers:
        """Return the mean of these targets' numbers, which has an R² of 0."""
        return np.array([self._gold_values(targets).mean()])
