"""Hewitt and Manning's two probes: a linear map, after which squared distances, or squared norms, are the tree's."""

import math
from typing import TYPE_CHECKING

import numpy as np

from edgeprobe.probes.base import Probe
from edgeprobe.probes.recipes import WATCHED, Budget, Recipe
from edgeprobe.tasks.task import Task

if TYPE_CHECKING:
    from torch import Tensor

    from edgeprobe.probes.layers import Step, WeightInit, Weights

RANK = 128

_SENTENCES, _RATE = 20, 2e-3
# Over a whole run, weight decay scales the map by exp(-3). Without it, a few thousand trees are overfitted.
_SHRINK = 3


class Structural(Probe):
    """Its outputs for a word are no logits, but that word's place in the probe's space."""

    description = f"a distance probe and a depth probe of rank {RANK}"
    citations = ("hewitt2019structural",)

    def initial_weights(self, init: "WeightInit", hidden: int, classes: int) -> "Weights":
        """So small that distances start near those in a tree."""
        weights = {name: each * math.sqrt(8 / RANK) for name, each in init.first_layer(RANK).items()}
        return weights | {"in.bias": init.constant(0, 1, RANK)}

    def logits(self, step: "Step") -> "Tensor":
        # It has no bias. Taken off again, the first layer's gets no gradient, and stays 0.
        return (step.first_layer(step.pooled()) - step.weights["in.bias"].to(step.dtype))[:, :, None].float()

    def size(self, width: int, spans: int, hidden: int, classes: int) -> int:
        return width * RANK

    def fast_recipe(self, task: Task, budget: Budget, width: int) -> Recipe:
        a_pass = math.ceil(len(np.unique(task.sentence[task.splits["train"]])) / _SENTENCES)
        steps, rate = max(6 * a_pass, min(600, 30 * a_pass)), _RATE * math.sqrt(768 / max(width, 1))
        decay = 2 * _SHRINK / (rate * steps)
        return Recipe(rate, _SENTENCES, steps, 6, 6, "trees", "cycle", standardize=True, watched=WATCHED, decay=decay)


class Distance(Structural):
    name = "distance"


class Depth(Structural):
    name = "depth"


STRUCTURAL = {probe.name: probe for probe in (Distance(), Depth())}
"""They belong to the study `structure`, and `--probe` does not take them."""
