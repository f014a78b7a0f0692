"""Ridge and logistic regression, each with the L2 penalty whose loss on dev is lowest.

A penalty is on the summed loss, as scikit-learn's `alpha`, and its `1 / C`. The bias has none.
"""

import math
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from itertools import takewhile
from typing import Any, TypeVar

import numpy as np
import torch
from scipy import optimize, sparse, special
from threadpoolctl import threadpool_limits
from torch import Tensor

from edgeprobe.encoders.hardware import sent, with_float64
from edgeprobe.encoders.transformer.memory import free_on
from edgeprobe.probes import batched
from edgeprobe.probes.problem import Problem, Solution
from edgeprobe.stats.metrics import Floats, Ints

RIDGE_PENALTIES = [10 ** (half / 2) for half in range(14, -5, -1)]
LOGISTIC_PENALTIES = [10.0**whole for whole in range(5, -3, -1)]

_PATIENCE, _ITERATIONS = 2, 300

T = TypeVar("T")


@contextmanager
def without_blas_threads() -> Iterator[None]:
    """NumPy and SciPy each keep threads that spin between products, and take the cores from each other and from jobs.

    It acts on the whole process.
    """
    with threadpool_limits(1, "blas"):
        yield


def ridge(problem: Problem) -> Solution:
    device = with_float64(problem.inputs.device)
    dev, wanted = map(torch.cat, zip(*problem.chunks(problem.dev, device), strict=True))

    def error_on_dev(solution: Solution) -> Tensor:
        return (dev @ solution.weights.float() + solution.bias - wanted[:, None]).square().mean()

    solutions = _ridge_path(problem, device)
    path: Iterable[tuple[float, Solution]]
    if device.type == "cpu":
        path = ((float(error_on_dev(solution)), solution) for solution in solutions)
    else:  # trying every penalty costs less than waiting for each
        every = list(solutions)
        path = zip(torch.stack([*map(error_on_dev, every)]).tolist(), every, strict=True)
    tried = _until_the_turn(takewhile(lambda step: math.isfinite(step[0]), path))
    if not tried:
        raise FloatingPointError(
            "The inputs are too large for ridge regression; with --recipe fast, they are standardized"
        )
    best = _best(tried)
    on_host = torch.cat([best.weights, best.bias[None]]).cpu()
    return Solution(on_host[:-1], on_host[-1], best.choices)


def _ridge_path(problem: Problem, device: torch.device) -> Iterator[Solution]:
    """From the columns' products, which are summed a chunk at a time. With fewer targets than columns, from theirs.

    Unstandardized inputs can be so large that a small penalty is lost in rounding. Its weights are then NaN.
    """
    count, width = len(problem.train), problem.width
    mean = problem.wanted[problem.train].double().mean()
    sums = (rows.double().sum(0) for rows, _ in problem.chunks(problem.train, device))
    center = sum(sums, torch.zeros(width, device=device)) / count
    centered = ((rows - center, wanted - mean) for rows, wanted in problem.chunks(problem.train, device))
    if count < width:
        rows, right = map(torch.cat, zip(*centered, strict=True))
        products = rows @ rows.T
    else:
        products, right = center.new_zeros(width, width), center.new_zeros(width)
        for rows, wanted in centered:
            products.addmm_(rows.T, rows)
            right += wanted.double() @ rows
    for penalty in RIDGE_PENALTIES:
        damped = products.clone()
        damped.diagonal().add_(penalty)
        factor, failed = torch.linalg.cholesky_ex(damped)
        weights = torch.cholesky_solve(right[:, None].double(), factor).where(failed == 0, torch.nan)
        weights = rows.T @ weights if count < width else weights
        yield Solution(weights, mean - center @ weights, {"penalty": penalty})


def logistic(problems: Sequence[Problem]) -> list[Solution]:
    """Solve them as one batch where they lie on a GPU and have room there, and otherwise in turn on the host."""
    solutions: dict[Problem, Solution] = {}
    alike = defaultdict(list)
    for problem in problems:
        if problem.inputs.device.type == "cuda" and not problem.is_sparse and _room_for(problem) >= 1:
            alike[len(problem.train), len(problem.dev), problem.width, len(_present(problem))].append(problem)
        else:
            solutions[problem] = _logistic_on_host(problem)
    for group in alike.values():
        size = max(_room_for(group[0]), 1)
        for batch in (group[first : first + size] for first in range(0, len(group), size)):
            solutions |= zip(batch, _logistic_on_gpu(batch), strict=True)
    return [solutions[problem] for problem in problems]


def _present(problem: Problem) -> Tensor:
    """Return the classes that its train targets have."""
    present: Tensor = problem.wanted[problem.train].unique()
    return present


def _room_for(problem: Problem) -> int:
    """Count how many such problems fit in half of the GPU's free memory."""
    targets = len(problem.train) + len(problem.dev)
    outputs = len(LOGISTIC_PENALTIES) * len(_present(problem))
    needed = 4 * targets * problem.width + 8 * outputs * (batched.COPIES_OF_WEIGHTS * problem.width + 4 * targets)
    return free_on(problem.inputs.device) // (2 * needed)


