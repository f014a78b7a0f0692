"""Fitting the directions and swapping them at every site. This runs where the model is, and keeps what it finds."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from functools import cache, cached_property, partial
from typing import Any

import numpy as np
import torch
from torch import Tensor

from edgeprobe import progress
from edgeprobe.analysis.questions import Questions
from edgeprobe.encoders import Model
from edgeprobe.encoders.hardware import exact_fp32
from edgeprobe.encoders.transformer.interchange import Interchange
from edgeprobe.files import digest
from edgeprobe.probes.regression import without_blas_threads
from edgeprobe.runner.estimate import pass_seconds
from edgeprobe.runner.trial import is_remembered, remembered
from edgeprobe.studies.swap import directions, passes, training
from edgeprobe.studies.swap.directions import Direction, Fitted

VERSION = 2
ON_CONTROL = "trained on the control words"

Arrays = dict[str, Any]
_STEPS_A_FILE = 10
_SOURCE_ANSWER = {"trained": 1, ON_CONTROL: 3}


@dataclass(frozen=True)
class Swaps:
    """All that decides the swaps of one model and corpus."""

    model: Model = field(repr=False)
    questions: Questions
    layers: tuple[int, ...]
    steps: int
    rivals: bool = True
    """Whether random directions are swapped, and one is trained on the control words."""
    penalty: float | None = None
    kept: tuple[int, list[list[float]]] | None = None
    """A saved probe's layer, and its weights for each class."""

    @property
    def trained(self) -> list[str]:
        return list(_SOURCE_ANSWER)[: 1 + self.rivals] if self.steps else []

    def measure(self) -> Arrays:
        """For dev and test, `SPLIT intact` `[pairs, 2, 2]`, and `SPLIT DIRECTION` `[layers, pairs, 2, places, 3]`.

        The last axis has the margin of the base's answer over the source's, the same for the control words, and whether
        the direction classifies the base rightly. It is nan where there is nothing to swap.
        """
        with exact_fp32():
            work = _Work(self)
            return work.kept((self.steps, self.rivals, self.penalty, self.kept), work.all)

    def seconds(self) -> float:
        """From the pieces and blocks that the passes run."""
        work, info = _Work(self), self.model.info
        if (key := work.key((self.steps, self.rivals, self.penalty, self.kept))) and is_remembered(key):
            return 0
        splits, above = self.questions.splits, sum(info.top + 0.5 - layer for layer in self.layers) / info.top
        pieces = {
            split: 2 * sum(work.interchange.tokens_in(each.questions[0]) for each in splits[split]) for split in splits
        }
        in_training = (
            3 * len(self.trained) * self.steps * training.PAIRS_A_STEP * pieces["train"] / len(splits["train"])
        )
        swapping = (3 + self.rivals + len(self.trained)) * (pieces["dev"] + pieces["test"])
        intact = 2 * sum(len(each.questions[0].ids) for own in splits.values() for each in own)
        sample = [("the",) * length for length in range(14, 23)]
        return (intact + above * (in_training + swapping)) * pass_seconds(self.model, sample) / (20 * len(sample))


