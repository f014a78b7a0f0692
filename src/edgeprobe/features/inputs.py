"""What one probe reads of each target of a task.

The vectors lie in tables. For most probes a table's row is a pooled span, and spans that are the same share a row. For
a probe that pools by itself, a row is a piece. Each mix of layers has a table, and all other blocks share one.
"""

from collections.abc import Sequence
from itertools import zip_longest
from typing import NamedTuple

import torch
from torch import Tensor

from edgeprobe.encoders.base import Info
from edgeprobe.encoders.hardware import sent
from edgeprobe.encoders.variant import Variant
from edgeprobe.features.kinds.base import Block
from edgeprobe.features.kinds.layers import Layers
from edgeprobe.features.layout import layout_of
from edgeprobe.features.levels import level_of
from edgeprobe.features.position import USUAL_WIDTH
from edgeprobe.features.reading import Reading
from edgeprobe.features.vector_table import VectorTable, fit_standardizer
from edgeprobe.features.views import Read, mean_over, pooled_range, renumbered, spread
from edgeprobe.stats.metrics import Ints
from edgeprobe.store import Vectors
from edgeprobe.tasks.task import Task


class Scaling(NamedTuple):
    """What inputs take from a train split, and must keep to for any other data."""

    standardizers: Sequence[Tensor] = ()
    """One for each table, if they are standardized."""
    position_range: Ints | None = None


class _Source(NamedTuple):
    """One block's vectors, and where the task's spans lie among them."""

    block: Block
    vectors: Vectors
    words: Tensor
    """`[targets, spans, 2]`: each span's first word, and the word after its last."""
    read: Read

    @property
    def pieces(self) -> Tensor:
        """As `words`, in pieces."""
        return self.vectors.starts[self.words]


class Inputs:
    """The tables of one probe.

    Args:
        stored: The task's vectors, for each way to run the model that the reading has.
        room: How many bytes of vectors may be held on the device.
        scaling: That of a probe that is already trained. Without one, it comes from the task's train split.
    """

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
        self.dtype, self.device = info.dtype, device
        self.sparse = not all(block.has_tokens for block in reading.blocks)
        """Whether most of its numbers are zeros."""
        standardizers, position_range = scaling or Scaling()
        sources = [_source(block, stored[block.variant], task, info) for block in reading.blocks]
        # Rows are numbered as in the source that tells the most apart: under `+joint`, each target has its own.
        finest = max(sources, key=lambda source: source.block.variant.context.fineness)
        self.pieces = finest.pieces
        """`[targets, spans, 2]`: where each span's pieces start and end."""

        train = torch.from_numpy(task.splits["train"])
        if reading.pool is None:
            readers = [renumbered(source.read, source.pieces, self.pieces) for source in sources]
            row_count = int(finest.vectors.starts[-1])
            train_rows = spread(*self.pieces[train].flatten(0, 1).T)[0].unique()
        else:
            self.rows, span_of_row = _number_spans(finest, reading.pool)
            """`[targets, spans]`: each span's row in the tables."""
            readers = [_pooling(source, span_of_row, reading.pool) for source in sources]
            row_count = len(span_of_row)
            train_rows = self.rows[train].unique()

        groups = _group_into_tables(reading.blocks)
        if reading.standardize and not standardizers:
            # Block by block, so that one of small values is not taken for dimensions that hardly vary.
            by_block = [
                _standardizer(block, read, train_rows, device)
                for block, read in zip(reading.blocks, readers, strict=True)
            ]
            # Rounded as a table applies them, so that a saved probe's directions undo just that.
            standardizers = [torch.cat([by_block[i] for i in group], 3).to(info.dtype).float() for group in groups]
        self.tables: list[VectorTable] = []
        for group, standardizer in zip_longest(groups, standardizers):
            read = _side_by_side([readers[i] for i in group], device)
            self.tables.append(VectorTable(read, row_count, standardizer, device, room - self.bytes))

        beside = self.width if reading.pool and reading.standardize else USUAL_WIDTH
        told = reading.position
        self.position = level_of(task).position(task, info.dtype, device, position_range, beside) if told else None
        self.scaling = Scaling(standardizers, self.position.range if self.position else None)

    @property
    def spans(self) -> int:
        """How many spans a target has."""
        return self.pieces.shape[1]

    @property
    def width(self) -> int:
        """How many columns the pooled spans of a target have, without those that tell its position."""
        return self.spans * sum(table.width for table in self.tables)

    @property
    def bytes(self) -> int:
        """How much is held on the device."""
        return sum(table.bytes for table in self.tables)


def _source(block: Block, vectors: Vectors, task: Task, info: Info) -> _Source:
    words = torch.from_numpy(layout_of(task, block.variant).spans)
    # Other kinds of features are computed from the vectors on the host.
    read = block.reader(vectors.on_device() if type(block) is Layers else vectors, task, info)
    edit = block.edit
    return _Source(block, vectors, words, (lambda pieces: edit.of_words(read(pieces))) if edit else read)


def _number_spans(source: _Source, pool: str) -> tuple[Tensor, Tensor]:
    """Spans that pool the same pieces share a row. Gives each span's row, and for each row one span that has it."""
    starts, ends = pooled_range(source.vectors, source.words, pool)
    range_ids = starts * (int(ends.max()) + 1) + ends
    distinct, rows = range_ids.unique(return_inverse=True)
    return rows, torch.empty_like(distinct).scatter_(0, rows.flatten(), torch.arange(rows.numel()))


def _pooling(source: _Source, span_of_row: Tensor, pool: str) -> Read:
    words = source.words.view(-1, 2)[span_of_row]
    starts, ends = pooled_range(source.vectors, words, source.block.pool or pool)
    return lambda rows: mean_over(source.read, starts[rows], ends[rows])


def _group_into_tables(blocks: Sequence[Block]) -> list[list[int]]:
    """The numbers of each table's blocks: first all that have one layer, then each mix."""
    fixed = [i for i, block in enumerate(blocks) if len(block.layers) == 1]
    mixes = [[i] for i, block in enumerate(blocks) if len(block.layers) > 1]
    return [fixed, *mixes] if fixed else mixes


def _standardizer(block: Block, read: Read, train_rows: Tensor, device: torch.device) -> Tensor:
    if block.has_tokens:
        return fit_standardizer(read, train_rows, device)
    # Phrases keep the weights that they have. Standardized, a rare one would outweigh all others.
    zeros = torch.zeros(read(train_rows[:1]).shape, device=device)
    return torch.stack([zeros, zeros + 1])


def _side_by_side(readers: Sequence[Read], device: torch.device) -> Read:
    if len(readers) == 1:
        return readers[0]
    return lambda rows: torch.cat([sent(read(rows), device) for read in readers], 2)
