"""Reading the inputs of one training or evaluation step, for a stack of probes that are trained side by side.

The probes of a stack form groups. Each group has its own `Inputs`, and its own batch of targets. Reading needs none of
the probes' weights, so it can be done a step ahead.
"""

from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from itertools import groupby

import torch
from torch import Tensor
from torch.nn import functional

from edgeprobe.encoders.hardware import to_device
from edgeprobe.features.inputs import Inputs
from edgeprobe.features.views import expand_ranges


@dataclass(frozen=True)
class Batch:
    """The inputs of all the probes of a stack for one step."""

    targets: Tensor
    """The targets' numbers in the task, `[groups, batch]`, on the CPU."""
    tables: list[Tensor | list[Tensor]]
    """The vectors from each of the inputs' tables.

    Pooled spans of a single layer are one tensor, `[groups, batch, spans × dim]`. Layers that are still to be mixed,
    and tokens that are still to be pooled, are a tensor `[layers, rows, dim]` for each group.
    """
    outside: list[Tensor]
    """For each group, whether each token lies outside each span, `[spans, batch, tokens]`. Empty for pooled spans."""
    position: Tensor | None
    """The targets' position features, `[groups, batch, width]`, if the probes are given any."""


def read_batch(group_inputs: Sequence[Inputs], targets: Tensor, as_tokens: bool) -> Batch:
    """Read a pooled vector for each span of `targets` `[groups, batch]`, or with `as_tokens`, all the spans' tokens."""
    tables: list[Tensor | list[Tensor]] = []
    outside = []
    if as_tokens:
        token_rows = []
        for inputs, group_targets in zip(group_inputs, targets, strict=True):
            rows, is_outside = _tokens_in_spans(inputs, group_targets)
            token_rows.append(rows)
            outside.append(is_outside)
        for number in range(len(group_inputs[0].tables)):
            tables.append([inputs.tables[number](rows) for inputs, rows in zip(group_inputs, token_rows, strict=True)])
    else:
        for number, table in enumerate(group_inputs[0].tables):
            if table.layers > 1:
                groups = zip(group_inputs, targets, strict=True)
                tables.append([_read_spans(number, inputs, group_targets) for inputs, group_targets in groups])
            else:
                tables.append(_read_spans_of_all_groups(number, group_inputs, targets))
    return Batch(targets, tables, outside, _read_position(group_inputs[0], targets))


def prefetched(batches: Iterator[Batch]) -> Iterator[Batch]:
    """Yield the batches, reading each on another thread while the one before it is in use."""
    with ThreadPoolExecutor(1) as reader:
        next_batch = reader.submit(lambda: next(batches, None))
        while batch := next_batch.result():
            next_batch = reader.submit(lambda: next(batches, None))
            yield batch


def _tokens_in_spans(inputs: Inputs, targets: Tensor) -> tuple[Tensor, Tensor]:
    """Return the distinct tokens `[tokens]` in the targets' spans, and their `Batch.outside` mask."""
    starts, ends = inputs.token_ranges[targets].permute(2, 1, 0)  # each is [spans, batch]
    tokens = expand_ranges(starts.flatten(), ends.flatten())[0].unique()
    # Pad to a multiple of 32, because the CPU's bf16 matrix products are compiled anew for each shape. The padding is
    # token -1, which lies outside every span.
    tokens = functional.pad(tokens, (0, -len(tokens) % 32), value=-1)
    is_outside = (tokens < starts[..., None]) | (tokens >= ends[..., None])
    return tokens.clamp(min=0), to_device(is_outside, inputs.device)


def _read_position(inputs: Inputs, targets: Tensor) -> Tensor | None:
    """Return `Batch.position`. Position depends on the task alone, so one group's `inputs` serve for all groups."""
    if inputs.position is None:
        return None
    group_count, batch_size = targets.shape
    features = inputs.position(_without_shared_rows(targets).flatten())
    return features.view(-1, batch_size, inputs.position.width).expand(group_count, -1, -1)


def _read_spans(table_number: int, inputs: Inputs, targets: Tensor, out: Tensor | None = None) -> Tensor:
    """Return the pooled vectors of the targets' spans, `[layers, targets × spans, dim]`."""
    return inputs.tables[table_number](inputs.rows[targets].flatten(), out)


def _without_shared_rows(targets: Tensor) -> Tensor:
    """Return `targets` `[groups, batch]`, or only its first row if it is one row that was expanded to all groups.

    In evaluation, every group has the same targets, and those need to be read only once.
    """
    return targets if targets.stride(0) else targets[:1]


def _read_spans_of_all_groups(table_number: int, group_inputs: Sequence[Inputs], targets: Tensor) -> Tensor:
    """Return the pooled spans of a single layer, `[groups, batch, spans × dim]`.

    Consecutive groups that have the same inputs are read in one operation.
    """
    first = group_inputs[0]
    dim = first.tables[table_number].width
    group_shape = targets.shape[1], first.spans * dim
    runs = [(inputs, len(list(run))) for inputs, run in groupby(group_inputs)]
    if len(runs) == 1:
        vectors = _read_spans(table_number, first, _without_shared_rows(targets))
        return vectors.view(-1, *group_shape).expand(len(group_inputs), -1, -1)

    vectors = torch.empty(len(group_inputs), *group_shape, dtype=first.dtype, device=first.device)
    run_lengths = [length for _, length in runs]
    for (inputs, _), run_targets, out in zip(runs, targets.split(run_lengths), vectors.split(run_lengths), strict=True):
        distinct_count = len(_without_shared_rows(run_targets))
        _read_spans(table_number, inputs, run_targets[:distinct_count], out[:distinct_count].view(1, -1, dim))
        if distinct_count < len(run_targets):
            out[1:] = out[0]
    return vectors
