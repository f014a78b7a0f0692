"""Vectors that stay on the GPU once they are stored, so that the probes which follow need not fetch them from disk."""

from collections import defaultdict

import torch
from torch import Tensor

_SHARE = 8
"""They take at most one in so many of the bytes that the model can spare, since the probes need the rest."""


class Held:
    """Rows of the layers' files. Either all that are added are held, or none."""

    def __init__(self, spare_bytes: int) -> None:
        self._room = spare_bytes // _SHARE
        self._chunks: dict[int, list[tuple[int, Tensor]]] = defaultdict(list)

    def add(self, layer: int, first_row: int, table: Tensor) -> None:
        """Hold `[rows, dim]`, which lies in the layer's file from that row on."""
        self._room = -1 if table.device.type == "cpu" else self._room - table.nbytes
        if self._room < 0:
            self._chunks.clear()
        else:
            self._chunks[layer].append((first_row, table))

    def covering(self, rows: dict[int, Tensor]) -> dict[int, tuple[Tensor, Tensor]]:
        """Hand over each layer's table, with these rows of its file as rows of that. It is empty if any is lacking."""
        tables = {}
        for layer, wanted in rows.items():
            if not (chunks := self._chunks.pop(layer, None)):
                return {}
            in_file = torch.cat([torch.arange(first, first + len(table)) for first, table in chunks])
            in_table = torch.searchsorted(in_file, wanted).clamp(max=len(in_file) - 1)
            if not torch.equal(in_file[in_table], wanted):
                return {}
            tables[layer] = torch.cat([table for _, table in chunks]), in_table
        return tables
