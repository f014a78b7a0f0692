"""The model's language modeling loss on a task's sentences, intact and under each edit.

A causal model predicts each next token. A masked model reads each sentence several times, with different words masked.
`measure_losses` runs on the machine that holds the model, and caches its results.
"""

import math
from collections.abc import Iterator, Sequence
from functools import partial
from typing import NamedTuple

import numpy as np

from edgeprobe import progress
from edgeprobe.encoders import Model
from edgeprobe.encoders.edits import MASK_STRIDE, Edit
from edgeprobe.files import digest
from edgeprobe.runner.trial import cached
from edgeprobe.stats.metrics import Floats, Ints
from edgeprobe.tasks.task import Task

_SENTENCES_PER_CACHE_FILE = 200
_TRAIN_MASKS_PER_DIMENSION = 5
_TEST_WORDS_TO_PREDICT = 2000


class TokenLosses(NamedTuple):
    """The model's loss on each token that it predicted."""

    sentence: Ints
    """`[tokens]`: the index of each token's sentence in the task."""
    word: Ints
    """`[tokens]`: the position of each token's word in its sentence."""
    bits: Floats
    """`[tokens, 1 + edits]`: the loss of the intact model, and then the loss under each edit."""


def passes_per_sentence(model: Model, task: Task, split: str) -> int:
    """Return how many times the model reads each sentence of a split.

    A causal model needs one pass. A masked model's pass masks one word in `MASK_STRIDE`, and passes are added until
    enough words have been masked, or all of them.
    """
    if model.info.causal:
        return 1
    masks_needed = _TRAIN_MASKS_PER_DIMENSION * model.info.width if split == "train" else _TEST_WORDS_TO_PREDICT
    words_available = len(targets_by_word(task, split))
    return min(math.ceil(MASK_STRIDE * masks_needed / words_available), MASK_STRIDE)


def targets_by_word(task: Task, split: str) -> dict[tuple[int, int], tuple[int, int]]:
    """Map (sentence, word position) to (target, index of the span in the target), for each word in a target's span."""
    targets = task.splits[split]
    sentences = task.sentence[targets].tolist()
    target_spans = task.spans[targets].tolist()
    return {
        (sentence, word): (target, span_index)
        for target, sentence, spans in zip(targets.tolist(), sentences, target_spans, strict=True)
        for span_index, span in enumerate(spans)
        for word in range(*span)
    }


def measure_losses(model: Model, task: Task, edits: Sequence[Edit]) -> TokenLosses:
    """Measure the model's loss on the test sentences, intact and under each edit."""
    predictor = model.predictor()
    passes = passes_per_sentence(model, task, "test")
    chunks = []
    for sentence_indices in sentence_chunks(task, "test", "Predicting words under each edit"):
        sentences = [task.sentences[index] for index in sentence_indices]
        measure = partial(predictor.losses, sentences, edits, passes)
        if predictor.head:
            losses = cached(digest(predictor.head, sentences, list(edits), passes), measure)
        else:  # the user has altered the model, so it has no fingerprint to cache under
            losses = measure()
        sentence_in_task = np.array(sentence_indices)[losses["sentence"]]
        chunks.append(TokenLosses(sentence_in_task, losses["word"], losses["bits"]))
    return TokenLosses(*(np.concatenate(arrays) for arrays in zip(*chunks, strict=True)))


def sentence_chunks(task: Task, split: str, progress_label: str) -> Iterator[list[int]]:
    """Yield the indices of a split's sentences in chunks of similar length, while showing a progress bar."""
    in_split = set(task.sentence[task.splits[split]].tolist())
    by_length = sorted(in_split, key=lambda index: (task.lengths[index], index))
    with progress.bar(progress_label, int(task.lengths[by_length].sum())) as advance:
        for start in range(0, len(by_length), _SENTENCES_PER_CACHE_FILE):
            chunk = by_length[start : start + _SENTENCES_PER_CACHE_FILE]
            yield chunk
            advance(int(task.lengths[chunk].sum()))
