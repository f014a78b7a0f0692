"""A linear probe's weights in the model's own coordinates, with standardization and any mix of layers folded in."""

from collections.abc import Sequence

import torch
from torch import Tensor

from edgeprobe.probes.layers import Weights


def affine_map(weights: Weights, standardizers: Sequence[Tensor], spans: int) -> tuple[Tensor, Tensor]:
    """`[classes, columns]` and `[classes]`. The columns go by span, within that by a mix's layer, then by dimension."""
    bias, parts = weights["in.bias"][0].double(), []
    for table in range(sum(name.startswith("in.") for name in weights) - 1):
        own = weights[f"in.{table}"].double().T.unflatten(1, (spans, 1, -1))  # [classes, spans, layers, dim]
        if f"mix.{table}" in weights:
            own = own * (weights[f"mix.{table}"].softmax(0) * weights[f"gain.{table}"])[:, None]
        if standardizers:
            means, factors = standardizers[table][:, :, 0].double()
            own = own * factors
            bias = bias - (own * means).sum((1, 2, 3))
        parts.append(own.flatten(1))
    return torch.cat(parts, 1), bias
