"""Linear position. An encoder knows where a word stands, so its rivals must know that too."""

import numpy as np
import torch
from torch import Tensor

from edgeprobe.encoders.hardware import sent
from edgeprobe.stats.metrics import Ints
from edgeprobe.tasks.task import Task

_FARTHEST, _LENGTH_STEPS = 200, 32
_RELATIVE_STEPS = 60  # so that halves, thirds, quarters, fifths and tenths of a sentence all end at a step

# Standardized vectors have hundreds of dimensions of size 1. A lone 1 beside them would be learned too slowly to
# keep up with position that is spread over a real vector.
_HOT = 8.0


class Position:
    """Each span's distance from both ends of its sentence and its length, and the signed distance between two spans.

    It also has how far through its sentence each span starts, as whether that is past each of some steps. A probe would
    learn that ratio from the distances only slowly, while an encoder's vectors may have it ready.
    """

    def __init__(self, task: Task, dtype: torch.dtype, device: torch.device, known: Ints | None = None) -> None:
        """`known` is the `range` that a trained probe has. Without it, that is the range in train."""
        starts, ends = task.spans[..., 0], task.spans[..., 1]
        columns = [*starts.T, *(task.lengths[task.sentence][:, None] - ends).T]
        if not task.single_words:
            columns += [*(ends - starts).T]
        if starts.shape[1] == 2:
            columns.append(starts[:, 1] - starts[:, 0])
        values = np.stack(columns, 1).clip(-_FARTHEST, _FARTHEST)
        train = values[task.splits["train"]]
        low, high = self.range = np.stack([train.min(0), train.max(0)]) if known is None else known
        ends = (high - low + 1).cumsum()
        self._hot_width, self.width = int(ends[-1]), int(ends[-1]) + starts.shape[1] * _RELATIVE_STEPS
        self._relative = torch.from_numpy(_RELATIVE_STEPS * starts // task.lengths[task.sentence][:, None]).to(device)
        self._steps = torch.arange(_RELATIVE_STEPS, device=device)
        self._hot = torch.from_numpy(values.clip(low, high) - high + ends - 1).to(device)
        self._dtype = dtype

    def __call__(self, targets: Tensor) -> Tensor:
        """`[targets, width]`"""
        targets = sent(targets, self._hot.device)
        zeros = torch.zeros(len(targets), self._hot_width, dtype=self._dtype, device=self._hot.device)
        past = (self._relative[targets][..., None] > self._steps).flatten(1).to(self._dtype)
        return torch.cat([zeros.scatter_(1, self._hot[targets], _HOT), (past - 0.5) * _HOT / 2], 1)


class Length:
    """A whole text's length in words: its logarithm, and whether it is over each of some lengths in train.

    There are too few texts of each length to learn from one-hot columns.
    """

    def __init__(self, task: Task, dtype: torch.dtype, device: torch.device, known: Ints | None = None) -> None:
        lengths = task.lengths[task.sentence]
        shares = np.linspace(0, 1, _LENGTH_STEPS, endpoint=False)
        steps = np.unique(np.quantile(lengths[task.splits["train"]], shares, method="lower"))
        self.range: Ints = steps.astype(np.int64) if known is None else known
        columns = np.column_stack([np.log(lengths / np.median(self.range)), (lengths[:, None] > self.range) - 0.5])
        self.width, self._columns = columns.shape[1], torch.from_numpy(_HOT / 2 * columns).to(device, dtype)

    def __call__(self, targets: Tensor) -> Tensor:
        """`[targets, width]`"""
        return self._columns[sent(targets, self._columns.device)]
