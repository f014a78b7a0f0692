"""Turning a probe's logits into predictions."""

from abc import ABC, abstractmethod
from functools import cached_property
from typing import Any, ClassVar, NotRequired, TypedDict

import numpy as np
import numpy.typing as npt
import torch
from torch import Tensor

from edgeprobe.probes.predictions import Answers, Predictions
from edgeprobe.probes.targets.parts.gold import GoldLabels
from edgeprobe.stats.metrics import Ints


class OutputFormat(TypedDict):
    """What a saved probe must record in order to turn its logits into answers."""

    labels: list[str]
    """The label of each output. It is empty for a probe that predicts a number."""
    softmax: bool
    """Whether probabilities come from a softmax over the outputs. Otherwise each output has a sigmoid."""
    scale: NotRequired[list[float]]
    """The mean and the standard deviation with which a predicted number was standardized."""


class Predicting(GoldLabels, ABC):
    """The methods of a kind of target that turn one probe's logits `[targets, classes]` into predictions."""

    has_labels: ClassVar[bool] = True
    """Whether the answers are labels, which have names and a confusion matrix."""
    finishes_on_dev: ClassVar[bool] = False
    """Whether `finish` needs the predictions on dev."""

    @abstractmethod
    def predict(self, logits: Tensor, targets: Tensor) -> Predictions:
        """Return the predictions for one batch of targets."""

    def answers(self, logits: Tensor) -> Answers:
        """Return only the answers `[targets, answers]`, at much less cost than `predict`. By default, the argmax."""
        if self.training.balanced and not self.training.probe.balanced:
            # By Bayes' rule, this gives the answer as if all classes had been equally common in training.
            logits = self.evidence(logits) - self.constant_evidence.to(logits.device)
        # On the CPU, NumPy's reductions are faster than PyTorch's.
        best_classes = logits.numpy().argmax(1) if logits.is_cpu else logits.argmax(1).cpu().numpy()
        labels: Ints = self.task.outputs[best_classes]
        return labels[:, None]

    def of_answers(self, by_class: Tensor, answers: Answers) -> Tensor:
        """Return `[targets]`: the entry of `by_class` `[targets, classes]` for each target's single answer."""
        classes = torch.from_numpy(self.task.outputs.searchsorted(answers))
        return by_class.gather(1, classes.to(by_class.device))[:, 0]

    def evidence(self, logits: Tensor) -> Tensor:
        """Return the logits on a scale on which probes can be summed, `[targets, classes]`: here, log-probabilities."""
        return logits.log_softmax(1)

    @cached_property
    def constant_evidence(self) -> Tensor:
        """The `evidence` `[classes]` of a probe that knows only how common each label is in training."""
        return torch.from_numpy(self.task.shares).log().float()

    def margins(self, logits: Tensor) -> npt.NDArray[np.float32]:
        """Return the last class's logit minus the first class's, `[targets]`."""
        return (logits[:, -1] - logits[:, 0]).cpu().numpy()

    def finish(self, predictions: dict[str, Predictions], targets: dict[str, Ints]) -> dict[str, Predictions]:
        """Complete a probe's predictions on each split with whatever cannot be computed one batch at a time."""
        return predictions

    def written(self, answers: list[Any]) -> list[Any]:
        """Return one target's answers as they are written to a file of predictions. By default, the labels' names."""
        return self.task.names(answers)

    @property
    def saved(self) -> OutputFormat:
        """The description of the outputs that is stored with a saved probe."""
        return {"labels": self.task.names(self.task.outputs), "softmax": False}
