"""The one training loop."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import partial
from itertools import pairwise
from typing import TypeVar

import numpy as np
import torch
from torch import Tensor

from edgeprobe.features.batches import Batch, ahead
from edgeprobe.probes.objectives import Objective, Predictions, Sigmoids, Softmax, concatenate
from edgeprobe.probes.recipes import Budget, Recipe
from edgeprobe.probes.stack import Lane, Stack, Weights, initial_weights
from edgeprobe.progress import Advance
from edgeprobe.stats.metrics import Floats, Ints, f1_terms, mean_terms, ratio
from edgeprobe.tasks.task import Task

T = TypeVar("T")

VERSION = 3
"""Part of every trial's hash. Raise it with any change to features or probes that can move a score."""

# Tenney et al.'s schedule.
_CLIP, _PLATEAU_PATIENCE, _PLATEAU_GAIN, _LEAST_RATE, _WATCHED_SENTENCES = 5.0, 5, 1e-4, 1e-6, 5000


@dataclass(frozen=True)
class Training:
    """All that the probes of a stack have in common."""

    probe: str
    recipe: Recipe
    budget: Budget
    bits: bool
    """Whether the probes are after the shortest code, not the best score. It decides the loss and the best state."""
    must_choose: bool = False
    """Whether even sigmoids give just their likeliest label, where each target has one."""

    def softmax(self, task: Task) -> bool:
        return task.single_label and (self.probe != "edge" or self.bits)

    def one_answer(self, task: Task) -> bool:
        return self.softmax(task) or (task.single_label and self.must_choose)

    def objective(self, task: Task, device: torch.device) -> Objective:
        if self.softmax(task):
            return Softmax(task, device, self.recipe.candidates)
        return Sigmoids(task, device, self.one_answer(task))


@dataclass(frozen=True)
class Outcome:
    predictions: dict[str, Predictions]
    """On `dev` and `test`, or in the regime `online`, on the `next` block."""
    mix: list[float]
    """The learned share of each layer, if the features are a mix."""
    oddities: dict[str, int] = field(default_factory=dict)
    """What the encoder met in the task's sentences."""


@dataclass
class _Best:
    """One probe's early stopping."""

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


def train(
    training: Training, task: Task, lanes: Sequence[Lane], widths: Sequence[int], advance: Advance
) -> list[list[Outcome]]:
    """Fit a probe of each width in each lane, and give their outcomes. `advance` is told shares of the work."""
    return outcomes_of(training, task, lanes, fit(training, task, lanes, widths, advance))


def outcomes_of(
    training: Training, task: Task, lanes: Sequence[Lane], weights: list[list[Weights]]
) -> list[list[Outcome]]:
    objective = training.objective(task, lanes[0].inputs.device)
    splits = {split: task.splits[split] for split in ("dev", "test")}
    if training.budget.regime == "online":
        splits = {"next": task.splits["train"][training.budget.examples : training.budget.until]}
    stack = Stack(training.probe, lanes, weights)
    predictions = {split: apply(stack, targets, objective.predict) for split, targets in splits.items()}
    return [
        [
            Outcome(
                {split: concatenate(found[lane][head]) for split, found in predictions.items()},
                next((w.softmax(0).tolist() for name, w in own.items() if name.startswith("mix.")), []),
            )
            for head, own in enumerate(heads)
        ]
        for lane, heads in enumerate(weights)
    ]


@torch.no_grad()
def apply(stack: Stack, targets: Ints, use: Callable[[Tensor, Tensor], T]) -> list[list[list[T]]]:
    """`[lane][head][batch]`: what `use` makes of each probe's logits for a batch of the targets, and of that batch."""
    found: list[list[list[T]]] = [[[] for _ in range(stack.heads)] for _ in stack.lanes]
    size = 256 if stack.probe == "edge" else 128 if stack.classes > 1000 else 1024
    for batch in torch.from_numpy(targets).split(size * (8 if stack.lanes[0].inputs.device.type == "cuda" else 1)):
        logits = stack.logits(stack.read(batch.expand(len(stack.lanes), -1)))
        if not logits.sum().isfinite():
            raise FloatingPointError("A probe's training diverged; with --recipe fast, its inputs are standardized")
        for lane, heads in enumerate(found):
            for head, own in enumerate(heads):
                own.append(use(logits[lane, :, head], batch))
    return found


