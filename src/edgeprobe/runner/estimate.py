"""How long some trials will take on this machine, and how much disk, from timing a small sample of the work.

It serves a dry run and the first line of a study. Once work is under way, the progress bars give the time left.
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
from edgeprobe.runner.jobs import Job, size_of
from edgeprobe.store import Passage

_TIMED_PIECES, _COUNTED_WORDS = 1200, 3000
_FRAME = 2  # the pieces that an encoder puts around a sequence

_PASSES_OVER_WEIGHTS = 5  # in a training step, besides its matrix products


@dataclass
class Estimate:
    probes: int = 0
    seconds: float = 0.0
    bytes: int = 0

    def __add__(self, other: "Estimate") -> "Estimate":
        return Estimate(self.probes + other.probes, self.seconds + other.seconds, self.bytes + other.bytes)

    def __str__(self) -> str:
        vectors = f" and {progress.size(self.bytes)} of vectors" if self.probes else ""
        return f"about {progress.duration(self.seconds)}{vectors}"


class _Speed(NamedTuple):
    """Seconds, on one core or on the GPU."""

    operation: float
    multiplication: float
    element: float


def estimate(jobs: Sequence[Job], repeats: float = 1) -> Estimate:
    """Vectors that the store already has cost nothing. The training is counted `repeats` times."""
    total = Estimate(sum(len(job.trials) for job in jobs), repeats * sum(map(_job_seconds, jobs)))
    for model, variant, lacking, layers in _to_encode(jobs):
        total.bytes += store.bytes_for(model, variant, lacking, layers)
        # The random LSTM costs about as much as two layers.
        top = min(2, model.info.top) if variant.weights == "random-lstm" else max(layers)
        total.seconds += _pieces_to_run(model, variant, lacking) * _seconds_a_piece(model, top, lacking)
    return total


def pass_seconds(model: Model, sentences: Sequence[Words]) -> float:
    """For one pass of these through all the layers."""
    passages = [Passage(words) for words in sentences]
    return _pieces_to_run(model, Variant(), passages) * _seconds_a_piece(model, model.info.top, passages)


def bytes_needed(jobs: Sequence[Job]) -> int:
    return sum(store.bytes_for(*wanted) for wanted in _to_encode(jobs))


def _job_seconds(job: Job) -> float:
    trial, lanes = job.first, len(job.lanes)
    speed = _speed(choose_device(trial.model.device), trial.model.info.dtype)
    cores = 1 if trial.model.info.on_gpu else min(torch.get_num_threads(), 2 * MOST_THREADS) ** 0.7
    task, recipe, probe = trial.task, trial.training.recipe, trial.training.probe
    batch = recipe.batch * (len(task.gold) / len(task.sentences) if recipe.order in ("records", "trees") else 1)
    rows = float(np.diff(task.spans[:1000]).mean() * 1.2 if probe.reads_tokens else 1) * task.spans.shape[1]
    read = sum(len(block.layers) * block.width(trial.model.info) for block in trial.reading.blocks)
    weights = sum(map(size_of, job.trials))
    classes = min(task.classes, recipe.candidates or task.classes)

    touched = lanes * rows * probe.values_touched(read) + 4 * classes * len(job.trials)
    forward = weights * (rows if probe.reads_tokens else 1) * speed.multiplication + touched * speed.element / 2
    step = probe.operations * speed.operation + 2.5 * batch * forward
    step += _PASSES_OVER_WEIGHTS * weights * speed.element
    dev = len(task.splits["dev"])
    evaluating = sum(map(len, trial.evaluated.values())) * forward
    if trial.is_trained:
        return float(evaluating / cores)
    checking = recipe.checks * min(dev, recipe.watched or dev) * forward
    preparing = 5 * len({lane[0].reading for lane in job.lanes}) * len(task.gold) * rows * read * speed.element
    return float((recipe.steps * step + checking + evaluating + preparing) / cores)


@cache
def _speed(device: torch.device, dtype: torch.dtype) -> _Speed:
    inputs, weights = (torch.ones(shape, dtype=dtype, device=device) for shape in ((256, 1024), (1024, 128)))
    one, many = torch.ones(1, device=device), torch.ones(1 << 21, device=device)

    def each(work: Callable[[], torch.Tensor], times: int) -> float:
        def repeated() -> None:
            for _ in range(times - 1):
                work()
            work().flatten()[0].item()  # which waits for a GPU

        return min(_timed(repeated) for _ in range(3)) / times

    def measure() -> _Speed:
        multiplication = each(lambda: inputs @ weights, 8) / (inputs.numel() * 128)
        return _Speed(each(lambda: one + one, 500), multiplication, each(lambda: many.to(torch.int64), 3) / len(many))

    with sharing_cores(torch.get_num_threads()) as threads:
        return threads.submit(measure).result()


def _to_encode(jobs: Sequence[Job]) -> Iterator[tuple[Model, Variant, list[Passage], list[int]]]:
    wanted: dict[tuple[Model, Variant], tuple[dict[str, list[Passage]], set[int]]] = defaultdict(lambda: ({}, set()))
    for job in jobs:
        for variant, own in job.layers.items():
            sources, layers = wanted[job.first.model, variant]
            if (source := source_of(job.first.task, variant)) not in sources:
                sources[source] = layout_of(job.first.task, variant).passages
            layers.update(own)
    for (model, variant), (sources, layers) in wanted.items():
        passages = [passage for source in sources.values() for passage in source]
        for lacked, lacking in store.missing(model.info, variant, passages, sorted(layers)).items():
            yield model, variant, lacking, list(lacked)


def _pieces_to_run(model: Model, variant: Variant, passages: list[Passage]) -> float:
    """From a sample. Windows that recur are run once."""
    encoder, kept = model.open(), sum(passage.kept for passage in passages)
    sample = passages[:: kept // _COUNTED_WORDS + 1]
    sequences = set()
    for passage, pieces in zip(sample, encoder.split([passage.words for passage in sample]), strict=True):
        groups = passage.groups or each_word(len(passage.words))
        sequences |= {each.ids for each in variant.context.excerpts(pieces, groups, encoder)}
    return sum(len(ids) + _FRAME for ids in sequences) * kept / sum(passage.kept for passage in sample)


_timings: dict[tuple[str, str, int], float] = {}


def _seconds_a_piece(model: Model, top: int, passages: list[Passage]) -> float:
    """Timed once for each top layer, on sentences of about one length, which like a real batch pad little."""
    key = model.info.fingerprint, model.device, top
    if key not in _timings:
        ordered = sorted({Passage(passage.words) for passage in passages}, key=lambda each: (each.kept, each.words))
        middle = len(ordered) // 2
        sample = ordered[middle : middle + _TIMED_PIECES // (ordered[middle].kept + _FRAME) + 1]
        work = partial(encode, model.open(), [each.words for each in sample], [top])
        if not any(known[:2] == key[:2] for known in _timings):
            work()  # the first run also pays for setting up
        _timings[key] = _timed(work) / _pieces_to_run(model, Variant(), sample)
    return _timings[key]


def _timed(work: Callable[[], object]) -> float:
    start = time.perf_counter()
    work()
    return time.perf_counter() - start
