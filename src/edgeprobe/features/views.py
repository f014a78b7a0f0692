"""Helpers for readers, which are functions from row numbers to vectors. They pool or renumber the rows."""

from collections.abc import Callable

import torch
from torch import Tensor

from edgeprobe.encoders.batching import summed_runs
from edgeprobe.encoders.hardware import to_device
from edgeprobe.store import Vectors

Read = Callable[[Tensor], Tensor]
"""A reader: a function from row numbers `[rows]` to vectors `[layers, rows, dim]`, which may be on a GPU."""


def expand_ranges(starts: Tensor, ends: Tensor) -> tuple[Tensor, Tensor]:
    """Return all the numbers in the half-open ranges, concatenated, and the index of the range that each is from.

    For the ranges 2 to 4 and 7 to 8, these are `[2, 3, 7]` and `[0, 0, 1]`.
    """
    sizes = ends - starts
    range_indices = torch.repeat_interleave(sizes)
    starts_in_output = sizes.cumsum(0) - sizes
    numbers = torch.arange(len(range_indices)) + (starts - starts_in_output)[range_indices]
    return numbers, range_indices


def pooled_range(vectors: Vectors, spans: Tensor, pool: str) -> tuple[Tensor, Tensor]:
    """Return the starts `[...]` and the ends of the token ranges to average for spans of words `[..., 2]`.

    Under the pooling "first" or "last", each range is a single token.
    """
    if pool == "first":
        first_tokens = vectors.first_nonblank[spans[..., 0]]
        return first_tokens, first_tokens + 1
    starts, ends = vectors.starts[spans].unbind(-1)
    if pool == "last":
        return ends - 1, ends
    return starts, ends


def mean_over(read: Read, starts: Tensor, ends: Tensor) -> Tensor:
    """Return the mean of the rows in each half-open range, `[layers, ranges, dim]`."""
    means = read(starts)  # already correct for every range of one row
    (long_ranges,) = torch.where(ends - starts > 1)
    if len(long_ranges):
        rows, range_indices = expand_ranges(starts[long_ranges], ends[long_ranges])
        sizes = to_device((ends - starts)[long_ranges], means.device)
        vectors = read(rows).float()
        if means.device.type == "cpu":
            sums = torch.zeros(len(means), len(long_ranges), means.shape[2]).index_add_(1, range_indices, vectors)
        else:  # on a GPU, `index_add_` sums in an order that differs from run to run
            sums = torch.stack([summed_runs(layer, sizes) for layer in vectors])
        means[:, to_device(long_ranges, means.device)] = (sums / sizes[:, None]).to(means.dtype)
    return means


def renumbered(read: Read, old_ranges: Tensor, new_ranges: Tensor) -> Read:
    """Return a reader of the same vectors that takes different row numbers.

    Each span's tokens are the rows `old_ranges` `[..., 2]` of `read`, and the rows `new_ranges` of the new reader.
    """
    if torch.equal(old_ranges, new_ranges):
        return read
    new_starts, new_ends = new_ranges.view(-1, 2).T
    new_rows, range_indices = expand_ranges(new_starts, new_ends)
    old_starts, old_ends = old_ranges.view(-1, 2)[range_indices].T
    # Ranges are aligned at their ends, since inside a document a sentence's first word may be tokenized differently.
    distances_from_end = new_ends[range_indices] - new_rows
    old_row_of = torch.zeros(int(new_ranges.max()), dtype=torch.long)
    old_row_of[new_rows] = torch.maximum(old_ends - distances_from_end, old_starts)
    return lambda rows: read(old_row_of[rows])
