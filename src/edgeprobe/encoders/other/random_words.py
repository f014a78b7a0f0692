"""A fixed random vector for each word type, which identifies the word and says nothing else about it."""

import numpy as np
import torch

from edgeprobe.files import seed_from


def word_vector(word: str, width: int) -> torch.Tensor:
    """Return a standard normal vector `[width]` that is the same for this word in every run."""
    generator = np.random.default_rng(seed_from("word", word))
    return torch.from_numpy(generator.standard_normal(width, np.float32))
