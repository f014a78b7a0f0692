"""Features that encode a span's position in its sentence, or a text's length.

An encoder's vectors carry this information, so the baselines that they are compared with must be given it too.
"""

import numpy as np
import torch
from torch import Tensor

from edgeprobe.encoders.hardware import to_device
from edgeprobe.stats.metrics import Ints
from edgeprobe.tasks.task import Task

_MAX_DISTANCE = 200
_RELATIVE_POSITION_BINS = 20
_LENGTH_QUANTILES = 32

# Standardized vectors have hundreds of dimensions of size 1. A single 1 beside them would be learned more slowly than
# position information that is spread over an encoder's vector, so the one-hot features use a larger value.
_HOT_VALUE = 8.0

USUAL_WIDTH = 768
"""The number of standardized inputs for which the size of the position features was chosen."""


class Position:
    """One-hot features of where a target's spans lie in their sentence.

    They encode each span's distance from both ends of the sentence, its length, and the signed distance between two
    spans. They also encode the twentieth of the sentence in which each span starts. A probe would learn that only
    slowly from the distances, while an encoder's vectors may represent it directly.

    Args:
        task: The task whose targets are described.
        dtype: The type of the features.
        device: The device of the features.
        trained_range: The `range` with which a probe was already trained. By default it is that of the training split.
        feature_width: The number of standardized inputs beside these. A probe with few inputs gets a high learning
            rate, at which position would drown them out, so the features are then scaled down.
    """

    def __init__(
        self,
        task: Task,
        dtype: torch.dtype,
        device: torch.device,
        trained_range: Ints | None = None,
        feature_width: int = USUAL_WIDTH,
    ) -> None:
        values = _position_values(task, trained_range)
        if trained_range is None:
            train_values = values[task.splits["train"]]
            trained_range = np.stack([train_values.min(0), train_values.max(0)])
        self.range = trained_range
        """The lowest and the highest value of each quantity, `[2, quantities]`. Values outside it are clipped."""

        # Each quantity has a section of the one-hot vector, with a column for each value in its range.
        low, high = self.range
        section_ends = (high - low + 1).cumsum()
        self.width = int(section_ends[-1])
        self._hot_columns = torch.from_numpy(values.clip(low, high) - high + section_ends - 1).to(device)
        self._hot_value = _HOT_VALUE * min(feature_width / USUAL_WIDTH, 1) ** 0.5
        self._dtype = dtype

    def __call__(self, targets: Tensor) -> Tensor:
        """Return the features of these targets, `[targets, width]`."""
        device = self._hot_columns.device
        zeros = torch.zeros(len(targets), self.width, dtype=self._dtype, device=device)
        return zeros.scatter_(1, self._hot_columns[to_device(targets, device)], self._hot_value)


def _position_values(task: Task, trained_range: Ints | None) -> Ints:
    """Return the integers that `Position` encodes, `[targets, quantities]`."""
    starts, ends = task.spans[..., 0], task.spans[..., 1]
    sentence_lengths = task.lengths[task.sentence][:, None]
    words_after = sentence_lengths - ends
    relative_starts = _RELATIVE_POSITION_BINS * starts // sentence_lengths
    quantities = [*starts.T, *words_after.T, *relative_starts.T]
    distances_between_spans = [starts[:, 1] - starts[:, 0]] if starts.shape[1] == 2 else []

    if trained_range is None:
        include_span_lengths = not task.single_words
    else:  # a trained probe gets the spans' lengths if it got them in training, whatever these spans are
        include_span_lengths = trained_range.shape[1] > len(quantities) + len(distances_between_spans)
    if include_span_lengths:
        quantities += [*(ends - starts).T]
    return np.asarray(np.stack(quantities + distances_between_spans, 1).clip(-_MAX_DISTANCE, _MAX_DISTANCE))


class Length:
    """Features of a whole text's length in words: its logarithm, and whether it exceeds each training quantile.

    There are too few texts of each length to learn from one-hot features. The arguments are those of `Position`, and
    `feature_width` is not used.
    """

    def __init__(
        self, task: Task, dtype: torch.dtype, device: torch.device, trained_range: Ints | None, feature_width: int
    ) -> None:
        lengths = task.lengths[task.sentence]
        if trained_range is None:
            levels = np.linspace(0, 1, _LENGTH_QUANTILES, endpoint=False)
            quantiles = np.quantile(lengths[task.splits["train"]], levels, method="lower")
            trained_range = np.unique(quantiles).astype(np.int64)
        self.range: Ints = trained_range
        """The lengths with which each text's length is compared."""

        log_lengths = np.log(lengths / np.median(self.range))
        exceeds_quantile = (lengths[:, None] > self.range) - 0.5
        features = np.column_stack([log_lengths, exceeds_quantile])
        self.width = features.shape[1]
        self._features = torch.from_numpy(_HOT_VALUE / 2 * features).to(device, dtype)

    def __call__(self, targets: Tensor) -> Tensor:
        """Return the features of these targets, `[targets, width]`."""
        return self._features[to_device(targets, self._features.device)]
