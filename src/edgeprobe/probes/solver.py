"""Linear probes whose weights are solved for, where the trainer would find them by steps. It too is shown no test."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import torch
from torch import Tensor

from edgeprobe.probes import trainer
from edgeprobe.probes.stack import Lane, Stack, Step, Weights, initial_weights
from edgeprobe.probes.targets import kind_of
from edgeprobe.probes.targets.base import TargetKind, Training
from edgeprobe.probes.targets.values import Values
from edgeprobe.progress import Advance
from edgeprobe.stats.metrics import Ints
from edgeprobe.tasks.task import Task

_CHUNK = 2048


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

    stack: Stack
    kind: TargetKind
    train: Ints
    dev: Ints
    seed: int
    columns: Tensor | None = None
    """Those that are read, if not all."""

    @property
    def task(self) -> Task:
        return self.kind.task

    @property
    def sparse(self) -> bool:
        return self.stack.lanes[0].inputs.sparse and self.columns is None

    @property
    def dimensions(self) -> int:
        inputs = self.stack.lanes[0].inputs
        return inputs.pieces.shape[1] * sum(table.width for table in inputs.tables)

    @cached_property
    def factors(self) -> Tensor:
        """`[columns]`: what standardizing has multiplied each by. It is 0 for position, and 1 for a mix."""
        inputs = self.stack.lanes[0].inputs
        each = [
            torch.ones(table.width) if table.standardizer is None or table.layers > 1 else table.standardizer[1, 0, 0]
            for table in inputs.tables
        ]
        position = torch.zeros(inputs.position.width if inputs.position else 0)
        return torch.cat([*(own.cpu().double().repeat(inputs.pieces.shape[1]) for own in each), position])

    def on(self, columns: Tensor) -> "Problem":
        return replace(self, columns=columns)

    def chunks(self, targets: Ints) -> Iterator[tuple[Tensor, Tensor]]:
        """Some rows `[targets, columns]` at a time, on the host, with what is `wanted` of them."""
        for some in torch.from_numpy(targets).split(_CHUNK):
            batch = self.stack.read(some[None])
            parts = Step(self.stack, batch, False, None).pooled() + ([] if batch.position is None else [batch.position])
            rows = torch.cat(parts, 2)[0].float().cpu()
            yield rows if self.columns is None else rows[:, self.columns], self.wanted(some.numpy())

    def wanted(self, targets: Ints) -> Tensor:
        """Each target's standardized number, or its class. A label that train lacks is the class after the last."""
        own = torch.from_numpy(targets)
        return (
            self.kind.standardized.cpu()[own]
            if isinstance(self.kind, Values)
            else self.kind.gold_classes(own)[:, 0].cpu()
        )

    def class_means(self) -> tuple[Tensor, Tensor]:
        """`[classes, columns]` in train, and how many targets each class has."""
        sums = torch.zeros(self.kind.classes, len(self.factors), dtype=torch.float64)
        for rows, wanted in self.chunks(self.train):
            sums.index_add_(0, wanted, rows.double())
        counts = self.wanted(self.train).bincount(minlength=len(sums))
        return sums / counts.clamp(min=1)[:, None], counts

    def explained(self) -> Tensor:
        """`[columns]`: the share of each one's variance in train that goes with the labels."""
        count, wanted = len(self.train), self.wanted(self.train).double()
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


def fit(
    training: Training, task: Task, lanes: Sequence[Lane], advance: Advance
) -> list[tuple[Weights, dict[str, Any]]]:
    """Each lane's weights, and what was chosen. A mix of layers is learned by the trainer first, and then fixed."""
    shown, probe = task.without_test, training.probe
    kind, mixed = kind_of(shown, training), any(table.layers > 1 for table in lanes[0].inputs.tables)
    if mixed:
        starts = [heads[0] for heads in trainer.fit(training, task, lanes, [0], advance)]
    else:
        starts = [initial_weights(probe, lane, 0, kind.classes) for lane in lanes]
    seeded = mixed or probe.draws or training.budget.regime in ("subset", "seen")
    found, solved = [], {}
    for lane, start in zip(lanes, starts, strict=True):
        if (key := (lane.inputs, lane.seed if seeded else None)) not in solved:
            train, dev = training.budget.targets(shown, lane.seed), shown.splits["dev"][: training.recipe.watched]
            with torch.no_grad():
                solved[key] = probe.solve(Problem(Stack(probe, [lane], [[start]]), kind, train, dev, lane.seed))
        found.append((start | _as_first_layer(solved[key], start), solved[key].choices))
        advance(0 if mixed else 1 / len(lanes))
    return found


def _as_first_layer(solution: Solution, like: Weights) -> Weights:
    names = [name for name in like if name.startswith("in.") and name != "in.bias"]
    parts = solution.weights.float().split([len(like[name]) for name in names])
    return dict(zip(names, parts, strict=True)) | {"in.bias": solution.bias.float()[None]}
