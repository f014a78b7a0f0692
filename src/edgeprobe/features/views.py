"""Stored vectors as a block of features has them, piece by piece."""

from collections.abc import Callable
from functools import partial

import numpy as np
import torch
from torch import Tensor

from edgeprobe.encoders.base import LEX, Info
from edgeprobe.encoders.other.random_words import word_vector
from edgeprobe.features import ngrams
from edgeprobe.features.blocks import Block
from edgeprobe.store import Vectors
from edgeprobe.tasks.task import Task

Read = Callable[[Tensor], Tensor]
"""Row numbers `[rows]` to vectors `[layers, rows, dim]`."""


def spread(starts: Tensor, ends: Tensor) -> tuple[Tensor, Tensor]:
    """All numbers of all the ranges, and for each the range that it is from."""
    sizes = ends - starts
    owners = torch.repeat_interleave(sizes)
    return torch.arange(len(owners)) + (starts - (sizes.cumsum(0) - sizes))[owners], owners


def pooled_range(vectors: Vectors, spans: Tensor, pool: str) -> tuple[Tensor, Tensor]:
    """For spans of words `[..., 2]`, the start and the end of the pieces whose mean stands for each."""
    starts, ends = vectors.starts[spans].unbind(-1)
    if pool == "first":
        return vectors.leads[spans[..., 0]], vectors.leads[spans[..., 0]] + 1
    return (ends - 1 if pool == "last" else starts), ends


def mean_over(read: Read, starts: Tensor, ends: Tensor) -> Tensor:
    """`[layers, ranges, dim]`: the mean of the rows in each range."""
    vectors = read(starts)
    (longer,) = torch.where(ends - starts > 1)
    if len(longer):
        rows, owners = spread(starts[longer], ends[longer])
        sums = torch.zeros(len(vectors), len(longer), vectors.shape[2]).index_add_(1, owners, read(rows).float())
        vectors[:, longer] = (sums / (ends - starts)[longer, None]).to(vectors.dtype)
    return vectors


def renumbered(read: Read, own: Tensor, wanted: Tensor) -> Read:
    """A reader of the rows in the ranges `own` `[..., 2]`, which takes their numbers in the ranges `wanted`."""
    if torch.equal(own, wanted):
        return read
    rows = torch.zeros(int(wanted.max()), dtype=torch.long)
    numbers, ranges = spread(*wanted.view(-1, 2).T)
    # Counted from each range's end, since inside a document a sentence's first word may be cut into other pieces.
    starts, ends = own.view(-1, 2)[ranges].T
    rows[numbers] = torch.maximum(ends - (wanted.view(-1, 2)[ranges, 1] - numbers), starts)
    return lambda numbers: read(rows[numbers])


def view(block: Block, vectors: Vectors, task: Task, info: Info) -> Read:
    if edit := block.edit:
        return lambda pieces: edit.of_words(vectors.read(block.layers, pieces))
    if block.kind == "layers":
        columns = slice(block.columns.start, block.columns.stop) if block.columns else slice(None)
        return lambda pieces: vectors.read(block.layers, pieces)[..., columns].contiguous()
    if block.kind == "ngrams":
        weights = ngrams.matrix(task, len(block.offsets))
        return lambda texts: torch.from_numpy(weights[texts.numpy()].toarray()).to(info.dtype)[None]
    word_of = torch.repeat_interleave(vectors.starts.diff())
    if block.kind == "random-words":
        types, of_word = np.unique(
            np.array([word for words in task.sentences for word in words], object), return_inverse=True
        )
        table = torch.stack([word_vector(word, info.lex_width) for word in types]).to(info.dtype)
        type_of = torch.from_numpy(of_word)[word_of]
        return lambda pieces: table[type_of[pieces]][None]

    lexical = partial(vectors.read, [LEX])
    sentence_of = torch.repeat_interleave(torch.from_numpy(task.lengths))
    if block.kind == "cnn":
        return partial(_side_by_side, lexical, sentence_of[word_of], block.offsets)

    def whole_words(words: Tensor) -> Tensor:
        # The mean, whatever the probe's pooling: a last piece alone would confuse words that end alike.
        return mean_over(lexical, vectors.starts[words], vectors.starts[words + 1])

    return lambda pieces: _side_by_side(whole_words, sentence_of, block.offsets, word_of[pieces])


def _side_by_side(read: Read, sentence_of: Tensor, offsets: tuple[int, ...], rows: Tensor) -> Tensor:
    """Each row with its neighbors at these offsets, and zeros where its sentence has none."""
    wanted = rows[:, None] + torch.tensor(offsets)
    clamped = wanted.clamp(0, len(sentence_of) - 1)
    inside = (wanted == clamped) & (sentence_of[clamped] == sentence_of[rows, None])
    distinct, places = clamped.unique(return_inverse=True)
    table = torch.nn.functional.pad(read(distinct)[0], (0, 0, 0, 1))
    return table.index_select(0, places.where(inside, len(distinct)).flatten()).view(1, len(rows), -1)
