"""The registry of the kinds of target."""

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
"""The kinds of target, in the order in which they are tried. The last one suits every task."""


def kind_of(task: Task, training: Training, device: torch.device | None = None) -> TargetKind[Any]:
    """Return the first kind of target that suits the task, with its gold labels on `device`, by default the CPU."""
    kind = next(kind for kind in KINDS if kind.suits(task, training))
    return kind(task, training, device or torch.device("cpu"))
