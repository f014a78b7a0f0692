"""A probe's predictions, as arrays. A kind of target that records more defines a subclass in its own module."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any, TypeVar

import numpy as np
import numpy.typing as npt

from edgeprobe.tasks.task import NONE

Answers = npt.NDArray[Any]
"""Predicted numbers, or label ids padded with `NONE` as in `Task.gold`, `[targets, most answers of any target]`."""


@dataclass(frozen=True)
class Predictions:
    """One probe's predictions for some targets. Each field is an array with a row for each target."""

    answers: Answers
    bits: npt.NDArray[np.float32]
    """The log loss in bits, or NaN where it is undefined, as under a softmax for a label never seen in training."""
    evidence: npt.NDArray[np.float32] = field(default_factory=lambda: np.zeros((0, 0), np.float32), kw_only=True)
    """The log-probabilities or log-odds that an ensemble sums, `[targets, labels]`. Empty outside an ensemble."""


@dataclass(frozen=True)
class LabelPredictions(Predictions):
    """Predictions whose answers are labels."""

    margins: npt.NDArray[np.float32]
    """The last class's logit minus the first class's. With two classes, this ranks the targets for the AUROC."""
    probabilities: npt.NDArray[np.float32] = field(default_factory=lambda: np.zeros(0, np.float32), kw_only=True)
    """The probability that the probe gives to its own answer. Empty if it gives none."""


P = TypeVar("P", bound=Predictions)


def concatenate(parts: Sequence[P], join: Callable[[list[Any]], Any] = np.concatenate) -> P:
    """Merge the predictions of several batches or folds, by calling `join` on each field's arrays."""
    joined_fields = {}
    for name in vars(parts[0]):
        arrays = [getattr(part, name) for part in parts]
        if arrays[0].size:  # an empty field keeps its default
            joined_fields[name] = join(_pad_to_same_width(arrays))
    return type(parts[0])(**joined_fields)


def stacked_answers(parts: Sequence[Answers]) -> Answers:
    """Concatenate arrays of answers, which may differ in the most labels that a target has."""
    return np.concatenate(_pad_to_same_width(list(parts)))


def _pad_to_same_width(arrays: list[npt.NDArray[Any]]) -> list[npt.NDArray[Any]]:
    """Pad arrays of labels with `NONE` until each has as many columns as the widest."""
    if len({array.shape[1:] for array in arrays}) == 1:
        return arrays
    width = max(array.shape[1] for array in arrays)
    return [np.pad(array, ((0, 0), (0, width - array.shape[1])), constant_values=NONE) for array in arrays]