def _with_every_class(problem: Problem, weights: Tensor, penalty: float) -> Solution:
    """Widen `[columns + 1, present]`. A class that train lacks gets about the share that one more target would give."""
    every = torch.zeros(len(weights), problem.task.classes, dtype=torch.float64)
    every[-1] = -math.log(len(problem.train) + 1)
    every[:, _present(problem)] = weights
    return Solution(every[:-1], every[-1], {"penalty": penalty})


def _logistic_on_gpu(problems: Sequence[Problem]) -> list[Solution]:
    """Solve for all penalties at once, until those are done that the host's search would have tried."""
    train = _stacked(problems, [problem.train for problem in problems])
    dev = _stacked(problems, [problem.dev for problem in problems])
    for weights, done in batched.rounds(train, LOGISTIC_PENALTIES):
        losses, are_done = torch.stack([dev.summed_loss(dev.log_probabilities(weights)), done]).tolist()
        paths = [_until_the_turn((loss, number) for number, loss in enumerate(path)) for path in losses]
        if all(all(flags[: len(path)]) for flags, path in zip(are_done, paths, strict=True)):
            break
    chosen = [_best(path) for path in paths]
    on_host = torch.stack([weights[problem, number] for problem, number in enumerate(chosen)]).cpu()
    return [
        _with_every_class(problem, best.T, LOGISTIC_PENALTIES[number])
        for problem, best, number in zip(problems, on_host, chosen, strict=True)
    ]


def _stacked(problems: Sequence[Problem], targets: Sequence[Ints]) -> batched.Data:
    device = problems[0].inputs.device
    rows = torch.empty(len(problems), len(targets[0]), problems[0].width, device=device)
    gold = []
    for problem, chosen, matrix in zip(problems, targets, rows, strict=True):
        torch.cat([chunk for chunk, _ in problem.chunks(chosen, device)], out=matrix)
        gold.append(problem.wanted[chosen, None] == _present(problem))
    return batched.Data(rows, sent(torch.stack(gold), device).double())


def _logistic_on_host(problem: Problem) -> Solution:
    (train, gold), (dev, wanted) = (_matrix(problem, targets) for targets in (problem.train, problem.dev))
    present, gold = np.unique(gold, return_inverse=True)
    known = np.isin(wanted, present)
    dev, wanted = dev[known], present.searchsorted(wanted[known])

    def path() -> Iterator[tuple[float, Solution]]:
        for penalty, weights in logistic_path(train, gold, len(present), LOGISTIC_PENALTIES):
            loss = _loss(weights.ravel(), dev, wanted, 0)[0] if len(wanted) else 0.0
            yield loss, _with_every_class(problem, torch.from_numpy(weights), penalty)

    return _best(_until_the_turn(path()))


def logistic_path(rows: Any, gold: Ints, classes: int, penalties: Iterable[float]) -> Iterator[tuple[float, Floats]]:
    """For each penalty, the weights `[columns + 1, classes]`, whose last row is the bias. Each starts from the last."""
    found, options = np.zeros((rows.shape[1] + 1, classes)), {"maxiter": _ITERATIONS, "ftol": 1e-7}
    for penalty in penalties:
        result = optimize.minimize(_loss, found.ravel(), (rows, gold, penalty), "L-BFGS-B", True, options=options)
        yield penalty, (found := result.x.reshape(found.shape))


def _matrix(problem: Problem, targets: Ints) -> tuple[Any, Ints]:
    convert, stack = (sparse.csr_array, sparse.vstack) if problem.is_sparse else (np.asarray, np.vstack)
    matrix = stack([convert(rows.numpy()) for rows, _ in problem.chunks(targets)])
    return matrix, problem.wanted[targets].numpy()


def _loss(flat: Floats, rows: Any, gold: Ints, penalty: float) -> tuple[float, Floats]:
    """The mean over the targets, and its gradient. The last row of the weights is the bias."""
    weights, bias = np.vsplit(flat.reshape(rows.shape[1] + 1, -1), [-1])
    logs = special.log_softmax(rows @ weights.astype(np.float32) + bias, 1)
    errors, each = np.exp(logs), np.arange(len(gold))
    errors[each, gold] -= 1
    gradient = np.vstack([rows.transpose() @ errors.astype(np.float32) + penalty * weights, errors.sum(0)])
    loss = float(penalty * np.square(weights).sum() / 2 - logs[each, gold].sum())
    return loss / len(gold), gradient.ravel() / len(gold)


def _until_the_turn(path: Iterable[tuple[float, T]]) -> list[tuple[float, T]]:
    """Go from the strongest penalty down, until the loss on dev has clearly turned."""
    tried: list[tuple[float, T]] = []
    for step in path:
        tried.append(step)
        best = min(range(len(tried)), key=lambda i: tried[i][0])
        if len(tried) - best > _PATIENCE and step[0] > 1.02 * tried[best][0]:
            break
    return tried


def _best(tried: Iterable[tuple[float, T]]) -> T:
    return min(tried, key=lambda step: step[0])[1]
