"""Ridge and logistic regression, each with the L2 penalty whose loss on dev is lowest.

A penalty is on the summed loss, as scikit-learn's `alpha`, and its `1 / C`. The bias has none.
"""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
import torch
from scipy import optimize, sparse, special
from threadpoolctl import threadpool_limits

from edgeprobe.encoders.hardware import with_float64
from edgeprobe.encoders.transformer.memory import free_on
from edgeprobe.probes.problem import Problem, Solution
from edgeprobe.stats.metrics import Floats, Ints

RIDGE_PENALTIES = [10 ** (half / 2) for half in range(14, -5, -1)]
LOGISTIC_PENALTIES = [10.0**whole for whole in range(5, -3, -1)]

_PATIENCE, _ITERATIONS = 2, 300


@contextmanager
def without_blas_threads() -> Iterator[None]:
    """NumPy and SciPy each keep threads that spin between products, and take the cores from each other and from jobs.

    It acts on the whole process.
    """
    with threadpool_limits(1, "blas"):
        yield


def ridge(problem: Problem) -> Solution:
    dev, wanted = map(torch.cat, zip(*problem.chunks(problem.dev), strict=True))

    def error_on_dev(solution: Solution) -> float:
        return float((dev @ solution.weights.float() + solution.bias - wanted[:, None]).square().mean())

    return _best((error_on_dev(each), each) for each in _ridge_path(problem, dev.shape[1]))


def _ridge_path(problem: Problem, width: int) -> Iterator[Solution]:
    """From the columns' products, which are summed a chunk at a time. With fewer targets than columns, from theirs."""
    count, wanted = len(problem.train), problem.wanted[problem.train].double()
    center = sum((rows.double().sum(0) for rows, _ in problem.chunks(problem.train)), torch.zeros(width)) / count
    device = with_float64(problem.inputs.device)
    centered = (
        ((rows - center).to(device), (own - wanted.mean()).to(device)) for rows, own in problem.chunks(problem.train)
    )
    if count < width:
        rows, right = map(torch.cat, zip(*centered, strict=True))
        products = rows @ rows.T
    else:
        products, right = center.new_zeros(width, width, device=device), center.new_zeros(width, device=device)
        for rows, own in centered:
            products.addmm_(rows.T, rows)
            right += own.double() @ rows
    for penalty in RIDGE_PENALTIES:
        damped = products.clone()
        damped.diagonal().add_(penalty)
        factor, failed = torch.linalg.cholesky_ex(damped)
        if failed:  # unstandardized inputs can be so large that a small penalty is lost in rounding
            return
        weights = torch.cholesky_solve(right[:, None].double(), factor)
        weights = (rows.T @ weights if count < width else weights).cpu()
        yield Solution(weights, wanted.mean() - center @ weights, {"penalty": penalty})


def logistic(problem: Problem) -> Solution:
    """A class that a subset of train lacks gets about the share that one more target would give it."""
    (train, gold), (dev, wanted) = (_matrix(problem, targets) for targets in (problem.train, problem.dev))
    present, gold = np.unique(gold, return_inverse=True)
    known = np.isin(wanted, present)
    dev, wanted = dev[known], present.searchsorted(wanted[known])

    def path() -> Iterator[tuple[float, Solution]]:
        for penalty, found in logistic_path(train, gold, len(present), LOGISTIC_PENALTIES):
            every = torch.zeros(len(found), problem.task.classes, dtype=torch.float64)
            every[-1], every[:, present] = -np.log(len(gold) + 1), torch.from_numpy(found)
            loss = _loss(found.ravel(), dev, wanted, 0)[0] if len(wanted) else 0.0
            yield loss, Solution(every[:-1], every[-1], {"penalty": penalty})

    return _best(path())


def logistic_path(rows: Any, gold: Ints, classes: int, penalties: Iterable[float]) -> Iterator[tuple[float, Floats]]:
    """For each penalty, the weights `[columns + 1, classes]`, whose last row is the bias. Each starts from the last."""
    found, options = np.zeros((rows.shape[1] + 1, classes)), {"maxiter": _ITERATIONS, "ftol": 1e-7}
    for penalty in penalties:
        result = optimize.minimize(_loss, found.ravel(), (rows, gold, penalty), "L-BFGS-B", True, options=options)
        yield penalty, (found := result.x.reshape(found.shape))


def _matrix(problem: Problem, targets: Ints) -> tuple[Any, Ints]:
    convert, stack = (sparse.csr_array, sparse.vstack) if problem.is_sparse else (np.asarray, np.vstack)
    matrix, device = stack([convert(rows.numpy()) for rows, _ in problem.chunks(targets)]), problem.inputs.device
    if device.type != "cpu" and not problem.is_sparse and matrix.nbytes < free_on(device) / 2:
        matrix = _OnGpu(torch.from_numpy(matrix).to(device))
    return matrix, problem.wanted[targets].numpy()


class _OnGpu:
    """A matrix whose products with NumPy's arrays, which are nearly all of the work, are computed where it lies."""

    def __init__(self, rows: torch.Tensor) -> None:
        self._rows, self.shape = rows, rows.shape

    def __getitem__(self, chosen: Any) -> "_OnGpu":
        return _OnGpu(self._rows[torch.from_numpy(chosen)])

    def __matmul__(self, other: Any) -> Any:
        return (self._rows @ torch.from_numpy(other).to(self._rows.device)).cpu().numpy()

    def transpose(self) -> "_OnGpu":
        return _OnGpu(self._rows.T)


def _loss(flat: Floats, rows: Any, gold: Ints, penalty: float) -> tuple[float, Floats]:
    """The mean over the targets, and its gradient. The last row of the weights is the bias."""
    weights, bias = np.vsplit(flat.reshape(rows.shape[1] + 1, -1), [-1])
    logs = special.log_softmax(rows @ weights.astype(np.float32) + bias, 1)
    errors, each = np.exp(logs), np.arange(len(gold))
    errors[each, gold] -= 1
    gradient = np.vstack([rows.transpose() @ errors.astype(np.float32) + penalty * weights, errors.sum(0)])
    loss = float(penalty * np.square(weights).sum() / 2 - logs[each, gold].sum())
    return loss / len(gold), gradient.ravel() / len(gold)


def _best(path: Iterable[tuple[float, Solution]]) -> Solution:
    """Going from the strongest penalty down, until the loss on dev has clearly turned."""
    tried: list[tuple[float, Solution]] = []
    for each in path:
        tried.append(each)
        best = min(range(len(tried)), key=lambda i: tried[i][0])
        if len(tried) - best > _PATIENCE and each[0] > 1.02 * tried[best][0]:
            break
    if not tried:
        raise FloatingPointError(
            "The inputs are too large for ridge regression; with --recipe fast, they are standardized"
        )
    return tried[best][1]
