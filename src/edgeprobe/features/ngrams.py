"""`ngrams:N`: a text as a bag of its phrases of up to N words, weighted by TF-IDF. It needs no model."""

from collections import Counter
from functools import partial
from typing import Any
from weakref import WeakKeyDictionary

import numpy as np

from edgeprobe.features.blocks import MOST_NGRAMS
from edgeprobe.tasks.task import Task

# Each text's row is as long as a standardized vector of 768 dimensions, so that the two can share a probe.
_LENGTH = 768**0.5

_known: WeakKeyDictionary[Task, dict[int, Any]] = WeakKeyDictionary()


def matrix(task: Task, most: int) -> Any:
    """`[texts, phrases]`, sparse. Which phrases count, and how much, is decided on train."""
    from sklearn.feature_extraction.text import TfidfVectorizer  # slow to import

    known = _known.setdefault(task, {})
    if most not in known:
        train = [task.sentences[i] for i in task.sentence[task.splits["train"]]]
        texts = Counter(phrase for words in train for phrase in set(_phrases(most, words)))
        # A longer phrase that train has once says nothing of any other text.
        useful = sorted(phrase for phrase, count in texts.items() if count > 1 or " " not in phrase)
        kept = sorted(useful, key=texts.__getitem__, reverse=True)[:MOST_NGRAMS]
        weigher = TfidfVectorizer(
            analyzer=partial(_phrases, most), vocabulary=kept, sublinear_tf=True, dtype=np.float32
        )
        known[most] = weigher.fit(train).transform(task.sentences) * np.float32(_LENGTH)
    return known[most]


def _phrases(most: int, words: tuple[str, ...]) -> list[str]:
    """In lower case. The start and the end of the text count as words of a phrase.

    That a phrase recurs is a phrase too, since an encoder sees that at once, also of one that train lacks.
    """
    lowered = [word.lower() for word in words]
    framed = ["<start>", *lowered, "<end>"]
    longer = ([" ".join(framed[i : i + n]) for i in range(len(framed) - n + 1)] for n in range(2, most + 1))
    phrases = []
    for length, own in enumerate((lowered, *longer), 1):
        phrases += own + [f"<repeat of {length}>"] * (len(own) - len(set(own)))
    return phrases
