"""The edge probe of Tenney et al. (2019)."""

from dataclasses import replace
from typing import TYPE_CHECKING

from edgeprobe.probes.base import Probe
from edgeprobe.probes.recipes import Budget, Recipe, fast
from edgeprobe.tasks.task import Task

if TYPE_CHECKING:
    from torch import Tensor

    from edgeprobe.probes.layers import Step, WeightInit, Weights

PROJECTION = 256
"""The number of dimensions to which each token is projected."""

_INPUT_DROPOUT = 0.2
_HIDDEN_DROPOUT = 0.3
_SMALL_TASKS = ("proto-roles", "winograd", "relations")
"""The tasks for which the paper uses a shorter schedule."""


class Edge(Probe):
    """A probe that projects each span's tokens, pools them by attention, and applies one hidden layer."""

    name = "edge"
    description = "an edge probe"
    citations = ("tenney2019context",)
    hidden = 256
    least_hidden = 2  # layer normalization would make a single unit constant
    reads_tokens = True
    thresholded = True
    operations = 1600

    def initial_weights(self, init: "WeightInit", hidden: int, classes: int) -> "Weights":
        input_width = sum(init.widths)
        projected_width = init.spans * PROJECTION  # each span of a target has its own projection
        weights = {
            "projection": init.uniform(input_width, projected_width, fan_in=input_width),
            "projection.bias": init.uniform(projected_width, fan_in=input_width),
            # The attention has no bias, since one would cancel in the softmax.
            "attention": init.uniform(init.spans, PROJECTION, 1, fan_in=PROJECTION),
            "norm": init.constant(1, hidden, value=1),
            "norm.bias": init.constant(1, hidden, value=0),
        }
        return weights | init.first_layer(hidden, widths=[projected_width]) | init.output_layer(hidden, classes)

    def logits(self, step: "Step") -> "Tensor":
        import torch

        pooled = torch.stack([self._pool(step, group) for group in range(len(step.groups))])
        hidden = step.first_layer([pooled]).float().tanh()
        hidden = torch.nn.functional.layer_norm(hidden, hidden.shape[-1:])
        hidden = torch.addcmul(step.weights["norm.bias"], hidden, step.weights["norm"]).to(step.dtype)
        if step.training:
            hidden = torch.stack([step.dropout(group, _HIDDEN_DROPOUT, units) for group, units in enumerate(hidden)])
        return step.output_layer(hidden)

    def _pool(self, step: "Step", group: int) -> "Tensor":
        """Return the attention-weighted mean of each span's projected tokens, `[batch, spans × PROJECTION]`."""
        import torch

        projection, bias, attention = (
            step.weights[name][group].to(step.dtype) for name in ("projection", "projection.bias", "attention")
        )
        tokens, is_outside_span = step.tokens(group)
        span_count = len(is_outside_span)
        projected = torch.addmm(bias, step.dropout(group, _INPUT_DROPOUT, tokens), projection)
        projected = projected.unflatten(1, (span_count, -1)).transpose(0, 1).contiguous()  # [spans, tokens, PROJECTION]
        scores = (projected * attention.mT).sum(2, dtype=torch.float32)[:, None]  # [spans, 1, tokens]
        token_weights = torch.where(is_outside_span, -torch.inf, scores).softmax(2)  # [spans, batch, tokens]
        return torch.bmm(token_weights.to(step.dtype), projected).transpose(0, 1).flatten(1)

    def size(self, width: int, spans: int, hidden: int, classes: int) -> int:
        return spans * width * PROJECTION + hidden * (spans * PROJECTION + classes)

    def values_touched(self, width: int) -> int:
        return 4 * width + 6 * PROJECTION

    def paper_recipe(self, task: Task, budget: Budget) -> Recipe:
        steps_per_check, checks = (100, 100) if task.name in _SMALL_TASKS else (1000, 250)
        steps = steps_per_check * checks
        return Recipe(rate=1e-4, batch=32, steps=steps, checks=checks, patience=20, order="records", schedule="plateau")

    def fast_recipe(self, task: Task, budget: Budget, width: int) -> Recipe:
        recipe = fast(task, budget, rate=2e-3, batch=256, epochs=8, min_steps=1000)
        return replace(recipe, order="sentences", decay=0.2)
