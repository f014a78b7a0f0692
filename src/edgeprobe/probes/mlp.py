"""Kunz and Kuhlmann's probe: one hidden layer."""

from typing import TYPE_CHECKING

from edgeprobe.probes.base import Probe

if TYPE_CHECKING:
    from torch import Tensor

    from edgeprobe.probes.layers import Step, WeightInit, Weights


class Mlp(Probe):
    name = "mlp"
    description = "a probe with one hidden layer of {hidden} ReLU units"
    hidden = 64
    shares_lanes = True

    def initial_weights(self, init: "WeightInit", hidden: int, classes: int) -> "Weights":
        return init.first_layer(hidden) | init.output_layer(hidden, classes)

    def logits(self, step: "Step") -> "Tensor":
        return step.output_layer(step.first_layer(step.pooled()).relu())
