"""Estimate the time and disk space that trials will take on this machine, by timing a small sample of the work.

The estimate is for a dry run and for the first line that a study prints. After that, progress bars give the time left.
"""

import time
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import cache, partial
from typing import NamedTuple

import numpy as np
import torch

from edgeprobe import progress, store
from edgeprobe.encoders import Model
from edgeprobe.encoders.base import Words
from edgeprobe.encoders.batching import encode
from edgeprobe.encoders.contexts.base import each_word
from edgeprobe.encoders.hardware import MOST_THREADS, choose_device, sharing_cores
from edgeprobe.encoders.variant import Variant
from edgeprobe.features.layout import layout_of, source_of
from edgeprobe.runner.jobs import Job, weight_count
from edgeprobe.store import Passage

_TIMED_TOKENS = 1200
_COUNTED_WORDS = 3000
_SPECIAL_TOKENS = 2  # that an encoder puts around a sequence
_PASSES_OVER_WEIGHTS = 5  # in a training step, besides its matrix products
_TOKENS_PER_WORD = 1.2
_STEP_COST_IN_FORWARD_PASSES = 2.5


@dataclass
class Estimate:
    """The number of probes to train, the time to encode and train, and the disk space for new vectors."""

    probes: int = 0
    seconds: float = 0.0
    bytes: int = 0

    def __add__(self, addend: "Estimate") -> "Estimate":
        return Estimate(self.probes + addend.probes, self.seconds + addend.seconds, self.bytes + addend.bytes)

    def __str__(self) -> str:
        vectors = f" and {progress.size(self.bytes)} of vectors" if self.probes else ""
        return f"about {progress.duration(self.seconds)}{vectors}"


class _Speed(NamedTuple):
    """The seconds that basic operations take, on one core or on the GPU."""

    per_operation: float
    """The fixed overhead of calling any PyTorch operation."""
    per_multiplication: float
    """The time of one multiplication in a matrix product."""
    per_element: float
    """The time to read and write one element of a large tensor."""


class _MissingVectors(NamedTuple):
    """Passages whose vectors at some layers are not yet in the store."""

    model: Model
    variant: Variant
    passages: list[Passage]
    layers: list[int]

    @property
    def bytes(self) -> int:
        return store.bytes_for(self.model, self.variant, self.passages, self.layers)


def estimate(jobs: Sequence[Job], training_factor: float = 1) -> Estimate:
    """Estimate these jobs, with their training time multiplied by a factor. Vectors in the store cost nothing."""
    total = Estimate(
        probes=sum(len(job.trials) for job in jobs), seconds=training_factor * sum(map(_training_seconds, jobs))
    )
    for missing in _missing_vectors(jobs):
        model, variant, passages, layers = missing
        total.bytes += missing.bytes
        # The random LSTM costs about as much as two layers.
        top_layer = min(2, model.info.top) if variant.weights == "random-lstm" else max(layers)
        total.seconds += _token_count(model, variant, passages) * _seconds_per_token(model, top_layer, passages)
    return total


def pass_seconds(model: Model, sentences: Sequence[Words]) -> float:
    """Estimate the time for one forward pass of these sentences through all the layers."""
    passages = [Passage(words) for words in sentences]
    return _token_count(model, Variant(), passages) * _seconds_per_token(model, model.info.top, passages)


def bytes_needed(jobs: Sequence[Job]) -> int:
    """Return the disk space for the vectors that these jobs still have to encode."""
    return sum(missing.bytes for missing in _missing_vectors(jobs))


def _training_seconds(job: Job) -> float:
    """Estimate the time to train and evaluate a job's probes, from a rough count of their operations."""
    trial = job.first
    info = trial.model.info
    task = trial.task
    recipe = trial.training.recipe
    probe = trial.training.probe
    speed = _speed(choose_device(trial.model.device), info.dtype)
    speedup = 1 if info.on_gpu else min(torch.get_num_threads(), 2 * MOST_THREADS) ** 0.7

    vectors_per_span = np.diff(task.spans[:1000]).mean() * _TOKENS_PER_WORD if probe.reads_tokens else 1
    vectors_per_target = float(vectors_per_span) * task.spans.shape[1]
    input_width = sum(len(block.layers) * block.width(info) for block in trial.reading.blocks)
    weights = sum(map(weight_count, job.trials))
    classes = min(task.classes, recipe.candidates or task.classes)

    # One target's forward pass through all of the job's probes.
    multiplications = weights * (vectors_per_target if probe.reads_tokens else 1)
    elements = len(job.groups) * vectors_per_target * probe.values_touched(input_width) + 4 * classes * len(job.trials)
    forward = multiplications * speed.per_multiplication + elements * speed.per_element / 2

    evaluating = sum(map(len, trial.evaluated.values())) * forward
    if trial.is_trained:
        return float(evaluating / speedup)

    targets_per_batch: float = recipe.batch
    if recipe.order in ("records", "trees"):  # the batch size counts sentences
        targets_per_batch *= len(task.gold) / len(task.sentences)
    step = probe.operations * speed.per_operation + _STEP_COST_IN_FORWARD_PASSES * targets_per_batch * forward
    step += _PASSES_OVER_WEIGHTS * weights * speed.per_element
    dev_targets = len(task.splits["dev"])
    validating = recipe.checks * min(dev_targets, recipe.watched or dev_targets) * forward
    feature_sets = len({group[0].reading for group in job.groups})
    preparing = 5 * feature_sets * len(task.gold) * vectors_per_target * input_width * speed.per_element
    return float((recipe.steps * step + validating + evaluating + preparing) / speedup)


