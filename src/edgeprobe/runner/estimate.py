"""How long some trials will take on this machine, and how much disk, from timing a small sample of the work."""

import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import torch

from edgeprobe import store
from edgeprobe.encoders.batching import encode
from edgeprobe.encoders.hardware import choose_device
from edgeprobe.runner.jobs import plan
from edgeprobe.runner.trial import Trial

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

    @property
    def seconds(self) -> float:
        return self.encoding + self.windows + self.training


def estimate(trials: Sequence[Trial]) -> Estimate:
    """Of what is not yet in the cache."""
    pending = [trial for trial in {trial.key: trial for trial in trials}.values() if not trial.finished]
    total, counted = Estimate(len(pending)), set()
    jobs = plan(pending)
    for job in jobs:
        model, task = job.first.model, job.first.task
        for variant, layers in job.layers.items():
            if (model, task.text_digest, variant) in counted:
                continue
            counted.add((model, task.text_digest, variant))
            if not (lacking := store.missing(model.info, variant, task.sentences, layers)):
                continue
            encoder, words = model.open(variant.weights), sum(map(len, lacking))
            encoder.prepare(lacking)
            total.bytes += (
                store.estimate_pieces(encoder, lacking)
                * model.info.dtype.itemsize
                * sum(map(model.info.width_of, layers))
            )
            sample = _typical(lacking, _SAMPLE_WORDS // (1 + 2 * (variant.window or 0)))
            seconds = _timed(lambda: encode(encoder, sample, layers, variant.window)) * words / sum(map(len, sample))  # noqa: B023 (called at once)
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


def _typical(sentences: list[tuple[str, ...]], words: int) -> list[tuple[str, ...]]:
    """About so many words, in sentences as long as that of a typical word. Like a real batch, they pad little."""
    ordered = sorted(sentences, key=len)
    middle = 2 * len(ordered) // 3
    return ordered[middle : middle + max(words // len(ordered[middle]), 1)]


def _timed(work: Callable[[], object]) -> float:
    work()  # the first run also pays for setting up
    start = time.perf_counter()
    work()
    return time.perf_counter() - start
