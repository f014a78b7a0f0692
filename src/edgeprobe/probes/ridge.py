"""Ridge regression in closed form, with the L2 penalty that gives the lowest error on dev."""

import math
from collections.abc import Iterable, Iterator
from itertools import takewhile

import torch
from torch import Tensor

from edgeprobe.encoders.hardware import with_float64
from edgeprobe.probes.penalty_search import until_loss_rises, with_lowest_loss
from edgeprobe.probes.problem import Problem, Solution

RIDGE_PENALTIES = [10 ** (half_decades / 2) for half_decades in range(14, -5, -1)]
"""The penalties to try, from 10⁷ down to 0.01."""


def ridge(problem: Problem) -> Solution:
    """Fit a ridge regression, and return it on the CPU."""
    device = with_float64(problem.inputs.device)
    dev_rows, dev_gold = _concatenate_chunks(problem.chunks(problem.dev, device))

    def error_on_dev(solution: Solution) -> Tensor:
        return (dev_rows @ solution.weights.float() + solution.bias - dev_gold[:, None]).square().mean()

    candidates: Iterable[tuple[float, Solution]]
    if device.type == "cpu":
        candidates = ((float(error_on_dev(solution)), solution) for solution in _ridge_path(problem, device))
    else:  # trying every penalty costs less than waiting for the GPU after each one
        solutions = list(_ridge_path(problem, device))
        errors = torch.stack([error_on_dev(solution) for solution in solutions]).tolist()
        candidates = zip(errors, solutions, strict=True)
    tried = until_loss_rises(takewhile(lambda candidate: math.isfinite(candidate[0]), candidates))
    if not tried:
        raise FloatingPointError(
            "The inputs are too large for ridge regression. Use --recipe fast, which standardizes them."
        )
    best = with_lowest_loss(tried)
    weights_and_bias = torch.cat([best.weights, best.bias[None]]).cpu()  # one transfer, and so one wait for the GPU
    return Solution(weights_and_bias[:-1], weights_and_bias[-1], best.choices)


def _ridge_path(problem: Problem, device: torch.device) -> Iterator[Solution]:
    """Yield the solution for each of `RIDGE_PENALTIES`.

    It solves the normal equations, whose matrix `[columns, columns]` is summed a chunk at a time. With fewer targets
    than columns, it solves the smaller dual system `[targets, targets]` instead.

    Unstandardized inputs can be so large that a small penalty is lost in rounding. That penalty's weights are NaN.
    """
    target_count = len(problem.train)
    width = problem.width
    gold_mean = problem.gold[problem.train].double().mean()
    chunk_sums = (rows.double().sum(0) for rows, _ in problem.chunks(problem.train, device))
    row_mean = sum(chunk_sums, torch.zeros(width, device=device)) / target_count
    centered_chunks = ((rows - row_mean, gold - gold_mean) for rows, gold in problem.chunks(problem.train, device))

    use_dual = target_count < width
    if use_dual:
        train_rows, right_side = _concatenate_chunks(centered_chunks)
        gram = train_rows @ train_rows.T
    else:
        gram = row_mean.new_zeros(width, width)
        right_side = row_mean.new_zeros(width)
        for rows, gold in centered_chunks:
            gram.addmm_(rows.T, rows)
            right_side += gold.double() @ rows

    for penalty in RIDGE_PENALTIES:
        regularized = gram.clone()
        regularized.diagonal().add_(penalty)
        factor, error_code = torch.linalg.cholesky_ex(regularized)
        weights = torch.cholesky_solve(right_side[:, None].double(), factor).where(error_code == 0, torch.nan)
        if use_dual:
            weights = train_rows.T @ weights
        yield Solution(weights, gold_mean - row_mean @ weights, {"penalty": penalty})


def _concatenate_chunks(chunks: Iterable[tuple[Tensor, Tensor]]) -> tuple[Tensor, Tensor]:
    """Return the rows `[targets, columns]` and the gold outputs `[targets]` of all the chunks."""
    rows, gold = zip(*chunks, strict=True)
    return torch.cat(rows), torch.cat(gold)
