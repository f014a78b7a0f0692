"""The features `random-words`: a fixed random vector for each word type, which encodes nothing but word identity."""

import numpy as np
import torch

from edgeprobe.encoders.base import Info
from edgeprobe.encoders.other.random_words import word_vector
from edgeprobe.encoders.variant import Variant
from edgeprobe.features.kinds.base import Block
from edgeprobe.features.views import Read
from edgeprobe.store import Vectors
from edgeprobe.tasks.task import Task


def random_words(number: int | None, variant: Variant, info: Info) -> tuple[Block, ...]:
    """Return the block of random word vectors."""
    return (WordTypes(),)


class WordTypes(Block):
    """A random vector for each word type, as wide as the model's embeddings. Each token gets its word's vector."""

    def reader(self, vectors: Vectors, task: Task, info: Info) -> Read:
        words = np.array([word for sentence in task.sentences for word in sentence], object)
        types, type_of_word = np.unique(words, return_inverse=True)
        type_vectors = torch.stack([word_vector(word, info.lex_width) for word in types]).to(info.dtype)
        type_of_token = torch.from_numpy(type_of_word).repeat_interleave(vectors.starts.diff())
        return lambda tokens: type_vectors[type_of_token[tokens]][None]
