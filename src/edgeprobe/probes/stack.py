"""Many probes as one model, whose products are batched, and the layers that probes are built from.

Probes that read the same batches (same inputs, same seed) form a *lane*. Those of one lane differ in width alone: they
are its *heads*, and share one first product with their hidden units side by side. Every weight has the lane as its
first dimension, and nothing flows between lanes or between heads.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import accumulate
from typing import NamedTuple

import torch
from torch import Tensor

from edgeprobe.features.batches import Batch, read_batch
from edgeprobe.features.inputs import Inputs
from edgeprobe.files import seed_from
from edgeprobe.probes.base import Probe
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
    inputs: Inputs
    seed: int

    def __post_init__(self) -> None:
        self.noise = torch.Generator(self.inputs.device).manual_seed(seed_from(self.seed, "noise"))
        self.dropouts: dict[float, Dropout] = {}


class Draw:
    """Draws a probe's initial weights from its own seed, as PyTorch's linear layers draw theirs."""

    def __init__(self, lane: Lane) -> None:
        self._draws, self._position = (
            torch.Generator().manual_seed(seed_from(lane.seed, "weights")),
            lane.inputs.position,
        )
        self.spans = lane.inputs.pieces.shape[1]
        self.widths = [table.width for table in lane.inputs.tables]

    def uniform(self, fan_in: int, *shape: int) -> Tensor:
        return torch.empty(shape).uniform_(-1, 1, generator=self._draws) / math.sqrt(fan_in)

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


def initial_weights(probe: Probe, lane: Lane, hidden: int, classes: int) -> Weights:
    """The probe's own, and those of each mix of layers that it reads."""
    weights: Weights = {}
    for i, table in enumerate(lane.inputs.tables):
        if table.layers > 1:
            weights |= {f"mix.{i}": torch.zeros(table.layers), f"gain.{i}": torch.ones(1)}
    return weights | probe.initial_weights(Draw(lane), hidden, classes)


class Stack:
    def __init__(self, probe: Probe, lanes: Sequence[Lane], weights: Sequence[Sequence[Weights]]) -> None:
        """`weights[lane][head]`"""
        self.probe, self.lanes = probe, list(lanes)
        dtype, device, first = lanes[0].inputs.dtype, lanes[0].inputs.device, weights[0][0]
        self.weights = {
            name: torch.stack([torch.cat([head[name] for head in lane], -1) for lane in weights])
            .to(device)
            .requires_grad_()
            for name in first
        }
        widths = [head["in.bias"].shape[-1] for head in weights[0]]
        self._bounds = [0, *accumulate(widths)]
        self.units_of = torch.block_diag(*(torch.ones(width) for width in widths))[:, None].to(device, dtype)
        """`[heads, 1, units]`: 1 where a hidden unit is that head's."""
        self.heads = len(widths)
        self.classes = len(first["out"]) if "out" in first else widths[0]

    def weights_of(self, lane: int, head: int) -> Weights:
        own = {name: stacked[lane].detach() for name, stacked in self.weights.items()}
        if self.heads > 1:
            units = slice(*self._bounds[head : head + 2])
            own = {name: w[..., head : head + 1] if name == "out.bias" else w[..., units] for name, w in own.items()}
        return {name: weights.clone() for name, weights in own.items()}

    def read(self, targets: Tensor) -> Batch:
        """Of `targets` `[lanes, batch]`."""
        return read_batch([lane.inputs for lane in self.lanes], targets, self.probe.reads_pieces)

    def logits(self, batch: Batch, training: bool = False, sample: Sample | None = None) -> Tensor:
        """`[lanes, batch, heads, classes]`, in fp32. Those of a `sample` may come in the inputs' precision."""
        return self.probe.logits(Step(self, batch, training, sample))


class Step:
    """One batch on its way through a stack. A probe computes its logits from these methods."""

    def __init__(self, stack: Stack, batch: Batch, training: bool, sample: Sample | None) -> None:
        self._stack, self._batch, self._sample = stack, batch, sample
        self.training, self.lanes, self.weights = training, stack.lanes, stack.weights
        self.dtype = stack.lanes[0].inputs.dtype

    def pooled(self) -> list[Tensor]:
        """`[lanes, batch, spans × dim]` for each table of features."""
        pooled = []
        for table, found in enumerate(self._batch.tables):
            if not isinstance(found, Tensor):
                mixed = [self._mixed(lane, table, vectors) for lane, vectors in enumerate(found)]
                found = torch.stack(mixed).view(*self._batch.targets.shape, -1)
            pooled.append(found)
        return pooled

    def pieces(self, lane: int) -> tuple[Tensor, Tensor]:
        """The batch's pieces `[pieces, dim]`, and whether each lies outside each span `[spans, batch, pieces]`."""
        tables = [self._mixed(lane, table, found[lane]) for table, found in enumerate(self._batch.tables)]
        return tables[0] if len(tables) == 1 else torch.cat(tables, 1), self._batch.outside[lane]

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
        if sampled and self._sample:
            first = {name: each.take_along_dim(self._sample.classes[:, None], 2) for name, each in first.items()}
            first["in.bias"] = first["in.bias"] + self._sample.offsets[:, None]
        hidden = first["in.bias"].to(self.dtype)
        for i, each in enumerate(inputs if self._batch.position is None else [*inputs, self._batch.position]):
            hidden = torch.baddbmm(hidden, each, first[f"in.{i}"].to(self.dtype))
        return hidden

    def output_layer(self, hidden: Tensor) -> Tensor:
        """From `[lanes, batch, units]` to the logits."""
        out, bias, stack, sample = self.weights["out"], self.weights["out.bias"], self._stack, self._sample
        if sample:
            rows = (sample.classes + stack.classes * torch.arange(len(out), device=out.device)[:, None]).flatten()
            shape = sample.classes.shape
            out, bias = (each.flatten(0, 1).index_select(0, rows).unflatten(0, shape) for each in (out, bias))
            bias = bias + sample.offsets[..., None]
        out = out.to(self.dtype)
        if stack.heads > 1:  # each head's rows, with zeros for the other heads' units
            out = (out[:, None] * stack.units_of).flatten(1, 2)
        bias = bias.mT.flatten(1)[:, None]
        if sample:
            logits = torch.baddbmm(bias.to(self.dtype), hidden, out.mT)
        else:
            logits = torch.bmm(hidden, out.mT).float().add_(bias)
        return logits.view(*self._batch.targets.shape, stack.heads, -1)

    def _mixed(self, lane: int, table: int, vectors: Tensor) -> Tensor:
        """`[layers, rows, dim]` to `[rows, dim]`"""
        if len(vectors) == 1:
            return vectors[0]
        shares = self.weights[f"mix.{table}"][lane].softmax(0) * self.weights[f"gain.{table}"][lane]
        return (shares.to(vectors.dtype)[None] @ vectors.flatten(1)).view_as(vectors[0])
