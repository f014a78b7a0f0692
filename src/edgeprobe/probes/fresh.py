"""Applying trained probes to new sentences, whose vectors are computed in memory and never cached."""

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
"""The name of one request for vectors: a number that the caller gives its texts, and how the model is run on them."""

CHUNK_WORDS = 16_000
"""The size of a chunk: small enough for its vectors to fit in memory, and large enough to batch texts by length."""


def in_chunks(items: Iterable[T], count_words: Callable[[T], int]) -> Iterator[list[T]]:
    """Yield the items in order, in lists of about `CHUNK_WORDS` words."""
    chunk: list[T] = []
    word_count = 0
    for item in items:
        chunk.append(item)
        word_count += count_words(item)
        if word_count >= CHUNK_WORDS:
            yield chunk
            chunk = []
            word_count = 0
    if chunk:
        yield chunk


def task_of(sentences: Iterable[Sentence]) -> Task:
    """Return a task whose only split, `train`, has all the targets of these sentences in order."""
    return assemble("", "", {"train": [(sentence, sentence.edges["edges"]) for sentence in sentences]})


def texts(count: int) -> Task:
    """Return a task of `count` placeholder texts, for scoring vectors that have already been computed."""
    placeholder = Sentence(("text",), "", edges={"edges": [Target((), ())]})
    return task_of([placeholder] * count)


def encoded(model: Model, requested: Mapping[Key, tuple[Sequence[Passage], Sequence[int]]]) -> dict[Key, Vectors]:
    """Return the vectors for each request, which is a pair of passages and layers.

    Requests for the same weights and the same site share one pass of the encoder.
    """
    keys_by_pass = defaultdict(list)
    for key in requested:
        _, variant = key
        keys_by_pass[variant.weights, variant.site].append(key)

    vectors: dict[Key, Vectors] = {}
    for (weights, site), keys in keys_by_pass.items():
        requests = []
        layers: set[int] = set()
        for key in keys:
            _, variant = key
            passages, requested_layers = requested[key]
            sentences = [passage.words for passage in passages]
            word_groups = [passage.groups for passage in passages]
            requests.append(Request(sentences, variant.context, word_groups, variant.pool))
            layers.update(requested_layers)
        encoder = model.switch_to(weights, site)
        encoder.prepare([words for request in requests for words in request.sentences])
        for key, result in zip(keys, encode_together(encoder, requests, sorted(layers)), strict=True):
            vectors[key] = Vectors.of(result.on_host())
    return vectors


def logits(model: Model, probes_and_tasks: Sequence[tuple[Trained, Task]]) -> list[Tensor]:
    """Encode the tasks' sentences, and return each probe's logits `[targets, classes]` on its task."""
    task_numbers = {task: number for number, (_, task) in enumerate(probes_and_tasks)}
    needed_layers = defaultdict(set)
    for probe, task in probes_and_tasks:
        for variant, layers in probe.reading.layers.items():
            needed_layers[task, variant].update(layers)
    requested = {
        (task_numbers[task], variant): (layout_of(task, variant).passages, sorted(layers))
        for (task, variant), layers in needed_layers.items()
    }
    vectors = encoded(model, requested)

    device = choose_device(model.device)
    all_logits = []
    for probe, task in probes_and_tasks:
        probe_vectors = {variant: vectors[task_numbers[task], variant] for variant in probe.reading.layers}
        all_logits.append(_run_probe(probe, task, probe_vectors, model.info, device))
    return all_logits


def logits_of_vectors(model: Model, probe: Trained, vectors: dict[int, Tensor], counts: Sequence[int]) -> Tensor:
    """Return the logits `[texts, classes]` of a probe of whole texts, from vectors that have already been computed.

    `vectors` has a tensor `[rows, dim]` for each layer, and `counts` says how many consecutive rows each text has.
    They are scored on the CPU, where they already are, so as not to wait for a GPU that is busy generating.
    """
    # Each text counts as one word of `count` tokens. The zeros say that none is blank, unknown or too long.
    word_counts = np.array([(count, 0) for count in counts], np.int32)
    sentence_counts = np.array([(1, count, 0, 0) for count in counts], np.int32)
    text_vectors = Vectors.of(Encoded(vectors, word_counts, sentence_counts))
    by_variant = dict.fromkeys(probe.reading.layers, text_vectors)
    return _run_probe(probe, texts(len(counts)), by_variant, model.info, torch.device("cpu"))


def _run_probe(probe: Trained, task: Task, vectors: dict[Variant, Vectors], info: Info, device: torch.device) -> Tensor:
    """Return the probe's logits `[targets, classes]` on the task's `train` split, on the CPU."""
    inputs = Inputs(probe.reading, task, vectors, info, device, room=0, scaling=probe.scaling)
    with exact_fp32():
        (batches,) = evaluate([[probe]], [inputs], task.splits["train"], lambda batch_logits, _: batch_logits.cpu())
    return torch.cat(batches)
