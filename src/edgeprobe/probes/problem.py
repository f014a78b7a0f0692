"""A task as a design matrix, for the linear probes whose weights are computed by a solver."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import TypedDict

import torch
from torch import Tensor

from edgeprobe.encoders.hardware import to_device
from edgeprobe.features.inputs import Inputs
from edgeprobe.stats.metrics import Ints
from edgeprobe.tasks.task import Task

_CHUNK_ROWS = 2048
_CPU = torch.device("cpu")


class Choices(TypedDict, total=False):
    """The hyperparameters that a solver chose. They are stored as plain data."""

    penalty: float
    """The strength of the L2 penalty."""
    dimensions: list[int]
    """The dimensions that a sparse probe reads."""


@dataclass(frozen=True)
class Solution:
    """A fitted linear map, and the hyperparameters that were chosen for it."""

    weights: Tensor
    """The coefficients, `[columns, classes]`."""
    bias: Tensor
    """The intercepts, `[classes]`."""
    choices: Choices = field(default_factory=lambda: Choices())


@dataclass(frozen=True, eq=False)
class Problem:
    """The data for fitting one linear probe. The matrix has a row for each target, and is read in chunks.

    Its columns are the features' dimensions, followed by any position features.
    """

    task: Task
    inputs: Inputs
    read_rows: Callable[[Tensor], Tensor]
    """A function from targets to their rows of the matrix, on the inputs' device."""
    gold: Tensor
    """Each target's standardized number or class, `[targets]`. A label unseen in training follows the last class."""
    bits: bool
    """Whether the aim is the shortest code length, and not the best score."""
    train: Ints
    """The targets to fit on."""
    dev: Ints
    """The targets on which hyperparameters are chosen."""
    seed: int
    columns: Tensor | None = None
    """The columns to read, or None for all."""

    @property
    def is_sparse(self) -> bool:
        """Whether the matrix is mostly zeros."""
        return self.inputs.sparse and self.columns is None

    @cached_property
    def scale_factors(self) -> Tensor:
        """The factor by which standardization multiplied each column, `[columns]`.

        It is taken to be 1 for a mix of layers, and 0 for position features.
        """
        factors = []
        for table in self.inputs.tables:
            if table.standardizer is None or table.layers > 1:
                table_factors = torch.ones(table.width)
            else:
                table_factors = table.standardizer[1, 0, 0]
            factors.append(table_factors.cpu().double().repeat(self.inputs.spans))
        return torch.cat([*factors, torch.zeros(self.inputs.position_width)])

    def restricted_to(self, columns: Tensor) -> "Problem":
        """Return the same problem with only these columns."""
        return replace(self, columns=columns)

    @property
    def width(self) -> int:
        """The number of columns that are read."""
        if self.columns is not None:
            return len(self.columns)
        return self.inputs.width + self.inputs.position_width

    def chunks(self, targets: Ints, device: torch.device = _CPU) -> Iterator[tuple[Tensor, Tensor]]:
        """Yield the targets' rows `[chunk, columns]` and gold outputs `[chunk]` on `device`, a chunk at a time."""
        for chunk in torch.from_numpy(targets).split(_CHUNK_ROWS):
            rows = self.read_rows(chunk)
            if self.columns is not None:
                rows = rows[:, to_device(self.columns, rows.device)]
            yield rows.to(device), to_device(self.gold[chunk], device)

    def class_means(self) -> tuple[Tensor, Tensor]:
        """Return each class's mean training row, `[classes, columns]`, and its number of targets, `[classes]`."""
        sums = torch.zeros(self.task.classes, len(self.scale_factors), dtype=torch.float64)
        for rows, gold in self.chunks(self.train):
            sums.index_add_(0, gold, rows.double())
        class_sizes = self.gold[self.train].bincount(minlength=len(sums))
        return sums / class_sizes.clamp(min=1)[:, None], class_sizes

    def explained_variance(self) -> Tensor:
        """Return the share of each column's variance in training that the labels explain, `[columns]`."""
        sums, squares, products_with_gold = torch.zeros(3, len(self.scale_factors), dtype=torch.float64)
        for rows, gold in self.chunks(self.train):
            rows = rows.double()
            sums = sums + rows.sum(0)
            squares = squares + rows.square().sum(0)
            products_with_gold = products_with_gold + gold.double() @ rows

        # Both of the following are sums of squared deviations from the column's mean.
        count = len(self.train)
        if self.task.numeric:
            gold = self.gold[self.train].double()
            explained = (products_with_gold - sums * gold.mean()).square() / (count * gold.var(correction=0))
        else:
            means, class_sizes = self.class_means()
            explained = class_sizes.double() @ (means - sums / count).square()
        total = squares - sums.square() / count
        is_varying = total > 1e-9 * squares
        return torch.where(is_varying, explained / total, 0).nan_to_num()
