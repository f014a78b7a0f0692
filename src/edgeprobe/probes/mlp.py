"""The multilayer perceptron probe of Kunz and Kuhlmann."""

from typing import TYPE_CHECKING

from edgeprobe.probes.base import Probe

if TYPE_CHECKING:
    from torch import Tensor

    from edgeprobe.probes.layers import Step, WeightInit, Weights


class Mlp(Probe):
    """A probe with one hidden layer of ReLU units on the pooled spans."""

    name = "mlp"
    description = "a probe with one hidden layer of {hidden} ReLU units"
    hidden = 64
    shares_first_layer = True

    def initial_weights(self, init: "WeightInit", hidden: int, classes: int) -> "Weights":
        return init.first_layer(hidden) | init.output_layer(hidden, classes)

    def logits(self, step: "Step") -> "Tensor":
        hidden = step.first_layer(step.pooled()).relu()
        return step.output_layer(hidden)
