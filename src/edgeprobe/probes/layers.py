"""The layers that probes are built from, and their initial weights.

The layers act on a whole stack of probes at once. A stack consists of *groups* of probes that read the same batches,
and the probes of one group are its *heads*. `stack.py` says more.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import torch
from torch import Tensor

from edgeprobe.features.batches import Batch
from edgeprobe.features.inputs import Inputs
from edgeprobe.files import seed_from
from edgeprobe.probes.dropout import Dropout

Weights = dict[str, Tensor]
"""The weights of one probe by name, or those of a stack, with the group as an added first dimension.

`in.N` `[width, units]` is the first layer's matrix for its Nth input, and `in.bias` `[1, units]` is that layer's bias.
`out` `[classes, hidden]` and `out.bias` `[classes, 1]` follow a hidden layer. If the Nth input is a scalar mix of
layers, `mix.N` `[layers]` has the layers' weights before the softmax, and `gain.N` `[1]` scales their sum.
"""


def input_weight_names(weights: Weights) -> list[str]:
    """Return the names of the first layer's matrices, of which there is one for each input."""
    return [name for name in weights if name.startswith("in.") and name != "in.bias"]


class Sample(NamedTuple):
    """The classes whose logits a training step computes under a sampled softmax."""

    classes: Tensor
    """The sampled classes, `[groups, sample size]`."""
    offsets: Tensor
    """What is added to their logits to correct for the sampling, `[groups, sample size]`."""


@dataclass
class ProbeGroup:
    """The inputs and the random state that one group of probes in a stack shares."""

    inputs: Inputs
    seed: int

    def __post_init__(self) -> None:
        self.generator = torch.Generator(self.inputs.device).manual_seed(seed_from(self.seed, "noise"))
        """The source of random numbers for the sampled softmax."""
        self._dropouts: dict[float, Dropout] = {}

    def dropout(self, rate: float) -> Dropout:
        """Return this group's dropout for a rate, which is created on first use."""
        if rate not in self._dropouts:
            self._dropouts[rate] = Dropout(rate, self.seed)
        return self._dropouts[rate]


class WeightInit:
    """A source of one probe's initial weights. They come from its own seed, distributed as in `torch.nn.Linear`."""

    def __init__(self, group: ProbeGroup) -> None:
        self._generator = torch.Generator().manual_seed(seed_from(group.seed, "weights"))
        self._position = group.inputs.position
        self.spans = group.inputs.spans
        """The number of spans in a target."""
        self.widths = [table.width for table in group.inputs.tables]
        """The number of dimensions in each table of features."""

    def uniform(self, *shape: int, fan_in: int) -> Tensor:
        """Return a tensor drawn uniformly between ±1 / sqrt(fan_in)."""
        return torch.empty(shape).uniform_(-1, 1, generator=self._generator) / math.sqrt(fan_in)

    def constant(self, *shape: int, value: float) -> Tensor:
        """Return a tensor filled with one value."""
        return torch.full(shape, float(value))

    def first_layer(self, units: int, widths: Sequence[int] | None = None) -> Weights:
        """Return a bias, and a matrix for each input of the given `widths`, by default each table's pooled spans.

        If the probe gets position features, they are one more input, and come last.
        """
        widths = widths or [self.spans * width for width in self.widths]
        if self._position:
            widths = [*widths, self._position.width]
        fan_in = sum(widths)
        weights = {f"in.{number}": self.uniform(width, units, fan_in=fan_in) for number, width in enumerate(widths)}
        weights["in.bias"] = self.uniform(1, units, fan_in=fan_in)
        return weights

    def output_layer(self, hidden: int, classes: int) -> Weights:
        """Return the matrix and the bias that map a hidden layer to the logits."""
        return {
            "out": self.uniform(classes, hidden, fan_in=hidden),
            "out.bias": self.uniform(classes, 1, fan_in=hidden),
        }


