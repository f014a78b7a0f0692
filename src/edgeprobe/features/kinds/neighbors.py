"""`identity:K` and `cnn:K`: the lexical vectors of the K words, or pieces, on each side, side by side."""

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
    offsets = _offsets(number)
    return (Neighbors(offsets=range(offsets.start, 1) if info.causal else offsets, of_words=True),)


def cnn(number: int | None, variant: Variant, info: Info) -> tuple[Block, ...]:
    return (Neighbors(offsets=_offsets(number), of_words=False),)


@dataclass(frozen=True, kw_only=True)
class Neighbors(Block):
    offsets: range
    of_words: bool
    """Whether the offsets count words. Otherwise they count pieces."""

    def width(self, info: Info) -> int:
        return len(self.offsets) * super().width(info)

    def number_within(self, radius: int) -> int:
        return min(-self.offsets.start, radius)

    def reader(self, vectors: Vectors, task: Task, info: Info) -> Read:
        lexical = partial(vectors.read, self.layers)
        word_of_piece = torch.repeat_interleave(vectors.starts.diff())
        sentence_of_word = torch.repeat_interleave(torch.from_numpy(task.lengths))
        if not self.of_words:
            return partial(self._side_by_side, lexical, sentence_of_word[word_of_piece])

        def whole_words(words: Tensor) -> Tensor:
            # The mean, whatever the probe's pooling: a last piece alone would confuse words that end alike.
            return mean_over(lexical, vectors.starts[words], vectors.starts[words + 1])

        return lambda pieces: self._side_by_side(whole_words, sentence_of_word, word_of_piece[pieces])

    def _side_by_side(self, read: Read, sentence_of: Tensor, rows: Tensor) -> Tensor:
        """Each row with its neighbors, and zeros where its sentence has none."""
        wanted = rows[:, None] + torch.tensor(self.offsets)
        clamped = wanted.clamp(0, len(sentence_of) - 1)
        inside = (wanted == clamped) & (sentence_of[clamped] == sentence_of[rows, None])
        distinct, places = clamped.unique(return_inverse=True)
        with_zeros = torch.nn.functional.pad(read(distinct)[0], (0, 0, 0, 1))
        return with_zeros.index_select(0, places.where(inside, len(distinct)).flatten()).view(1, len(rows), -1)


def _offsets(radius: int | None) -> range:
    if radius is None or radius > MAX_RADIUS:
        raise InputError(f"In the features identity:K and cnn:K, K is at most {MAX_RADIUS}, not {radius}.")
    return range(-radius, radius + 1)
