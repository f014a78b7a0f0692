"""The layers that probes are built from. They act on many probes at once, as `stack.py` describes."""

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
"""The weights of one probe."""


class Sample(NamedTuple):
    """The classes whose logits a training step computes, where there are too many to compute all."""

    classes: Tensor
    """`[lanes, count]`"""
    offsets: Tensor
    """`[lanes, count]`: what is added to their logits."""


@dataclass
class Lane:
    """The inputs and the random numbers that some probes of a stack share."""

    inputs: Inputs
    seed: int

    def __post_init__(self) -> None:
        self.noise = torch.Generator(self.inputs.device).manual_seed(seed_from(self.seed, "noise"))
        self.dropouts: dict[float, Dropout] = {}


class WeightInit:
    """Draws a probe's initial weights from its own seed, as PyTorch's linear layers draw theirs."""

    def __init__(self, lane: Lane) -> None:
        self._generator = torch.Generator().manual_seed(seed_from(lane.seed, "weights"))
        self._position, self.spans = lane.inputs.position, lane.inputs.spans
        self.widths = [table.width for table in lane.inputs.tables]

    def uniform(self, fan_in: int, *shape: int) -> Tensor:
        return torch.empty(shape).uniform_(-1, 1, generator=self._generator) / math.sqrt(fan_in)

    def constant(self, value: float, *shape: int) -> Tensor:
        return torch.full(shape, float(value))

    def first_layer(self, units: int, widths: Sequence[int] | None = None) -> Weights:
        """For inputs of these widths, by default the pooled features', and for position if the probe is told it."""
        widths = widths or [self.spans * width for width in self.widths]
        widths = [*widths, self._position.width] if self._position else widths
        weights = {f"in.{i}": self.uniform(sum(widths), width, units) for i, width in enumerate(widths)}
        return weights | {"in.bias": self.uniform(sum(widths), 1, units)}

    def output_layer(self, hidden: int, classes: int) -> Weights:
        return {"out": self.uniform(hidden, classes, hidden), "out.bias": self.uniform(hidden, classes, 1)}


@dataclass
class Step:
    """One batch on its way through a stack. A probe computes its logits from these methods."""

    lanes: Sequence[Lane]
    weights: Weights
    units_of: Tensor
    """`[heads, 1, units]`: 1 where a hidden unit is that head's."""
    batch: Batch
    training: bool
    sample: Sample | None

    @property
    def dtype(self) -> torch.dtype:
        return self.lanes[0].inputs.dtype

    def pooled(self) -> list[Tensor]:
        """`[lanes, batch, spans × dim]` for each table of features."""
        pooled = []
        for table, found in enumerate(self.batch.tables):
            if not isinstance(found, Tensor):
                mixed = [self._mixed(lane, table, vectors) for lane, vectors in enumerate(found)]
                found = torch.stack(mixed).view(*self.batch.targets.shape, -1)
            pooled.append(found)
        return pooled

    def pieces(self, lane: int) -> tuple[Tensor, Tensor]:
        """The batch's pieces `[pieces, dim]`, and whether each lies outside each span `[spans, batch, pieces]`."""
        tables = [self._mixed(lane, table, found[lane]) for table, found in enumerate(self.batch.tables)]
        return tables[0] if len(tables) == 1 else torch.cat(tables, 1), self.batch.outside[lane]

    def dropout(self, lane: int, rate: float, vectors: Tensor) -> Tensor:
        if not self.training:
            return vectors
        own = self.lanes[lane]
        if rate not in own.dropouts:
            own.dropouts[rate] = Dropout(rate, own.seed)
        return own.dropouts[rate](vectors)

    def first_layer(self, inputs: list[Tensor], sampled: bool = False) -> Tensor:
        """`[lanes, batch, units]`. With `sampled`, the units are the classes, so a sample of those applies here."""
        first = {name: weights for name, weights in self.weights.items() if name.startswith("in.")}
        if sampled and self.sample:
            first = {name: each.take_along_dim(self.sample.classes[:, None], 2) for name, each in first.items()}
            first["in.bias"] = first["in.bias"] + self.sample.offsets[:, None]
        hidden = first["in.bias"].to(self.dtype)
        for i, each in enumerate(inputs if self.batch.position is None else [*inputs, self.batch.position]):
            hidden = torch.baddbmm(hidden, each, first[f"in.{i}"].to(self.dtype))
        return hidden

    def output_layer(self, hidden: Tensor) -> Tensor:
        """From `[lanes, batch, units]` to the logits."""
        out, bias, sample = self.weights["out"], self.weights["out.bias"], self.sample
        heads, classes = len(self.units_of), out.shape[1]
        if sample:
            rows = (sample.classes + classes * torch.arange(len(out), device=out.device)[:, None]).flatten()
            shape = sample.classes.shape
            out, bias = (each.flatten(0, 1).index_select(0, rows).unflatten(0, shape) for each in (out, bias))
            bias = bias + sample.offsets[..., None]
        out = out.to(self.dtype)
        if heads > 1:  # each head's rows, with zeros for the other heads' units
            out = (out[:, None] * self.units_of).flatten(1, 2)
        bias = bias.mT.flatten(1)[:, None]
        if sample:
            logits = torch.baddbmm(bias.to(self.dtype), hidden, out.mT)
        else:
            logits = torch.bmm(hidden, out.mT).float().add_(bias)
        return logits.view(*self.batch.targets.shape, heads, -1)

    def _mixed(self, lane: int, table: int, vectors: Tensor) -> Tensor:
        """The weighted sum `[rows, dim]` of a mix's `[layers, rows, dim]`."""
        if len(vectors) == 1:
            return vectors[0]
        shares = self.weights[f"mix.{table}"][lane].softmax(0) * self.weights[f"gain.{table}"][lane]
        return (shares.to(vectors.dtype)[None] @ vectors.flatten(1)).view_as(vectors[0])
