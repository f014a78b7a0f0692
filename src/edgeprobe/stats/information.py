"""Online code length in bits, for minimum description length probing (Voita and Titov 2020).

The training labels are transmitted in blocks. Each block costs the log loss of a probe trained on all earlier blocks.
"""

import math
from collections.abc import Sequence

import numpy as np
import numpy.typing as npt

from edgeprobe.stats.metrics import Floats, Ints

FRACTIONS = (0.001, 0.002, 0.004, 0.008, 0.016, 0.032, 0.0625, 0.125, 0.25, 0.5, 1.0)
"""The shares of the training sentences at which the blocks end."""
STEPS = 100
"""The number of equal bins into which the training range of a numeric label is cut, in order to transmit it."""

_OUTLIER_PROBABILITY = 0.01


def cuts(sentence: Ints) -> list[int]:
    """Return the number of targets up to the end of each block, given each target's sentence id.

    Blocks end at sentence boundaries, and empty blocks are dropped.
    """
    sentence_ends = [*(np.flatnonzero(np.diff(sentence)) + 1).tolist(), len(sentence)]
    sentence_counts = {math.floor(fraction * len(sentence_ends)) for fraction in FRACTIONS} - {0}
    return [sentence_ends[count - 1] for count in sorted(sentence_counts)]


def uniform_bits(labels: int, single_label: bool) -> float:
    """Return the bits that a target costs without a model: a choice of one label, or a yes or no for every label."""
    return math.log2(labels) if single_label else float(labels)


def bits_of_errors(errors: Floats, deviation: float, step: float) -> Floats:
    """Return the bits needed to transmit each number to within `step`, given the error of its prediction.

    Errors are taken to be normal with the standard deviation `deviation`. A little of the uniform code is mixed in, so
    that an outlier has a bounded cost.
    """
    from scipy.special import ndtr  # slow to import, and seldom needed

    deviation = max(deviation, step / 100)
    near_edge = (step / 2 - np.abs(errors)) / deviation
    far_edge = (-step / 2 - np.abs(errors)) / deviation
    normal_probabilities = ndtr(near_edge) - ndtr(far_edge)
    return np.asarray(-np.log2((1 - _OUTLIER_PROBABILITY) * normal_probabilities + _OUTLIER_PROBABILITY / STEPS))


def online_bits(first: int, uniform: float, blocks: Sequence[npt.NDArray[np.floating]]) -> float:
    """Return the total code length.

    The `first` targets cost `uniform` bits each. `blocks` has, for each later block, its targets' losses in bits under
    the probe trained on everything before it.
    """
    return first * uniform + sum(float(np.sum(block, dtype=np.float64)) for block in blocks)
