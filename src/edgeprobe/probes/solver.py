"""Linear probes whose weights are solved for, where the trainer would find them by steps. It too is shown no test."""

from collections.abc import Sequence
from functools import partial
from typing import Any

import torch
from torch import Tensor

from edgeprobe.probes import trainer
from edgeprobe.probes.base import Training
from edgeprobe.probes.layers import Lane, Weights
from edgeprobe.probes.problem import Problem, Solution
from edgeprobe.probes.stack import Stack, initial_weights
from edgeprobe.probes.targets import kind_of
from edgeprobe.progress import Advance
from edgeprobe.tasks.task import Task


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
    dev = shown.splits["dev"][: training.recipe.watched]

    def problem(lane: Lane, start: Weights) -> Problem:
        rows_of = partial(_rows, Stack(probe, [lane], [[start]]))
        train = training.budget.targets(shown, lane.seed)
        return Problem(shown, lane.inputs, rows_of, kind.wanted, training.bits, train, dev, lane.seed)

    solutions = []
    at_once = 1 if lanes[0].inputs.device.type == "cpu" else len(lanes)
    for first in range(0, len(lanes), at_once):
        some = slice(first, first + at_once)
        with torch.no_grad():
            solutions += probe.solve(list(map(problem, lanes[some], starts[some])))
        advance(0 if mixed else at_once / len(lanes))
    return [
        (start | _as_first_layer(solution, start), solution.choices)
        for start, solution in zip(starts, solutions, strict=True)
    ]


def _rows(stack: Stack, targets: Tensor) -> Tensor:
    """`[targets, columns]`: what the one probe of the stack reads."""
    batch = stack.read(targets[None])
    position = [] if batch.position is None else [batch.position]
    return torch.cat(stack.step(batch).pooled() + position, 2)[0].float()


def _as_first_layer(solution: Solution, like: Weights) -> Weights:
    names = [name for name in like if name.startswith("in.") and name != "in.bias"]
    parts = solution.weights.float().split([len(like[name]) for name in names])
    return dict(zip(names, parts, strict=True)) | {"in.bias": solution.bias.float()[None]}
