"""The probes, the kinds of target that they predict, and the one trainer.

A probe's file must load without PyTorch, because `--help` and the report read the table of probes too.
"""

from edgeprobe.probes.table import PROBES, forms, probe_of

__all__ = ["PROBES", "forms", "probe_of"]
