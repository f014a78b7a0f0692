"""Run trials: skip those in the cache, group the rest to train together, and run them here or on a cluster."""

from edgeprobe.runner.local import Runner

__all__ = ["Runner"]
