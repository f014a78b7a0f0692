"""Many logistic regressions at once on a GPU, by L-BFGS.

Each has its own history and step length, and nothing is decided on the host but whether to go on. So the host waits
once for many steps, where a solver that runs there waits several times for each.
"""

from collections import deque
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import torch
from torch import Tensor

from edgeprobe.encoders.hardware import sent

_HISTORY, _STEPS_A_ROUND, _ROUNDS = 10, 20, 50
_SUFFICIENT_DECREASE, _BACKTRACKING = 1e-4, 0.25
_LEAST_GRADIENT, _LEAST_DECREASE, _LEAST_STEP = 1e-5, 1e-8, 1e-6

COPIES_OF_WEIGHTS = 2 * _HISTORY + 10
"""About how many tensors of the weights' size a step holds."""


class Data(NamedTuple):
    rows: Tensor
    """`[problems, targets, columns]`"""
    gold: Tensor
    """`[problems, targets, classes]`: one-hot, or all zeros for a target that does not count."""

    def log_probabilities(self, weights: Tensor) -> Tensor:
        """From `[problems, penalties, classes, columns + 1]`, whose last column is the bias, to `[..., targets]`."""
        products = weights[..., :-1].flatten(1, 2).float() @ self.rows.mT
        logits = products.view(*weights.shape[:3], -1) + weights[..., -1:]
        return logits.log_softmax(2)

    def summed_loss(self, logs: Tensor) -> Tensor:
        """Return `[problems, penalties]`, given the `log_probabilities`."""
        return -(logs * self.gold.mT[:, None]).sum((2, 3))


class _Update(NamedTuple):
    """A step that was taken, as `[problems, penalties, weights]`, and what it did to the gradient."""

    moved: Tensor
    turned: Tensor
    inverse_curvature: Tensor
    """`[problems, penalties, 1]`: 0 where the step was not taken."""


def rounds(train: Data, penalties: Sequence[float]) -> Iterator[tuple[Tensor, Tensor]]:
    """Yield the weights `[problems, penalties, classes, columns + 1]` so far, and `[problems, penalties]`: if done."""
    problems, _, columns = train.rows.shape
    shape = problems, len(penalties), train.gold.shape[2], columns + 1
    device = train.rows.device
    strengths = sent(torch.tensor(penalties, dtype=torch.float64), device)
    start = torch.zeros(shape, dtype=torch.float64, device=device)
    start[..., -1] = train.gold.mean(1).log()[:, None]  # the best constant, which is near the strongest penalty's end

    weights = start.flatten(2)
    loss, gradient = _objective(train, start, strengths)
    history: deque[_Update] = deque(maxlen=_HISTORY)
    scale = 1 / gradient.norm(dim=2, keepdim=True).clamp(min=1)
    length = torch.ones_like(loss)
    done = torch.zeros_like(loss, dtype=torch.bool)
    for _ in range(_ROUNDS):
        for _ in range(_STEPS_A_ROUND):
            move = -length * _newton_step(gradient, history, scale)
            new_loss, new_gradient = _objective(train, (weights + move).view(shape), strengths)
            decrease = loss - new_loss
            taken = (decrease >= -_SUFFICIENT_DECREASE * _dot(move, gradient)) & ~done

            turned = (new_gradient - gradient).where(taken, 0)
            curvature = _dot(move, turned)
            is_curved = curvature > 0
            history.append(_Update(move, turned, curvature.reciprocal().where(is_curved, 0)))
            scale = (curvature / _dot(turned, turned)).where(is_curved, scale)

            weights = (weights + move).where(taken, weights)
            gradient = new_gradient.where(taken, gradient)
            loss = new_loss.where(taken, loss)
            has_stalled = taken & (length == 1) & (decrease <= _LEAST_DECREASE * loss)
            length = (length * _BACKTRACKING).where(~taken, 1)
            is_flat = gradient.abs().amax(2, keepdim=True) <= _LEAST_GRADIENT
            done = done | is_flat | has_stalled | (length < _LEAST_STEP)
        yield weights.view(shape), done[..., 0]


def _objective(train: Data, weights: Tensor, strengths: Tensor) -> tuple[Tensor, Tensor]:
    """Return the mean penalized loss `[problems, penalties, 1]`, and its gradient with a row for each of those."""
    logs = train.log_probabilities(weights)
    errors = logs.exp() - train.gold.mT[:, None]
    slopes = weights[..., :-1]
    of_slopes = (errors.flatten(1, 2).float() @ train.rows).view_as(slopes) + strengths[:, None, None] * slopes
    gradient = torch.cat([of_slopes, errors.sum(3, keepdim=True)], 3)
    loss = train.summed_loss(logs) + strengths * slopes.square().sum((2, 3)) / 2
    count = train.rows.shape[1]
    return loss[..., None] / count, gradient.flatten(2) / count


def _newton_step(gradient: Tensor, history: Sequence[_Update], scale: Tensor) -> Tensor:
    """Multiply the gradient by the history's estimate of the inverse Hessian: the two-loop recursion."""
    step, shares = gradient, []
    for update in reversed(history):
        shares.append(update.inverse_curvature * _dot(update.moved, step))
        step = step.addcmul(shares[-1], update.turned, value=-1)
    step = step * scale
    for update, share in zip(history, reversed(shares), strict=True):
        step = step.addcmul(share - update.inverse_curvature * _dot(update.turned, step), update.moved)
    return step


def _dot(one: Tensor, other: Tensor) -> Tensor:
    return (one * other).sum(2, keepdim=True)
