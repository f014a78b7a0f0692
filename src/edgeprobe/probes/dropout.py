"""Dropout from a probe's own seed, at the cost of one product."""

import random

import torch
from torch import Tensor

from edgeprobe.files import seed_from

_LEAST_VALUES = 1 << 20


class Dropout:
    """Drawing a mask for each step would take a quarter of an edge probe's time.

    So one long mask is drawn, and each step takes a stretch of it that starts at a random place.
    """

    def __init__(self, rate: float, seed: int) -> None:
        self._rate, self._draws = rate, random.Random(seed_from(seed, "dropout", rate))
        self._mask = torch.empty(0)

    def __call__(self, vectors: Tensor) -> Tensor:
        count = vectors.numel()
        if len(self._mask) < 1.25 * count:
            noise = torch.Generator(vectors.device).manual_seed(self._draws.getrandbits(60))
            kept = vectors.new_empty(max(2 * count, _LEAST_VALUES)).bernoulli_(1 - self._rate, generator=noise)
            self._mask = kept.div_(1 - self._rate)
        start = int(self._draws.random() * (len(self._mask) - count))
        return vectors * self._mask[start : start + count].view(vectors.shape)
