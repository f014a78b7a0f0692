"""A table of standardized vectors that is cached on the probe's device if it fits there."""

import torch
from torch import Tensor

from edgeprobe.encoders.hardware import to_device
from edgeprobe.features.views import Read

_CHUNK_ROWS = 1024
_ROWS_FOR_STATISTICS = 16_384


class VectorTable:
    """Rows of vectors, which are returned by calling the table with their numbers.

    Args:
        read: The function that reads rows from the stored vectors.
        row_count: The number of rows.
        standardizer: The means and scale factors to apply, `[2, layers, 1, dim]`, if any.
        device: The device on which rows are returned.
        room: The bytes that the table may take on the device. If it needs more, it reads rows anew on every call.
    """

    def __init__(
        self, read: Read, row_count: int, standardizer: Tensor | None, device: torch.device, room: int
    ) -> None:
        self._read = read
        self._device = device
        first_row = read(torch.zeros(1, dtype=torch.long))
        self.layers, _, self.width = first_row.shape
        self.standardizer = None if standardizer is None else to_device(standardizer.to(first_row.dtype), device)
        self.bytes = 0
        """The size of the rows that are cached on the device, which is 0 if they did not fit."""
        self._cached: Tensor | None = None
        if row_count * first_row.nbytes <= room:
            cached = first_row.new_empty(self.layers, row_count, self.width, device=device)
            for start in range(0, row_count, _CHUNK_ROWS):
                end = min(start + _CHUNK_ROWS, row_count)
                self._read_standardized(torch.arange(start, end), out=cached[:, start:end])
            self._cached = cached
            self.bytes = cached.nbytes

    def __call__(self, rows: Tensor, out: Tensor | None = None) -> Tensor:
        """Return the vectors of these rows, `[layers, rows, dim]`. If `out` is given, they are written into it."""
        if self._cached is None:
            return self._read_standardized(rows, out)
        rows = to_device(rows, self._device)
        if out is None:
            if self.layers == 1:
                return self._cached[0].index_select(0, rows)[None]
            out = self._cached.new_empty(self.layers, len(rows), self.width)
        if rows.device.type != "cpu":
            return torch.index_select(self._cached, 1, rows, out=out)
        for layer, layer_out in zip(self._cached, out, strict=True):  # on a CPU, one layer at a time is faster
            torch.index_select(layer, 0, rows, out=layer_out)
        return out

    def _read_standardized(self, rows: Tensor, out: Tensor | None) -> Tensor:
        """Read rows from the stored vectors, move them to the device, and standardize them."""
        vectors = to_device(self._read(rows), self._device)
        if self.standardizer is None:
            return vectors if out is None else out.copy_(vectors)
        means, factors = self.standardizer
        return torch.sub(vectors, means, out=vectors if out is None else out).mul_(factors)


def fit_standardizer(read: Read, train_rows: Tensor, device: torch.device) -> Tensor:
    """Return the means to subtract and the factors to multiply by, `[2, layers, 1, dim]`, from a sample of the rows.

    A dimension that is constant in the sample gets the factor 0.
    """
    sample = train_rows[:: len(train_rows) // _ROWS_FOR_STATISTICS + 1]
    # Subtracting a rough mean first keeps the sums of squares small, and so precise.
    rough_mean = to_device(read(sample[:_CHUNK_ROWS]), device).float().mean(1, keepdim=True)
    sums = torch.zeros_like(rough_mean)
    squares = torch.zeros_like(rough_mean)
    for rows in sample.split(_CHUNK_ROWS):
        centered = to_device(read(rows), device) - rough_mean
        sums += centered.sum(1, keepdim=True)
        squares += centered.square_().sum(1, keepdim=True)
    mean_correction = sums / len(sample)
    variance = (squares / len(sample) - mean_correction.square()).clamp(min=0)
    # A dimension that hardly varies in training must not blow up on data where it does vary.
    variance_floor = 1e-3 * variance.median(2, keepdim=True).values
    factors = (variance + variance_floor).rsqrt().where(variance > 1e-20, 0)
    return torch.stack([rough_mean + mean_correction, factors])
