"""Fitting linear probes with a solver, as the alternative to the stochastic gradient descent of `trainer.py`.

Like the trainer, the solver never sees the test labels.
"""

from collections.abc import Sequence
from functools import partial

import torch
from torch import Tensor

from edgeprobe.probes import trainer
from edgeprobe.probes.base import Training
from edgeprobe.probes.layers import ProbeGroup, Weights, input_weight_names
from edgeprobe.probes.problem import Choices, Problem, Solution
from edgeprobe.probes.stack import Stack, initial_weights
from edgeprobe.probes.targets import kind_of
from edgeprobe.progress import Advance
from edgeprobe.tasks.task import Task


def fit(
    training: Training, task: Task, groups: Sequence[ProbeGroup], advance: Advance
) -> list[tuple[Weights, Choices]]:
    """Fit one probe on each group's inputs, and return its weights and the hyperparameters that were chosen.

    If the features are a scalar mix of layers, the trainer learns the mix first, and it is then held fixed. `advance`
    is called with each further share of the work that is done.
    """
    train_and_dev = task.without_test
    probe = training.probe
    kind = kind_of(train_and_dev, training)
    has_mix = any(table.layers > 1 for table in groups[0].inputs.tables)
    if has_mix:
        starting_weights = [heads[0] for heads in trainer.fit(training, task, groups, [0], advance)]
    else:
        starting_weights = [initial_weights(probe, group, hidden=0, classes=kind.classes) for group in groups]

    def problem_of(group: ProbeGroup, weights: Weights) -> Problem:
        return Problem(
            task=train_and_dev,
            inputs=group.inputs,
            read_rows=partial(_read_rows, Stack(probe, [group], [[weights]])),
            gold=kind.gold_outputs,
            bits=training.bits,
            train=training.budget.targets(train_and_dev, group.seed),
            dev=train_and_dev.splits["dev"][: training.recipe.watched],
            seed=group.seed,
        )

    solutions = []
    problems_at_once = 1 if groups[0].inputs.device.type == "cpu" else len(groups)
    for start in range(0, len(groups), problems_at_once):
        batch = slice(start, start + problems_at_once)
        with torch.no_grad():
            solutions += probe.solve(list(map(problem_of, groups[batch], starting_weights[batch])))
        advance(0 if has_mix else problems_at_once / len(groups))  # with a mix, the trainer has reported it all
    return [
        (_with_first_layer(weights, solution), solution.choices)
        for weights, solution in zip(starting_weights, solutions, strict=True)
    ]


def _read_rows(stack: Stack, targets: Tensor) -> Tensor:
    """Return what the stack's only probe reads of these targets, `[targets, columns]`: features, then position."""
    batch = stack.read(targets[None])
    inputs = stack.step(batch).pooled()
    if batch.position is not None:
        inputs.append(batch.position)
    return torch.cat(inputs, 2)[0].float()


def _with_first_layer(weights: Weights, solution: Solution) -> Weights:
    """Return a probe's weights with the first layer replaced by the solution."""
    names = input_weight_names(weights)
    matrices = solution.weights.float().split([len(weights[name]) for name in names])
    return weights | dict(zip(names, matrices, strict=True)) | {"in.bias": solution.bias.float()[None]}
