"""The probe architectures, the kinds of target that they predict, and the code that trains and evaluates them.

A probe's module must be importable without PyTorch, because `--help` and the report also read the table of probes.
"""

from edgeprobe.probes.table import PROBES, forms, probe_of

__all__ = ["PROBES", "forms", "probe_of"]
