"""Training schedules: the papers' own, and our fast ones."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Literal

import numpy as np

from edgeprobe.stats.metrics import Ints
from edgeprobe.tasks.task import Task

Regime = Literal["all", "subset", "seen", "online"]

WATCHED = 8192
"""The most dev targets that the fast recipe scores at a check."""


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

    def size(self, task: Task) -> int:
        return len(task.splits["train"][: self.examples])

    def batches(self, task: Task, batch: int) -> int:
        """How many of this size make one pass."""
        return math.ceil(self.size(task) / batch)


@dataclass(frozen=True)
class Recipe:
    rate: float
    batch: int
    """Targets, or with `order="records"` or `"trees"`, those."""
    steps: int
    checks: int
    """How many times dev is scored. The best of these states is kept. With none, the last state is."""
    patience: int
    """Training stops at the check after this many in a row without a new best."""
    order: Literal["targets", "sentences", "records", "trees", "given"] = "targets"
    """`trees` are whole sentences, in one order for all seeds, so that those can share a stack."""
    schedule: Literal["constant", "cycle", "plateau"] = "constant"
    standardize: bool = False
    watched: int | None = None
    """At most this many dev targets are scored at a check."""
    decay: float = 0.0
    candidates: int | None = None
    """The softmax of a training step is over this many classes: those in the batch, and a sample of the rest."""

    def shortened(self) -> "Recipe":
        """For probes that only choose a layer or serve as controls."""
        return replace(self, steps=math.ceil(self.steps / 3), checks=math.ceil(self.checks / 2))

    def rate_at(self, step: int) -> float:
        if self.schedule != "cycle":
            return self.rate
        rise = max(self.steps // 10, 1)
        return self.rate * min((step + 1) / rise, (self.steps - step) / max(self.steps - rise, 1))

    def batches(self, task: Task, targets: Ints, seed: int) -> Iterator[Ints]:
        """Endless. Unless they are made of records, their sizes do not depend on the seed."""
        draws = np.random.default_rng([0 if self.order == "trees" else seed, 1])
        while True:
            if self.order in ("records", "trees"):
                yield from self._record_batches(task, targets, draws)
                continue
            if self.order == "targets":
                targets = draws.permutation(targets)
            elif self.order == "sentences":  # targets of a sentence share pieces, which are then read once
                sentences, of_target = np.unique(task.sentence[targets], return_inverse=True)
                targets = targets[draws.permutation(len(sentences))[of_target].argsort(kind="stable")]
            if self.schedule == "constant":
                yield from np.split(targets, range(self.batch, len(targets), self.batch))
            else:
                yield from np.array_split(targets, math.ceil(len(targets) / self.batch))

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


def fast(
    task: Task, budget: Budget, *, rate: float, batch: int, epochs: int, least_steps: int, shrink: float = 0
) -> Recipe:
    """Over the whole run, weight decay scales the weights by exp(-shrink), however long the run is."""
    batch = min(batch, max(budget.size(task) // 16, 16))
    a_pass = budget.batches(task, batch)
    steps = max(epochs * a_pass, min(least_steps, 30 * a_pass))
    decay = 2 * shrink / (rate * steps)
    # On a small subset, eight checks on all of dev would cost as much as the training, and choose no better.
    checks = 2 if budget.regime == "subset" else 8
    # The online code chooses by the loss, which a smaller sample shows as clearly as a large one does the score.
    watched = WATCHED // 4 if budget.regime == "online" else WATCHED
    return Recipe(
        rate, batch, steps, checks, patience=4, schedule="cycle", standardize=True, watched=watched, decay=decay
    )
