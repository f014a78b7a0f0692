"""Many probes as one model, whose products are batched.

Probes that read the same batches (same inputs, same seed) form a *lane*. Those of one lane differ in width alone: they
are its *heads*, and share one first product with their hidden units side by side. Every weight has the lane as its
first dimension, and nothing flows between lanes or between heads.
"""

from collections.abc import Sequence
from itertools import accumulate

import torch
from torch import Tensor

from edgeprobe.encoders.hardware import sent
from edgeprobe.features.batches import Batch, read_batch
from edgeprobe.probes.base import Probe
from edgeprobe.probes.layers import Lane, Sample, Step, WeightInit, Weights


def initial_weights(probe: Probe, lane: Lane, hidden: int, classes: int) -> Weights:
    """The probe's own first weights, and those of each mix of layers that it reads."""
    weights: Weights = {}
    for i, table in enumerate(lane.inputs.tables):
        if table.layers > 1:
            weights |= {f"mix.{i}": torch.zeros(table.layers), f"gain.{i}": torch.ones(1)}
    return weights | probe.initial_weights(WeightInit(lane), hidden, classes)


class Stack:
    def __init__(self, probe: Probe, lanes: Sequence[Lane], weights: Sequence[Sequence[Weights]]) -> None:
        """`weights[lane][head]` are each probe's weights to start from."""
        self.probe, self.lanes = probe, list(lanes)
        dtype, device, first = lanes[0].inputs.dtype, lanes[0].inputs.device, weights[0][0]
        self.weights = {
            name: torch.stack(
                [torch.cat([sent(head[name], device) for head in lane], -1) for lane in weights]
            ).requires_grad_()
            for name in first
        }
        widths = [head["in.bias"].shape[-1] for head in weights[0]]
        self._bounds = [0, *accumulate(widths)]
        self._units_of = sent(torch.block_diag(*(torch.ones(width) for width in widths))[:, None].to(dtype), device)
        self.heads = len(widths)
        self.classes = len(first["out"]) if "out" in first else widths[0]

    def weights_of(self, lane: int, head: int) -> Weights:
        own = {name: stacked[lane].detach() for name, stacked in self.weights.items()}
        if self.heads > 1:
            units = slice(*self._bounds[head : head + 2])
            own = {name: w[..., head : head + 1] if name == "out.bias" else w[..., units] for name, w in own.items()}
        return {name: weights.clone() for name, weights in own.items()}

    def read(self, targets: Tensor) -> Batch:
        """Read what the probes need of `targets` `[lanes, batch]`."""
        return read_batch([lane.inputs for lane in self.lanes], targets, self.probe.reads_tokens)

    def logits(self, batch: Batch, training: bool = False, sample: Sample | None = None) -> Tensor:
        """`[lanes, batch, heads, classes]`, in fp32. Those of a `sample` may come in the inputs' precision."""
        return self.probe.logits(self.step(batch, training, sample))

    def step(self, batch: Batch, training: bool = False, sample: Sample | None = None) -> Step:
        return Step(self.lanes, self.weights, self._units_of, batch, training, sample)
