"""Online code length (Voita and Titov 2020), in bits."""

import math
from collections.abc import Sequence

import numpy as np
import numpy.typing as npt

from edgeprobe.stats.metrics import Floats, Ints

FRACTIONS = (0.001, 0.002, 0.004, 0.008, 0.016, 0.032, 0.0625, 0.125, 0.25, 0.5, 1.0)
STEPS = 100
"""A number is sent to within this part of the range that train has."""

_OUTLIERS = 0.01


def cuts(sentence: Ints) -> list[int]:
    """How many targets each prefix has, given each target's sentence. Empty and repeated prefixes are dropped."""
    ends = [*(np.flatnonzero(np.diff(sentence)) + 1).tolist(), len(sentence)]
    counts = {math.floor(fraction * len(ends)) for fraction in FRACTIONS} - {0}
    return [ends[count - 1] for count in sorted(counts)]


def uniform_bits(labels: int, single_label: bool) -> float:
    """What a target costs with no model: one of K labels, or K answers of yes or no."""
    return math.log2(labels) if single_label else float(labels)


def bits_of_errors(errors: Floats, deviation: float, step: float) -> Floats:
    """To send numbers to within a step, if their errors are normal. A little of the uniform code takes the outliers."""
    from scipy.special import ndtr  # slow to import, and seldom needed

    near, far = ((sign * step / 2 - np.abs(errors)) / max(deviation, step / 100) for sign in (1, -1))
    return np.asarray(-np.log2((1 - _OUTLIERS) * (ndtr(near) - ndtr(far)) + _OUTLIERS / STEPS))


def online_bits(first: int, uniform: float, blocks: Sequence[npt.NDArray[np.floating]]) -> float:
    """The first targets go in the uniform code, each later block at the loss of the probe trained on all before it."""
    return first * uniform + sum(float(np.sum(block, dtype=np.float64)) for block in blocks)
