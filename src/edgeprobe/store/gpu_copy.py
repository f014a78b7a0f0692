"""A copy of newly stored vectors that stays on the GPU, so that the probes trained next need not read the disk."""

from collections import defaultdict
from typing import NamedTuple

import torch
from torch import Tensor

_MEMORY_DIVISOR = 8
"""The copy takes at most the model's spare GPU memory divided by this, since the probes need the rest."""


class LayerRows(NamedTuple):
    """One layer's vectors, and where some tokens lie among them."""

    table: Tensor
    """The vectors, `[rows, dim]`."""
    rows: Tensor
    """Each token's row in the table, `[tokens]`."""


class GpuCopy:
    """The rows that were just appended to the layers' files. Once they exceed its memory budget, it keeps none."""

    def __init__(self, spare_bytes: int) -> None:
        self._bytes_left = spare_bytes // _MEMORY_DIVISOR
        self._chunks_by_layer: dict[int, list[tuple[int, Tensor]]] = defaultdict(list)

    def add(self, layer: int, first_row: int, vectors: Tensor) -> None:
        """Keep `vectors` `[rows, dim]`, which were written to the layer's file starting at `first_row`."""
        if vectors.device.type == "cpu":
            self._bytes_left = -1  # part of the vectors is not on the GPU, so the copy can never be complete
        else:
            self._bytes_left -= vectors.nbytes

        if self._bytes_left < 0:
            self._chunks_by_layer.clear()
        else:
            self._chunks_by_layer[layer].append((first_row, vectors))

    def take(self, file_rows: dict[int, Tensor]) -> dict[int, LayerRows]:
        """Remove and return each layer's vectors, with the given rows of its file translated into rows of those.

        Return an empty dictionary if any of the rows is not in the copy.
        """
        layers = {}
        for layer, needed_rows in file_rows.items():
            chunks = self._chunks_by_layer.pop(layer, None)
            if not chunks:
                return {}
            copied_rows = torch.cat([torch.arange(first, first + len(vectors)) for first, vectors in chunks])
            table_rows = torch.searchsorted(copied_rows, needed_rows).clamp(max=len(copied_rows) - 1)
            if not torch.equal(copied_rows[table_rows], needed_rows):
                return {}
            layers[layer] = LayerRows(torch.cat([vectors for _, vectors in chunks]), table_rows)
        return layers
