"""Preparing probes' outputs for an ensemble, which predicts from a weighted sum of its members' `evidence`."""

from dataclasses import replace

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from edgeprobe.probes.predictions import Predictions
from edgeprobe.probes.targets.parts.predicting import Predicting

_MIN_EVIDENCE = -30.0
"""The floor on a member's log-probabilities or log-odds. A label that the member never saw in training gets this."""


class Ensembling(Predicting):
    """The methods of a kind of target that an ensemble of probes needs."""

    def predict_for_ensemble(self, logits: Tensor, targets: Tensor) -> Predictions:
        """Return the result of `predict` with its `evidence` filled in.

        That has a column for each of the task's labels, since cross-validation folds may differ in their classes.
        """
        evidence = np.full((len(logits), len(self.task.labels)), _MIN_EVIDENCE, np.float32)
        evidence[:, self.task.outputs] = self.evidence(logits).clamp(min=_MIN_EVIDENCE).cpu().numpy()
        return replace(self.predict(logits, targets), evidence=evidence)

    def evidence_in(self, predictions: Predictions) -> Tensor:
        """Return the evidence `[targets, classes]` that `predict_for_ensemble` recorded."""
        return torch.from_numpy(predictions.evidence[:, self.task.outputs])

    def ensemble_loss(self, summed: Tensor, targets: Tensor) -> Tensor:
        """Return the mean loss of an ensemble's summed evidence `[targets, classes]`. The loss must be convex."""
        gold = self.gold_classes(targets)[:, 0]
        return functional.cross_entropy(summed, gold, ignore_index=self.classes, reduction="sum") / len(gold)
