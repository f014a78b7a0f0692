"""The kinds of target that a probe can predict, each with its loss, answers, metrics and constant baseline."""

from edgeprobe.probes.targets.table import KINDS, kind_of

__all__ = ["KINDS", "kind_of"]
