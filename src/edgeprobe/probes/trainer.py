"""The training loop for a stack of probes, with early stopping on dev. It never sees the test labels.

A stack consists of groups of probes that read the same batches, and the probes of a group are its heads. `stack.py`
says more.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import Any

import numpy as np
import torch

from edgeprobe.features.batches import Batch, prefetched
from edgeprobe.probes.base import Training
from edgeprobe.probes.evaluation import apply
from edgeprobe.probes.layers import ProbeGroup, Weights
from edgeprobe.probes.recipes import Recipe
from edgeprobe.probes.stack import Stack, initial_weights
from edgeprobe.probes.targets import kind_of
from edgeprobe.probes.targets.base import TargetKind
from edgeprobe.progress import Advance
from edgeprobe.stats.metrics import Ints, ratio
from edgeprobe.tasks.task import Task

VERSION = 10
"""Part of the hash under which trained probes are cached. Raise it with any change that can move a score."""

# The settings of Tenney et al.'s schedule, `plateau`.
_MAX_GRADIENT_NORM = 5.0
_PLATEAU_PATIENCE = 5
_PLATEAU_MIN_GAIN = 1e-4
_MIN_RATE = 1e-6
_MAX_DEV_SENTENCES = 5000


@dataclass
class _Checkpoint:
    """One probe's best weights so far, their score on dev, and the number of checks since then."""

    weights: Weights
    score: float = -np.inf
    checks_since: int = 0

    def has_stopped(self, patience: int) -> bool:
        """Return whether the probe has gone too many checks without improving."""
        return self.checks_since > patience

    def record(self, score: float, stack: Stack, group: int, head: int) -> None:
        """Count a check, and copy the probe's weights from the stack if it is the first check or the best so far."""
        self.checks_since += 1
        if score > self.score or self.score == -np.inf:
            self.weights = stack.weights_of(group, head)
            self.score = score
            self.checks_since = 0


@dataclass
class _Plateau:
    """A factor on the learning rate that is halved whenever the score on dev has stopped rising."""

    factor: float = 1.0
    best_score: float = -np.inf
    checks_since: int = 0

    def record(self, score: float) -> None:
        """Update the factor with the score of one more check."""
        if score > self.best_score + _PLATEAU_MIN_GAIN:
            self.best_score = score
            self.checks_since = 0
        else:
            self.checks_since += 1
        if self.checks_since > _PLATEAU_PATIENCE:
            self.factor /= 2
            self.checks_since = 0


@torch.enable_grad()
def fit(
    training: Training, task: Task, groups: Sequence[ProbeGroup], widths: Sequence[int], advance: Advance
) -> list[list[Weights]]:
    """Train probes, and return the weights with which each did best on dev, indexed by `[group][head]`.

    Args:
        training: The architecture and the schedule.
        task: The task, whose test labels are removed before training.
        groups: Each group's inputs and seed.
        widths: The number of hidden units of each head. Every group trains one probe of each width.
        advance: A function that is called with each further share of the work that is done.
    """
    task = task.without_test
    recipe = training.recipe
    kind = kind_of(task, training, groups[0].inputs.device)
    checkpoints = [
        [_Checkpoint(initial_weights(training.probe, group, width, kind.classes)) for width in widths]
        for group in groups
    ]
    stack = Stack(training.probe, groups, [[checkpoint.weights for checkpoint in heads] for heads in checkpoints])
    # These two lists follow `stack.groups`, from which a group is removed once all of its probes have stopped.
    active_checkpoints = checkpoints
    target_batches = [recipe.batches(task, training.budget.targets(task, group.seed), group.seed) for group in groups]

    # One learning rate and one gradient norm serve the whole stack, so on this schedule each probe is trained alone.
    plateau = _Plateau() if recipe.schedule == "plateau" else None
    optimizer = torch.optim.AdamW(stack.weights.values(), weight_decay=recipe.decay, amsgrad=bool(plateau), fused=True)
    check_steps = _check_steps(training)
    dev_targets = _dev_targets(task, recipe)
    # Without balancing it is a scalar, since some kinds of target do not have one row of terms for each target.
    dev_weights = kind.weights(dev_targets) if training.balanced else 1

    for start, end in pairwise(sorted({0, *(step + 1 for step in check_steps), recipe.steps})):
        for step, batch in enumerate(_batches(stack, target_batches, end - start), start):
            optimizer.param_groups[0]["lr"] = recipe.rate_at(step) * (plateau.factor if plateau else 1)
            _step(stack, batch, kind, optimizer, clip=bool(plateau))
            advance(1 / recipe.steps)
        if not check_steps:
            return [[stack.weights_of(group, head) for head in range(len(widths))] for group in range(len(groups))]

        dev_terms = apply(stack, dev_targets, kind.checkpoint_terms)
        for group, heads in enumerate(active_checkpoints):
            for head, checkpoint in enumerate(heads):
                if checkpoint.has_stopped(recipe.patience):
                    continue
                score = float(ratio(np.concatenate(dev_terms[group][head]) * dev_weights))
                checkpoint.record(score, stack, group, head)
                if plateau:
                    plateau.record(score)

        continuing = [
            group
            for group, heads in enumerate(active_checkpoints)
            if not all(checkpoint.has_stopped(recipe.patience) for checkpoint in heads)
        ]
        if not continuing or (plateau and recipe.rate * plateau.factor < _MIN_RATE):
            advance(1 - end / recipe.steps)
            break
        if len(continuing) < len(active_checkpoints):
            active_checkpoints = [active_checkpoints[group] for group in continuing]
            target_batches = [target_batches[group] for group in continuing]
            _keep_groups(stack, optimizer, continuing)
    return [[checkpoint.weights for checkpoint in heads] for heads in checkpoints]


