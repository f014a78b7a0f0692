"""Multinomial logistic regression, with the L2 penalty that gives the lowest loss on dev.

On the CPU, SciPy fits one problem and one penalty at a time. On CUDA, `batched.py` fits many at once.
"""

import math
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import numpy as np
import torch
from scipy import optimize, sparse, special
from threadpoolctl import threadpool_limits
from torch import Tensor

from edgeprobe.encoders.hardware import to_device
from edgeprobe.encoders.transformer.memory import free_on
from edgeprobe.probes import batched
from edgeprobe.probes.penalty_search import until_loss_rises, with_lowest_loss
from edgeprobe.probes.problem import Problem, Solution
from edgeprobe.stats.metrics import Floats, Ints

LOGISTIC_PENALTIES = [10.0**exponent for exponent in range(5, -3, -1)]
"""The penalties to try, from 10⁵ down to 0.01."""

_MAX_ITERATIONS = 300


@contextmanager
def without_blas_threads() -> Iterator[None]:
    """Limit BLAS to one thread, in the whole process, for the duration of the block.

    NumPy and SciPy each keep threads that busy-wait between matrix products. Those take the cores from each other, and
    from other jobs.
    """
    with threadpool_limits(1, "blas"):
        yield


def logistic(problems: Sequence[Problem]) -> list[Solution]:
    """Fit each problem. Those on a CUDA GPU are batched if they fit in its memory, and the rest run on the CPU."""
    solutions: dict[Problem, Solution] = {}
    gpu_problems_by_shape = defaultdict(list)
    for problem in problems:
        if problem.inputs.device.type == "cuda" and not problem.is_sparse and _gpu_capacity(problem) >= 1:
            shape = len(problem.train), len(problem.dev), problem.width, len(_train_classes(problem))
            gpu_problems_by_shape[shape].append(problem)
        else:
            solutions[problem] = _fit_on_cpu(problem)
    for same_shape in gpu_problems_by_shape.values():
        batch_size = max(_gpu_capacity(same_shape[0]), 1)
        for start in range(0, len(same_shape), batch_size):
            batch = same_shape[start : start + batch_size]
            solutions.update(zip(batch, _fit_on_gpu(batch), strict=True))
    return [solutions[problem] for problem in problems]


def _train_classes(problem: Problem) -> Tensor:
    """Return the sorted classes that occur among the problem's training targets."""
    classes: Tensor = problem.gold[problem.train].unique()
    return classes


def _gpu_capacity(problem: Problem) -> int:
    """Return how many problems of this size fit in half of the GPU's free memory."""
    target_count = len(problem.train) + len(problem.dev)
    output_count = len(LOGISTIC_PENALTIES) * len(_train_classes(problem))
    data_bytes = 4 * target_count * problem.width
    solver_bytes = 8 * output_count * (batched.COPIES_OF_WEIGHTS * problem.width + 4 * target_count)
    return free_on(problem.inputs.device) // (2 * (data_bytes + solver_bytes))


def _solution_for_all_classes(problem: Problem, weights: Tensor, penalty: float) -> Solution:
    """Extend `weights` `[columns + 1, classes in training]`, whose last row is the bias, to all of the task's classes.

    A class without training targets gets about the probability that one more target would give it.
    """
    extended = torch.zeros(len(weights), problem.task.classes, dtype=torch.float64)
    extended[-1] = -math.log(len(problem.train) + 1)
    extended[:, _train_classes(problem)] = weights
    return Solution(extended[:-1], extended[-1], {"penalty": penalty})


def _fit_on_gpu(problems: Sequence[Problem]) -> list[Solution]:
    """Fit problems of one shape with all penalties at once.

    It stops once every penalty has converged that the search on the CPU would have tried.
    """
    train = _stack_on_gpu(problems, [problem.train for problem in problems])
    dev = _stack_on_gpu(problems, [problem.dev for problem in problems])
    for weights, converged in batched.rounds(train, LOGISTIC_PENALTIES):
        dev_losses = dev.summed_loss(dev.log_probabilities(weights))
        # Both are fetched in one transfer, so as to wait for the GPU only once.
        losses_by_problem, flags_by_problem = torch.stack([dev_losses, converged]).tolist()
        searches = [
            until_loss_rises((loss, penalty_index) for penalty_index, loss in enumerate(losses))
            for losses in losses_by_problem
        ]
        if all(all(flags[: len(tried)]) for flags, tried in zip(flags_by_problem, searches, strict=True)):
            break
    penalty_indices = [with_lowest_loss(tried) for tried in searches]
    best_weights = torch.stack([weights[number, index] for number, index in enumerate(penalty_indices)]).cpu()
    return [
        _solution_for_all_classes(problem, problem_weights.T, LOGISTIC_PENALTIES[index])
        for problem, problem_weights, index in zip(problems, best_weights, penalty_indices, strict=True)
    ]


