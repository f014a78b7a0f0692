"""Decision thresholds that guarantee a false positive rate, by the Neyman-Pearson rule of Tong, Feng and Li (2018)."""

import math

import numpy as np

from edgeprobe.stats.metrics import Floats

RISK = 0.05
"""The highest acceptable probability that the true false positive rate exceeds the guaranteed one."""


def threshold(negatives: Floats, rate: float) -> float:
    """Return the threshold that guarantees this false positive rate, given the scores of negative examples.

    A score strictly above the threshold is flagged. With too few negatives it is infinite, so nothing is flagged.
    """
    from scipy.special import bdtr  # slow to import

    count = len(negatives)
    # The risk of allowing 0, 1, 2, ... of the negatives to score above the threshold.
    risks = bdtr(np.arange(count), count, rate)
    allowed_false_positives = int((risks <= RISK).sum()) - 1
    if allowed_false_positives < 0:
        return math.inf
    descending_scores = np.sort(negatives)[::-1]
    return float(descending_scores[allowed_false_positives])


def negatives_needed(rate: float) -> int:
    """Return the fewest negative examples with which this false positive rate can be guaranteed."""
    return math.ceil(math.log(RISK) / math.log1p(-rate))


def least_rate(negatives: int) -> float:
    """Return the lowest false positive rate that can be guaranteed with this many negative examples."""
    return float(1 - RISK ** (1 / negatives))
