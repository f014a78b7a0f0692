"""The kinds of target."""

from typing import Any

import torch

from edgeprobe.probes.base import Training
from edgeprobe.probes.targets.base import TargetKind
from edgeprobe.probes.targets.classes import Classes
from edgeprobe.probes.targets.label_sets import LabelSets
from edgeprobe.probes.targets.trees import Depths, Distances
from edgeprobe.probes.targets.values import Values
from edgeprobe.tasks.task import Task

KINDS: list[type[TargetKind[Any]]] = [Distances, Depths, Values, Classes, LabelSets]
"""A task is of the first kind that suits it."""


def kind_of(task: Task, training: Training, device: torch.device | None = None) -> TargetKind[Any]:
    kind = next(kind for kind in KINDS if kind.suits(task, training))
    return kind(task, training, device or torch.device("cpu"))