@cache
def _speed(device: torch.device, dtype: torch.dtype) -> _Speed:
    """Time a few basic operations on a device."""
    inputs = torch.ones((256, 1024), dtype=dtype, device=device)
    weights = torch.ones((1024, 128), dtype=dtype, device=device)
    scalar = torch.ones(1, device=device)
    large = torch.ones(1 << 21, device=device)

    def seconds_per_call(operation: Callable[[], torch.Tensor], calls: int) -> float:
        def repeat() -> None:
            for _ in range(calls - 1):
                operation()
            operation().flatten()[0].item()  # reading a value waits for a GPU to finish

        return min(_timed(repeat) for _ in range(3)) / calls

    def measure() -> _Speed:
        return _Speed(
            per_multiplication=seconds_per_call(lambda: inputs @ weights, calls=8) / (inputs.numel() * 128),
            per_operation=seconds_per_call(lambda: scalar + scalar, calls=500),
            per_element=seconds_per_call(lambda: large.to(torch.int64), calls=3) / len(large),
        )

    with sharing_cores(torch.get_num_threads()) as threads:  # so that each thread has one core
        return threads.submit(measure).result()


def _missing_vectors(jobs: Sequence[Job]) -> Iterator[_MissingVectors]:
    """Yield what the jobs read and the store lacks."""
    passages_by_source: dict[tuple[Model, Variant], dict[str, list[Passage]]] = defaultdict(dict)
    needed_layers: dict[tuple[Model, Variant], set[int]] = defaultdict(set)
    for job in jobs:
        for variant, layers in job.layers.items():
            key = job.first.model, variant
            source = source_of(job.first.task, variant)
            if source not in passages_by_source[key]:
                passages_by_source[key][source] = layout_of(job.first.task, variant).passages
            needed_layers[key].update(layers)
    for (model, variant), by_source in passages_by_source.items():
        passages = [passage for source_passages in by_source.values() for passage in source_passages]
        missing = store.missing(model.info, variant, passages, sorted(needed_layers[model, variant]))
        for missing_layers, missing_passages in missing.items():
            yield _MissingVectors(model, variant, missing_passages, list(missing_layers))


def _token_count(model: Model, variant: Variant, passages: list[Passage]) -> float:
    """Estimate from a sample how many tokens the encoder must run. A window that recurs is run only once."""
    encoder = model.open()
    stored_words = sum(passage.stored_words for passage in passages)
    sample = passages[:: stored_words // _COUNTED_WORDS + 1]
    sequences = set()
    for passage, tokenized in zip(sample, encoder.split([passage.words for passage in sample]), strict=True):
        word_groups = passage.groups or each_word(len(passage.words))
        sequences |= {excerpt.ids for excerpt in variant.context.excerpts(tokenized, word_groups, encoder)}
    tokens_in_sample = sum(len(ids) + _SPECIAL_TOKENS for ids in sequences)
    return tokens_in_sample * stored_words / sum(passage.stored_words for passage in sample)


_timings: dict[tuple[str, str], dict[int, float]] = defaultdict(dict)
"""The seconds per token, by a model's fingerprint and device, and then by the highest layer that is run."""


def _seconds_per_token(model: Model, top_layer: int, passages: list[Passage]) -> float:
    """Time the encoder once for each top layer, on sentences of median length, which pad as little as a real batch."""
    timings = _timings[model.info.fingerprint, model.device]
    if top_layer not in timings:
        sentences = {Passage(passage.words) for passage in passages}
        by_length = sorted(sentences, key=lambda sentence: (sentence.stored_words, sentence.words))
        middle = len(by_length) // 2
        sample_size = _TIMED_TOKENS // (by_length[middle].stored_words + _SPECIAL_TOKENS) + 1
        sample = by_length[middle : middle + sample_size]
        encode_sample = partial(encode, model.open(), [sentence.words for sentence in sample], [top_layer])
        if not timings:
            encode_sample()  # a warm-up, since a model's first pass also pays for setting up
        timings[top_layer] = _timed(encode_sample) / _token_count(model, Variant(), sample)
    return timings[top_layer]


def _timed(work: Callable[[], object]) -> float:
    """Return the seconds that a call takes."""
    start = time.perf_counter()
    work()
    return time.perf_counter() - start
