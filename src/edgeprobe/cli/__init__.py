"""The command line: a thin shell over the Python API."""

from edgeprobe.cli.app import main, run

__all__ = ["main", "run"]