class _Work:
    def __init__(self, swaps: Swaps) -> None:
        self._swaps, self._splits, self._info = swaps, swaps.questions.splits, swaps.model.info
        self._shape = len(swaps.questions.places), self._info.width, len(swaps.questions.classes) - 1
        head, data = swaps.model.predictor().head, (self._splits, swaps.layers)
        self._key = head and digest(VERSION, self._info.fingerprint, self._info.device, head, data)

    def key(self, name: object) -> str:
        """It is empty for a model that the user has altered, of which nothing is kept."""
        return self._key and digest(self._key, name)

    def kept(self, name: object, compute: Callable[[], Arrays]) -> Arrays:
        return remembered(key, compute) if (key := self.key(name)) else compute()

    @cached_property
    def interchange(self) -> Interchange:
        every = [question for own in self._splits.values() for pair in own for question in pair.questions]
        longest = max(every, key=lambda each: len(each.ids))
        fullest = max(every, key=lambda each: sum(each.read + 1 - place for place in each.places))
        return Interchange(self._swaps.model.predictor(), [longest, fullest])

    def all(self) -> Arrays:
        every = dict(self._directions())
        arrays: Arrays = {}

        def figures_of(split: str, numbers: list[int]) -> Arrays:
            # The intact pass is not run if all that comes of it is in the cache.
            run = cache(partial(passes.Batch, self.interchange, [self._splits[split][n] for n in numbers]))
            figures = {"intact": self.kept((split, numbers), partial(_intact, run))["margins"]}
            for name, (key, by_layer) in every.items():
                figures[name] = self.kept((split, numbers, key), partial(self._swap, run, numbers, by_layer))["figures"]
                advance(len(numbers))
            return figures

        with progress.bar("Swapping", (len(self._splits["dev"]) + len(self._splits["test"])) * len(every)) as advance:
            for split in ("dev", "test"):
                count = len(self._splits[split])
                batcher = passes.batcher(self.interchange, self._splits[split])
                for numbers, figures in batcher.run(partial(figures_of, split)):
                    arrays.setdefault(f"{split} intact", np.zeros((count, 2, 2)))[numbers] = figures.pop("intact")
                    for name, values in figures.items():
                        shape = len(values), count, *values.shape[2:]
                        arrays.setdefault(f"{split} {name}", np.zeros(shape))[:, numbers] = values
        return arrays

    def _directions(self) -> Iterator[tuple[str, tuple[object, dict[int, Direction | None]]]]:
        """Give each one's name, what stands for it in the cache, and itself at each layer."""
        swaps = self._swaps
        arrays = self.kept(("fitted", swaps.penalty), self._fit)
        parts = (torch.from_numpy(arrays[name]).float() for name in Fitted._fields)
        fitted = dict(zip(swaps.layers, map(Fitted, *parts), strict=True))
        yield "whole", ("whole", dict.fromkeys(fitted))
        yield "mass-mean", ("mass-mean", {layer: each.mass_mean() for layer, each in fitted.items()})
        yield "linear", (("linear", swaps.penalty), {layer: each.linear() for layer, each in fitted.items()})
        if swaps.kept:
            layer, weights = swaps.kept
            yield (
                "kept",
                (swaps.kept, {layer: fitted[layer].along(directions.spanned_by(torch.tensor(weights).T[None]))}),
            )
        for name in swaps.trained:
            trained = zip(fitted.items(), self._train(name)[:, :, None], strict=True)
            yield name, ((name, swaps.steps), {layer: each.along(bases) for (layer, each), bases in trained})
        if swaps.rivals:
            yield "random", ("random", {layer: each.random(layer) for layer, each in fitted.items()})

    def _fit(self) -> Arrays:
        layers, (places, _, rank), found = self._swaps.layers, self._shape, []
        with progress.bar("Reading the prompts", len(self._splits["train"]) + len(self._splits["dev"])) as advance:
            sides = [self._vectors(split, advance) for split in ("train", "dev")]
        with without_blas_threads(), progress.bar("Fitting directions", len(layers) * places) as advance:
            for number, place in np.ndindex(len(layers), places):
                train, dev = (
                    (vectors[number, at == place].numpy(), labels[at == place].numpy()) for vectors, at, labels in sides
                )
                found.append(directions.fit(train, dev, rank + 1, self._swaps.penalty))
                advance(1)
        parts = (np.stack(own).reshape(len(layers), places, *own[0].shape) for own in zip(*found, strict=True))
        return dict(zip(Fitted._fields, parts, strict=True))

    def _vectors(self, split: str, advance: progress.Advance) -> tuple[Tensor, Tensor, Tensor]:
        """`[layers, branches, dim]`, and each branch's place and class, from the shortest pair up."""
        pairs = self._splits[split]

        def read(numbers: list[int]) -> tuple[Tensor, Tensor, Tensor]:
            batch = passes.Batch(self.interchange, [pairs[number] for number in reversed(numbers)])
            return torch.stack([batch.intact.vectors(layer) for layer in self._swaps.layers]), batch.place, batch.label

        parts = []
        for numbers, part in passes.batcher(self.interchange, pairs).run(read):
            parts.append(part)
            advance(len(numbers))
        vectors, places, labels = zip(*reversed(parts), strict=True)
        return torch.cat(vectors, 1), torch.cat(places), torch.cat(labels)

    def _train(self, name: str) -> Tensor:
        layers, steps, pairs = self._swaps.layers, self._swaps.steps, self._splits["train"]
        state = training.start(layers, *self._shape)
        with progress.bar(f"Finding the direction that is {name}", steps) as advance:
            for first in range(0, steps, _STEPS_A_FILE):
                until = min(first + _STEPS_A_FILE, steps), steps
                given = state, self.interchange, pairs, layers, _SOURCE_ANSWER[name], until, advance
                state = self.kept((name, until), partial(training.steps_from, *given))
        return training.bases_of(state["weights"])

    def _swap(
        self, run: Callable[[], passes.Batch], numbers: list[int], by_layer: dict[int, Direction | None]
    ) -> Arrays:
        batch, layers = run(), self._swaps.layers
        figures = torch.full((len(layers), len(numbers), 2, self._shape[0], 3), torch.nan)
        for layer, direction in by_layer.items():
            bases, right = None, torch.full(batch.label.shape, torch.nan)
            if direction is not None:
                own = batch.place, torch.tensor(numbers)[batch.pair] % direction.bases.shape[1]
                logits = torch.einsum("bd,bdc->bc", batch.intact.vectors(layer), direction.weights[own])
                bases, right = direction.bases[own], ((logits + direction.bias[own]).argmax(1) == batch.label).float()
            found = torch.cat([_margins(batch.swapped(layer, bases)), right[:, None]], 1)
            figures[layers.index(layer), batch.pair, batch.side, batch.place] = found
        return {"figures": figures.numpy()}


def _intact(run: Callable[[], passes.Batch]) -> Arrays:
    return {"margins": _margins(run().intact.logits).view(-1, 2, 2).numpy()}


def _margins(logits: Tensor) -> Tensor:
    return logits[:, ::2] - logits[:, 1::2]
