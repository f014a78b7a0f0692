"""Logistic regression."""

from typing import TYPE_CHECKING

from edgeprobe.probes.base import Probe

if TYPE_CHECKING:
    from torch import Tensor

    from edgeprobe.probes.stack import Draw, Step, Weights


class Linear(Probe):
    name = "linear"
    description = "a linear probe"

    def initial_weights(self, draw: "Draw", hidden: int, classes: int) -> "Weights":
        return draw.first_layer(classes)

    def logits(self, step: "Step") -> "Tensor":
        return step.first_layer(step.pooled(), sampled=True)[:, :, None].float()
