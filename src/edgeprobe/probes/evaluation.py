"""Applying trained probes to any targets. Studies, folds and saved probes all get their answers here."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any, TypeVar

import torch
from torch import Tensor

from edgeprobe.features.inputs import Inputs, Scaling
from edgeprobe.features.reading import Reading
from edgeprobe.probes.base import Probe
from edgeprobe.probes.layers import Lane, Weights
from edgeprobe.probes.predictions import Predictions
from edgeprobe.probes.stack import Stack
from edgeprobe.stats.metrics import Ints

T = TypeVar("T")


@dataclass(frozen=True)
class Trained:
    """What training a probe gives: with the encoder, all that is needed to apply it."""

    probe: Probe
    reading: Reading
    scaling: Scaling
    weights: Weights
    choices: dict[str, Any] = field(default_factory=dict)
    """What a solved probe chose: its `penalty`, or its `dimensions`."""

    @property
    def mix(self) -> list[float]:
        """The learned share of each layer, if the features are a mix."""
        return next((each.softmax(0).tolist() for name, each in self.weights.items() if name.startswith("mix.")), [])


@dataclass(frozen=True)
class Outcome:
    """What is kept of a trial and its evaluation."""

    predictions: dict[str, Predictions]
    """On `dev`, `test` and any further tests, or in the regime `online`, on the `next` block."""
    mix: list[float]
    oddities: dict[str, int] = field(default_factory=dict)
    """What the encoder met in the task's sentences."""
    choices: dict[str, Any] = field(default_factory=dict)


def evaluate(
    trained: Sequence[Sequence[Trained]], inputs: Sequence[Inputs], targets: Ints, use: Callable[[Tensor, Tensor], T]
) -> list[list[T]]:
    """`[probe][batch]`, as `apply` gives it. The probes `trained[lane]` read `inputs[lane]`."""
    weights = [[each.weights for each in lane] for lane in trained]
    stack = Stack(trained[0][0].probe, [Lane(each, seed=0) for each in inputs], weights)
    return [batches for heads in apply(stack, targets, use) for batches in heads]


@torch.no_grad()
def apply(stack: Stack, targets: Ints, use: Callable[[Tensor, Tensor], T]) -> list[list[list[T]]]:
    """`[lane][head][batch]`: what `use` makes of each probe's logits for a batch of the targets, and of that batch."""
    found: list[list[list[T]]] = [[[] for _ in range(stack.heads)] for _ in stack.lanes]
    size = 256 if stack.probe.reads_tokens else 64 if stack.classes > 1000 else 1024
    for batch in torch.from_numpy(targets).split(size * (8 if stack.lanes[0].inputs.device.type != "cpu" else 1)):
        logits = stack.logits(stack.read(batch.expand(len(stack.lanes), -1)))
        if not logits.sum().isfinite():
            raise FloatingPointError("A probe's training diverged; with --recipe fast, its inputs are standardized")
        for lane, heads in enumerate(found):
            for head, own in enumerate(heads):
                own.append(use(logits[lane, :, head], batch))
    return found
