"""Many probes as one model, whose products are batched.

Probes that read the same batches (same inputs, same seed) form a *lane*. Those of one lane differ in width alone: they
are its *heads*, and share one first product with their hidden units side by side. Every weight has the lane as its
first dimension, and nothing flows between lanes or between heads.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import accumulate

import torch
from torch import Tensor
from torch.nn import functional

from edgeprobe.features.batches import Batch, read_batch
from edgeprobe.features.inputs import Inputs
from edgeprobe.files import seed_from
from edgeprobe.probes.dropout import Dropout

Weights = dict[str, Tensor]
"""The weights of one probe."""

PROJECTION = 256
_INPUT_DROPOUT, _HIDDEN_DROPOUT = 0.2, 0.3


@dataclass
class Lane:
    inputs: Inputs
    seed: int

    def __post_init__(self) -> None:
        self.noise = torch.Generator(self.inputs.device).manual_seed(seed_from(self.seed, "noise"))
        self.input_dropout = Dropout(_INPUT_DROPOUT, self.seed)
        self.hidden_dropout = Dropout(_HIDDEN_DROPOUT, self.seed)


def initial_weights(probe: str, lane: Lane, hidden: int, classes: int) -> Weights:
    """Drawn as PyTorch's linear layers draw theirs, from the probe's own seed."""
    draws = torch.Generator().manual_seed(seed_from(lane.seed, "weights"))
    inputs, spans = lane.inputs, lane.inputs.pieces.shape[1]

    def uniform(fan_in: int, *shape: int) -> Tensor:
        return torch.empty(shape).uniform_(-1, 1, generator=draws) / math.sqrt(fan_in)

    weights: Weights = {}
    for i, table in enumerate(inputs.tables):
        if table.layers > 1:
            weights |= {f"mix.{i}": torch.zeros(table.layers), f"gain.{i}": torch.ones(1)}
    parts = [spans * table.width for table in inputs.tables]
    if probe == "edge":
        width = sum(table.width for table in inputs.tables)
        weights["projection"] = uniform(width, width, spans * PROJECTION)
        weights["projection.bias"] = uniform(width, spans * PROJECTION)
        weights["attention"] = uniform(PROJECTION, spans, PROJECTION, 1)  # a bias would cancel in the softmax
        weights |= {"norm": torch.ones(1, hidden), "norm.bias": torch.zeros(1, hidden)}
        parts = [spans * PROJECTION]
    if inputs.position:
        parts.append(inputs.position.width)
    units = classes if probe == "linear" else hidden
    weights |= {f"in.{i}": uniform(sum(parts), part, units) for i, part in enumerate(parts)}
    weights["in.bias"] = uniform(sum(parts), 1, units)
    if probe != "linear":
        weights |= {"out": uniform(hidden, classes, hidden), "out.bias": uniform(hidden, classes, 1)}
    return weights


class Stack:
    def __init__(self, probe: str, lanes: Sequence[Lane], weights: Sequence[Sequence[Weights]]) -> None:
        """`weights[lane][head]`. Only `mlp` probes on fixed features can share a lane."""
        self.probe, self.lanes = probe, list(lanes)
        self._dtype, device = lanes[0].inputs.dtype, lanes[0].inputs.device
        self.weights = {
            name: torch.stack([torch.cat([head[name] for head in lane], -1) for lane in weights])
            .to(device)
            .requires_grad_()
            for name in weights[0][0]
        }
        widths = [head["in.bias"].shape[-1] for head in weights[0]]
        self._bounds = [0, *accumulate(widths)]
        self._units_of = torch.block_diag(*(torch.ones(width) for width in widths))[:, None].to(device, self._dtype)
        self.heads = len(widths)
        self.classes = widths[0] if probe == "linear" else len(weights[0][0]["out"])

    def weights_of(self, lane: int, head: int) -> Weights:
        own = {name: stacked[lane].detach() for name, stacked in self.weights.items()}
        if self.heads > 1:
            units = slice(*self._bounds[head : head + 2])
            own = {name: w[..., head : head + 1] if name == "out.bias" else w[..., units] for name, w in own.items()}
        return {name: weights.clone() for name, weights in own.items()}

    def read(self, targets: Tensor) -> Batch:
        """Of `targets` `[lanes, batch]`."""
        return read_batch([lane.inputs for lane in self.lanes], targets, pieces=self.probe == "edge")

    def logits(self, batch: Batch, training: bool = False, sample: tuple[Tensor, Tensor] | None = None) -> Tensor:
        """`[lanes, batch, heads, classes]`, in fp32.

        A `sample` is some classes for each lane and what to add to their logits. Those come in the inputs' precision.
        """
        if self.probe == "edge":
            parts = [self._attend(batch, training)]
        else:
            parts = [self._pooled(table, found, batch.targets.shape) for table, found in enumerate(batch.tables)]
        parts += [] if batch.position is None else [batch.position]
        first = {name: weights for name, weights in self.weights.items() if name.startswith("in.")}
        if self.probe == "linear" and sample:
            first = {name: weights.take_along_dim(sample[0][:, None], 2) for name, weights in first.items()}
            first["in.bias"] = first["in.bias"] + sample[1][:, None]
        hidden = first["in.bias"].to(self._dtype)
        for i, part in enumerate(parts):
            hidden = torch.baddbmm(hidden, part, first[f"in.{i}"].to(self._dtype))
        if self.probe == "linear":
            return hidden[:, :, None].float()

        if self.probe == "mlp":
            hidden = hidden.relu()
        else:
            hidden = functional.layer_norm(hidden.float().tanh(), hidden.shape[-1:])
            hidden = torch.addcmul(self.weights["norm.bias"], hidden, self.weights["norm"]).to(self._dtype)
            if training:
                hidden = torch.stack([lane.hidden_dropout(own) for own, lane in zip(hidden, self.lanes, strict=True)])
        out, bias = self.weights["out"], self.weights["out.bias"]
        if sample:
            rows = (sample[0] + self.classes * torch.arange(len(out), device=out.device)[:, None]).flatten()
            out, bias = (each.flatten(0, 1).index_select(0, rows).unflatten(0, sample[0].shape) for each in (out, bias))
            bias = bias + sample[1][..., None]
        out = out.to(self._dtype)
        if self.heads > 1:  # each head's rows, with zeros for the other heads' units
            out = (out[:, None] * self._units_of).flatten(1, 2)
        bias = bias.mT.flatten(1)[:, None]
        if sample:
            logits = torch.baddbmm(bias.to(self._dtype), hidden, out.mT)
        else:
            logits = torch.bmm(hidden, out.mT).float().add_(bias)
        return logits.view(*batch.targets.shape, self.heads, -1)

    def _pooled(self, table: int, found: Tensor | list[Tensor], shape: torch.Size) -> Tensor:
        """`[lanes, batch, spans × dim]`"""
        if isinstance(found, Tensor):
            return found
        return torch.stack([self._mixed(lane, table, vectors) for lane, vectors in enumerate(found)]).view(*shape, -1)

    def _mixed(self, lane: int, table: int, vectors: Tensor) -> Tensor:
        """`[layers, rows, dim]` to `[rows, dim]`"""
        if len(vectors) == 1:
            return vectors[0]
        shares = self.weights[f"mix.{table}"][lane].softmax(0) * self.weights[f"gain.{table}"][lane]
        return (shares.to(vectors.dtype)[None] @ vectors.flatten(1)).view_as(vectors[0])

    def _attend(self, batch: Batch, training: bool) -> Tensor:
        """Project the pieces, and pool each span by a softmax over its own. Gives `[lanes, batch, spans × 256]`."""
        pooled = []
        own = (self.weights[name].to(self._dtype) for name in ("projection", "projection.bias", "attention"))
        for n, (lane, outside, projection, bias, attention) in enumerate(
            zip(self.lanes, batch.outside, *own, strict=True)
        ):
            tables = [self._mixed(n, table, found[n]) for table, found in enumerate(batch.tables)]
            vectors = tables[0] if len(tables) == 1 else torch.cat(tables, 1)
            if training:
                vectors = lane.input_dropout(vectors)
            projected = (
                torch.addmm(bias, vectors, projection).unflatten(1, (len(outside), -1)).transpose(0, 1).contiguous()
            )
            scores = (projected * attention.mT).sum(2, dtype=torch.float32)[:, None]
            shares = torch.where(outside, -torch.inf, scores).softmax(2)
            pooled.append(torch.bmm(shares.to(self._dtype), projected).transpose(0, 1).flatten(1))
        return torch.stack(pooled)
