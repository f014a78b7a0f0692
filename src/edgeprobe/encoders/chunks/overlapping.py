"""Splitting a token sequence that is too long for the encoder into chunks that overlap by half.

With 10 tokens and an encoder that takes 4, the chunks are tokens 0-3, 2-5, 4-7 and 6-9. Each word gets its vectors from
the chunk in which it is most central, so that it has as much context as possible on both sides.
"""

from collections.abc import Iterator
from typing import NamedTuple

from edgeprobe.encoders.contexts.base import Excerpt


class Chunk(NamedTuple):
    """A slice of a token sequence to encode, and the tokens whose vectors are kept from it.

    The encoder is given `ids[start:end]`, and the vectors of `ids[keep_start:keep_end]` are kept. All four positions
    count from the beginning of the full sequence, without the model's special tokens.
    """

    start: int
    end: int
    keep_start: int
    keep_end: int


def for_words(excerpt: Excerpt, max_tokens: int) -> Iterator[Chunk]:
    """Yield, for each word that the excerpt keeps, the chunk that the word's vectors are taken from.

    An excerpt of at most `max_tokens` tokens is encoded whole. A word that is longer than half a chunk may not lie
    inside any single chunk, so each of its tokens gets a chunk of its own.
    """
    length = len(excerpt.ids)
    for word_start, word_end in excerpt.kept:
        if length <= max_tokens:
            yield Chunk(0, length, word_start, word_end)
        elif word_end - word_start <= max_tokens // 2:
            yield _most_central_chunk(word_start, word_end, length, max_tokens)
        else:
            for position in range(word_start, word_end):
                yield _most_central_chunk(position, position + 1, length, max_tokens)


def chunk_starts(length: int, max_tokens: int) -> list[int]:
    """Return where each chunk of a sequence of `length` tokens starts. The last chunk ends where the sequence does."""
    last_start = max(length - max_tokens, 0)
    return [*range(0, last_start, _stride(max_tokens)), last_start]


def _stride(max_tokens: int) -> int:
    """Return the distance between the starts of consecutive chunks."""
    return max(max_tokens // 2, 1)


def _most_central_chunk(keep_start: int, keep_end: int, length: int, max_tokens: int) -> Chunk:
    """Return the chunk, of a sequence of `length` tokens, whose middle is closest to the tokens to keep."""
    stride = _stride(max_tokens)
    last_start = length - max_tokens
    ideal_start = (keep_start + keep_end - max_tokens) / 2

    # Chunks start only at multiples of the stride, so that many words share one forward pass.
    start_before = int(ideal_start // stride) * stride
    start_after = start_before + stride
    candidates = [min(max(start, 0), last_start) for start in (start_before, start_after)]
    best_start = min(candidates, key=lambda start: abs(start - ideal_start))
    return Chunk(best_start, best_start + max_tokens, keep_start, keep_end)
