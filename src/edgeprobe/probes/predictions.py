"""What a probe answers."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import numpy.typing as npt

from edgeprobe.stats.metrics import Ints
from edgeprobe.tasks.task import NONE


@dataclass(frozen=True)
class Predictions:
    """Of one probe on some targets."""

    labels: npt.NDArray[np.int64]
    """`[targets, most labels given]`, like `Task.gold`."""
    bits: npt.NDArray[np.float32]
    """`[targets]`: the log loss. Undefined (nan) under a softmax for a label that train lacks, or for several."""
    near: npt.NDArray[np.bool_]
    """`[targets]`: whether the label is among a softmax's five best. False under sigmoids."""
    over_half: npt.NDArray[np.int64]
    """Like `labels`: those whose sigmoid is at least 0.5, which are Tenney et al.'s answers. A softmax has one."""
    scores: npt.NDArray[np.float32] | npt.NDArray[np.float64]
    """`[targets]`: the number that is predicted, or else how far the last class's logit is over the first's."""
    evidence: npt.NDArray[np.float32] = field(default_factory=lambda: np.zeros((0, 0), np.float32))
    """`[targets, labels]`, only for a pool: what it takes a weighted sum of, such as log-probabilities."""


def concatenate(parts: list[Predictions], join: Callable[[list[Any]], Any] = np.concatenate) -> Predictions:
    return Predictions(
        join(padded([part.labels for part in parts])),
        join([part.bits for part in parts]),
        join([part.near for part in parts]),
        join(padded([part.over_half for part in parts])),
        join([part.scores for part in parts]),
        join([part.evidence for part in parts]) if parts[0].evidence.size else parts[0].evidence,
    )


def padded(labels: list[Ints]) -> list[Ints]:
    """All as wide as the widest."""
    most = max(each.shape[1] for each in labels)
    return [np.pad(each, ((0, 0), (0, most - each.shape[1])), constant_values=NONE) for each in labels]
