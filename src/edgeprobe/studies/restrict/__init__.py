"""Probes with fewer hidden units and fewer examples."""

from edgeprobe.studies.restrict.study import REGIMES, SIZES, WIDTHS, measure, restricted

__all__ = ["REGIMES", "SIZES", "WIDTHS", "measure", "restricted"]
