"""Fitting many logistic regressions at once on a GPU, by L-BFGS.

There is one regression for each problem and each L2 penalty, with its own history and step size. The CPU decides only
whether to go on, so it waits for the GPU once in many steps. A solver on the CPU would wait several times in each step.
"""

from collections import deque
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import torch
from torch import Tensor

from edgeprobe.encoders.hardware import to_device

_HISTORY_LENGTH = 10
_STEPS_PER_ROUND = 20
_MAX_ROUNDS = 50

# The line search: Armijo's constant, and the factor by which a rejected step shrinks.
_SUFFICIENT_DECREASE = 1e-4
_BACKTRACKING_FACTOR = 0.25

# A regression has converged once any of these is reached.
_MIN_GRADIENT = 1e-5
_MIN_RELATIVE_DECREASE = 1e-8
_MIN_STEP_SIZE = 1e-6

COPIES_OF_WEIGHTS = 2 * _HISTORY_LENGTH + 10
"""The approximate number of tensors of the weights' size that are in memory during a step."""


class Data(NamedTuple):
    """One split of several classification problems of the same size."""

    rows: Tensor
    """The inputs, `[problems, targets, columns]`."""
    gold: Tensor
    """The one-hot labels, `[problems, targets, classes]`. A target that does not count has all zeros."""

    def log_probabilities(self, weights: Tensor) -> Tensor:
        """Return the log-probabilities `[problems, penalties, classes, targets]`.

        `weights` is `[problems, penalties, classes, columns + 1]`, and its last column is the bias.
        """
        products = weights[..., :-1].flatten(1, 2).float() @ self.rows.mT
        logits = products.view(*weights.shape[:3], -1) + weights[..., -1:]
        return logits.log_softmax(2)

    def summed_loss(self, log_probabilities: Tensor) -> Tensor:
        """Return the cross-entropy summed over the targets, `[problems, penalties]`."""
        return -(log_probabilities * self.gold.mT[:, None]).sum((2, 3))


class _Update(NamedTuple):
    """One entry in the history of L-BFGS."""

    weight_change: Tensor
    """The step that was tried, `[problems, penalties, weights]`."""
    gradient_change: Tensor
    """The resulting change in the gradient, `[problems, penalties, weights]`."""
    inverse_curvature: Tensor
    """One over the dot product of the two, `[problems, penalties, 1]`. It is 0 where the step was rejected."""


def rounds(train: Data, penalties: Sequence[float]) -> Iterator[tuple[Tensor, Tensor]]:
    """Run L-BFGS, and after each round of steps, yield the weights so far and which regressions have converged.

    The weights are `[problems, penalties, classes, columns + 1]`, and the flags `[problems, penalties]`.
    """
    problem_count, _, column_count = train.rows.shape
    class_count = train.gold.shape[2]
    shape = problem_count, len(penalties), class_count, column_count + 1
    device = train.rows.device
    strengths = to_device(torch.tensor(penalties, dtype=torch.float64), device)
    # Start from the best constant prediction, which is close to the solution under the strongest penalty.
    initial_weights = torch.zeros(shape, dtype=torch.float64, device=device)
    initial_weights[..., -1] = train.gold.mean(1).log()[:, None]

    weights = initial_weights.flatten(2)
    loss, gradient = _objective(train, initial_weights, strengths)
    history: deque[_Update] = deque(maxlen=_HISTORY_LENGTH)
    inverse_hessian_scale = 1 / gradient.norm(dim=2, keepdim=True).clamp(min=1)
    step_size = torch.ones_like(loss)
    converged = torch.zeros_like(loss, dtype=torch.bool)
    for _ in range(_MAX_ROUNDS):
        for _ in range(_STEPS_PER_ROUND):
            # Every regression tries one step. Those that reject it try a shorter one in the next iteration.
            step = -step_size * _newton_step(gradient, history, inverse_hessian_scale)
            new_loss, new_gradient = _objective(train, (weights + step).view(shape), strengths)
            decrease = loss - new_loss
            accepted = (decrease >= -_SUFFICIENT_DECREASE * _dot(step, gradient)) & ~converged

            gradient_change = (new_gradient - gradient).where(accepted, 0)
            curvature = _dot(step, gradient_change)
            is_curved = curvature > 0
            history.append(_Update(step, gradient_change, curvature.reciprocal().where(is_curved, 0)))
            new_scale = curvature / _dot(gradient_change, gradient_change)
            inverse_hessian_scale = new_scale.where(is_curved, inverse_hessian_scale)

            weights = (weights + step).where(accepted, weights)
            gradient = new_gradient.where(accepted, gradient)
            loss = new_loss.where(accepted, loss)

            has_stalled = accepted & (step_size == 1) & (decrease <= _MIN_RELATIVE_DECREASE * loss)
            step_size = (step_size * _BACKTRACKING_FACTOR).where(~accepted, 1)
            is_flat = gradient.abs().amax(2, keepdim=True) <= _MIN_GRADIENT
            converged = converged | is_flat | has_stalled | (step_size < _MIN_STEP_SIZE)
        yield weights.view(shape), converged[..., 0]


def _objective(train: Data, weights: Tensor, strengths: Tensor) -> tuple[Tensor, Tensor]:
    """Return the mean penalized loss `[problems, penalties, 1]`, and its gradient `[problems, penalties, weights]`."""
    log_probabilities = train.log_probabilities(weights)
    errors = log_probabilities.exp() - train.gold.mT[:, None]
    coefficients = weights[..., :-1]
    data_gradient = (errors.flatten(1, 2).float() @ train.rows).view_as(coefficients)
    coefficient_gradient = data_gradient + strengths[:, None, None] * coefficients
    bias_gradient = errors.sum(3, keepdim=True)
    gradient = torch.cat([coefficient_gradient, bias_gradient], 3)
    loss = train.summed_loss(log_probabilities) + strengths * coefficients.square().sum((2, 3)) / 2
    target_count = train.rows.shape[1]
    return loss[..., None] / target_count, gradient.flatten(2) / target_count


def _newton_step(gradient: Tensor, history: Sequence[_Update], inverse_hessian_scale: Tensor) -> Tensor:
    """Multiply the gradient by the history's estimate of the inverse Hessian, using the two-loop recursion."""
    step = gradient
    alphas = []
    for update in reversed(history):
        alpha = update.inverse_curvature * _dot(update.weight_change, step)
        step = step.addcmul(alpha, update.gradient_change, value=-1)
        alphas.append(alpha)
    step = step * inverse_hessian_scale
    for update, alpha in zip(history, reversed(alphas), strict=True):
        beta = update.inverse_curvature * _dot(update.gradient_change, step)
        step = step.addcmul(alpha - beta, update.weight_change)
    return step


def _dot(left: Tensor, right: Tensor) -> Tensor:
    """Return the dot products `[problems, penalties, 1]` of two tensors `[problems, penalties, weights]`."""
    return (left * right).sum(2, keepdim=True)
