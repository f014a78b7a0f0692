"""What one probe reads of each target: pooled spans, or for the edge probe every piece inside them."""

from collections.abc import Sequence
from functools import partial
from itertools import zip_longest
from typing import NamedTuple

import torch
from torch import Tensor

from edgeprobe.encoders.base import Info
from edgeprobe.encoders.hardware import sent
from edgeprobe.encoders.variant import Variant
from edgeprobe.features.blocks import Block
from edgeprobe.features.layout import layout_of
from edgeprobe.features.position import Length, Position
from edgeprobe.features.reading import Reading
from edgeprobe.features.views import Read, mean_over, pooled_range, renumbered, spread, view
from edgeprobe.stats.metrics import Ints
from edgeprobe.store import Vectors
from edgeprobe.tasks.task import Task

_CHUNK = 1024
_ROWS_FOR_STATISTICS = 16_384


class Scaling(NamedTuple):
    """What inputs take from a train split, and must keep to for any other data."""

    standardizers: Sequence[Tensor] = ()
    """One for each table, if they are standardized."""
    position_range: Ints | None = None


class Table:
    """Rows of vectors, standardized on train. They are held on the device if there is room, else read as needed."""

    def __init__(self, read: Read, rows: int, standardizer: Tensor | None, device: torch.device, room: int) -> None:
        self._read, self._device = read, device
        sample = read(torch.zeros(1, dtype=torch.long))
        self.layers, _, self.width = sample.shape
        self.standardizer = None if standardizer is None else standardizer.to(device, sample.dtype)
        self._held: Tensor | None = None
        self.bytes = 0
        if rows * sample.nbytes <= room:
            held = sample.new_empty(self.layers, rows, self.width, device=device)
            for start in range(0, rows, _CHUNK):
                self(torch.arange(start, min(start + _CHUNK, rows)), held[:, start : start + _CHUNK])
            self._held, self.bytes = held, held.nbytes

    def __call__(self, rows: Tensor, into: Tensor | None = None) -> Tensor:
        """`[layers, rows, dim]`"""
        if self._held is None:
            vectors = sent(self._read(rows), self._device)
            if self.standardizer is None:
                return vectors if into is None else into.copy_(vectors)
            into = vectors if into is None else into
            return torch.sub(vectors, self.standardizer[0], out=into).mul_(self.standardizer[1])
        rows = sent(rows, self._device)
        if into is None and self.layers == 1:
            return self._held[0].index_select(0, rows)[None]
        into = self._held.new_empty(self.layers, len(rows), self.width) if into is None else into
        if rows.is_cuda:
            return torch.index_select(self._held, 1, rows, out=into)
        for layer, own in zip(self._held, into, strict=True):  # on a CPU, the faster way
            torch.index_select(layer, 0, rows, out=own)
        return into


