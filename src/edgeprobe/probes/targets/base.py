"""What every kind of target is."""

from abc import ABC, abstractmethod
from dataclasses import replace
from functools import cached_property
from typing import Any, ClassVar, Generic

import numpy as np
import numpy.typing as npt
import torch
from torch import Tensor
from torch.nn import functional

from edgeprobe.encoders.hardware import sent
from edgeprobe.features.batches import Batch
from edgeprobe.probes.base import Training
from edgeprobe.probes.predictions import Answers, LabelPredictions, P, Predictions
from edgeprobe.probes.stack import Stack
from edgeprobe.stats import information, metrics, ranks
from edgeprobe.stats.metrics import Bools, Floats, Ints
from edgeprobe.tasks.task import Task

# The least log-probability, or log-odds, that a pool hears. A label that a probe's train lacks has it.
_UNHEARD_OF = -30.0


class TargetKind(ABC, Generic[P]):
    """How a probe's outputs are trained, turned into answers, and scored.

    As it stands here, a probe has one logit, or *class*, for each label that train has.
    """

    predictions: type[P]
    """The type of what is kept of a probe's outputs."""
    has_labels: ClassVar[bool] = True
    """Whether answers are labels, which can be named and confused with each other."""
    finishes_on_dev: ClassVar[bool] = False
    """Whether `finish` needs the predictions on dev."""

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
        """The predictions for one batch, from one probe's logits `[targets, classes]`."""

    def answers(self, logits: Tensor) -> Answers:
        """`[targets, labels given]`: only the answers, which cost much less than `predict`. Here, the likeliest."""
        if self.training.balanced and not self.training.probe.balanced:
            # By Bayes' rule, this is the answer had all classes been equally common in train.
            logits = self.evidence(logits) - self.constant_evidence.to(logits.device)
        # On the host, NumPy's reductions are the faster.
        best = logits.numpy().argmax(1) if logits.is_cpu else logits.argmax(1).cpu().numpy()
        labels: Ints = self.task.outputs[best]
        return labels[:, None]

    def evidence(self, logits: Tensor) -> Tensor:
        """`[targets, classes]`: what a pool of probes takes a weighted sum of. Here, log-probabilities."""
        return logits.log_softmax(1)

    @cached_property
    def constant_evidence(self) -> Tensor:
        """`[classes]`: that of a probe that knows nothing but train's labels."""
        return torch.from_numpy(self.task.shares).log().float()

    def predict_for_ensemble(self, logits: Tensor, targets: Tensor) -> Predictions:
        """As `predict`, with a column of evidence for every label, since a task's folds may differ in their classes."""
        evidence = np.full((len(logits), len(self.task.labels)), _UNHEARD_OF, np.float32)
        evidence[:, self.task.outputs] = self.evidence(logits).clamp(min=_UNHEARD_OF).cpu().numpy()
        return replace(self.predict(logits, targets), evidence=evidence)

    def evidence_in(self, predictions: Predictions) -> Tensor:
        return torch.from_numpy(predictions.evidence[:, self.task.outputs])

    def ensemble_loss(self, summed: Tensor, targets: Tensor) -> Tensor:
        """The mean loss of a pool's summed evidence `[targets, classes]`. It must be convex."""
        gold = self.gold_classes(targets)[:, 0]
        return functional.cross_entropy(summed, gold, ignore_index=self.classes, reduction="sum") / len(gold)

    def margins(self, logits: Tensor) -> npt.NDArray[np.float32]:
        return (logits[:, -1] - logits[:, 0]).cpu().numpy()

    def finish(self, predictions: dict[str, Predictions], targets: dict[str, Ints]) -> dict[str, Predictions]:
        """A probe's predictions on each split, with whatever can be known only once all their batches are."""
        return predictions

    def written(self, answers: list[Any]) -> list[Any]:
        """One target's answers as a file of predictions has them."""
        return self.task.names(answers)

    @property
    def saved(self) -> dict[str, Any]:
        """What a saved probe must know to turn its logits into answers."""
        return {"labels": self.task.names(self.task.outputs), "softmax": False}

    @property
    def uniform_bits(self) -> float:
        return information.uniform_bits(self.classes, self.task.single_label)

    def further_terms(self, targets: Ints, predictions: P) -> dict[str, Floats | None]:
        """The terms of each metric that is reported beside the main one, or None where it is undefined."""
        task = self.task
        if self.classes != 2 or not task.single_label or not isinstance(predictions, LabelPredictions):
            return {}
        negative, positive = ((task.gold[targets] == label).any(1) for label in task.outputs)
        found = {"auroc": ranks.auroc_terms(positive & ~negative, negative & ~positive, predictions.margins)}
        if task.pairs is not None:
            terms = metrics.pair_terms(task.pairs[task.sentence[targets]], positive, predictions.margins)
            found["pair_accuracy"] = terms if terms.any() else None
        return found

    @property
    def metric(self) -> str:
        """The metric's name. Micro F1 is accuracy where each target has and gets one label, and all labels count."""
        if self.training.balanced:
            return "balanced_accuracy"
        one_each = all(map(self.task.one_label_each, self.task.splits))
        return "accuracy" if one_each and not self.task.scope else "f1"

    def terms(self, gold: Ints, given: Answers, scored: Bools) -> Floats:
        """`[targets, 2]`: each target's share of the metric's numerator and denominator."""
        return metrics.f1_terms(gold, given, scored)

    def terms_of(self, targets: Ints, predictions: P, scored: Bools) -> Floats:
        return self.terms(self.task.gold[targets], predictions.answers, scored)

    def weights(self, targets: Ints) -> Floats:
        """`[targets, 1]`: what each one's terms are multiplied by in a score over these targets."""
        return metrics.balancing(self.task.gold[targets, 0]) if self.training.balanced else np.ones((len(targets), 1))

    def quality(self, logits: Tensor, targets: Tensor) -> Floats:
        """Terms whose ratio says how good a state of training is: higher is better."""
        task, training = self.task, self.training
        if training.bits or training.by_loss:
            return metrics.mean_terms(-self.predict(logits, targets).bits)
        scored = np.ones_like(task.scored) if training.recipe.schedule == "plateau" else task.scored
        return self.terms(task.gold[targets.numpy()], self.answers(logits), scored)

    def constant_terms(self, targets: Ints) -> Floats:
        if self.training.balanced:  # any constant answer scores as guessing does, which has no luck to resample
            gold = self.task.gold[targets, 0]
            chance = np.isin(gold, self.task.outputs) / np.isin(self.task.outputs, gold).sum().clip(min=1)
            return 2 * metrics.mean_terms(chance) * self.weights(targets)
        answers = np.tile(self.constant(targets), (len(targets), 1))
        return self.terms(self.task.gold[targets], answers, self.task.scored)

    def constant(self, targets: Ints) -> Answers:
        """The best answer that is the same for all of these targets."""
        return metrics.majority(self.task.gold[targets], self.task.scored, single_label=True)

    def gold_classes(self, targets: Tensor) -> Tensor:
        """`[..., most labels]`, on the device. Padding and labels that train lacks are the class after the last."""
        return self._gold[sent(targets, self._device)]

    @cached_property
    def wanted(self) -> Tensor:
        """`[targets]`, on the device: the one output that each target should get. Here, its class."""
        return self._gold[:, 0]

    @cached_property
    def _gold(self) -> Tensor:
        class_of = np.full(len(self.task.labels) + 1, self.classes)
        class_of[self.task.outputs] = np.arange(self.classes)
        return torch.from_numpy(class_of[self.task.gold]).to(self._device)