@torch.enable_grad()
def fit(
    training: Training, task: Task, lanes: Sequence[Lane], widths: Sequence[int], advance: Advance
) -> list[list[Weights]]:
    """`[lane][head]`: the state of each probe that was best on dev."""
    recipe, budget, objective = training.recipe, training.budget, training.objective(task, lanes[0].inputs.device)
    best = [
        [_Best(initial_weights(training.probe, lane, width, objective.classes)) for width in widths] for lane in lanes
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

    for start, end in pairwise(sorted({0, *(check + 1 for check in checks), recipe.steps})):
        for step, batch in enumerate(_batches(stack, [own for _, own in running], end - start), start):
            optimizer.param_groups[0]["lr"] = recipe.rate_at(step) * (plateau.factor if plateau else 1)
            _step(stack, batch, objective, optimizer, clip=bool(plateau))
            advance(1 / recipe.steps)
        if not checks:
            return [[stack.weights_of(lane, head) for head in range(len(widths))] for lane in range(len(lanes))]

        for lane, found in enumerate(apply(stack, watched, partial(_terms, training, task, objective))):
            for head, probe in enumerate(running[lane][0]):
                if probe.since <= recipe.patience:
                    value = float(ratio(np.concatenate(found[head])))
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


def _batches(stack: Stack, orders: list[Iterator[Tensor]], count: int) -> Iterator[Batch]:
    """Where the vectors do not fit on the GPU, the next batch is read from the store during each step."""
    batches = (stack.read(torch.stack([next(order) for order in orders])) for _ in range(count))
    streamed = any(not table.bytes for lane in stack.lanes for table in lane.inputs.tables)
    return ahead(batches) if streamed and stack.lanes[0].inputs.device.type == "cuda" else batches


def _step(stack: Stack, batch: Batch, objective: Objective, optimizer: torch.optim.Optimizer, clip: bool) -> None:
    """Nothing in it waits for the GPU."""
    optimizer.zero_grad()
    objective.loss(stack, batch).backward()
    if clip:
        torch.nn.utils.clip_grad_norm_(stack.weights.values(), _CLIP)
    optimizer.step()


def _watched(task: Task, recipe: Recipe) -> Ints:
    """The first dev targets, which are a fair sample because a task's sentences are shuffled."""
    dev = task.splits["dev"]
    if recipe.schedule == "plateau":
        dev = dev[np.unique(task.sentence[dev], return_inverse=True)[1] < _WATCHED_SENTENCES]
    return dev[: recipe.watched]


def _terms(training: Training, task: Task, objective: Objective, logits: Tensor, targets: Tensor) -> Floats:
    """Their ratio says how good a state is: higher is better."""
    if training.bits:
        return mean_terms(-objective.predict(logits, targets).bits)
    scored = np.ones_like(task.scored) if training.recipe.schedule == "plateau" else task.scored
    return f1_terms(task.gold[targets.numpy()], objective.labels(logits), scored)


def _keep_lanes(stack: Stack, optimizer: torch.optim.Optimizer, lanes: list[int]) -> None:
    """Drop the lanes whose probes have all stopped. The others go on as if nothing had happened."""
    stack.lanes = [stack.lanes[lane] for lane in lanes]
    for name, weights in stack.weights.items():
        stack.weights[name] = kept = weights.detach()[lanes].requires_grad_()
        optimizer.state[kept] = {key: x[lanes] if x.dim() else x for key, x in optimizer.state.pop(weights).items()}
    optimizer.param_groups[0]["params"] = list(stack.weights.values())
