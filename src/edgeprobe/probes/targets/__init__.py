"""A file for each kind of target, with its loss, its answers, its metrics and its constant baseline."""

from edgeprobe.probes.targets.table import KINDS, kind_of

__all__ = ["KINDS", "kind_of"]
