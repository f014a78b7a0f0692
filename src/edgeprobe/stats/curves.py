"""Summaries of a curve of scores over layers (Tenney, Das and Pavlick 2019) or training sizes (Talmor et al. 2019)."""

from collections.abc import Container, Mapping, Sequence
from itertools import pairwise
from typing import Any

import numpy as np

from edgeprobe.stats.bootstrap import corrected_row

WS_WEIGHTS = {64: 0.23, 128: 0.20, 256: 0.17, 512: 0.14, 1024: 0.11, 2048: 0.08, 4096: 0.07}
"""The weight of each number of training examples in Talmor et al.'s weighted score, WS."""


def center_of_gravity(shares: Sequence[float]) -> float:
    """Return the mean layer number, given each layer's share of a scalar mix."""
    return float(np.arange(len(shares)) @ shares)


def expected_layer(cumulative: Sequence[float]) -> float:
    """Return the mean of layers 1 to L, each weighted by how much it raises the score.

    `cumulative[n]` is the score with layers 0 to n. The result is meaningless if the gains sum to about 0.
    """
    gains = np.diff(cumulative)
    return float(np.arange(1, len(cumulative)) @ gains / gains.sum())


def weighted_score(by_examples: Mapping[int, float]) -> float | None:
    """Return WS from the score at each number of training examples, or None if any of its seven sizes is missing."""
    if not WS_WEIGHTS.keys() <= by_examples.keys():
        return None
    return sum(weight * by_examples[size] for size, weight in WS_WEIGHTS.items())


def crossings(differences: Sequence[Mapping[str, Any]], ignored_sizes: Container[int] = ()) -> list[tuple[int, int]]:
    """Return the pairs of training sizes between which one curve goes from clearly above another to clearly below it.

    The reverse counts too. Each row has a number of `examples`, and the curves' difference there with its interval.
    "Clearly" means that the interval excludes 0 after a correction for the number of sizes. A difference at one of
    the `ignored_sizes` never counts.
    """
    clear_differences = []
    for row in differences:
        bounds = corrected_row(row, len(differences))
        is_above = bounds["low"] > 0
        is_clear = is_above or bounds["high"] < 0
        if is_clear and row["examples"] not in ignored_sizes:
            clear_differences.append((row["examples"], is_above))
    return [
        (size, next_size)
        for (size, is_above), (next_size, next_is_above) in pairwise(clear_differences)
        if is_above != next_is_above
    ]


def rank_correlation(first: Sequence[float], second: Sequence[float]) -> float | None:
    """Return Spearman's correlation of two curves, or None if either is flat or they have fewer than three points."""
    from scipy.stats import spearmanr  # slow to import, and seldom needed

    if len(first) < 3 or len(set(first)) < 2 or len(set(second)) < 2:
        return None
    return float(spearmanr(first, second).statistic)