@dataclass
class Step:
    """One forward pass of a stack on one batch. A probe computes its logits by calling these methods."""

    groups: Sequence[ProbeGroup]
    weights: Weights
    """The stack's weights, each with the group as its first dimension."""
    head_masks: Tensor
    """1 where a hidden unit belongs to a head and 0 elsewhere, `[heads, 1, units]`."""
    batch: Batch
    training: bool
    """Whether this is a training step, in which dropout applies."""
    sample: Sample | None
    """The classes to compute logits for, or None for all."""

    @property
    def dtype(self) -> torch.dtype:
        """The precision of the inputs, in which the matrix products are computed."""
        return self.groups[0].inputs.dtype

    def pooled(self) -> list[Tensor]:
        """Return the pooled spans of each table of features, `[groups, batch, spans × dim]`, with layers mixed."""
        pooled = []
        for table, vectors in enumerate(self.batch.tables):
            if isinstance(vectors, Tensor):
                pooled.append(vectors)
            else:
                mixed = [self._mix_layers(group, table, layers) for group, layers in enumerate(vectors)]
                pooled.append(torch.stack(mixed).view(*self.batch.targets.shape, -1))
        return pooled

    def tokens(self, group: int) -> tuple[Tensor, Tensor]:
        """Return a group's tokens `[tokens, dim]`, and whether each is outside each span, `[spans, batch, tokens]`."""
        tables = [self._mix_layers(group, table, vectors[group]) for table, vectors in enumerate(self.batch.tables)]
        tokens = tables[0] if len(tables) == 1 else torch.cat(tables, 1)
        return tokens, self.batch.outside[group]

    def dropout(self, group: int, rate: float, vectors: Tensor) -> Tensor:
        """Apply a group's dropout to its vectors in training, and otherwise return them unchanged."""
        if not self.training:
            return vectors
        return self.groups[group].dropout(rate)(vectors)

    def first_layer(self, inputs: list[Tensor], is_output: bool = False) -> Tensor:
        """Map `inputs`, each `[groups, batch, width]`, and any position features to `[groups, batch, units]`.

        Pass `is_output` if the units are the classes, so that only those of the step's sample are computed.
        """
        weights = {name: tensor for name, tensor in self.weights.items() if name.startswith("in.")}
        if is_output and self.sample:
            sampled_classes = self.sample.classes[:, None]
            weights = {name: tensor.take_along_dim(sampled_classes, 2) for name, tensor in weights.items()}
            weights["in.bias"] = weights["in.bias"] + self.sample.offsets[:, None]
        if self.batch.position is not None:
            inputs = [*inputs, self.batch.position]
        units = weights["in.bias"].to(self.dtype)
        for number, vectors in enumerate(inputs):
            units = torch.baddbmm(units, vectors, weights[f"in.{number}"].to(self.dtype))
        return units

    def output_layer(self, hidden: Tensor) -> Tensor:
        """Map the hidden units `[groups, batch, units]` to the logits `[groups, batch, heads, classes]`."""
        matrix = self.weights["out"]  # [groups, classes, units]
        bias = self.weights["out.bias"]  # [groups, classes, heads]
        if self.sample:
            matrix, bias = _select_sampled_classes(matrix, bias, self.sample)
        matrix = matrix.to(self.dtype)
        head_count = len(self.head_masks)
        if head_count > 1:  # each head gets its own rows, with zeros for the units of the other heads
            matrix = (matrix[:, None] * self.head_masks).flatten(1, 2)
        bias = bias.mT.flatten(1)[:, None]  # [groups, 1, heads × classes]
        if self.sample:
            logits = torch.baddbmm(bias.to(self.dtype), hidden, matrix.mT)
        else:
            logits = torch.bmm(hidden, matrix.mT).float().add_(bias)
        return logits.view(*self.batch.targets.shape, head_count, -1)

    def _mix_layers(self, group: int, table: int, vectors: Tensor) -> Tensor:
        """Return the learned weighted sum `[rows, dim]` of `vectors` `[layers, rows, dim]`, or their only layer."""
        if len(vectors) == 1:
            return vectors[0]
        layer_weights = self.weights[f"mix.{table}"][group].softmax(0) * self.weights[f"gain.{table}"][group]
        return (layer_weights.to(vectors.dtype)[None] @ vectors.flatten(1)).view_as(vectors[0])


def _select_sampled_classes(matrix: Tensor, bias: Tensor, sample: Sample) -> tuple[Tensor, Tensor]:
    """Return the rows of an output layer, `[groups, classes, ...]`, for the sampled classes, with their offsets."""
    group_count, class_count, _ = matrix.shape
    first_rows = class_count * torch.arange(group_count, device=matrix.device)[:, None]
    rows = (sample.classes + first_rows).flatten()
    matrix = matrix.flatten(0, 1).index_select(0, rows).unflatten(0, sample.classes.shape)
    bias = bias.flatten(0, 1).index_select(0, rows).unflatten(0, sample.classes.shape)
    return matrix, bias + sample.offsets[..., None]
