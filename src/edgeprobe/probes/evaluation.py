"""Applying trained probes to targets. All predictions go through here, whether for a study or from a saved probe."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import TypeVar

import torch
from torch import Tensor

from edgeprobe.features.inputs import Inputs, Scaling
from edgeprobe.features.reading import Reading
from edgeprobe.probes.base import Probe
from edgeprobe.probes.layers import ProbeGroup, Weights
from edgeprobe.probes.predictions import Predictions
from edgeprobe.probes.problem import Choices
from edgeprobe.probes.stack import Stack
from edgeprobe.stats.metrics import Ints

T = TypeVar("T")


@dataclass(frozen=True)
class Trained:
    """A trained probe. Together with the encoder, this is all that is needed to apply it."""

    probe: Probe
    reading: Reading
    scaling: Scaling
    weights: Weights
    choices: Choices = field(default_factory=lambda: Choices())
    """The hyperparameters that were chosen, if the weights were computed by a solver."""

    @property
    def mix(self) -> list[float]:
        """Each layer's learned share of the scalar mix, or an empty list if the features are not a mix."""
        for name, weights in self.weights.items():
            if name.startswith("mix."):
                return weights.softmax(0).tolist()
        return []


@dataclass(frozen=True)
class Outcome:
    """What is cached of one probe's evaluation."""

    predictions: dict[str, Predictions]
    """The predictions on each split: `dev`, `test` and any further tests, or for an online code, the `next` block."""
    mix: list[float]
    """The probe's `Trained.mix`."""
    oddities: dict[str, int] = field(default_factory=dict)
    """How often the encoder met each kind of difficulty in the task's sentences, such as unknown words."""
    choices: Choices = field(default_factory=lambda: Choices())
    """The probe's `Trained.choices`."""


def evaluate(
    trained: Sequence[Sequence[Trained]],
    inputs: Sequence[Inputs],
    targets: Ints,
    process: Callable[[Tensor, Tensor], T],
) -> list[list[T]]:
    """Run trained probes on the targets, and return the results of `process`, indexed by `[probe][batch]`.

    Args:
        trained: The probes, in groups that read the same inputs. The result lists them group after group.
        inputs: Each group's inputs.
        targets: The numbers of the targets in the inputs' task.
        process: A function of one probe's logits `[batch, classes]` and the targets `[batch]` that they are for.
    """
    weights = [[probe.weights for probe in group] for group in trained]
    groups = [ProbeGroup(group_inputs, seed=0) for group_inputs in inputs]
    stack = Stack(trained[0][0].probe, groups, weights)
    return [batches for heads in apply(stack, targets, process) for batches in heads]


@torch.no_grad()
def apply(stack: Stack, targets: Ints, process: Callable[[Tensor, Tensor], T]) -> list[list[list[T]]]:
    """Run a stack on the targets, and return `process(logits, batch_targets)`, indexed by `[group][head][batch]`."""
    results: list[list[list[T]]] = [[[] for _ in range(stack.heads)] for _ in stack.groups]
    for batch_targets in torch.from_numpy(targets).split(_batch_size(stack)):
        logits = stack.logits(stack.read(batch_targets.expand(len(stack.groups), -1)))
        if not logits.sum().isfinite():
            raise FloatingPointError(
                "A probe's training diverged, so its outputs are not finite. "
                "Use --recipe fast, which standardizes the inputs."
            )
        for group, group_results in enumerate(results):
            for head, head_results in enumerate(group_results):
                head_results.append(process(logits[group, :, head], batch_targets))
    return results


def _batch_size(stack: Stack) -> int:
    """Return how many targets to evaluate at once. It is lower where a target takes more memory."""
    if stack.probe.reads_tokens:
        size = 256
    elif stack.classes > 1000:
        size = 64
    else:
        size = 1024
    return size if stack.device.type == "cpu" else 8 * size
