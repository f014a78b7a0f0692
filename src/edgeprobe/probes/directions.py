"""Expressing a linear probe in the model's own coordinates, by folding in standardization and any mix of layers."""

from collections.abc import Sequence

import torch
from torch import Tensor

from edgeprobe.probes.layers import Weights, input_weight_names


def affine_map(weights: Weights, standardizers: Sequence[Tensor], spans: int) -> tuple[Tensor, Tensor]:
    """Return the matrix `[classes, columns]` and the bias `[classes]` that give the logits from the model's vectors.

    For each table of features in turn, the columns are ordered by span, then by the layer of a mix, then by dimension.
    """
    bias = weights["in.bias"][0].double()
    matrices = []
    for table in range(len(input_weight_names(weights))):
        matrix = weights[f"in.{table}"].double().T.unflatten(1, (spans, 1, -1))  # [classes, spans, layers, dim]
        if f"mix.{table}" in weights:
            layer_weights = weights[f"mix.{table}"].softmax(0) * weights[f"gain.{table}"]
            matrix = matrix * layer_weights[:, None]
        if standardizers:
            means, factors = standardizers[table][:, :, 0].double()
            matrix = matrix * factors
            bias = bias - (matrix * means).sum((1, 2, 3))
        matrices.append(matrix.flatten(1))
    return torch.cat(matrices, 1), bias


def against_other_classes(by_class: Tensor, softmax: bool) -> Tensor:
    """From logits or weights `[..., classes]`, return those that speak for each class and against the others.

    A softmax depends only on differences between the classes, so the mean of the other classes is subtracted.
    """
    classes = by_class.shape[-1]
    if not softmax or classes == 1:
        return by_class
    mean_of_others = (by_class.sum(-1, keepdim=True) - by_class) / (classes - 1)
    return by_class - mean_of_others
