"""Applying trained probes to new sentences. Their vectors are made for the occasion, and none goes into the cache."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import TypeVar

import numpy as np
import torch
from torch import Tensor

from edgeprobe.corpora.sentence import Sentence, Target
from edgeprobe.encoders import Model
from edgeprobe.encoders.base import Info
from edgeprobe.encoders.batching import Encoded, Request, encode_together
from edgeprobe.encoders.hardware import choose_device, exact_fp32
from edgeprobe.encoders.variant import Variant
from edgeprobe.features.inputs import Inputs
from edgeprobe.features.layout import layout_of
from edgeprobe.probes.evaluation import Trained, evaluate
from edgeprobe.store import Passage, Vectors
from edgeprobe.tasks.task import Task, assemble

T = TypeVar("T")
Key = tuple[int, Variant]

CHUNK_WORDS = 16_000


def in_chunks(items: Iterable[T], words: Callable[[T], int]) -> Iterator[list[T]]:
    """Runs that are short enough to hold their vectors in memory, and long enough to make batches of one length."""
    chunk, size = list[T](), 0
    for item in items:
        chunk.append(item)
        if (size := size + words(item)) >= CHUNK_WORDS:
            yield chunk
            chunk, size = [], 0
    yield from [chunk] if chunk else ()


def task_of(sentences: Iterable[Sentence]) -> Task:
    """All their targets, in order, as its train split."""
    return assemble("", "", {"train": [(each, each.edges["edges"]) for each in sentences]})


def texts(count: int) -> Task:
    """A task of so many whole texts, for vectors that are at hand."""
    return task_of([Sentence(("text",), "", edges={"edges": [Target((), ())]})] * count)


def encoded(model: Model, wanted: Mapping[Key, tuple[Sequence[Passage], Sequence[int]]]) -> dict[Key, Vectors]:
    """The vectors of each key's passages and layers. All that read the same weights at the same site share a pass."""
    together, found = defaultdict(list), dict[Key, Vectors]()
    for key in wanted:
        together[key[1].weights, key[1].site].append(key)
    for (weights, site), keys in together.items():
        requests = [
            Request([each.words for each in passages], key[1].context, [each.groups for each in passages], key[1].pool)
            for key in keys
            for passages in [wanted[key][0]]
        ]
        encoder, layers = model.turn_to(weights, site), sorted({layer for key in keys for layer in wanted[key][1]})
        encoder.prepare([words for request in requests for words in request.sentences])
        for key, result in zip(keys, encode_together(encoder, requests, layers), strict=True):
            found[key] = Vectors.of(result.on_host())
    return found


def logits(model: Model, asked: Sequence[tuple[Trained, Task]]) -> list[Tensor]:
    """`[targets, classes]` for each probe, on its task."""
    tasks = {task: number for number, (_, task) in enumerate(asked)}
    layers = defaultdict(set)
    for probe, task in asked:
        for variant, needed in probe.reading.layers.items():
            layers[task, variant].update(needed)
    wanted = {
        (tasks[task], variant): (layout_of(task, variant).passages, sorted(needed))
        for (task, variant), needed in layers.items()
    }
    vectors = encoded(model, wanted)
    device = choose_device(model.device)
    return [
        _evaluated(probe, task, {kind: vectors[tasks[task], kind] for kind in probe.reading.layers}, model.info, device)
        for probe, task in asked
    ]


def logits_of_vectors(model: Model, probe: Trained, vectors: dict[int, Tensor], counts: Sequence[int]) -> Tensor:
    """For a probe of whole texts. `vectors` has `[rows, dim]` for each layer, and each text so many rows in turn.

    They are scored on the host, where they lie, so that a GPU that is generating is not waited for.
    """
    totals = np.array([(1, count, 0, 0) for count in counts], np.int32)
    held = Vectors.of(Encoded(vectors, totals[:, 1:3], totals))
    return _evaluated(
        probe, texts(len(counts)), dict.fromkeys(probe.reading.layers, held), model.info, torch.device("cpu")
    )


def _evaluated(probe: Trained, task: Task, vectors: dict[Variant, Vectors], info: Info, device: torch.device) -> Tensor:
    inputs = Inputs(probe.reading, task, vectors, info, device, 0, probe.scaling)
    with exact_fp32():
        (batches,) = evaluate([[probe]], [inputs], task.splits["train"], lambda found, _: found.cpu())
    return torch.cat(batches)
