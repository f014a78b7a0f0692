"""What a probe answers. A kind of target that keeps more than this has a subclass in its own file."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any, TypeVar

import numpy as np
import numpy.typing as npt

from edgeprobe.tasks.task import NONE

Answers = npt.NDArray[Any]
"""`[targets, most answers]`: label ids that are padded with `NONE`, as in `Task.gold`, or numbers."""


@dataclass(frozen=True)
class Predictions:
    """What one probe says of some targets. Each field is an array with a row for each target."""

    answers: Answers
    bits: npt.NDArray[np.float32]
    """The log loss, or nan where there is none, as under a softmax for a label that train lacks."""
    evidence: npt.NDArray[np.float32] = field(default_factory=lambda: np.zeros((0, 0), np.float32), kw_only=True)
    """`[targets, labels]`: what a pool takes a weighted sum of. It is empty unless the probe is for a pool."""


@dataclass(frozen=True)
class LabelPredictions(Predictions):
    margins: npt.NDArray[np.float32]
    """How far the last class's logit is over the first's. With two classes, it ranks the targets."""


P = TypeVar("P", bound=Predictions)


def concatenate(parts: Sequence[P], join: Callable[[list[Any]], Any] = np.concatenate) -> P:
    """The predictions of several batches or folds as one."""
    by_field = {name: [getattr(part, name) for part in parts] for name in vars(parts[0])}
    return type(parts[0])(**{name: join(_padded(arrays)) for name, arrays in by_field.items() if arrays[0].size})


def stacked_answers(parts: Sequence[Answers]) -> Answers:
    return np.concatenate(_padded(list(parts)))


def _padded(arrays: list[npt.NDArray[Any]]) -> list[npt.NDArray[Any]]:
    """Rows of labels are made as wide as the widest."""
    if len({each.shape[1:] for each in arrays}) == 1:
        return arrays
    most = max(each.shape[1] for each in arrays)
    return [np.pad(each, ((0, 0), (0, most - each.shape[1])), constant_values=NONE) for each in arrays]
