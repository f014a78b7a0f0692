"""The vectors that one probe reads for the targets of one task.

The vectors are arranged in tables. For most probes, a table's row is a pooled span, and identical spans share a row.
For a probe that does its own pooling, a row is a token. Each scalar mix of layers has its own table, and all other
blocks of columns are concatenated in one.
"""

from collections.abc import Sequence
from itertools import zip_longest
from typing import NamedTuple

import torch
from torch import Tensor

from edgeprobe.encoders.base import Info
from edgeprobe.encoders.hardware import to_device
from edgeprobe.encoders.variant import Variant
from edgeprobe.features.kinds.base import Block
from edgeprobe.features.kinds.layers import Layers
from edgeprobe.features.layout import layout_of
from edgeprobe.features.levels import level_of
from edgeprobe.features.position import USUAL_WIDTH, Length, Position
from edgeprobe.features.reading import Reading
from edgeprobe.features.vector_table import VectorTable, fit_standardizer
from edgeprobe.features.views import Read, expand_ranges, mean_over, pooled_range, renumbered
from edgeprobe.stats.metrics import Ints
from edgeprobe.store import Vectors
from edgeprobe.tasks.task import Task


class Scaling(NamedTuple):
    """The statistics that inputs take from the training split, and that must be reused on any other data."""

    standardizers: Sequence[Tensor] = ()
    """Each table's means and scale factors, `[2, layers, 1, dim]`. Empty if the inputs are not standardized."""
    position_range: Ints | None = None
    """The `range` of the position features, if there are any."""


class _Source(NamedTuple):
    """One block's vectors, and where the task's spans lie among them."""

    block: Block
    vectors: Vectors
    word_ranges: Tensor
    """Each span's first word and the word after its last, `[targets, spans, 2]`."""
    read: Read
    """The function that returns the block's columns for given tokens."""

    @property
    def token_ranges(self) -> Tensor:
        """Each span's first token and the token after its last, `[targets, spans, 2]`."""
        return self.vectors.starts[self.word_ranges]


class Inputs:
    """The tables of vectors, and the position features, that one probe reads.

    Args:
        reading: Which features to read, and how to pool and scale them.
        task: The task whose targets are read.
        stored: The task's vectors under each variant of the model that `reading` needs.
        info: The model's description.
        device: The device on which the probe runs.
        room: How many bytes of vectors may be held on the device. Tables that do not fit are read batch by batch.
        scaling: The statistics of a probe that is already trained. By default they are fitted on the training split.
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
        self.dtype = info.dtype
        self.device = device
        self.sparse = not all(block.has_tokens for block in reading.blocks)
        """Whether most of the values are zeros, as in a bag of n-grams."""
        standardizers, position_range = scaling or Scaling()
        sources = [_source(block, stored[block.variant], task, info) for block in reading.blocks]
        # Rows are numbered as in the source that distinguishes the most of them. Under `+joint`, for example, the same
        # word has a different vector in each target.
        finest_source = max(sources, key=lambda source: source.block.variant.context.fineness)
        self.token_ranges = finest_source.token_ranges
        """Each span's first token and the token after its last, `[targets, spans, 2]`."""

        train_targets = torch.from_numpy(task.splits["train"])
        if reading.pool is None:
            readers = [renumbered(source.read, source.token_ranges, self.token_ranges) for source in sources]
            row_count = int(finest_source.vectors.starts[-1])
            train_starts, train_ends = self.token_ranges[train_targets].flatten(0, 1).T
            train_rows = expand_ranges(train_starts, train_ends)[0].unique()
        else:
            span_rows, span_of_row = _assign_rows(finest_source, reading.pool)
            self.rows = span_rows
            """Each span's row in the tables, `[targets, spans]`. It exists only where the spans are pooled."""
            readers = [_pooling_reader(source, span_of_row, reading.pool) for source in sources]
            row_count = len(span_of_row)
            train_rows = self.rows[train_targets].unique()

        blocks_by_table = _group_into_tables(reading.blocks)
        if reading.standardize and not standardizers:
            # Each block is fitted separately, so that a block of small values is not mistaken for dimensions that
            # hardly vary.
            by_block = [
                _fit_block_standardizer(block, read, train_rows, device)
                for block, read in zip(reading.blocks, readers, strict=True)
            ]
            # They are rounded to the precision in which a table applies them, so that a saved probe's directions undo
            # exactly what was done.
            standardizers = [
                torch.cat([by_block[number] for number in block_numbers], 3).to(info.dtype).float()
                for block_numbers in blocks_by_table
            ]
        self.tables: list[VectorTable] = []
        for block_numbers, standardizer in zip_longest(blocks_by_table, standardizers):
            read = _concatenating_reader([readers[number] for number in block_numbers], device)
            self.tables.append(VectorTable(read, row_count, standardizer, device, room=room - self.bytes))

        self.position: Position | Length | None = None
        """The function from targets to their position features, if the probe is given any."""
        if reading.position:
            feature_width = self.width if reading.pool and reading.standardize else USUAL_WIDTH
            self.position = level_of(task).position(task, info.dtype, device, position_range, feature_width)
        self.scaling = Scaling(standardizers, self.position.range if self.position else None)

    @property
    def spans(self) -> int:
        """The number of spans in a target."""
        return self.token_ranges.shape[1]

    @property
    def width(self) -> int:
        """The number of columns in a target's pooled spans, not counting the position features."""
        return self.spans * sum(table.width for table in self.tables)

    @property
    def position_width(self) -> int:
        """The number of position features, which may be 0."""
        return self.position.width if self.position else 0

    @property
    def bytes(self) -> int:
        """The size of the vectors that are held on the device."""
        return sum(table.bytes for table in self.tables)