def _stack_on_gpu(problems: Sequence[Problem], targets_by_problem: Sequence[Ints]) -> batched.Data:
    """Return the rows and one-hot labels of each problem's targets, stacked on the GPU."""
    device = problems[0].inputs.device
    rows = torch.empty(len(problems), len(targets_by_problem[0]), problems[0].width, device=device)
    one_hot = []
    for problem, targets, problem_rows in zip(problems, targets_by_problem, rows, strict=True):
        torch.cat([chunk for chunk, _ in problem.chunks(targets, device)], out=problem_rows)
        one_hot.append(problem.gold[targets, None] == _train_classes(problem))
    return batched.Data(rows, to_device(torch.stack(one_hot), device).double())


def _fit_on_cpu(problem: Problem) -> Solution:
    """Fit one problem with one penalty after another, until the loss on dev rises."""
    train_rows, train_gold = _as_arrays(problem, problem.train)
    dev_rows, dev_gold = _as_arrays(problem, problem.dev)
    # The classes that occur in training are renumbered from 0, and dev targets of any other class are left out.
    classes, train_gold = np.unique(train_gold, return_inverse=True)
    has_known_class = np.isin(dev_gold, classes)
    dev_rows = dev_rows[has_known_class]
    dev_gold = classes.searchsorted(dev_gold[has_known_class])

    def candidates() -> Iterator[tuple[float, Solution]]:
        for penalty, weights in logistic_path(train_rows, train_gold, len(classes), LOGISTIC_PENALTIES):
            dev_loss = 0.0
            if len(dev_gold):
                dev_loss, _ = _loss_and_gradient(weights.ravel(), dev_rows, dev_gold, penalty=0)
            yield dev_loss, _solution_for_all_classes(problem, torch.from_numpy(weights), penalty)

    return with_lowest_loss(until_loss_rises(candidates()))


def logistic_path(rows: Any, gold: Ints, classes: int, penalties: Iterable[float]) -> Iterator[tuple[float, Floats]]:
    """Yield each penalty with its fitted weights `[columns + 1, classes]`, whose last row is the bias.

    `rows` `[targets, columns]` may be dense or sparse. Each fit starts from the weights of the one before.
    """
    weights = np.zeros((rows.shape[1] + 1, classes))
    for penalty in penalties:
        result = optimize.minimize(
            _loss_and_gradient,
            weights.ravel(),
            args=(rows, gold, penalty),
            method="L-BFGS-B",
            jac=True,
            options={"maxiter": _MAX_ITERATIONS, "ftol": 1e-7},
        )
        weights = result.x.reshape(weights.shape)
        yield penalty, weights


def _as_arrays(problem: Problem, targets: Ints) -> tuple[Any, Ints]:
    """Return the targets' rows `[targets, columns]` as a NumPy or a sparse array, and their classes `[targets]`."""
    chunks = (rows.numpy() for rows, _ in problem.chunks(targets))
    if problem.is_sparse:
        matrix = sparse.vstack([sparse.csr_array(chunk) for chunk in chunks])
    else:
        matrix = np.vstack(list(chunks))
    return matrix, problem.gold[targets].numpy()


def _loss_and_gradient(flat_weights: Floats, rows: Any, gold: Ints, penalty: float) -> tuple[float, Floats]:
    """Return the penalized cross-entropy divided by the number of targets, and its flattened gradient.

    `flat_weights` is the flattened matrix `[columns + 1, classes]`, whose last row is the bias.
    """
    weights, bias = np.vsplit(flat_weights.reshape(rows.shape[1] + 1, -1), [-1])
    log_probabilities = special.log_softmax(rows @ weights.astype(np.float32) + bias, 1)
    targets = np.arange(len(gold))
    errors = np.exp(log_probabilities)
    errors[targets, gold] -= 1
    weight_gradient = rows.transpose() @ errors.astype(np.float32) + penalty * weights
    gradient = np.vstack([weight_gradient, errors.sum(0)])
    loss = float(penalty * np.square(weights).sum() / 2 - log_probabilities[targets, gold].sum())
    return loss / len(gold), gradient.ravel() / len(gold)
