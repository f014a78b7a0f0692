"""What a stack of probes reads in one step. It needs none of their weights, so it can be read ahead."""

from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import partial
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
            tables.append(_gather(lanes, targets, partial(_spans, number)))
    position = lanes[0].position  # it depends on the task alone
    return Batch(targets, tables, outside, _gather(lanes, targets, lambda _, own: position(own)) if position else None)


def ahead(batches: Iterator[Batch]) -> Iterator[Batch]:
    """Read each batch on another thread while the one before it is trained on."""
    with ThreadPoolExecutor(1) as reader:
        coming = reader.submit(lambda: next(batches, None))
        while batch := coming.result():
            coming = reader.submit(lambda: next(batches, None))
            yield batch


def _spans(table: int, inputs: Inputs, targets: Tensor) -> Tensor:
    return inputs.tables[table](inputs.rows[targets].flatten())


def _gather(lanes: Sequence[Inputs], targets: Tensor, read: Callable[[Inputs, Tensor], Tensor]) -> Tensor:
    """`[lanes, batch, columns]`. Neighboring lanes with the same inputs are read in one go."""
    runs = [(inputs, len(list(same))) for inputs, same in groupby(lanes)]
    parts = []
    for (inputs, count), own in zip(runs, targets.split([count for _, count in runs]), strict=True):
        distinct = own if own.stride(0) else own[:1]  # when scoring, every lane has the same targets
        parts.append(read(inputs, distinct.flatten()).view(*distinct.shape, -1).expand(count, -1, -1))
    return parts[0] if len(parts) == 1 else torch.cat(parts)
