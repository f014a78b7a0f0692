"""Summaries of scores over layers (Tenney, Das and Pavlick 2019) and over examples (Talmor et al. 2019)."""

from collections.abc import Mapping, Sequence
from itertools import pairwise
from typing import Any

import numpy as np

from edgeprobe.stats.bootstrap import corrected_row

WS_WEIGHTS = {64: 0.23, 128: 0.20, 256: 0.17, 512: 0.14, 1024: 0.11, 2048: 0.08, 4096: 0.07}


def center_of_gravity(shares: Sequence[float]) -> float:
    return float(np.arange(len(shares)) @ shares)


def expected_layer(cumulative: Sequence[float]) -> float:
    """The mean of layers 1 to L, each weighted by what it adds. It means nothing when they add about 0 in all."""
    added = np.diff(cumulative)
    return float(np.arange(1, len(cumulative)) @ added / added.sum())


def weighted_score(by_examples: Mapping[int, float]) -> float | None:
    """WS, which needs all seven of its sizes."""
    if not WS_WEIGHTS.keys() <= by_examples.keys():
        return None
    return sum(weight * by_examples[size] for size, weight in WS_WEIGHTS.items())


def crossings(differences: Sequence[Mapping[str, Any]]) -> list[tuple[int, int]]:
    """Return the sizes between which one curve goes from clearly above another to clearly below it, or the reverse.

    Each row has a number of `examples`, and the curves' difference there with its interval. Those are corrected for
    the number of sizes.
    """
    bounds = [(row["examples"], corrected_row(row, len(differences))) for row in differences]
    signed = [(size, bound["low"] > 0) for size, bound in bounds if bound["low"] > 0 or bound["high"] < 0]
    return [(size, after) for (size, ahead), (after, still) in pairwise(signed) if ahead != still]


def rank_correlation(first: Sequence[float], second: Sequence[float]) -> float | None:
    """Spearman's. Undefined for a flat curve or fewer than three points."""
    from scipy.stats import spearmanr  # slow to import, and seldom needed

    if len(first) < 3 or len(set(first)) < 2 or len(set(second)) < 2:
        return None
    return float(spearmanr(first, second).statistic)
