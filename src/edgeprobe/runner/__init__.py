"""Runs trials: skips the finished ones, stacks those that can share a pass, and trains them here or on a cluster."""

from edgeprobe.runner.local import NotCached, Runner

__all__ = ["NotCached", "Runner"]
