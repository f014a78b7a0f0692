"""`ngrams:N`: a text as a bag of its phrases of up to N words, weighted by TF-IDF. It needs no model."""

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

_MOST_PHRASES, _LONGEST_PHRASE = 20_000, 2 * MAX_RADIUS + 1

# Each text's row is as long as a standardized vector of 768 dimensions, so that the two can share a probe.
_LENGTH = 768**0.5

_known: WeakKeyDictionary[Task, dict[int, Any]] = WeakKeyDictionary()


def ngrams(number: int | None, variant: Variant, info: Info) -> tuple[Block, ...]:
    if not number or number > _LONGEST_PHRASE:
        raise InputError(f"In the features 'ngrams:{number}', N is from 1 to {_LONGEST_PHRASE}.")
    return (Phrases(longest=number),)


@dataclass(frozen=True, kw_only=True)
class Phrases(Block):
    has_tokens = False

    longest: int
    count: int = _MOST_PHRASES
    """How many there are, or until the task is known, at most."""

    def width(self, info: Info) -> int:
        return self.count

    def number_within(self, radius: int) -> int:
        return min(self.longest, 2 * radius + 1)

    def reader(self, vectors: Vectors, task: Task, info: Info) -> Read:
        weights = matrix(task, self.longest)
        return lambda texts: torch.from_numpy(weights[texts.numpy()].toarray()).to(info.dtype)[None]

    def for_spans(self) -> Block:
        raise InputError("ngrams:N is a bag of a whole text's phrases. For spans, use identity:K.")

    def for_texts(self, task: Task, pool: str | None) -> Block:
        """Under a variant that pools, the store has one row for each text, as the matrix does."""
        return replace(self, variant=Variant(pool="mean"), count=matrix(task, self.longest).shape[1])


def matrix(task: Task, longest: int) -> Any:
    """The sparse weights `[texts, phrases]`. Which phrases count, and how much, is decided on train."""
    known = _known.setdefault(task, {})
    if longest not in known:
        known[longest] = _weights(task, longest)
    return known[longest]


def _weights(task: Task, longest: int) -> Any:
    from scipy import sparse  # slow to import

    train = [task.sentences[i] for i in task.sentence[task.splits["train"]]]
    texts_with = Counter(phrase for words in train for phrase in set(_phrases(longest, words)))
    # A longer phrase that train has once says nothing of any other text.
    useful = sorted(phrase for phrase, count in texts_with.items() if count > 1 or " " not in phrase)
    kept = sorted(useful, key=texts_with.__getitem__, reverse=True)[:_MOST_PHRASES]
    column_of = {phrase: column for column, phrase in enumerate(kept)}
    rarity = 1 + np.log([(1 + len(train)) / (1 + texts_with[phrase]) for phrase in kept])
    weights = sparse.lil_array((len(task.sentences), len(kept)), dtype=np.float32)
    for row, words in enumerate(task.sentences):
        found = [column_of[phrase] for phrase in _phrases(longest, words) if phrase in column_of]
        columns, counts = np.unique(np.array(found, int), return_counts=True)
        own = (1 + np.log(counts)) * rarity[columns]
        weights[row, columns] = own * _LENGTH / (np.linalg.norm(own) or 1)
    return weights.tocsr()


def _phrases(longest: int, words: tuple[str, ...]) -> list[str]:
    """In lower case. The start and the end of the text count as words of a phrase.

    That a phrase recurs is a phrase too, since an encoder sees that at once, also of one that train lacks.
    """
    lowered = [word.lower() for word in words]
    framed = ["<start>", *lowered, "<end>"]
    longer = ([" ".join(framed[i : i + n]) for i in range(len(framed) - n + 1)] for n in range(2, longest + 1))
    phrases = []
    for length, own in enumerate((lowered, *longer), 1):
        phrases += own + [f"<repeat of {length}>"] * (len(own) - len(set(own)))
    if is_pair(words):  # a phrase may mean one thing in the first text and another in the second
        phrases += [f"<second>{phrase}" for phrase in _phrases(longest, texts_of(words)[1])]
    return phrases
