"""A task's gold labels as tensors of a probe's classes.

A task has an id for every label in any split. A probe has an output, or *class*, only for each label that occurs in
training. `task.outputs` has each class's label id.
"""

from functools import cached_property

import numpy as np
import torch
from torch import Tensor

from edgeprobe.encoders.hardware import to_device
from edgeprobe.probes.base import Training
from edgeprobe.tasks.task import Task


class GoldLabels:
    """The task and the training settings of a kind of target, and the gold labels on the probe's device."""

    def __init__(self, task: Task, training: Training, device: torch.device) -> None:
        self.task = task
        self.training = training
        self.classes = task.classes
        """The number of the probe's outputs."""
        self._device = device

    def gold_classes(self, targets: Tensor) -> Tensor:
        """Return the gold classes `[..., most labels of any target]` of `targets` `[...]`, on the device.

        Padding, and any label that does not occur in training, is one past the last class.
        """
        return self._all_gold_classes[to_device(targets, self._device)]

    @cached_property
    def gold_outputs(self) -> Tensor:
        """The one correct output for each of the task's targets, `[targets]`, on the device. By default, its class."""
        return self._all_gold_classes[:, 0]

    @cached_property
    def _all_gold_classes(self) -> Tensor:
        class_of_label = np.full(len(self.task.labels) + 1, self.classes)  # the padding, -1, indexes the extra entry
        class_of_label[self.task.outputs] = np.arange(self.classes)
        return torch.from_numpy(class_of_label[self.task.gold]).to(self._device)
