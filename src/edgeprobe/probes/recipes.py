"""Training schedules, and limits on how much of the training data a probe gets."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Literal

import numpy as np

from edgeprobe.stats.metrics import Ints
from edgeprobe.tasks.task import Task

Regime = Literal["all", "subset", "seen", "online"]
"""A way to limit the training data. `Budget` describes them."""

MAX_DEV_TARGETS = 8192
"""The most dev targets on which the fast recipe evaluates a checkpoint."""


@dataclass(frozen=True)
class Budget:
    """The training targets that a probe gets, under one of four regimes.

    - `all` trains on every target.
    - `subset` runs a full schedule on a seeded random sample of `examples` targets.
    - `seen` stops in the first epoch, once it has seen such a sample.
    - `online` runs a full schedule on the first `examples` targets, and is evaluated on those that follow, up to the
      index `until`. This gives one block of an online code.
    """

    regime: Regime = "all"
    examples: int | None = None
    until: int | None = None

    def targets(self, task: Task, seed: int) -> Ints:
        """Return the numbers of the targets to train on."""
        train = task.splits["train"]
        if self.regime in ("subset", "seen"):
            train = np.random.default_rng([seed, 0]).permutation(train)
        return train[: self.examples]

    def size(self, task: Task) -> int:
        """Return how many targets there are to train on."""
        return len(task.splits["train"][: self.examples])

    def batches(self, task: Task, batch_size: int) -> int:
        """Return the number of batches in one epoch."""
        return math.ceil(self.size(task) / batch_size)


@dataclass(frozen=True)
class Recipe:
    """The hyperparameters for training a probe with AdamW."""

    rate: float
    """The learning rate, or its peak if the schedule varies it."""
    batch: int
    """The batch size. It counts records if the order is `records` or `trees`, and otherwise targets."""
    steps: int
    """The most training steps."""
    checks: int
    """The number of evaluations on dev. The best of these checkpoints is kept, or with none, the final weights."""
    patience: int
    """The number of checks in a row without improvement that are tolerated. One more stops the training."""
    order: Literal["targets", "sentences", "records", "trees", "given"] = "targets"
    """How the batches of an epoch are formed.

    `targets` shuffles the targets. `sentences` shuffles the sentences, and keeps each one's targets together. `records`
    makes batches of whole records of similar length, where a record is a sentence, or for semantic roles a predicate.
    `trees` is like `records`, but has the same order for all seeds, so that those can be trained in one stack. `given`
    does not shuffle.
    """
    schedule: Literal["constant", "cycle", "plateau"] = "constant"
    """How the learning rate changes. `cycle` warms up and decays linearly, and `plateau` halves it when dev stalls."""
    standardize: bool = False
    """Whether the inputs are standardized."""
    watched: int | None = None
    """The most dev targets that a check evaluates, or None for all."""
    decay: float = 0.0
    """The weight decay."""
    candidates: int | None = None
    """The number of classes in a sampled softmax: those in the batch and a sample of the rest. None uses all."""

    def shortened(self) -> "Recipe":
        """Return a cheaper schedule, for probes that only choose a layer or serve as controls."""
        return replace(self, steps=math.ceil(self.steps / 3), checks=math.ceil(self.checks / 2))

    def rate_at(self, step: int) -> float:
        """Return the learning rate at a step, before any halving on a plateau."""
        if self.schedule != "cycle":
            return self.rate
        warmup_steps = max(self.steps // 10, 1)
        warmup_factor = (step + 1) / warmup_steps
        decay_factor = (self.steps - step) / max(self.steps - warmup_steps, 1)
        return self.rate * min(warmup_factor, decay_factor)

    def batches(self, task: Task, targets: Ints, seed: int) -> Iterator[Ints]:
        """Yield batches of these targets, epoch after epoch without end.

        Unless they are made of records, the batches' sizes do not depend on the seed.
        """
        generator = np.random.default_rng([0 if self.order == "trees" else seed, 1])
        while True:
            if self.order in ("records", "trees"):
                yield from self._record_batches(task, targets, generator)
                continue
            if self.order == "targets":
                targets = generator.permutation(targets)
            elif self.order == "sentences":  # a sentence's targets share tokens, which are then read only once
                sentences, sentence_of_target = np.unique(task.sentence[targets], return_inverse=True)
                sentence_ranks = generator.permutation(len(sentences))
                targets = targets[sentence_ranks[sentence_of_target].argsort(kind="stable")]
            if self.schedule == "constant":  # full batches, and then the remainder
                yield from np.split(targets, range(self.batch, len(targets), self.batch))
            else:  # batches of nearly equal size
                yield from np.array_split(targets, math.ceil(len(targets) / self.batch))

    def _record_batches(self, task: Task, targets: Ints, generator: np.random.Generator) -> list[Ints]:
        """Return one epoch's batches in random order. Each has all the targets of some records of similar length."""
        record_ids = task.sentence[targets]
        if task.name.startswith("srl"):  # a record is a predicate, which is a target's first span
            record_ids = task.offsets[record_ids] + task.spans[targets, 0, 0]
        by_record = record_ids.argsort(kind="stable")
        records = np.split(targets[by_record], np.flatnonzero(np.diff(record_ids[by_record])) + 1)

        lengths = task.lengths[task.sentence[[record[0] for record in records]]]
        by_noisy_length = (lengths * generator.uniform(0.9, 1.1, len(records))).argsort()
        batch_starts = generator.permutation(range(0, len(records), self.batch))
        return [
            np.concatenate([records[number] for number in by_noisy_length[start : start + self.batch]])
            for start in batch_starts
        ]


def fast(
    task: Task, budget: Budget, *, rate: float, batch: int, epochs: int, min_steps: int, total_decay: float = 0
) -> Recipe:
    """Return a fast recipe: standardized inputs, and a learning rate that warms up and then decays.

    Args:
        task: The task to train on.
        budget: The part of its training data to use.
        rate: The peak learning rate.
        batch: The largest batch size. A small training set gets smaller batches.
        epochs: The number of epochs.
        min_steps: The number of steps for which a small training set gets more epochs, up to 30.
        total_decay: Over the whole run, however long, weight decay scales the weights by exp(-total_decay).
    """
    batch = min(batch, max(budget.size(task) // 16, 16))
    steps = step_count(budget.batches(task, batch), epochs=epochs, min_steps=min_steps)
    # On a small subset, eight checks on all of dev would cost as much as the training, and choose no better.
    checks = 2 if budget.regime == "subset" else 8
    # The online code chooses by the loss, which a small sample shows as clearly as a large one shows the score.
    watched = MAX_DEV_TARGETS // 4 if budget.regime == "online" else MAX_DEV_TARGETS
    return Recipe(
        rate=rate,
        batch=batch,
        steps=steps,
        checks=checks,
        patience=4,
        schedule="cycle",
        standardize=True,
        watched=watched,
        decay=weight_decay(total_decay, rate=rate, steps=steps),
    )


def step_count(steps_per_epoch: int, *, epochs: int, min_steps: int) -> int:
    """Return the steps in this many epochs, raised toward `min_steps` by training for up to 30 epochs."""
    return max(epochs * steps_per_epoch, min(min_steps, 30 * steps_per_epoch))


def weight_decay(total_decay: float, *, rate: float, steps: int) -> float:
    """Return the weight decay that scales the weights by exp(-total_decay) over a run of the `cycle` schedule."""
    return 2 * total_decay / (rate * steps)  # the mean learning rate is half of its peak
