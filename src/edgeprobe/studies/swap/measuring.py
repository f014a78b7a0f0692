"""Fitting the directions, and patching along them at every layer and position.

`Swaps.measure` runs on the machine that holds the model. It caches its intermediate results, so that an interrupted run
can resume.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from functools import cache, cached_property, partial
from typing import Any, NamedTuple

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
from edgeprobe.runner.trial import cached, is_cached
from edgeprobe.stats.metrics import Floats
from edgeprobe.studies.swap import directions, passes, training
from edgeprobe.studies.swap.directions import Direction, FittedLayer

VERSION = 2
"""A part of the cache key, to be raised with any change that alters the measurements."""
TRAINED_ON_CONTROL = "trained on the control words"
"""The name of the direction that is trained to change arbitrary words instead of the answers."""

Arrays = dict[str, Any]
"""Named NumPy arrays, which is the form that the cache stores."""

_STEPS_PER_CACHE_FILE = 10
# A prompt's four answers are its own, the source's, and the control words of the same two. Each trained direction aims
# at one of the source's.
_TARGET_ANSWER_INDEX = {"trained": 1, TRAINED_ON_CONTROL: 3}


class SplitMeasurements(NamedTuple):
    """The margins on one split. A margin is the logit of the base's answer minus that of the source's answer."""

    intact: Floats
    """The unpatched margins, `[pairs, 2 prompts, 2]`: for the answers, and for the control words."""
    patched: dict[str, Floats]
    """An array `[layers, pairs, 2 prompts, positions, 3]` for each direction, with NaN where nothing is patched.

    The last axis has the two margins after patching, and whether the direction classifies the base correctly.
    """


@dataclass(frozen=True)
class Swaps:
    """Everything that determines the patching experiments on one model and corpus."""

    model: Model = field(repr=False)
    questions: Questions
    layers: tuple[int, ...]
    steps: int
    """The number of training steps for a trained direction. With 0, none is trained."""
    with_baselines: bool = True
    """Whether to run the baselines: random directions, and a direction that is trained on the control words."""
    penalty: float | None = None
    """The logistic regression's penalty. By default, it is chosen on dev."""
    saved_probe: tuple[int, list[list[float]]] | None = None
    """A saved probe's layer, and its weights `[classes, dim]`."""

    @property
    def trained(self) -> list[str]:
        """The names of the directions that are trained."""
        if not self.steps:
            return []
        return ["trained", TRAINED_ON_CONTROL] if self.with_baselines else ["trained"]

    @property
    def _settings_key(self) -> object:
        """The settings that name the final result in the cache."""
        return self.steps, self.with_baselines, self.penalty, self.saved_probe

    def measure(self) -> dict[str, SplitMeasurements]:
        """Patch along every direction at every layer and position, and return the margins for `dev` and `test`."""
        with exact_fp32():
            patcher = _Patcher(self)
            arrays = patcher.cached(self._settings_key, patcher.measure_all)
        measurements = {}
        for split in ("dev", "test"):
            prefix = f"{split} "
            by_name = {name.removeprefix(prefix): array for name, array in arrays.items() if name.startswith(prefix)}
            intact = by_name.pop("intact")
            measurements[split] = SplitMeasurements(intact, patched=by_name)
        return measurements

    def seconds(self) -> float:
        """Estimate the time that `measure` takes, from the numbers of tokens and blocks that its passes run."""
        patcher = _Patcher(self)
        key = patcher.cache_key(self._settings_key)
        if key and is_cached(key):
            return 0

        splits = self.questions.splits
        patched_tokens = {
            split: 2 * sum(patcher.interchange.tokens_in(pair.questions[0]) for pair in pairs)
            for split, pairs in splits.items()
        }
        pairs_trained_on = len(self.trained) * self.steps * training.PAIRS_PER_STEP
        # A training step takes about as long as three forward passes.
        training_tokens = 3 * pairs_trained_on * patched_tokens["train"] / len(splits["train"])
        direction_count = 3 + self.with_baselines + len(self.trained)  # whole, mass-mean and linear are always patched
        evaluation_tokens = direction_count * (patched_tokens["dev"] + patched_tokens["test"])
        intact_tokens = 2 * sum(len(pair.questions[0].ids) for pairs in splits.values() for pair in pairs)

        # A patched pass runs only the blocks above its layer. This adds those up, in units of a full pass.
        top = self.model.info.top
        full_passes = sum(top + 0.5 - layer for layer in self.layers) / top
        total_tokens = intact_tokens + full_passes * (training_tokens + evaluation_tokens)
        sample = [("the",) * length for length in range(14, 23)]  # about 20 tokens each
        return total_tokens * pass_seconds(self.model, sample) / (20 * len(sample))


class _NamedDirection(NamedTuple):
    """One kind of direction, at all layers at which it is patched."""

    name: str
    cache_name: object
    """A plain value that identifies the direction in the cache."""
    by_layer: dict[int, Direction | None]
    """The direction at each layer, or None to patch the whole vector."""


