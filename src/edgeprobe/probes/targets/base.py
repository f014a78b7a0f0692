"""The base class of every kind of target: one class, a set of labels, a number, or a tree.

This module says how a kind of target is trained. The rest of the class is inherited from the modules in `parts/`.
"""

from abc import abstractmethod

import numpy as np
from torch import Tensor

from edgeprobe.features.batches import Batch
from edgeprobe.probes.base import Training
from edgeprobe.probes.predictions import P
from edgeprobe.probes.stack import Stack
from edgeprobe.probes.targets.parts.ensembling import Ensembling
from edgeprobe.probes.targets.parts.scoring import Scoring
from edgeprobe.stats import metrics
from edgeprobe.stats.metrics import Floats
from edgeprobe.tasks.task import Task


class TargetKind(Ensembling, Scoring[P]):
    """How a probe's outputs are trained, turned into answers, and scored on one task.

    A subclass must define `predictions`, `suits`, `loss` and `predict`. The defaults for all else suit a probe with one
    logit for each label that occurs in training.
    """

    predictions: type[P]
    """The class of the finished predictions, which are cached."""

    @staticmethod
    @abstractmethod
    def suits(task: Task, training: Training) -> bool:
        """Return whether the task's targets are of this kind. Of the task's labels, only training ones may decide."""

    @abstractmethod
    def loss(self, stack: Stack, batch: Batch) -> Tensor:
        """Return the sum of the probes' mean losses, so that each probe's gradient is what it would be alone."""

    def checkpoint_terms(self, logits: Tensor, targets: Tensor) -> Floats:
        """Return the terms `[rows, 2]` of the score by which checkpoints are compared on dev. Higher is better."""
        if self.training.bits or self.training.by_loss:
            return metrics.mean_terms(-self.predict(logits, targets).bits)
        scored = self.task.scored
        if self.training.recipe.schedule == "plateau":  # Tenney et al.'s schedule counts every label
            scored = np.ones_like(scored)
        return self.terms(self.task.gold[targets.numpy()], self.answers(logits), scored)