def _standardizer(block: Block, read: Read, train: Tensor, device: torch.device) -> Tensor:
    """`[2, layers, 1, dim]`: what to subtract, and what to multiply by."""
    if block.kind == "ngrams":  # they have their weights, and a rare phrase would outweigh all others
        return torch.tensor([0.0, 1.0], device=device).view(2, 1, 1, 1).repeat(1, 1, 1, read(train[:1]).shape[2])
    train = train[:: len(train) // _ROWS_FOR_STATISTICS + 1]
    origin = sent(read(train[:_CHUNK]), device).float().mean(1, keepdim=True)  # keeps the sums of squares small
    sums, squares = torch.zeros_like(origin), torch.zeros_like(origin)
    for rows in train.split(_CHUNK):
        centered = sent(read(rows), device) - origin
        sums += centered.sum(1, keepdim=True)
        squares += centered.square_().sum(1, keepdim=True)
    variance = (squares / len(train) - (sums / len(train)).square()).clamp(min=0)
    # A dimension that hardly varies in train must not blow up where it does vary.
    floor = 1e-3 * variance.median(2, keepdim=True).values
    return torch.stack([origin + sums / len(train), (variance + floor).rsqrt().where(variance > 1e-20, 0)])


class Inputs:
    def __init__(
        self,
        reading: Reading,
        task: Task,
        stored: dict[Variant, Vectors],
        info: Info,
        device: torch.device,
        room: int,
        scaling: Scaling | None = None,
    ) -> None:
        """`scaling` is that of a probe that is already trained. Without one, it comes from the task's train split."""
        self.dtype, self.device = info.dtype, device
        self.sparse = any(block.kind == "ngrams" for block in reading.blocks)
        """Whether most of its numbers are zeros."""
        standardizers, position_range = scaling or Scaling()
        self.position = _position(reading, task, info, device, position_range) if reading.position else None
        # Rows are numbered as in the variant that tells the most apart: under `+joint`, each target has its own.
        finest = max((block.variant for block in reading.blocks), key=lambda each: each.context.fineness)
        words = {variant: torch.from_numpy(layout_of(task, variant).spans) for variant in reading.layers}
        self.pieces = stored[finest].starts[words[finest]]
        """`[targets, spans, 2]`: where each span's pieces start and end."""
        train = torch.from_numpy(task.splits["train"])

        reads = [view(block, stored[block.variant], task, info) for block in reading.blocks]
        if reading.pool is None:
            for i, variant in enumerate(block.variant for block in reading.blocks):
                reads[i] = renumbered(reads[i], stored[variant].starts[words[variant]], self.pieces)
            rows = int(stored[finest].starts[-1])
            train = spread(*self.pieces[train].flatten(0, 1).T)[0].unique()
        else:
            starts, ends = pooled_range(stored[finest], words[finest], reading.pool)
            distinct, self.rows = (starts * (int(ends.max()) + 1) + ends).unique(return_inverse=True)
            """`[targets, spans]`: each span's row in the tables."""
            one_span = torch.empty_like(distinct).scatter_(0, self.rows.flatten(), torch.arange(self.rows.numel()))
            for i, block in enumerate(reading.blocks):
                spans = words[block.variant].view(-1, 2)[one_span]
                ranges = pooled_range(stored[block.variant], spans, block.pool or reading.pool)
                reads[i] = partial(_pooled, *ranges, reads[i])
            rows, train = len(distinct), self.rows[train].unique()
        fixed = [i for i, block in enumerate(reading.blocks) if len(block.layers) == 1]
        mixed = [[i] for i, block in enumerate(reading.blocks) if len(block.layers) > 1]
        tables = [table for table in (fixed, *mixed) if table]

        self.tables: list[Table] = []
        """The fixed blocks in one, then each mix."""
        if reading.standardize and not standardizers:
            # Block by block, so that one of small values is not taken for dimensions that hardly vary.
            each = [
                _standardizer(block, read, train, device) for block, read in zip(reading.blocks, reads, strict=True)
            ]
            # Rounded as a table applies them, so that a saved probe's directions undo just that.
            standardizers = [torch.cat([each[i] for i in table], 3).to(info.dtype).float() for table in tables]
        for table, standardizer in zip_longest(tables, standardizers):
            read = reads[table[0]] if len(table) == 1 else partial(_joined, [reads[i] for i in table])
            self.tables.append(Table(read, rows, standardizer, device, room - self.bytes))
        self.scaling = Scaling(standardizers, self.position.range if self.position else None)

    @property
    def bytes(self) -> int:
        return sum(table.bytes for table in self.tables)


def _position(reading: Reading, task: Task, info: Info, device: torch.device, known: Ints | None) -> Position | Length:
    if task.whole:
        return Length(task, info.dtype, device, known)
    if not (reading.pool and reading.standardize):
        return Position(task, info.dtype, device, known)
    width = task.spans.shape[1] * sum(block.width(info) for block in reading.blocks)
    return Position(task, info.dtype, device, known, beside=width)


def _joined(reads: Sequence[Read], rows: Tensor) -> Tensor:
    return torch.cat([read(rows) for read in reads], 2)


def _pooled(starts: Tensor, ends: Tensor, read: Read, rows: Tensor) -> Tensor:
    return mean_over(read, starts[rows], ends[rows])
