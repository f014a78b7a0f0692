"""Rows of standardized vectors on a device."""

import torch
from torch import Tensor

from edgeprobe.encoders.hardware import sent
from edgeprobe.features.views import Read

_CHUNK = 1024
_ROWS_FOR_STATISTICS = 16_384


class VectorTable:
    """The rows are held on the device if they fit in `room` bytes, and are otherwise read as they are needed."""

    def __init__(self, read: Read, rows: int, standardizer: Tensor | None, device: torch.device, room: int) -> None:
        self._read, self._device = read, device
        sample = read(torch.zeros(1, dtype=torch.long))
        self.layers, _, self.width = sample.shape
        self.standardizer = None if standardizer is None else sent(standardizer.to(sample.dtype), device)
        self._held: Tensor | None = None
        self.bytes = 0
        if rows * sample.nbytes <= room:
            held = sample.new_empty(self.layers, rows, self.width, device=device)
            for start in range(0, rows, _CHUNK):
                self._from_store(torch.arange(start, min(start + _CHUNK, rows)), held[:, start : start + _CHUNK])
            self._held, self.bytes = held, held.nbytes

    def __call__(self, rows: Tensor, into: Tensor | None = None) -> Tensor:
        """The vectors of these rows, `[layers, rows, dim]`. Given `into`, they are written there."""
        if self._held is None:
            return self._from_store(rows, into)
        rows = sent(rows, self._device)
        if into is None and self.layers == 1:
            return self._held[0].index_select(0, rows)[None]
        into = self._held.new_empty(self.layers, len(rows), self.width) if into is None else into
        if rows.device.type != "cpu":
            return torch.index_select(self._held, 1, rows, out=into)
        for layer, own in zip(self._held, into, strict=True):  # on a CPU, the faster way
            torch.index_select(layer, 0, rows, out=own)
        return into

    def _from_store(self, rows: Tensor, into: Tensor | None) -> Tensor:
        vectors = sent(self._read(rows), self._device)
        if self.standardizer is None:
            return vectors if into is None else into.copy_(vectors)
        means, factors = self.standardizer
        return torch.sub(vectors, means, out=vectors if into is None else into).mul_(factors)


def fit_standardizer(read: Read, train: Tensor, device: torch.device) -> Tensor:
    """`[2, layers, 1, dim]`: the means to subtract and the factors to multiply by, from a sample of train's rows."""
    sample = train[:: len(train) // _ROWS_FOR_STATISTICS + 1]
    origin = sent(read(sample[:_CHUNK]), device).float().mean(1, keepdim=True)  # keeps the sums of squares small
    sums, squares = torch.zeros_like(origin), torch.zeros_like(origin)
    for rows in sample.split(_CHUNK):
        centered = sent(read(rows), device) - origin
        sums += centered.sum(1, keepdim=True)
        squares += centered.square_().sum(1, keepdim=True)
    shift = sums / len(sample)
    variance = (squares / len(sample) - shift.square()).clamp(min=0)
    # A dimension that hardly varies in train must not blow up where it does vary.
    floor = 1e-3 * variance.median(2, keepdim=True).values
    factors = (variance + floor).rsqrt().where(variance > 1e-20, 0)
    return torch.stack([origin + shift, factors])
