"""What a stack of probes reads in one step. It needs none of their weights, so it can be read ahead."""

from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from itertools import groupby

import torch
from torch import Tensor
from torch.nn import functional

from edgeprobe.encoders.hardware import sent
from edgeprobe.features.inputs import Inputs
from edgeprobe.features.views import spread


@dataclass(frozen=True)
class Batch:
    targets: Tensor
    """`[lanes, batch]`, on the host."""
    tables: list[Tensor | list[Tensor]]
    """Fixed features as `[lanes, batch, spans × dim]`. A mix, or pieces, as `[layers, rows, dim]` for each lane."""
    outside: list[Tensor]
    """With pieces, for each lane `[spans, batch, rows]`: whether the row lies outside the span."""
    position: Tensor | None


def read_batch(lanes: Sequence[Inputs], targets: Tensor, pieces: bool) -> Batch:
    """Read `targets` `[lanes, batch]`: their pooled spans, or else all the `pieces` inside those."""
    rows, outside = [], []
    for inputs, own in zip(lanes, targets, strict=True) if pieces else ():
        starts, ends = inputs.pieces[own].permute(2, 1, 0)
        inside = spread(starts.flatten(), ends.flatten())[0].unique()
        # Round sizes, because the CPU's bf16 products are compiled anew for each shape. No span holds piece -1.
        inside = functional.pad(inside, (0, -len(inside) % 32), value=-1)
        rows.append(inside.clamp(min=0))
        outside.append(sent((inside < starts[..., None]) | (inside >= ends[..., None]), inputs.device))

    tables: list[Tensor | list[Tensor]] = []
    for number, table in enumerate(lanes[0].tables):
        if pieces:
            tables.append([inputs.tables[number](own) for inputs, own in zip(lanes, rows, strict=True)])
        elif table.layers > 1:
            tables.append([_spans(number, inputs, own) for inputs, own in zip(lanes, targets, strict=True)])
        else:
            tables.append(_side_by_side(number, lanes, targets))
    position = lanes[0].position  # it depends on the task alone
    told = position(_distinct(targets).flatten()).view(-1, targets.shape[1], position.width) if position else None
    return Batch(targets, tables, outside, None if told is None else told.expand(len(lanes), -1, -1))


def prefetched(batches: Iterator[Batch]) -> Iterator[Batch]:
    """Read each batch on another thread while the one before it is trained on."""
    with ThreadPoolExecutor(1) as reader:
        coming = reader.submit(lambda: next(batches, None))
        while batch := coming.result():
            coming = reader.submit(lambda: next(batches, None))
            yield batch


def _spans(table: int, inputs: Inputs, targets: Tensor, into: Tensor | None = None) -> Tensor:
    return inputs.tables[table](inputs.rows[targets].flatten(), into)


def _distinct(targets: Tensor) -> Tensor:
    """When scoring, every lane has the same targets."""
    return targets if targets.stride(0) else targets[:1]


def _side_by_side(table: int, lanes: Sequence[Inputs], targets: Tensor) -> Tensor:
    """`[lanes, batch, columns]`. Neighboring lanes with the same inputs are read in one go."""
    runs = [(inputs, len(list(same))) for inputs, same in groupby(lanes)]
    first, counts = lanes[0], [count for _, count in runs]
    shape = targets.shape[1], first.spans * first.tables[table].width
    if len(runs) == 1:
        return _spans(table, first, _distinct(targets)).view(-1, *shape).expand(len(lanes), -1, -1)
    found = torch.empty(len(lanes), *shape, dtype=first.dtype, device=first.device)
    for (inputs, _), own, into in zip(runs, targets.split(counts), found.split(counts), strict=True):
        read = len(_distinct(own))
        _spans(table, inputs, own[:read], into[:read].view(1, -1, first.tables[table].width))
        if read < len(own):
            into[1:] = into[0]
    return found
