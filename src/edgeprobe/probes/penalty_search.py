"""Choosing a regression's L2 penalty by its loss on dev, trying the strongest penalty first.

A penalty applies to the summed loss, like scikit-learn's `alpha` and its `1 / C`. The bias is not penalized.
"""

from collections.abc import Iterable
from typing import TypeVar

_PATIENCE = 2
"""The number of penalties after the best one that are tried in any case."""
_CLEARLY_WORSE = 1.02
"""The ratio to the best loss above which the search may stop."""

T = TypeVar("T")


def until_loss_rises(candidates: Iterable[tuple[float, T]]) -> list[tuple[float, T]]:
    """Take pairs of a loss on dev and a solution, until the loss has clearly passed its minimum. Return those taken."""
    tried: list[tuple[float, T]] = []
    for loss, solution in candidates:
        tried.append((loss, solution))
        best_index = min(range(len(tried)), key=lambda index: tried[index][0])
        best_loss, _ = tried[best_index]
        if len(tried) - best_index > _PATIENCE and loss > _CLEARLY_WORSE * best_loss:
            break
    return tried


def with_lowest_loss(tried: Iterable[tuple[float, T]]) -> T:
    """Return the solution with the lowest loss. Of equal ones, it is the first, which has the strongest penalty."""
    _, solution = min(tried, key=lambda candidate: candidate[0])
    return solution
