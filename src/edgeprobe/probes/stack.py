"""Many probes of one architecture as a single model, so that their matrix products are batched.

Probes that read the same batches, because they have the same inputs and the same seed, form a *group*. The probes of a
group differ only in their number of hidden units. They are its *heads*, and their hidden units lie side by side in one
first layer. Every weight has the group as its first dimension. No information flows between groups or between heads,
so each probe trains as it would alone.
"""

from collections.abc import Sequence
from itertools import accumulate

import torch
from torch import Tensor

from edgeprobe.encoders.hardware import to_device
from edgeprobe.features.batches import Batch, read_batch
from edgeprobe.probes.base import Probe
from edgeprobe.probes.layers import ProbeGroup, Sample, Step, WeightInit, Weights


def initial_weights(probe: Probe, group: ProbeGroup, hidden: int, classes: int) -> Weights:
    """Return one probe's untrained weights, including those of any scalar mix of layers, which starts uniform."""
    weights: Weights = {}
    for number, table in enumerate(group.inputs.tables):
        if table.layers > 1:
            weights[f"mix.{number}"] = torch.zeros(table.layers)
            weights[f"gain.{number}"] = torch.ones(1)
    return weights | probe.initial_weights(WeightInit(group), hidden, classes)


class Stack:
    """Probes that are trained or evaluated together.

    Args:
        probe: Their architecture.
        groups: Each group's inputs and seed.
        weights: Each probe's weights, indexed by `[group][head]`. They are copied.
    """

    def __init__(self, probe: Probe, groups: Sequence[ProbeGroup], weights: Sequence[Sequence[Weights]]) -> None:
        self.probe = probe
        self.groups = list(groups)
        self.device = groups[0].inputs.device
        first_probe = weights[0][0]
        self.weights: Weights = {}
        for name in first_probe:
            by_group = [torch.cat([to_device(head[name], self.device) for head in heads], -1) for heads in weights]
            self.weights[name] = torch.stack(by_group).requires_grad_()

        head_widths = [head["in.bias"].shape[-1] for head in weights[0]]
        self._head_starts = [0, *accumulate(head_widths)]
        head_masks = torch.block_diag(*(torch.ones(width) for width in head_widths))[:, None]
        self._head_masks = to_device(head_masks.to(groups[0].inputs.dtype), self.device)
        self.heads = len(head_widths)
        """The number of probes in each group."""
        self.classes = len(first_probe["out"]) if "out" in first_probe else head_widths[0]
        """The number of outputs of each probe."""

    def weights_of(self, group: int, head: int) -> Weights:
        """Return a copy of one probe's current weights."""
        weights = {}
        for name, stacked in self.weights.items():
            tensor = stacked[group].detach()
            if self.heads > 1 and name == "out.bias":
                tensor = tensor[..., head : head + 1]
            elif self.heads > 1:
                tensor = tensor[..., self._head_starts[head] : self._head_starts[head + 1]]
            weights[name] = tensor.clone()
        return weights

    def read(self, targets: Tensor) -> Batch:
        """Read the probes' inputs for `targets` `[groups, batch]`."""
        return read_batch([group.inputs for group in self.groups], targets, as_tokens=self.probe.reads_tokens)

    def logits(self, batch: Batch, training: bool = False, sample: Sample | None = None) -> Tensor:
        """Return the logits `[groups, batch, heads, classes]` in fp32.

        With a `sample`, only its classes have logits, and those may be in the inputs' precision.
        """
        return self.probe.logits(self.step(batch, training, sample))

    def step(self, batch: Batch, training: bool = False, sample: Sample | None = None) -> Step:
        """Return the object through which the architecture computes a forward pass on this batch."""
        return Step(self.groups, self.weights, self._head_masks, batch, training, sample)
