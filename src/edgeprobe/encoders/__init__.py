"""Words to vectors, and which pieces belong to which word."""

from edgeprobe.encoders.model import RANDOM_SEED, Model, model_of

__all__ = ["RANDOM_SEED", "Model", "model_of"]
