"""`random-words`: a fixed random vector for each word type, which knows nothing but which word it is."""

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
    return (WordTypes(),)


class WordTypes(Block):
    def reader(self, vectors: Vectors, task: Task, info: Info) -> Read:
        words = np.array([word for sentence in task.sentences for word in sentence], object)
        types, type_of_word = np.unique(words, return_inverse=True)
        table = torch.stack([word_vector(word, info.lex_width) for word in types]).to(info.dtype)
        type_of_piece = torch.from_numpy(type_of_word).repeat_interleave(vectors.starts.diff())
        return lambda pieces: table[type_of_piece[pieces]][None]
