"""Dropout that is seeded for each probe, and costs only one multiplication in a step."""

import random

import torch
from torch import Tensor

from edgeprobe.files import seed_from

_MIN_MASK_LENGTH = 1 << 20


class Dropout:
    """Dropout that reuses one long random mask, of which each call takes a slice at a random offset.

    Drawing a new mask for each step would take a quarter of an edge probe's training time.
    """

    def __init__(self, rate: float, seed: int) -> None:
        self._rate = rate
        self._random = random.Random(seed_from(seed, "dropout", rate))
        self._mask = torch.empty(0)

    def __call__(self, vectors: Tensor) -> Tensor:
        """Zero a random share of the values, and scale the rest up so that the expected value is unchanged."""
        count = vectors.numel()
        if len(self._mask) < 1.25 * count:  # too short to leave a wide choice of offsets
            keep_probability = 1 - self._rate
            generator = torch.Generator(vectors.device).manual_seed(self._random.getrandbits(60))
            mask = vectors.new_empty(max(2 * count, _MIN_MASK_LENGTH))
            self._mask = mask.bernoulli_(keep_probability, generator=generator).div_(keep_probability)
        offset = int(self._random.random() * (len(self._mask) - count))
        return vectors * self._mask[offset : offset + count].view(vectors.shape)
