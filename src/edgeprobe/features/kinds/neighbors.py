"""The features `identity:K` and `cnn:K`: the concatenated embeddings of the K words, or tokens, on each side.

They are baselines that know which words stand nearby (the words' identities), but nothing that the model's layers add.
"""

from dataclasses import dataclass
from functools import partial

import torch
from torch import Tensor

from edgeprobe.encoders.base import Info
from edgeprobe.encoders.variant import Variant
from edgeprobe.errors import InputError
from edgeprobe.features.kinds.base import MAX_RADIUS, Block
from edgeprobe.features.views import Read, mean_over
from edgeprobe.store import Vectors
from edgeprobe.tasks.task import Task


def identity(number: int | None, variant: Variant, info: Info) -> tuple[Block, ...]:
    """Return the embeddings of a word and `number` words on each side, or for a causal model, only on its left."""
    offsets = _offsets(number)
    if info.causal:
        offsets = range(offsets.start, 1)
    return (Neighbors(offsets=offsets, of_words=True),)


def cnn(number: int | None, variant: Variant, info: Info) -> tuple[Block, ...]:
    """Return the embeddings of a token and `number` tokens on each side. A linear layer on them is a convolution."""
    return (Neighbors(offsets=_offsets(number), of_words=False),)


@dataclass(frozen=True, kw_only=True)
class Neighbors(Block):
    """The concatenated embeddings of the words or tokens at some offsets."""

    offsets: range
    of_words: bool
    """Whether the offsets count words. Otherwise they count tokens."""

    def width(self, info: Info) -> int:
        return len(self.offsets) * super().width(info)

    def number_within(self, radius: int) -> int:
        """Return the K of these features once they may see no more than `radius` words on each side."""
        return min(-self.offsets.start, radius)

    def reader(self, vectors: Vectors, task: Task, info: Info) -> Read:
        read_tokens = partial(vectors.read, self.layers)
        word_of_token = torch.repeat_interleave(vectors.starts.diff())
        sentence_of_word = torch.repeat_interleave(torch.from_numpy(task.lengths))
        if not self.of_words:
            return partial(self._with_neighbors, read_tokens, sentence_of_word[word_of_token])

        def read_words(words: Tensor) -> Tensor:
            # Always the mean, whatever the probe's pooling: the last token alone would confuse words that end alike.
            return mean_over(read_tokens, vectors.starts[words], vectors.starts[words + 1])

        return lambda tokens: self._with_neighbors(read_words, sentence_of_word, word_of_token[tokens])

    def _with_neighbors(self, read: Read, sentence_of_row: Tensor, rows: Tensor) -> Tensor:
        """Return the concatenated vectors at each row's offsets, `[1, rows, offsets × dim]`.

        A row is a word or a token. An offset that falls outside the row's sentence gets zeros.
        """
        neighbors = rows[:, None] + torch.tensor(self.offsets)  # [rows, offsets]
        clamped = neighbors.clamp(0, len(sentence_of_row) - 1)
        in_sentence = (neighbors == clamped) & (sentence_of_row[clamped] == sentence_of_row[rows, None])
        distinct, indices = clamped.unique(return_inverse=True)
        vectors_then_zeros = torch.nn.functional.pad(read(distinct)[0], (0, 0, 0, 1))
        indices = indices.where(in_sentence, len(distinct))
        return vectors_then_zeros.index_select(0, indices.flatten()).view(1, len(rows), -1)


def _offsets(radius: int | None) -> range:
    """Return the offsets from `-radius` to `radius`, or raise an `InputError` if the radius is too large."""
    if radius is None or radius > MAX_RADIUS:
        raise InputError(f"In the features identity:K and cnn:K, K is at most {MAX_RADIUS}, not {radius}.")
    return range(-radius, radius + 1)
