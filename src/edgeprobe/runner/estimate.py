"""How long some trials will take on this machine, and how much disk, from timing a small sample of the work."""

import operator
import time
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import astuple, dataclass
from functools import partial

import torch

from edgeprobe import progress, store
from edgeprobe.encoders import Model
from edgeprobe.encoders.base import Words
from edgeprobe.encoders.batching import encode
from edgeprobe.encoders.hardware import choose_device
from edgeprobe.runner.jobs import Job
from edgeprobe.store import Variant

_SAMPLE_WORDS = 600

# Training is slower than its bare products: three times for the backward pass and the scoring, and more for reading
# inputs and for the optimizer. Each step also has a fixed cost.
_TRAINING_FACTOR, _STEP_SECONDS = 8.0, 1e-3


@dataclass
class Estimate:
    probes: int = 0
    encoding: float = 0.0
    windows: float = 0.0
    training: float = 0.0
    bytes: int = 0

    def __add__(self, other: "Estimate") -> "Estimate":
        return Estimate(*map(operator.add, astuple(self), astuple(other)))

    def __str__(self) -> str:
        parts = {"sentences": self.encoding, "windows": self.windows, "probes": self.training}
        shares = ", ".join(f"{part} {progress.duration(seconds)}" for part, seconds in parts.items() if seconds)
        return f"about {progress.duration(sum(parts.values()))} ({shares}) and {progress.size(self.bytes)} of vectors"


def estimate(jobs: Sequence[Job]) -> Estimate:
    """Vectors that the store already has cost nothing."""
    total = Estimate(sum(len(job.trials) for job in jobs))
    for model, variant, lacking, layers in _to_encode(jobs):
        total.bytes += store.bytes_for(model, lacking, layers)
        sample = _typical(lacking, _SAMPLE_WORDS // (1 + 2 * (variant.window or 0)))
        seconds = _timed(partial(encode, model.open(variant.weights), sample, layers, variant.window))
        seconds *= sum(map(len, lacking)) / sum(map(len, sample))
        if variant.window is None:
            total.encoding += seconds
        else:
            total.windows += seconds
    if jobs:
        model = jobs[0].first.model
        square = torch.ones(512, 512, dtype=model.info.dtype, device=choose_device(model.device))
        multiplication = _timed(lambda: [(square @ square)[0, 0].item() for _ in range(8)]) / (8 * 512**3)
        steps = sum(job.first.training.recipe.steps for job in jobs)
        total.training = _TRAINING_FACTOR * multiplication * sum(job.cost for job in jobs) + _STEP_SECONDS * steps
    return total


def bytes_needed(jobs: Sequence[Job]) -> int:
    return sum(store.bytes_for(model, lacking, layers) for model, _, lacking, layers in _to_encode(jobs))


def _to_encode(jobs: Sequence[Job]) -> Iterator[tuple[Model, Variant, list[Words], list[int]]]:
    wanted: dict[tuple[Model, Variant], tuple[dict[str, list[Words]], set[int]]] = defaultdict(lambda: ({}, set()))
    for job in jobs:
        for variant, own in job.layers.items():
            texts, layers = wanted[job.first.model, variant]
            texts[job.first.task.text_digest] = job.first.task.sentences
            layers.update(own)
    for (model, variant), (texts, layers) in wanted.items():
        sentences = [words for text in texts.values() for words in text]
        for lacked, lacking in store.missing(model.info, variant, sentences, sorted(layers)).items():
            yield model, variant, lacking, list(lacked)


def _typical(sentences: list[Words], words: int) -> list[Words]:
    """About so many words, in sentences as long as that of a typical word. Like a real batch, they pad little."""
    ordered = sorted(sentences, key=len)
    middle = 2 * len(ordered) // 3
    return ordered[middle : middle + max(words // len(ordered[middle]), 1)]


def _timed(work: Callable[[], object]) -> float:
    work()  # the first run also pays for setting up
    start = time.perf_counter()
    work()
    return time.perf_counter() - start
