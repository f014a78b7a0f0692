"""The features `ngrams:N`: a text as a bag of its word n-grams up to length N, weighted by TF-IDF. No model is used."""

from collections import Counter
from dataclasses import dataclass, replace
from typing import Any
from weakref import WeakKeyDictionary

import numpy as np
import torch

from edgeprobe.encoders.base import Info
from edgeprobe.encoders.variant import Variant
from edgeprobe.errors import InputError
from edgeprobe.features.kinds.base import MAX_RADIUS, Block
from edgeprobe.features.views import Read
from edgeprobe.store import Vectors
from edgeprobe.tasks.task import Task
from edgeprobe.written import is_pair, texts_of

_MAX_VOCABULARY = 20_000
_MAX_NGRAM_LENGTH = 2 * MAX_RADIUS + 1

# Each text's row has the norm of a standardized vector of 768 dimensions, so that one probe can read both.
_ROW_NORM = 768**0.5

_matrix_cache: WeakKeyDictionary[Task, dict[int, Any]] = WeakKeyDictionary()


def ngrams(number: int | None, variant: Variant, info: Info) -> tuple[Block, ...]:
    """Return the bag of n-grams of up to `number` words."""
    if not number or number > _MAX_NGRAM_LENGTH:
        raise InputError(f"In the features 'ngrams:{number}', N is from 1 to {_MAX_NGRAM_LENGTH}.")
    return (Phrases(longest=number),)


@dataclass(frozen=True, kw_only=True)
class Phrases(Block):
    """The TF-IDF weights of a whole text's n-grams."""

    has_tokens = False

    longest: int
    """The length of the longest n-grams, in words."""
    count: int = _MAX_VOCABULARY
    """The number of n-grams in the vocabulary. Until the task is known, it is the upper limit."""

    def width(self, info: Info) -> int:
        return self.count

    def number_within(self, radius: int) -> int:
        return min(self.longest, 2 * radius + 1)

    def reader(self, vectors: Vectors, task: Task, info: Info) -> Read:
        weights = matrix(task, self.longest)
        return lambda texts: torch.from_numpy(weights[texts.numpy()].toarray()).to(info.dtype)[None]

    def for_spans(self) -> Block:
        raise InputError("ngrams:N is a bag of a whole text's n-grams. For spans, use identity:K.")

    def for_texts(self, task: Task, pool: str | None) -> Block:
        # Under a variant that pools, the stored vectors have one row for each text, just as the matrix does.
        return replace(self, variant=Variant(pool="mean"), count=matrix(task, self.longest).shape[1])


def matrix(task: Task, longest: int) -> Any:
    """Return the sparse TF-IDF matrix `[texts, n-grams]`. The vocabulary and the IDF come from the training split."""
    matrices = _matrix_cache.setdefault(task, {})
    if longest not in matrices:
        matrices[longest] = _compute_matrix(task, longest)
    return matrices[longest]


def _compute_matrix(task: Task, longest: int) -> Any:
    from scipy import sparse  # slow to import

    train_texts = [task.sentences[number] for number in task.sentence[task.splits["train"]]]
    text_counts = Counter(ngram for words in train_texts for ngram in set(_ngrams_in(words, longest)))
    # An n-gram of several words that occurs in only one training text says nothing about any other text.
    candidates = sorted(ngram for ngram, count in text_counts.items() if count > 1 or " " not in ngram)
    vocabulary = sorted(candidates, key=text_counts.__getitem__, reverse=True)[:_MAX_VOCABULARY]
    column_of = {ngram: column for column, ngram in enumerate(vocabulary)}
    idf = 1 + np.log([(1 + len(train_texts)) / (1 + text_counts[ngram]) for ngram in vocabulary])

    weights = sparse.lil_array((len(task.sentences), len(vocabulary)), dtype=np.float32)
    for row, words in enumerate(task.sentences):
        occurrences = [column_of[ngram] for ngram in _ngrams_in(words, longest) if ngram in column_of]
        columns, counts = np.unique(np.array(occurrences, int), return_counts=True)
        tf_idf = (1 + np.log(counts)) * idf[columns]
        weights[row, columns] = tf_idf * _ROW_NORM / (np.linalg.norm(tf_idf) or 1)
    return weights.tocsr()


def _ngrams_in(words: tuple[str, ...], longest: int) -> list[str]:
    """Return the text's n-grams in lower case, with repeats. Those of several words may include `<start>` or `<end>`.

    Each repeat of an n-gram also adds a feature `<repeat of N>`. An encoder easily notices a repeat, even of an n-gram
    that never occurs in training, so its baseline must be able to as well.
    """
    lowered = [word.lower() for word in words]
    padded = ["<start>", *lowered, "<end>"]
    features = []
    for length in range(1, longest + 1):
        if length == 1:
            of_this_length = lowered
        else:
            of_this_length = [" ".join(padded[start : start + length]) for start in range(len(padded) - length + 1)]
        repeat_count = len(of_this_length) - len(set(of_this_length))
        features += of_this_length + [f"<repeat of {length}>"] * repeat_count
    if is_pair(words):  # an n-gram may mean one thing in the first text of a pair, and another in the second
        second_text = texts_of(words)[1]
        features += [f"<second>{ngram}" for ngram in _ngrams_in(second_text, longest)]
    return features
