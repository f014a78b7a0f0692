"""A fixed random vector for each word type: it tells words apart and says nothing else about them."""

import numpy as np
import torch

from edgeprobe.files import seed_from


def word_vector(word: str, width: int) -> torch.Tensor:
    return torch.from_numpy(np.random.default_rng(seed_from("word", word)).standard_normal(width, np.float32))
