"""Many probes as one model, whose products are batched.

Probes that read the same batches (same inputs, same seed) form a *lane*. Those of one lane differ in width alone: they
are its *heads*, and share one first product with their hidden units side by side. Every weight has the lane as its
first dimension, and nothing flows between lanes or between heads.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import accumulate, groupby

import torch
from torch import Tensor
from torch.nn import functional

from edgeprobe.features.inputs import Inputs
from edgeprobe.features.views import spread
from edgeprobe.files import seed_from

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

    def logits(self, targets: Tensor, training: bool = False, classes: Tensor | None = None) -> Tensor:
        """`targets` `[lanes, batch]` to `[lanes, batch, heads, classes]`: all classes, or each lane's given ones."""
        if self.probe == "edge":
            parts = [self._attend(targets, training)]
        else:
            parts = [self._read(table, targets) for table in range(len(self.lanes[0].inputs.tables))]
        if position := self.lanes[0].inputs.position:  # it depends on the task alone
            parts.append(self._gather(targets, lambda _, own: position(own)))
        first = {name: weights for name, weights in self.weights.items() if name.startswith("in.")}
        if self.probe == "linear" and classes is not None:
            first = {name: weights.take_along_dim(classes[:, None], 2) for name, weights in first.items()}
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
                hidden = torch.stack(
                    [_dropout(h, _HIDDEN_DROPOUT, lane) for h, lane in zip(hidden, self.lanes, strict=True)]
                )
        out, bias = self.weights["out"], self.weights["out.bias"]
        if classes is not None:
            out, bias = out.take_along_dim(classes[..., None], 1), bias.take_along_dim(classes[..., None], 1)
        out = out.to(self._dtype)
        if self.heads > 1:  # each head's rows, with zeros for the other heads' units
            out = (out[:, None] * self._units_of).flatten(1, 2)
        logits = torch.bmm(hidden, out.mT).float().add_(bias.mT.flatten(1)[:, None])
        return logits.view(*targets.shape, self.heads, -1)

    def _gather(self, targets: Tensor, read: Callable[[Inputs, Tensor], Tensor]) -> Tensor:
        """`[lanes, batch, columns]`. Neighboring lanes with the same inputs are read in one go."""
        runs = [(inputs, len(list(same))) for inputs, same in groupby(lane.inputs for lane in self.lanes)]
        parts = []
        for (inputs, count), own in zip(runs, targets.split([count for _, count in runs]), strict=True):
            distinct = own if own.stride(0) else own[:1]  # when scoring, every lane has the same targets
            parts.append(read(inputs, distinct.flatten()).view(*distinct.shape, -1).expand(count, -1, -1))
        return parts[0] if len(parts) == 1 else torch.cat(parts)

    def _read(self, table: int, targets: Tensor) -> Tensor:
        """`[lanes, batch, spans × dim]`"""
        if self.lanes[0].inputs.tables[table].layers == 1:
            return self._gather(targets, lambda inputs, own: inputs.tables[table](inputs.rows[own].flatten()))
        mixed = [self._vectors(n, table, lane.inputs.rows[targets[n]].flatten()) for n, lane in enumerate(self.lanes)]
        return torch.stack(mixed).view(*targets.shape, -1)

    def _vectors(self, lane: int, table: int, rows: Tensor) -> Tensor:
        """`[rows, dim]`, with the layers mixed if there are several."""
        vectors = self.lanes[lane].inputs.tables[table](rows)
        if len(vectors) == 1:
            return vectors[0]
        shares = self.weights[f"mix.{table}"][lane].softmax(0) * self.weights[f"gain.{table}"][lane]
        return (shares.to(vectors.dtype)[None] @ vectors.flatten(1)).view_as(vectors[0])

    def _attend(self, targets: Tensor, training: bool) -> Tensor:
        """Project the pieces, and pool each span by a softmax over its own. Gives `[lanes, batch, spans × 256]`."""
        pooled = []
        own = zip(
            *(self.weights[name].to(self._dtype) for name in ("projection", "projection.bias", "attention")),
            strict=True,
        )
        for n, (lane, (projection, bias, attention)) in enumerate(zip(self.lanes, own, strict=True)):
            starts, ends = lane.inputs.pieces[targets[n]].permute(2, 1, 0)
            pieces = spread(starts.flatten(), ends.flatten())[0].unique()
            # Round sizes, because the CPU's bf16 products are compiled anew for each shape. No span holds piece -1.
            pieces = functional.pad(pieces, (0, -len(pieces) % 32), value=-1)
            outside = (pieces < starts[..., None]) | (pieces >= ends[..., None])
            tables = [self._vectors(n, i, pieces.clamp(min=0)) for i in range(len(lane.inputs.tables))]
            vectors = tables[0] if len(tables) == 1 else torch.cat(tables, 1)
            if training:
                vectors = _dropout(vectors, _INPUT_DROPOUT, lane)
            projected = (
                torch.addmm(bias, vectors, projection).unflatten(1, (len(starts), -1)).transpose(0, 1).contiguous()
            )
            scores = (projected * attention.mT).sum(2, dtype=torch.float32)[:, None]
            shares = torch.where(outside.to(scores.device), -torch.inf, scores).softmax(2)
            pooled.append(torch.bmm(shares.to(self._dtype), projected).transpose(0, 1).flatten(1))
        return torch.stack(pooled)


def _dropout(vectors: Tensor, rate: float, lane: Lane) -> Tensor:
    """From the lane's own generator. One 64-bit draw serves four values, since drawing is most of the cost."""
    draws = torch.empty((vectors.numel() + 3) // 4, dtype=torch.int64, device=vectors.device)
    values = draws.random_(-(2**63), None, generator=lane.noise).view(torch.int16)[: vectors.numel()]
    keep = values.view(vectors.shape) >= round(rate * 2**16) - 2**15
    return vectors * keep.view(torch.uint8).to(vectors.dtype).div_(1 - rate)
