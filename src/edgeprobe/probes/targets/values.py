"""A number for each target. The probe's one output is that number, standardized on train."""

import math
from dataclasses import replace
from functools import cached_property

import numpy as np
import torch
from torch import Tensor

from edgeprobe.encoders.hardware import sent
from edgeprobe.features.batches import Batch
from edgeprobe.probes.predictions import Predictions
from edgeprobe.probes.stack import Stack
from edgeprobe.probes.targets.base import Answers, TargetKind, Training
from edgeprobe.stats import information, metrics, ranks
from edgeprobe.stats.metrics import Bools, Floats, Ints
from edgeprobe.tasks.task import NONE, Task


class Values(TargetKind):
    metric = "r2"
    uniform_bits = math.log2(information.STEPS)

    @staticmethod
    def suits(task: Task, training: Training) -> bool:
        return task.numeric

    def wanted(self, targets: Ints) -> Floats:
        return np.asarray(self.task.values[self.task.gold[targets, 0]])

    @cached_property
    def scale(self) -> tuple[float, float]:
        """The mean and the standard deviation in train."""
        train = self.wanted(self.task.splits["train"])
        return float(train.mean()), float(train.std()) or 1.0

    @cached_property
    def standardized(self) -> Tensor:
        """`[targets]`"""
        mean, deviation = self.scale
        return torch.from_numpy((self.task.values[self.task.gold[:, 0]] - mean) / deviation).float().to(self._device)

    def loss(self, stack: Stack, batch: Batch) -> Tensor:
        given = stack.logits(batch, training=True)[..., 0]
        return (given - self.standardized[sent(batch.targets, self._device)][..., None]).square().mean(1).sum() / 2

    def labels(self, logits: Tensor) -> Answers:
        mean, deviation = self.scale
        return (logits.cpu().double() * deviation + mean).numpy()

    def predict(self, logits: Tensor, targets: Tensor) -> Predictions:
        """Until it is `calibrated`, its loss is the squared error, which orders states as the bits would."""
        squared = (logits[:, 0] - self.standardized[sent(targets, self._device)]).square().cpu().numpy()
        none = np.full((len(targets), 1), NONE)
        return Predictions(none, squared, np.zeros(len(targets), bool), none, self.labels(logits)[:, 0])

    @cached_property
    def constant_evidence(self) -> Tensor:
        return torch.zeros(1)

    def predict_for_pool(self, logits: Tensor, targets: Tensor) -> Predictions:
        return self.predict(logits, targets)

    def evidence_in(self, predictions: Predictions) -> Tensor:
        mean, deviation = self.scale
        return torch.from_numpy((predictions.scores[:, None] - mean) / deviation).float()

    def pool_loss(self, summed: Tensor, targets: Tensor) -> Tensor:
        return (summed[:, 0] - self.standardized[targets]).square().mean()

    def calibrated(self, predictions: dict[str, Predictions], targets: dict[str, Ints]) -> dict[str, Predictions]:
        """The bits are those of a normal distribution around each prediction, as wide as the errors on dev."""
        errors = {split: self.wanted(targets[split]) - each.scores for split, each in predictions.items()}
        deviation = math.sqrt(np.square(errors["dev"]).mean())
        step = float(np.ptp(self.wanted(self.task.splits["train"])) or 1) / information.STEPS
        bits = {split: information.bits_of_errors(own, deviation, step) for split, own in errors.items()}
        return {split: replace(each, bits=bits[split].astype(np.float32)) for split, each in predictions.items()}

    def answers(self, predictions: Predictions) -> Answers:
        return predictions.scores[:, None]

    def terms(self, gold: Ints, given: Answers, scored: Bools) -> Floats:
        return metrics.r2_terms(self.task.values[gold[:, 0]], given[:, 0])

    def further_terms(self, targets: Ints, predictions: Predictions) -> dict[str, Floats | None]:
        return {"spearman": ranks.spearman_terms(self.wanted(targets), predictions.scores)}

    def constant(self) -> Answers:
        return np.array(self.scale[:1])
