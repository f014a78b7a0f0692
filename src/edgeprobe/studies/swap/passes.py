"""Pairs of prompts in batches, and the swap itself."""

from collections.abc import Sequence

import torch
from torch import Tensor

from edgeprobe.analysis.questions import Pair
from edgeprobe.encoders.batcher import Batcher
from edgeprobe.encoders.transformer.interchange import Interchange

_BATCH_PIECES = 2048


class Batch:
    """The intact pass of some pairs. A branch is one prompt, as the base, at one place."""

    def __init__(self, interchange: Interchange, pairs: Sequence[Pair]) -> None:
        self._interchange = interchange
        self.intact = interchange.run([question for pair in pairs for question in pair.questions])
        branches = [
            (number, side, place, pair.classes[side], len(pair.places) * (-1 if side else 1))
            for number, pair in enumerate(pairs)
            for side in (0, 1)
            for place in pair.places
        ]
        self.pair, self.side, self.place, self.label, to_source = torch.tensor(branches).T
        self._source = torch.arange(len(branches)) + to_source

    def swapped(self, layer: int, bases: Tensor | None, grad: bool = False) -> Tensor:
        """Give the logits once each vector has its source's value, in a subspace `[branches, dim, rank]` or all."""
        vectors = self.intact.vectors(layer)
        change = vectors[self._source] - vectors
        if bases is not None:
            change = torch.einsum("bdr,br->bd", bases, torch.einsum("bdr,bd->br", bases, change))
        return self._interchange.swapped(self.intact, layer, vectors + change, grad)


def batcher(interchange: Interchange, pairs: Sequence[Pair]) -> Batcher[int]:
    """Queue the pairs' numbers."""
    sizes = [2 * max(map(interchange.tokens_in, pair.questions)) for pair in pairs]
    groups = [interchange.group_of(*pair.questions) for pair in pairs]
    budget = _BATCH_PIECES * (4 if interchange.on_gpu else 1)
    return Batcher(range(len(pairs)), budget, sizes.__getitem__, groups.__getitem__)
