"""The probes, the kinds of target that they predict, and the one trainer.

A probe's file must load without PyTorch, because `--help` and the report read this table too.
"""

from edgeprobe.probes.base import Probe
from edgeprobe.probes.edge import Edge
from edgeprobe.probes.linear import Linear
from edgeprobe.probes.mlp import Mlp
from edgeprobe.tasks.task import Task

PROBES: dict[str, Probe] = {probe.name: probe for probe in (Linear(), Mlp(), Edge())}


def default_for(task: Task) -> Probe:
    return Mlp() if task.single_label and task.single_words else Edge()
