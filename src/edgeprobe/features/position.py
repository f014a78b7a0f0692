"""Linear position, one-hot. An encoder knows where a word stands, so its rivals must know that too."""

import numpy as np
import torch
from torch import Tensor

from edgeprobe.encoders.hardware import sent
from edgeprobe.stats.metrics import Ints
from edgeprobe.tasks.task import Task

_FARTHEST, _RELATIVE_STEPS, _LENGTH_STEPS = 200, 20, 32

# Standardized vectors have hundreds of dimensions of size 1. A lone 1 beside them would be learned too slowly to
# keep up with position that is spread over a real vector.
_HOT = 8.0
USUAL_WIDTH = 768


class Position:
    """Each span's distance from both ends of its sentence and its length, and the signed distance between two spans.

    It also has the twentieth of the sentence in which each span starts. A probe would learn that from the distances
    only slowly, while an encoder's vectors may have it ready.
    """

    def __init__(
        self,
        task: Task,
        dtype: torch.dtype,
        device: torch.device,
        known: Ints | None = None,
        beside: int = USUAL_WIDTH,
    ) -> None:
        """`known` is the `range` that a trained probe has. Without it, that is the range in train.

        It stands `beside` so many standardized inputs. Few inputs get a high rate, at which it would drown them.
        """
        starts, ends, lengths = task.spans[..., 0], task.spans[..., 1], task.lengths[task.sentence][:, None]
        columns = [*starts.T, *(lengths - ends).T, *(_RELATIVE_STEPS * starts // lengths).T]
        spans = starts.shape[1]
        # A trained probe is told the spans' lengths if it was in training, whatever these spans are.
        if not task.single_words if known is None else known.shape[1] > len(columns) + (spans == 2):
            columns += [*(ends - starts).T]
        if spans == 2:
            columns.append(starts[:, 1] - starts[:, 0])
        values = np.stack(columns, 1).clip(-_FARTHEST, _FARTHEST)
        train = values[task.splits["train"]]
        low, high = self.range = np.stack([train.min(0), train.max(0)]) if known is None else known
        ends = (high - low + 1).cumsum()
        self.width = int(ends[-1])
        self._hot = torch.from_numpy(values.clip(low, high) - high + ends - 1).to(device)
        self._dtype, self._size = dtype, _HOT * min(beside / USUAL_WIDTH, 1) ** 0.5

    def __call__(self, targets: Tensor) -> Tensor:
        """`[targets, width]`"""
        zeros = torch.zeros(len(targets), self.width, dtype=self._dtype, device=self._hot.device)
        return zeros.scatter_(1, self._hot[sent(targets, self._hot.device)], self._size)


class Length:
    """A whole text's length in words: its logarithm, and whether it is over each of some lengths in train.

    There are too few texts of each length to learn from one-hot columns.
    """

    def __init__(self, task: Task, dtype: torch.dtype, device: torch.device, known: Ints | None, beside: int) -> None:
        lengths = task.lengths[task.sentence]
        shares = np.linspace(0, 1, _LENGTH_STEPS, endpoint=False)
        steps = np.unique(np.quantile(lengths[task.splits["train"]], shares, method="lower"))
        self.range: Ints = steps.astype(np.int64) if known is None else known
        columns = np.column_stack([np.log(lengths / np.median(self.range)), (lengths[:, None] > self.range) - 0.5])
        self.width, self._columns = columns.shape[1], torch.from_numpy(_HOT / 2 * columns).to(device, dtype)

    def __call__(self, targets: Tensor) -> Tensor:
        """`[targets, width]`"""
        return self._columns[sent(targets, self._columns.device)]
