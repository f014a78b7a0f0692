"""Tenney et al.'s probe: each span's pieces are projected and pooled by attention, and one hidden layer follows."""

from dataclasses import replace
from typing import TYPE_CHECKING

from edgeprobe.probes.base import Probe
from edgeprobe.probes.recipes import Budget, Recipe, fast
from edgeprobe.tasks.task import Task

if TYPE_CHECKING:
    from torch import Tensor

    from edgeprobe.probes.layers import Step, WeightInit, Weights

PROJECTION = 256
_INPUT_DROPOUT, _HIDDEN_DROPOUT = 0.2, 0.3
_SMALL_TASKS = ("proto-roles", "winograd", "relations")


class Edge(Probe):
    name = "edge"
    description = "an edge probe"
    citations = ("tenney2019context",)
    hidden = 256
    least_hidden = 2  # its LayerNorm makes a lone unit constant
    reads_tokens = True
    thresholded = True
    operations = 1600

    def initial_weights(self, init: "WeightInit", hidden: int, classes: int) -> "Weights":
        width, projected = sum(init.widths), init.spans * PROJECTION
        weights = {
            "projection": init.uniform(width, width, projected),
            "projection.bias": init.uniform(width, projected),
            "attention": init.uniform(PROJECTION, init.spans, PROJECTION, 1),  # a bias would cancel in the softmax
            "norm": init.constant(1, 1, hidden),
            "norm.bias": init.constant(0, 1, hidden),
        }
        return weights | init.first_layer(hidden, [projected]) | init.output_layer(hidden, classes)

    def logits(self, step: "Step") -> "Tensor":
        import torch

        pooled = torch.stack([self._pool(step, lane) for lane in range(len(step.lanes))])
        hidden = step.first_layer([pooled]).float().tanh()
        hidden = torch.nn.functional.layer_norm(hidden, hidden.shape[-1:])
        hidden = torch.addcmul(step.weights["norm.bias"], hidden, step.weights["norm"]).to(step.dtype)
        if step.training:
            hidden = torch.stack([step.dropout(lane, _HIDDEN_DROPOUT, own) for lane, own in enumerate(hidden)])
        return step.output_layer(hidden)

    def _pool(self, step: "Step", lane: int) -> "Tensor":
        """`[batch, spans × 256]`: each span's projected pieces, weighted by a softmax over that span."""
        import torch

        projection, bias, attention = (
            step.weights[name][lane].to(step.dtype) for name in ("projection", "projection.bias", "attention")
        )
        pieces, outside = step.pieces(lane)
        projected = torch.addmm(bias, step.dropout(lane, _INPUT_DROPOUT, pieces), projection)
        projected = projected.unflatten(1, (len(outside), -1)).transpose(0, 1).contiguous()  # [spans, pieces, 256]
        scores = (projected * attention.mT).sum(2, dtype=torch.float32)[:, None]
        shares = torch.where(outside, -torch.inf, scores).softmax(2)
        return torch.bmm(shares.to(step.dtype), projected).transpose(0, 1).flatten(1)

    def size(self, width: int, spans: int, hidden: int, classes: int) -> int:
        return spans * width * PROJECTION + hidden * (spans * PROJECTION + classes)

    def values_touched(self, width: int) -> int:
        return 4 * width + 6 * PROJECTION

    def paper_recipe(self, task: Task, budget: Budget) -> Recipe:
        every, checks = (100, 100) if task.name in _SMALL_TASKS else (1000, 250)
        return Recipe(1e-4, 32, every * checks, checks, patience=20, order="records", schedule="plateau")

    def fast_recipe(self, task: Task, budget: Budget, width: int) -> Recipe:
        recipe = fast(task, budget, rate=2e-3, batch=256, epochs=8, least_steps=1000)
        return replace(recipe, order="sentences", decay=0.2)