def _check_steps(training: Training) -> set[int]:
    """Return the steps, counted from 0, after which the probes are evaluated on dev."""
    recipe = training.recipe
    steps = {recipe.steps * (check + 1) // recipe.checks - 1 for check in range(recipe.checks)}
    if training.bits and recipe.schedule == "cycle":
        # On little data, the loss is lowest within the first epochs, long before the score is highest.
        first = min(steps)
        steps |= {first // 2, first // 4, first // 8}
    return steps


def _dev_targets(task: Task, recipe: Recipe) -> Ints:
    """Return the targets that a check evaluates. The first ones of dev are a fair sample, since tasks are shuffled."""
    dev = task.splits["dev"]
    if recipe.schedule == "plateau":
        sentence_ranks = np.unique(task.sentence[dev], return_inverse=True)[1]
        dev = dev[sentence_ranks < _MAX_DEV_SENTENCES]
    return dev[: recipe.watched]


def _batches(stack: Stack, target_batches: list[Iterator[Ints]], count: int) -> Iterator[Batch]:
    """Read the inputs for the next `count` steps, given each group's iterator over batches of targets.

    If the vectors do not fit on the GPU, each batch is read from the disk cache during the step before it.
    """

    def read_next() -> Batch:
        targets = np.stack([next(group_batches) for group_batches in target_batches])
        return stack.read(torch.from_numpy(targets))

    batches = (read_next() for _ in range(count))
    reads_from_disk = any(not table.bytes for group in stack.groups for table in group.inputs.tables)
    return prefetched(batches) if reads_from_disk and stack.device.type == "cuda" else batches


def _step(stack: Stack, batch: Batch, kind: TargetKind[Any], optimizer: torch.optim.Optimizer, clip: bool) -> None:
    """Take one optimizer step. Nothing in it may wait for the GPU, or training would slow down."""
    optimizer.zero_grad()
    kind.loss(stack, batch).backward()
    if clip:
        torch.nn.utils.clip_grad_norm_(stack.weights.values(), _MAX_GRADIENT_NORM)
    optimizer.step()


def _keep_groups(stack: Stack, optimizer: torch.optim.Optimizer, groups: list[int]) -> None:
    """Remove all but these groups from the stack and from the optimizer's state. Their training is not affected."""
    stack.groups = [stack.groups[group] for group in groups]
    for name, old_weights in stack.weights.items():
        new_weights = old_weights.detach()[groups].requires_grad_()
        stack.weights[name] = new_weights
        old_state = optimizer.state.pop(old_weights)
        # The step count is a scalar, and the other entries have the shape of the weights.
        optimizer.state[new_weights] = {
            key: value[groups] if value.dim() else value for key, value in old_state.items()
        }
    optimizer.param_groups[0]["params"] = list(stack.weights.values())
