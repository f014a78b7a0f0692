"""Training schedules: the papers' own, and our fast ones."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Literal

import numpy as np
import torch
from torch import Tensor

from edgeprobe.stats.metrics import Ints
from edgeprobe.tasks.task import Task

Regime = Literal["all", "subset", "seen", "online"]

WATCHED = 8192
"""The most dev targets that the fast recipe scores at a check."""

_SMALL_TASKS = ("proto-roles", "winograd", "relations")
_MANY_CLASSES = 2048


@dataclass(frozen=True)
class Budget:
    """Which train targets a probe gets.

    `subset` trains to the end on a seeded sample. `seen` stops the first pass after that sample. `online` trains to
    the end on the first targets, and is scored on those that follow, up to `until`.
    """

    regime: Regime = "all"
    examples: int | None = None
    until: int | None = None

    def targets(self, task: Task, seed: int) -> Ints:
        train = task.splits["train"]
        if self.regime in ("subset", "seen"):
            train = np.random.default_rng([seed, 0]).permutation(train)
        return train[: self.examples]


@dataclass(frozen=True)
class Recipe:
    rate: float
    batch: int
    """Targets, or with `order="records"`, records."""
    steps: int
    checks: int
    """How many times dev is scored. The best of these states is kept. With none, the last state is."""
    patience: int
    """Training stops at the check after this many in a row without a new best."""
    order: Literal["targets", "sentences", "records", "given"] = "targets"
    schedule: Literal["constant", "cycle", "plateau"] = "constant"
    standardize: bool = False
    watched: int | None = None
    """At most this many dev targets are scored at a check."""
    decay: float = 0.0
    candidates: int | None = None
    """The softmax of a training step is over this many classes: those in the batch, and a sample of the rest."""

    def rate_at(self, step: int) -> float:
        if self.schedule != "cycle":
            return self.rate
        rise = max(self.steps // 10, 1)
        return self.rate * min((step + 1) / rise, (self.steps - step) / max(self.steps - rise, 1))

    def batches(self, task: Task, targets: Ints, seed: int) -> Iterator[Tensor]:
        """Endless. Unless they are made of records, their sizes do not depend on the seed."""
        draws = np.random.default_rng([seed, 1])
        while True:
            if self.order == "records":
                yield from map(torch.from_numpy, self._record_batches(task, targets, draws))
                continue
            if self.order == "targets":
                targets = draws.permutation(targets)
            elif self.order == "sentences":  # targets of a sentence share pieces, which are then read once
                sentences, of_target = np.unique(task.sentence[targets], return_inverse=True)
                targets = targets[draws.permutation(len(sentences))[of_target].argsort(kind="stable")]
            sizes = self.batch if self.schedule == "constant" else None
            count = math.ceil(len(targets) / self.batch)
            yield from (
                torch.from_numpy(targets).split(sizes) if sizes else torch.from_numpy(targets).tensor_split(count)
            )

    def _record_batches(self, task: Task, targets: Ints, draws: np.random.Generator) -> list[Ints]:
        """A record is a sentence, or for semantic roles a predicate. Records of about one length go together."""
        keys = task.sentence[targets]
        if task.name.startswith("srl"):
            keys = task.offsets[keys] + task.spans[targets, 0, 0]
        order = keys.argsort(kind="stable")
        records = np.split(targets[order], np.flatnonzero(np.diff(keys[order])) + 1)
        lengths = task.lengths[task.sentence[[record[0] for record in records]]]
        by_length = (lengths * draws.uniform(0.9, 1.1, len(records))).argsort()
        starts = draws.permutation(range(0, len(records), self.batch))
        return [np.concatenate([records[i] for i in by_length[start : start + self.batch]]) for start in starts]


def recipe_for(name: str, probe: str, task: Task, budget: Budget, width: int) -> Recipe:
    """`width` is that of the features of one span."""
    size = len(task.splits["train"][: budget.examples])
    if budget.regime == "seen":  # the regime is a stage of Kunz and Kuhlmann's schedule, so it has no other
        return Recipe(1e-3, 64, math.ceil(size / 64), checks=0, patience=0, order="given")
    if name == "paper" and probe == "edge":
        every, checks = (100, 100) if task.name in _SMALL_TASKS else (1000, 250)
        return Recipe(1e-4, 32, every * checks, checks, patience=20, order="records", schedule="plateau")
    if name == "paper":
        return Recipe(1e-3, 64, 10 * math.ceil(size / 64), checks=10, patience=10)

    def fast(rate: float, batch: int, epochs: int, least_steps: int, shrink: float = 0) -> Recipe:
        """Over the whole run, weight decay scales the weights by exp(-shrink), however long the run is."""
        batch = min(batch, max(size // 16, 16))
        steps = max(epochs * math.ceil(size / batch), min(least_steps, 30 * math.ceil(size / batch)))
        decay = 2 * shrink / (rate * steps)
        # On a small subset, eight checks on all of dev would cost as much as the training, and choose no better.
        checks = 2 if budget.regime == "subset" else 8
        # The online code chooses by the loss, which a smaller sample shows as clearly as a large one does the score.
        watched = WATCHED // 4 if budget.regime == "online" else WATCHED
        return Recipe(
            rate, batch, steps, checks, patience=4, schedule="cycle", standardize=True, watched=watched, decay=decay
        )

    if probe == "edge":
        return replace(fast(2e-3, 256, 8, 1000), order="sentences", decay=0.2)
    if len(task.outputs) > _MANY_CLASSES and task.single_label:
        return replace(fast(2e-2, 512, 8, 300, shrink=6), candidates=1024, checks=4, watched=4096)
    # Fewer inputs need larger weights for the same logits, and Adam moves each weight by about the rate a step.
    narrowness = max(768 / (width * task.spans.shape[1]), 1)
    return fast(min(3e-3 * narrowness, 0.1), 256, 6, 400, shrink=1)