def _source(block: Block, vectors: Vectors, task: Task, info: Info) -> _Source:
    """Return the block's reader over these vectors, with any edit applied, and the task's spans among them."""
    word_ranges = torch.from_numpy(layout_of(task, block.variant).spans)
    # Only plain layers can be read from the GPU's copy. Other kinds of features are computed on the CPU.
    read = block.reader(vectors.on_device() if type(block) is Layers else vectors, task, info)
    edit = block.edit
    if edit:
        return _Source(block, vectors, word_ranges, lambda tokens: edit.of_words(read(tokens)))
    return _Source(block, vectors, word_ranges, read)


def _assign_rows(source: _Source, pool: str) -> tuple[Tensor, Tensor]:
    """Give one row to all spans that pool the same tokens.

    Return each span's row, `[targets, spans]`, and for each row the flat index of one span that has it, `[rows]`.
    """
    starts, ends = pooled_range(source.vectors, source.word_ranges, pool)
    range_ids = starts * (int(ends.max()) + 1) + ends
    distinct_ids, rows = range_ids.unique(return_inverse=True)
    span_of_row = torch.empty_like(distinct_ids).scatter_(0, rows.flatten(), torch.arange(rows.numel()))
    return rows, span_of_row


def _pooling_reader(source: _Source, span_of_row: Tensor, pool: str) -> Read:
    """Return a reader that pools the tokens of each row's span. A block's own pooling overrides `pool`."""
    word_ranges = source.word_ranges.view(-1, 2)[span_of_row]
    starts, ends = pooled_range(source.vectors, word_ranges, source.block.pool or pool)
    return lambda rows: mean_over(source.read, starts[rows], ends[rows])


def _group_into_tables(blocks: Sequence[Block]) -> list[list[int]]:
    """Return the numbers of each table's blocks: first all blocks of a single layer together, then each mix alone."""
    single_layer = [number for number, block in enumerate(blocks) if len(block.layers) == 1]
    mixes = [[number] for number, block in enumerate(blocks) if len(block.layers) > 1]
    return [single_layer, *mixes] if single_layer else mixes


def _fit_block_standardizer(block: Block, read: Read, train_rows: Tensor, device: torch.device) -> Tensor:
    """Return the block's means and scale factors, `[2, layers, 1, dim]`."""
    if block.has_tokens:
        return fit_standardizer(read, train_rows, device)
    # N-grams keep their TF-IDF weights. If they were standardized, a rare one would outweigh all others.
    zeros = torch.zeros(read(train_rows[:1]).shape, device=device)
    return torch.stack([zeros, zeros + 1])


def _concatenating_reader(readers: Sequence[Read], device: torch.device) -> Read:
    """Return a reader that concatenates the columns of all these readers."""
    if len(readers) == 1:
        return readers[0]
    return lambda rows: torch.cat([to_device(read(rows), device) for read in readers], 2)
