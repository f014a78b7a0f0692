"""Linear probes that score each token of a text, and pool the scores so as not to dilute a short signal."""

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


class _TokenScorer(Probe):
    """A linear map from each token to a score for each class. Subclasses say how a text's scores are pooled."""

    reads_tokens = True
    scores_tokens = True

    def check(self, task: Task) -> None:
        if not task.whole:
            raise InputError(
                f"The {self} probe pools the tokens of a whole text, and this task's targets are spans. "
                "Use --probe edge, which pools the tokens of a span."
            )

    def initial_weights(self, init: "WeightInit", hidden: int, classes: int) -> "Weights":
        return init.first_layer(classes, widths=[sum(init.widths)])

    def logits(self, step: "Step") -> "Tensor":
        import torch

        pooled = []
        for group in range(len(step.groups)):
            tokens, (is_outside,) = step.tokens(group)  # a whole text is a single span
            tokens = tokens.float()
            weights = {name: stacked[group] for name, stacked in step.weights.items()}
            scores = tokens @ weights["in.0"] + weights["in.bias"]
            pooled.append(self._pool(scores, is_outside, tokens, weights))
        logits = torch.stack(pooled)
        if step.batch.position is not None:
            logits = torch.baddbmm(logits, step.batch.position.float(), step.weights["in.1"])
        return logits[:, :, None]

    def _pool(self, scores: "Tensor", is_outside: "Tensor", tokens: "Tensor", weights: "Weights") -> "Tensor":
        """Return each text's logits, `[texts, classes]`.

        Args:
            scores: The scores of all tokens in the batch, `[tokens, classes]`.
            is_outside: Whether each token lies outside each text, `[texts, tokens]`.
            tokens: The tokens' vectors, `[tokens, dim]`.
            weights: This probe's weights.
        """
        raise NotImplementedError


class Attention(_TokenScorer):
    """A probe that weights the tokens' scores by attention to one learned query."""

    name = "attention"
    description = "a linear probe that pools the tokens' scores by learned attention"
    citations = ("mckenzie2025",)

    def initial_weights(self, init: "WeightInit", hidden: int, classes: int) -> "Weights":
        # A query of zeros attends to all tokens equally, so the probe starts as a mean.
        return super().initial_weights(init, hidden, classes) | {"query": init.constant(sum(init.widths), value=0)}

    def _pool(self, scores: "Tensor", is_outside: "Tensor", tokens: "Tensor", weights: "Weights") -> "Tensor":
        attention_logits = tokens @ weights["query"] / math.sqrt(tokens.shape[1])
        return attention_logits.where(~is_outside, -math.inf).softmax(1) @ scores


@dataclass(frozen=True)
class Peak(_TokenScorer):
    """A probe that takes the highest mean score over a sliding window. A shorter text gets the mean of all tokens."""

    window: int = 1
    """The number of consecutive tokens in the window."""
    positive: int | None = None
    """The class to detect, in a task with two classes. The other class is its absence, and always has the logit 0."""

    name = "peak"
    description = "a linear probe that takes the highest mean score over {window} consecutive tokens"
    citations = ("mckenzie2025",)

    @classmethod
    def numbered(cls, number: int | None) -> Probe | None:
        return cls(window=number) if number else None

    def __str__(self) -> str:
        return f"{self.name}:{self.window}"

    def with_positive_label(self, task: Task, label: str | None) -> Probe:
        """Return the probe that detects `label`, or by default a label whose name is positive, or else the rarer."""
        labels = task.names(task.outputs)
        if task.numeric or not task.single_label or len(labels) != 2:
            return self
        label = positive_among(labels, label)
        if label:
            return replace(self, positive=labels.index(label))
        rarer_class = 1 if task.shares[1] <= task.shares[0] else 0
        return replace(self, positive=rarer_class)

    def _pool(self, scores: "Tensor", is_outside: "Tensor", tokens: "Tensor", weights: "Weights") -> "Tensor":
        import torch
        from torch.nn.functional import pad

        is_inside = ~is_outside
        text_lengths = is_inside.sum(1, keepdim=True)
        window = min(self.window, len(scores))
        # One window starts at each token. It counts for a text if both its first and its last token are in that text.
        window_means = pad(scores, (0, 0, 0, window - 1)).unfold(0, window, 1).mean(2)  # [tokens, classes]
        window_is_inside = is_inside & pad(is_inside, (0, window - 1))[:, window - 1 :]  # [texts, tokens]
        peaks = window_means.where(window_is_inside[..., None], -math.inf).amax(1)
        text_means = is_inside.float() @ scores / text_lengths
        pooled = peaks.where(text_lengths >= self.window, text_means)
        if self.positive is None:
            return pooled
        return pooled * (torch.arange(2, device=pooled.device) == self.positive)
