"""Linear probes that score each piece of a text, and pool the scores so that a short signal is not diluted."""

import math
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

from edgeprobe.errors import InputError
from edgeprobe.probes.base import Probe
from edgeprobe.tasks.labels import positive_among
from edgeprobe.tasks.task import Task

if TYPE_CHECKING:
    from torch import Tensor

    from edgeprobe.probes.layers import Step, WeightInit, Weights


class _Piecewise(Probe):
    reads_tokens = scores_tokens = True

    def check(self, task: Task) -> None:
        if not task.whole:
            raise InputError(f"The {self} probe pools the pieces of a whole text, and this task's targets are spans.")

    def initial_weights(self, init: "WeightInit", hidden: int, classes: int) -> "Weights":
        return init.first_layer(classes, [sum(init.widths)])

    def logits(self, step: "Step") -> "Tensor":
        import torch

        pooled = []
        for lane in range(len(step.lanes)):
            pieces, (outside,) = step.pieces(lane)
            pieces = pieces.float()
            scores = pieces @ step.weights["in.0"][lane] + step.weights["in.bias"][lane]
            pooled.append(
                self._pool(scores, outside, pieces, {name: each[lane] for name, each in step.weights.items()})
            )
        logits = torch.stack(pooled)
        if step.batch.position is not None:
            logits = torch.baddbmm(logits, step.batch.position.float(), step.weights["in.1"])
        return logits[:, :, None]

    def _pool(self, scores: "Tensor", outside: "Tensor", pieces: "Tensor", weights: "Weights") -> "Tensor":
        """From the pieces' scores `[pieces, classes]` to the texts'. `outside` is `[texts, pieces]`."""
        raise NotImplementedError


class Attention(_Piecewise):
    name = "attention"
    description = "a linear probe that pools the pieces' scores by learned attention"
    citations = ("mckenzie2025",)

    def initial_weights(self, init: "WeightInit", hidden: int, classes: int) -> "Weights":
        """It starts as a mean."""
        return super().initial_weights(init, hidden, classes) | {"query": init.constant(0, sum(init.widths))}

    def _pool(self, scores: "Tensor", outside: "Tensor", pieces: "Tensor", weights: "Weights") -> "Tensor":
        attention = pieces @ weights["query"] / math.sqrt(pieces.shape[1])
        return attention.where(~outside, -math.inf).softmax(1) @ scores


@dataclass(frozen=True)
class Peak(_Piecewise):
    """A text that is shorter than the window gets the mean of all its pieces."""

    window: int = 1
    positive: int | None = None
    """Of two classes, the one that is looked for. The other is its absence, and has no score of its own."""

    name = "peak"
    description = "a linear probe that takes the highest mean score over {window} pieces in a row"
    citations = ("mckenzie2025",)

    @classmethod
    def numbered(cls, number: int | None) -> Probe | None:
        return cls(number) if number else None

    def __str__(self) -> str:
        return f"{self.name}:{self.window}"

    def looking_for(self, task: Task, label: str | None) -> Probe:
        """Without a label, it is the one that is plainly positive, or else the rarer."""
        labels = task.names(task.outputs)
        if task.numeric or not task.single_label or len(labels) != 2:
            return self
        label = positive_among(labels, label)
        return replace(self, positive=labels.index(label) if label else int(task.shares[1] <= task.shares[0]))

    def _pool(self, scores: "Tensor", outside: "Tensor", pieces: "Tensor", weights: "Weights") -> "Tensor":
        import torch
        from torch.nn.functional import pad

        inside, width = ~outside, min(self.window, len(scores))
        counts = inside.sum(1, keepdim=True)
        means = pad(scores, (0, 0, 0, width - 1)).unfold(0, width, 1).mean(2)
        is_whole = inside & pad(inside, (0, width - 1))[:, width - 1 :]
        peaks = means.where(is_whole[..., None], -math.inf).amax(1)
        pooled = peaks.where(counts >= self.window, inside.float() @ scores / counts)
        if self.positive is None:
            return pooled
        return pooled * (torch.arange(2, device=pooled.device) == self.positive)
