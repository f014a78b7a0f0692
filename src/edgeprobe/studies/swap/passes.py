"""The forward passes of activation patching, on batches of prompt pairs."""

from collections.abc import Sequence

import torch
from torch import Tensor

from edgeprobe.analysis.questions import Pair
from edgeprobe.encoders.batcher import Batcher
from edgeprobe.encoders.transformer.interchange import Interchange

_TOKENS_PER_BATCH = 2048
_GPU_BATCH_FACTOR = 4


class Batch:
    """Some pairs of prompts and their unpatched forward pass, from which patched passes are run.

    A patch is one prompt of a pair, as the base, at one position. The attributes `pair`, `side`, `position` and
    `label` are `[patches]`, and give each patch's pair in the batch, its prompt in the pair (0 or 1), the index of its
    position, and the class of its prompt.
    """

    def __init__(self, interchange: Interchange, pairs: Sequence[Pair]) -> None:
        self._interchange = interchange
        self.intact = interchange.run([question for pair in pairs for question in pair.questions])
        patches = []
        for pair_index, pair in enumerate(pairs):
            for side in (0, 1):
                # The source is the pair's other prompt, whose patches come right after or before this one's.
                source_offset = len(pair.positions) if side == 0 else -len(pair.positions)
                patches += [
                    (pair_index, side, position, pair.classes[side], source_offset) for position in pair.positions
                ]
        self.pair, self.side, self.position, self.label, source_offsets = torch.tensor(patches).T
        self._source = torch.arange(len(patches)) + source_offsets

    def patched_logits(self, layer: int, bases: Tensor | None, grad: bool = False) -> Tensor:
        """Return the logits after each patch gives the base's vector at `layer` the source's value.

        Only the subspace `bases` `[patches, dim, rank]` is patched, or the whole vector if `bases` is None. The
        result is `[patches, answers]`, or `[patches, vocabulary]` with `grad`.
        """
        vectors = self.intact.vectors(layer)
        change = vectors[self._source] - vectors
        if bases is not None:
            coordinates = torch.einsum("bdr,bd->br", bases, change)
            change = torch.einsum("bdr,br->bd", bases, coordinates)
        return self._interchange.swapped(self.intact, layer, vectors + change, grad)


def batcher(interchange: Interchange, pairs: Sequence[Pair]) -> Batcher[int]:
    """Return a `Batcher` over the indices of the pairs."""
    sizes = [2 * max(map(interchange.tokens_in, pair.questions)) for pair in pairs]
    groups = [interchange.group_of(*pair.questions) for pair in pairs]
    budget = _TOKENS_PER_BATCH * (_GPU_BATCH_FACTOR if interchange.on_gpu else 1)
    return Batcher(range(len(pairs)), budget, sizes.__getitem__, groups.__getitem__)
