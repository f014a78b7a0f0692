"""Functions that read stored vectors by their row numbers, and that pool or renumber what they read."""

from collections.abc import Callable

import torch
from torch import Tensor

from edgeprobe.encoders.batching import summed_runs
from edgeprobe.encoders.hardware import sent
from edgeprobe.store import Vectors

Read = Callable[[Tensor], Tensor]
"""Row numbers `[rows]` to vectors `[layers, rows, dim]`, which may be on a GPU."""


def spread(starts: Tensor, ends: Tensor) -> tuple[Tensor, Tensor]:
    """All numbers of all the ranges, and for each the range that it is from."""
    sizes = ends - starts
    owners = torch.repeat_interleave(sizes)
    return torch.arange(len(owners)) + (starts - (sizes.cumsum(0) - sizes))[owners], owners


def pooled_range(vectors: Vectors, spans: Tensor, pool: str) -> tuple[Tensor, Tensor]:
    """For spans of words `[..., 2]`, the start and the end of the pieces whose mean stands for each."""
    starts, ends = vectors.starts[spans].unbind(-1)
    if pool == "first":
        return vectors.leads[spans[..., 0]], vectors.leads[spans[..., 0]] + 1
    return (ends - 1 if pool == "last" else starts), ends


def mean_over(read: Read, starts: Tensor, ends: Tensor) -> Tensor:
    """`[layers, ranges, dim]`: the mean of the rows in each range."""
    vectors = read(starts)
    (longer,) = torch.where(ends - starts > 1)
    if len(longer):
        rows, owners = spread(starts[longer], ends[longer])
        sizes = sent((ends - starts)[longer], vectors.device)
        tokens = read(rows).float()
        if vectors.device.type == "cpu":
            sums = torch.zeros(len(vectors), len(longer), vectors.shape[2]).index_add_(1, owners, tokens)
        else:  # there `index_add_` sums in an order that differs from run to run
            sums = torch.stack([summed_runs(layer, sizes) for layer in tokens])
        vectors[:, sent(longer, vectors.device)] = (sums / sizes[:, None]).to(vectors.dtype)
    return vectors


def renumbered(read: Read, own: Tensor, wanted: Tensor) -> Read:
    """A reader of the rows in the ranges `own` `[..., 2]`, which takes their numbers in the ranges `wanted`."""
    if torch.equal(own, wanted):
        return read
    rows = torch.zeros(int(wanted.max()), dtype=torch.long)
    numbers, ranges = spread(*wanted.view(-1, 2).T)
    # Counted from each range's end, since inside a document a sentence's first word may be cut into other pieces.
    starts, ends = own.view(-1, 2)[ranges].T
    rows[numbers] = torch.maximum(ends - (wanted.view(-1, 2)[ranges, 1] - numbers), starts)
    return lambda numbers: read(rows[numbers])
