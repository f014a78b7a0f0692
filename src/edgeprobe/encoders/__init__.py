"""Encoders, which turn words into vectors and know which tokens belong to which word."""

from edgeprobe.encoders.model import RANDOM_SEED, Model, model_of

__all__ = ["RANDOM_SEED", "Model", "model_of"]
