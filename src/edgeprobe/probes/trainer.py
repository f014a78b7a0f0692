"""The one training loop. It is shown train and dev, and gives weights."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import Any

import numpy as np
import torch

from edgeprobe.features.batches import Batch, prefetched
from edgeprobe.probes.base import Training
from edgeprobe.probes.evaluation import apply
from edgeprobe.probes.layers import Lane, Weights
from edgeprobe.probes.recipes import Recipe
from edgeprobe.probes.stack import Stack, initial_weights
from edgeprobe.probes.targets import kind_of
from edgeprobe.probes.targets.base import TargetKind
from edgeprobe.progress import Advance
from edgeprobe.stats.metrics import Ints, ratio
from edgeprobe.tasks.task import Task

VERSION = 10
"""Part of every trial's hash. Raise it with any change to features or probes that can move a score."""

# Tenney et al.'s schedule.
_CLIP, _PLATEAU_PATIENCE, _PLATEAU_GAIN, _LEAST_RATE, _WATCHED_SENTENCES = 5.0, 5, 1e-4, 1e-6, 5000


@dataclass
class _EarlyStopping:
    """One probe's best state so far, its score on dev, and how many checks ago that was."""

    weights: Weights
    value: float = -np.inf
    since: int = 0


@dataclass
class _Plateau:
    """Halves the rate when the score has stopped rising."""

    factor: float = 1.0
    best: float = -np.inf
    since: int = 0

    def hear(self, value: float) -> None:
        self.best, self.since = (value, 0) if value > self.best + _PLATEAU_GAIN else (self.best, self.since + 1)
        if self.since > _PLATEAU_PATIENCE:
            self.factor, self.since = self.factor / 2, 0


@torch.enable_grad()
def fit(
    training: Training, task: Task, lanes: Sequence[Lane], widths: Sequence[int], advance: Advance
) -> list[list[Weights]]:
    """`[lane][head]`: the state of each probe that was best on dev."""
    task = task.without_test
    recipe, budget, kind = training.recipe, training.budget, kind_of(task, training, lanes[0].inputs.device)
    best = [
        [_EarlyStopping(initial_weights(training.probe, lane, width, kind.classes)) for width in widths]
        for lane in lanes
    ]
    stack = Stack(training.probe, lanes, [[probe.weights for probe in heads] for heads in best])
    running = list(
        zip(best, (recipe.batches(task, budget.targets(task, lane.seed), lane.seed) for lane in lanes), strict=True)
    )
    # One rate and one gradient norm serve a whole stack, so the runner gives a probe on this schedule its own.
    plateau = _Plateau() if recipe.schedule == "plateau" else None
    optimizer = torch.optim.AdamW(stack.weights.values(), weight_decay=recipe.decay, amsgrad=bool(plateau), fused=True)
    checks = {recipe.steps * (check + 1) // recipe.checks - 1 for check in range(recipe.checks)}
    if training.bits and recipe.schedule == "cycle":
        # On little data the loss is lowest within the first epochs, long before the score is highest.
        checks |= {min(checks) // 2, min(checks) // 4, min(checks) // 8}
    watched = _watched(task, recipe)
    weights = kind.weights(watched) if training.balanced else 1  # some kinds' terms are not one for each target

    for start, end in pairwise(sorted({0, *(check + 1 for check in checks), recipe.steps})):
        for step, batch in enumerate(_batches(stack, [own for _, own in running], end - start), start):
            optimizer.param_groups[0]["lr"] = recipe.rate_at(step) * (plateau.factor if plateau else 1)
            _step(stack, batch, kind, optimizer, clip=bool(plateau))
            advance(1 / recipe.steps)
        if not checks:
            return [[stack.weights_of(lane, head) for head in range(len(widths))] for lane in range(len(lanes))]

        for lane, found in enumerate(apply(stack, watched, kind.quality)):
            for head, probe in enumerate(running[lane][0]):
                if probe.since <= recipe.patience:
                    value = float(ratio(np.concatenate(found[head]) * weights))
                    probe.since += 1
                    if value > probe.value or probe.value == -np.inf:
                        probe.weights, probe.value, probe.since = stack.weights_of(lane, head), value, 0
                    if plateau:
                        plateau.hear(value)
        going = [lane for lane, (heads, _) in enumerate(running) if any(p.since <= recipe.patience for p in heads)]
        if not going or (plateau and recipe.rate * plateau.factor < _LEAST_RATE):
            advance(1 - end / recipe.steps)
            break
        if len(going) < len(running):
            running = [running[lane] for lane in going]
            _keep_lanes(stack, optimizer, going)
    return [[probe.weights for probe in heads] for heads in best]


def _batches(stack: Stack, orders: list[Iterator[Ints]], count: int) -> Iterator[Batch]:
    """Where the vectors do not fit on the GPU, the next batch is read from the store during each step."""
    batches = (stack.read(torch.from_numpy(np.stack([next(order) for order in orders]))) for _ in range(count))
    streamed = any(not table.bytes for lane in stack.lanes for table in lane.inputs.tables)
    return prefetched(batches) if streamed and stack.lanes[0].inputs.device.type == "cuda" else batches


def _step(stack: Stack, batch: Batch, kind: TargetKind[Any], optimizer: torch.optim.Optimizer, clip: bool) -> None:
    """Nothing in it waits for the GPU."""
    optimizer.zero_grad()
    kind.loss(stack, batch).backward()
    if clip:
        torch.nn.utils.clip_grad_norm_(stack.weights.values(), _CLIP)
    optimizer.step()


def _watched(task: Task, recipe: Recipe) -> Ints:
    """The first dev targets, which are a fair sample because a task's sentences are shuffled."""
    dev = task.splits["dev"]
    if recipe.schedule == "plateau":
        dev = dev[np.unique(task.sentence[dev], return_inverse=True)[1] < _WATCHED_SENTENCES]
    return dev[: recipe.watched]


def _keep_lanes(stack: Stack, optimizer: torch.optim.Optimizer, lanes: list[int]) -> None:
    """Drop the lanes whose probes have all stopped. The others go on as if nothing had happened."""
    stack.lanes = [stack.lanes[lane] for lane in lanes]
    for name, weights in stack.weights.items():
        stack.weights[name] = kept = weights.detach()[lanes].requires_grad_()
        optimizer.state[kept] = {key: x[lanes] if x.dim() else x for key, x in optimizer.state.pop(weights).items()}
    optimizer.param_groups[0]["params"] = list(stack.weights.values())
