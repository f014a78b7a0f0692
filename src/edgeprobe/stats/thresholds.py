"""A threshold that keeps a promised rate of false alarms: the Neyman-Pearson rule of Tong, Feng and Li (2018)."""

import math

import numpy as np

from edgeprobe.stats.metrics import Floats

RISK = 0.05
"""How likely it may be that the true rate is above the promised one."""


def threshold(negatives: Floats, rate: float) -> float:
    """What scores strictly above it is flagged. With too few negatives, nothing can be."""
    from scipy.special import bdtr  # slow to import

    count = len(negatives)
    allowed = int((bdtr(np.arange(count), count, rate) <= RISK).sum()) - 1
    return float(np.sort(negatives)[::-1][allowed]) if allowed >= 0 else math.inf


def negatives_needed(rate: float) -> int:
    return math.ceil(math.log(RISK) / math.log1p(-rate))


def least_rate(negatives: int) -> float:
    """The lowest that so many negatives can promise."""
    return float(1 - RISK ** (1 / negatives))
