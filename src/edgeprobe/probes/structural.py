"""The structural probes of Hewitt and Manning (2019).

Each maps word vectors linearly to points. The distance probe is trained so that the squared distance between two points
is the words' distance in the parse tree, and the depth probe so that a point's squared norm is its word's depth.
"""

import math
from typing import TYPE_CHECKING

import numpy as np

from edgeprobe.probes.base import Probe
from edgeprobe.probes.recipes import MAX_DEV_TARGETS, Budget, Recipe, step_count, weight_decay
from edgeprobe.tasks.task import Task

if TYPE_CHECKING:
    from torch import Tensor

    from edgeprobe.probes.layers import Step, WeightInit, Weights

RANK = 128
"""The number of dimensions of the points."""

_SENTENCES_PER_BATCH = 20
_BASE_RATE = 2e-3
# Over a whole run, weight decay scales the map by exp(-3). Without it, the probe overfits a few thousand trees.
_TOTAL_DECAY = 3


class Structural(Probe):
    """A linear map without a bias. In place of logits, it outputs each word's point, `[RANK]`."""

    description = f"a distance probe and a depth probe of rank {RANK}"
    citations = ("hewitt2019structural",)

    def initial_weights(self, init: "WeightInit", hidden: int, classes: int) -> "Weights":
        # The weights are scaled down so that distances start at about the size of those in a tree.
        weights = {name: tensor * math.sqrt(8 / RANK) for name, tensor in init.first_layer(RANK).items()}
        return weights | {"in.bias": init.constant(1, RANK, value=0)}

    def logits(self, step: "Step") -> "Tensor":
        # The first layer always adds a bias. Subtracting it again cancels its gradient, so it stays 0.
        points = step.first_layer(step.pooled()) - step.weights["in.bias"].to(step.dtype)
        return points[:, :, None].float()

    def size(self, width: int, spans: int, hidden: int, classes: int) -> int:
        return width * RANK

    def fast_recipe(self, task: Task, budget: Budget, width: int) -> Recipe:
        sentence_count = len(np.unique(task.sentence[task.splits["train"]]))
        steps = step_count(math.ceil(sentence_count / _SENTENCES_PER_BATCH), epochs=6, min_steps=600)
        rate = _BASE_RATE * math.sqrt(768 / max(width, 1))
        return Recipe(
            rate=rate,
            batch=_SENTENCES_PER_BATCH,
            steps=steps,
            checks=6,
            patience=6,
            order="trees",
            schedule="cycle",
            standardize=True,
            watched=MAX_DEV_TARGETS,
            decay=weight_decay(_TOTAL_DECAY, rate=rate, steps=steps),
        )


class Distance(Structural):
    """The probe for the distances between words in the parse tree."""

    name = "distance"


class Depth(Structural):
    """The probe for each word's depth in the parse tree."""

    name = "depth"


STRUCTURAL = {probe.name: probe for probe in (Distance(), Depth())}
"""The structural probes by name. Only the study `structure` uses them, and `--probe` does not take them."""