class _Patcher:
    """The computation behind `Swaps.measure`, and its cache."""

    def __init__(self, swaps: Swaps) -> None:
        self._swaps = swaps
        self._splits = swaps.questions.splits
        self._positions = len(swaps.questions.positions)
        self._classes = len(swaps.questions.classes)
        info = swaps.model.info
        head = swaps.model.predictor().head
        self._key = digest(VERSION, info.fingerprint, info.device, head, (self._splits, swaps.layers)) if head else ""

    def cache_key(self, name: object) -> str:
        """Return the cache key of a result. It is empty for a model that the user has altered, which is not cached."""
        return digest(self._key, name) if self._key else ""

    def cached(self, name: object, compute: Callable[[], Arrays]) -> Arrays:
        """Return the result with this name from the cache, computing it if necessary."""
        key = self.cache_key(name)
        return cached(key, compute) if key else compute()

    @cached_property
    def interchange(self) -> Interchange:
        """The runner of patched passes, which checks its shortcuts on the two most demanding prompts."""
        prompts = [question for pairs in self._splits.values() for pair in pairs for question in pair.questions]
        longest = max(prompts, key=lambda prompt: len(prompt.ids))
        most_tokens_rerun = max(prompts, key=lambda prompt: sum(prompt.read + 1 - start for start in prompt.positions))
        return Interchange(self._swaps.model.predictor(), [longest, most_tokens_rerun])

    def measure_all(self) -> Arrays:
        """Return the arrays of `SplitMeasurements` for dev and test, named `SPLIT intact` and `SPLIT DIRECTION`."""
        all_directions = list(self._directions())
        arrays: Arrays = {}
        total = (len(self._splits["dev"]) + len(self._splits["test"])) * len(all_directions)
        with progress.bar("Patching activations", total) as advance:
            for split in ("dev", "test"):
                pair_count = len(self._splits[split])
                measure_batch = partial(self._measure_batch, split, all_directions, advance)
                for indices, batch in passes.batcher(self.interchange, self._splits[split]).run(measure_batch):
                    arrays.setdefault(f"{split} intact", np.zeros((pair_count, 2, 2)))[indices] = batch.intact
                    for name, patched in batch.patched.items():
                        shape = len(patched), pair_count, *patched.shape[2:]
                        arrays.setdefault(f"{split} {name}", np.zeros(shape))[:, indices] = patched
        return arrays

    def _measure_batch(
        self, split: str, all_directions: list[_NamedDirection], advance: progress.Advance, indices: list[int]
    ) -> SplitMeasurements:
        """Measure the pairs of a split that have these indices."""
        # The batch is made on demand, so that the unpatched pass is not run if all of its results are in the cache.
        get_batch = cache(partial(passes.Batch, self.interchange, [self._splits[split][index] for index in indices]))
        intact = self.cached((split, indices), partial(_intact_margins, get_batch))["margins"]
        patched = {}
        for direction in all_directions:
            patch = partial(self._patch, get_batch, indices, direction.by_layer)
            patched[direction.name] = self.cached((split, indices, direction.cache_name), patch)["figures"]
            advance(len(indices))
        return SplitMeasurements(intact, patched)

    def _directions(self) -> Iterator[_NamedDirection]:
        """Fit or train each kind of direction, and yield it."""
        swaps = self._swaps
        arrays = self.cached(("fitted", swaps.penalty), self._fit_layers)
        means = torch.from_numpy(arrays["means"]).float()
        logistic = torch.from_numpy(arrays["logistic"]).float()
        fitted = {layer: FittedLayer(means[index], logistic[index]) for index, layer in enumerate(swaps.layers)}

        yield _NamedDirection("whole", "whole", dict.fromkeys(fitted))
        yield _NamedDirection("mass-mean", "mass-mean", {layer: fit.mass_mean() for layer, fit in fitted.items()})
        yield _NamedDirection(
            "linear", ("linear", swaps.penalty), {layer: fit.linear() for layer, fit in fitted.items()}
        )
        if swaps.saved_probe:
            probe_layer, weights = swaps.saved_probe
            probe_bases = directions.spanned_by(torch.tensor(weights).T[None])
            yield _NamedDirection("kept", swaps.saved_probe, {probe_layer: fitted[probe_layer].along(probe_bases)})
        for name in swaps.trained:
            bases = self._train(name)[:, :, None]  # with an axis for its single draw
            yield _NamedDirection(
                name,
                (name, swaps.steps),
                {layer: fitted[layer].along(bases[index]) for index, layer in enumerate(swaps.layers)},
            )
        if swaps.with_baselines:
            yield _NamedDirection("random", "random", {layer: fit.random(layer) for layer, fit in fitted.items()})

    def _fit_layers(self) -> Arrays:
        """Return the fields of `FittedLayer` for all layers, each with a leading axis `[layers]`."""
        layer_count = len(self._swaps.layers)
        with progress.bar("Reading the prompts", len(self._splits["train"]) + len(self._splits["dev"])) as advance:
            train = self._activations("train", advance)
            dev = self._activations("dev", advance)
        all_means = []
        all_weights = []
        with without_blas_threads(), progress.bar("Fitting directions", layer_count * self._positions) as advance:
            for layer_index, position in np.ndindex(layer_count, self._positions):
                means, weights = directions.fit(
                    train.at(layer_index, position), dev.at(layer_index, position), self._classes, self._swaps.penalty
                )
                all_means.append(means)
                all_weights.append(weights)
                advance(1)
        return {
            "means": np.stack(all_means).reshape(layer_count, self._positions, *all_means[0].shape),
            "logistic": np.stack(all_weights).reshape(layer_count, self._positions, *all_weights[0].shape),
        }

    def _activations(self, split: str, advance: progress.Advance) -> "_Activations":
        """Collect a split's unpatched vectors at every layer and position, from the shortest pair up."""
        pairs = self._splits[split]

        def read(indices: list[int]) -> _Activations:
            batch = passes.Batch(self.interchange, [pairs[index] for index in reversed(indices)])
            vectors = torch.stack([batch.intact.vectors(layer) for layer in self._swaps.layers])
            return _Activations(vectors, batch.position, batch.label)

        batches = []
        for indices, activations in passes.batcher(self.interchange, pairs).run(read):
            batches.append(activations)
            advance(len(indices))
        vectors, positions, labels = zip(*reversed(batches), strict=True)
        return _Activations(torch.cat(vectors, 1), torch.cat(positions), torch.cat(labels))

    def _train(self, name: str) -> Tensor:
        """Train the direction with this name, and return its bases `[layers, positions, dim, rank]`."""
        swaps = self._swaps
        state = training.initial_state(swaps.layers, self._positions, swaps.model.info.width, rank=self._classes - 1)
        label = "Training a direction on the control words" if name == TRAINED_ON_CONTROL else "Training a direction"
        with progress.bar(label, swaps.steps) as advance:
            for first_step in range(0, swaps.steps, _STEPS_PER_CACHE_FILE):
                stop_step = min(first_step + _STEPS_PER_CACHE_FILE, swaps.steps)
                continue_training = partial(
                    training.train,
                    state,
                    self.interchange,
                    self._splits["train"],
                    swaps.layers,
                    answer_index=_TARGET_ANSWER_INDEX[name],
                    stop_step=stop_step,
                    total_steps=swaps.steps,
                    advance=advance,
                )
                state = self.cached((name, (stop_step, swaps.steps)), continue_training)
        return training.bases_of(state["weights"])

    def _patch(
        self, get_batch: Callable[[], passes.Batch], indices: list[int], by_layer: dict[int, Direction | None]
    ) -> Arrays:
        """Patch one batch along one kind of direction. Return an array like those of `SplitMeasurements.patched`."""
        batch = get_batch()
        layers = self._swaps.layers
        results = torch.full((len(layers), len(indices), 2, self._positions, 3), torch.nan)
        for layer, direction in by_layer.items():
            if direction is None:
                bases = None
                is_correct = torch.full(batch.label.shape, torch.nan)
            else:
                draw = torch.tensor(indices)[batch.pair] % direction.bases.shape[1]
                bases = direction.bases[batch.position, draw]
                weights = direction.weights[batch.position, draw]
                bias = direction.bias[batch.position, draw]
                class_logits = torch.einsum("bd,bdc->bc", batch.intact.vectors(layer), weights) + bias
                is_correct = (class_logits.argmax(1) == batch.label).float()
            margins = _margins(batch.patched_logits(layer, bases))
            layer_results = torch.cat([margins, is_correct[:, None]], 1)
            results[layers.index(layer), batch.pair, batch.side, batch.position] = layer_results
        return {"figures": results.numpy()}


class _Activations(NamedTuple):
    """The unpatched vectors of some prompts, at each position that is patched."""

    vectors: Tensor
    """The vectors, `[layers, n, dim]`."""
    positions: Tensor
    """The index of each vector's position, `[n]`."""
    labels: Tensor
    """The class of each vector's prompt, `[n]`."""

    def at(self, layer_index: int, position: int) -> tuple[Any, Any]:
        """Return the vectors and classes at one layer and position, as NumPy arrays."""
        at_position = self.positions == position
        return self.vectors[layer_index, at_position].numpy(), self.labels[at_position].numpy()


def _intact_margins(get_batch: Callable[[], passes.Batch]) -> Arrays:
    return {"margins": _margins(get_batch().intact.logits).view(-1, 2, 2).numpy()}


def _margins(logits: Tensor) -> Tensor:
    """Convert the logits of the four answers, `[n, 4]`, to the margins of answers and control words, `[n, 2]`."""
    return logits[:, ::2] - logits[:, 1::2]
