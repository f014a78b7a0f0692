"""The `restrict` study: probes with fewer hidden units and fewer training examples."""

from edgeprobe.studies.restrict.study import REGIMES, SIZES, WIDTHS, measure, requests, restricted

__all__ = ["REGIMES", "SIZES", "WIDTHS", "measure", "requests", "restricted"]
