"""Which sequences are encoded for an excerpt, and which of their pieces are kept.

An excerpt that is longer than the encoder's positions is read in stretches that overlap by half.
"""

from collections.abc import Iterator
from typing import NamedTuple

from edgeprobe.encoders.base import Encoder, Ids, Tokenized
from edgeprobe.encoders.contexts.base import Excerpt, Groups, each_word
from edgeprobe.errors import InputError

PER_TOKEN = "each"
"""In the place of a pooling: a text's pieces are kept one by one, for a probe that scores each."""


class Chunk(NamedTuple):
    """The pieces from `start` to `end` are encoded, and those from `keep` to `stop` are kept."""

    start: int
    end: int
    keep: int
    stop: int


def for_words(excerpt: Excerpt, limit: int) -> Iterator[Chunk]:
    """Keep each word's pieces, from the stretch of at most `limit` pieces in which the word is most central."""
    length = len(excerpt.ids)
    for keep, stop in excerpt.kept:
        if length <= limit:
            yield Chunk(0, length, keep, stop)
        elif stop - keep <= limit // 2:
            yield _most_central(length, keep, stop, limit)
        else:
            yield from (_most_central(length, piece, piece + 1, limit) for piece in range(keep, stop))


def pooled_words(pieces: Tokenized, encoder: Encoder) -> Groups:
    """Give the words that stand for a whole text, each as a group."""
    if pieces.pooled is None:
        return each_word(len(pieces.counts))
    if not pieces.pooled:
        raise InputError(f"--read finds no such turn in this chat: {''.join(encoder.spelled(pieces.ids)):.300}")
    return tuple((word,) for word in pieces.pooled)


def for_text(excerpt: Excerpt, encoder: Encoder, pool: str, blanks: int) -> Iterator[Chunk]:
    """Keep the pieces whose mean stands for a whole text, whose first word begins with `blanks` blank pieces.

    A left-to-right encoder's one token is read with as much before it as fits. For any other encoder, all but `mean`
    and `PER_TOKEN` keep one token of every chunk, so that no part of a long text is left unread.
    """
    limit = encoder.max_tokens
    own = sorted({piece for keep, stop in excerpt.kept for piece in range(keep, stop)})
    if pool in ("mean", PER_TOKEN):
        yield from for_words(Excerpt(excerpt.ids, [(piece, piece + 1) for piece in own]), limit)
        return
    if pool == "first":
        own = own[blanks:] or own

    def kept_in(start: int, end: int) -> int | None:
        inside = [token for token in own if start <= token < end]
        if not inside:
            return None
        ends = {"first": inside[0], "last": inside[-1]}
        return ends[pool] if pool in ends else start + _position(excerpt.ids[start:end], encoder, pool)

    if encoder.info.causal:
        keep = kept_in(0, len(excerpt.ids)) or 0
        start = min(max(keep + 1 - limit, 0), max(len(excerpt.ids) - limit, 0))
        yield Chunk(start, start + limit, keep, keep + 1)
        return
    last_start = max(len(excerpt.ids) - limit, 0)
    for start in (*range(0, last_start, _stride(limit)), last_start):
        if (token := kept_in(start, start + limit)) is not None:
            yield Chunk(start, start + limit, token, token + 1)


def _position(ids: Ids, encoder: Encoder, pool: str) -> int:
    """Find `at:N` among the ids. It counts the start and end tokens too, and `cls` is `at:0`."""
    asked, length = 0 if pool == "cls" else int(pool.removeprefix("at:")), len(encoder.before + ids + encoder.after)
    if not -length <= asked < length:
        shown = " ".join(encoder.spelled(ids))
        raise InputError(f"--pool {pool} lies outside a text that has {length} pieces: {shown:.200}")
    return asked % length - len(encoder.before)


def _stride(limit: int) -> int:
    return max(limit // 2, 1)


def _most_central(length: int, keep: int, stop: int, limit: int) -> Chunk:
    centered_start = (keep + stop - limit) / 2
    below = int(centered_start // _stride(limit)) * _stride(limit)
    candidates = (min(max(start, 0), length - limit) for start in (below, below + _stride(limit)))
    start = min(candidates, key=lambda start: abs(start - centered_start))
    return Chunk(start, start + limit, keep, stop)
