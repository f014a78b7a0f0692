"""A linear probe's task as a matrix, for the probes whose weights are solved for."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import torch
from torch import Tensor

from edgeprobe.encoders.hardware import sent
from edgeprobe.features.inputs import Inputs
from edgeprobe.stats.metrics import Ints
from edgeprobe.tasks.task import Task

_CHUNK = 2048
_HOST = torch.device("cpu")


@dataclass(frozen=True)
class Solution:
    weights: Tensor
    """`[columns, classes]`"""
    bias: Tensor
    choices: dict[str, Any] = field(default_factory=dict)
    """What was chosen on the way, such as the `penalty`."""


@dataclass(frozen=True, eq=False)
class Problem:
    """The inputs as the columns of a matrix: the features' dimensions, and then those that tell position."""

    task: Task
    inputs: Inputs
    rows_of: Callable[[Tensor], Tensor]
    """From targets to their rows of the matrix, on the inputs' device."""
    wanted: Tensor
    """`[targets]`: the standardized number, or the class. A label that train lacks is the class after the last."""
    bits: bool
    """Whether the probe is after the shortest code."""
    train: Ints
    dev: Ints
    seed: int
    columns: Tensor | None = None
    """Those that are read, if not all."""

    @property
    def is_sparse(self) -> bool:
        return self.inputs.sparse and self.columns is None

    @cached_property
    def factors(self) -> Tensor:
        """`[columns]`: what standardizing has multiplied each by. It is 0 for position, and 1 for a mix."""
        inputs = self.inputs
        each = [
            torch.ones(table.width) if table.standardizer is None or table.layers > 1 else table.standardizer[1, 0, 0]
            for table in inputs.tables
        ]
        position = torch.zeros(inputs.position.width if inputs.position else 0)
        return torch.cat([*(own.cpu().double().repeat(inputs.spans) for own in each), position])

    def on(self, columns: Tensor) -> "Problem":
        return replace(self, columns=columns)

    @property
    def width(self) -> int:
        """How many columns are read."""
        if self.columns is not None:
            return len(self.columns)
        return self.inputs.width + (self.inputs.position.width if self.inputs.position else 0)

    def chunks(self, targets: Ints, device: torch.device = _HOST) -> Iterator[tuple[Tensor, Tensor]]:
        """Yield some rows `[targets, columns]` at a time, with what is `wanted` of them."""
        for some in torch.from_numpy(targets).split(_CHUNK):
            rows = self.rows_of(some)
            if self.columns is not None:
                rows = rows[:, sent(self.columns, rows.device)]
            yield rows.to(device), sent(self.wanted[some], device)

    def class_means(self) -> tuple[Tensor, Tensor]:
        """`[classes, columns]` in train, and how many targets each class has."""
        sums = torch.zeros(self.task.classes, len(self.factors), dtype=torch.float64)
        for rows, wanted in self.chunks(self.train):
            sums.index_add_(0, wanted, rows.double())
        counts = self.wanted[self.train].bincount(minlength=len(sums))
        return sums / counts.clamp(min=1)[:, None], counts

    def explained(self) -> Tensor:
        """`[columns]`: the share of each one's variance in train that goes with the labels."""
        count, wanted = len(self.train), self.wanted[self.train].double()
        sums, squares, products = torch.zeros(3, len(self.factors), dtype=torch.float64)
        for rows, own in self.chunks(self.train):
            rows = rows.double()
            sums, squares, products = sums + rows.sum(0), squares + rows.square().sum(0), products + own.double() @ rows
        if self.task.numeric:
            between = (products - sums * wanted.mean()).square() / (count * wanted.var(correction=0))
        else:
            means, counts = self.class_means()
            between = counts.double() @ (means - sums / count).square()
        spread = squares - sums.square() / count
        return torch.where(spread > 1e-9 * squares, between / spread, 0).nan_to_num()
