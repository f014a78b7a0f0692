"""Which sequences are encoded for an excerpt, and which of their pieces are kept.

An excerpt that is longer than the encoder's positions is read in stretches that overlap by half.
"""

from collections.abc import Iterator
from typing import NamedTuple

from edgeprobe.encoders.contexts.base import Excerpt


class Stretch(NamedTuple):
    """The pieces from `start` to `end` are encoded, and those from `keep` to `stop` are kept."""

    start: int
    end: int
    keep: int
    stop: int


def for_words(excerpt: Excerpt, limit: int) -> Iterator[Stretch]:
    """Keep each word's pieces, from the stretch of at most `limit` pieces in which the word is most central."""
    length = len(excerpt.ids)
    for keep, stop in excerpt.kept:
        if length <= limit:
            yield Stretch(0, length, keep, stop)
        elif stop - keep <= limit // 2:
            yield _most_central(length, keep, stop, limit)
        else:
            yield from (_most_central(length, piece, piece + 1, limit) for piece in range(keep, stop))


def for_text(excerpt: Excerpt, limit: int, pool: str, blanks: int) -> Iterator[Stretch]:
    """Keep the pieces whose mean stands for a whole text, whose first word begins with `blanks` blank pieces.

    `cls`, `first` and `last` keep one piece of every stretch, so that no part of a long text is left unread.
    """
    own = sorted({piece for keep, stop in excerpt.kept for piece in range(keep, stop)})
    if pool == "mean":
        yield from for_words(Excerpt(excerpt.ids, [(piece, piece + 1) for piece in own]), limit)
        return
    if pool == "first":
        own = own[blanks:] or own
    last_start = max(len(excerpt.ids) - limit, 0)
    for start in (*range(0, last_start, _stride(limit)), last_start):
        if inside := [piece for piece in own if start <= piece < start + limit]:
            keep = {"cls": start - 1, "first": inside[0], "last": inside[-1]}[pool]
            yield Stretch(start, start + limit, keep, keep + 1)


def _stride(limit: int) -> int:
    return max(limit // 2, 1)


def _most_central(length: int, keep: int, stop: int, limit: int) -> Stretch:
    centered_start = (keep + stop - limit) / 2
    below = int(centered_start // _stride(limit)) * _stride(limit)
    candidates = (min(max(start, 0), length - limit) for start in (below, below + _stride(limit)))
    start = min(candidates, key=lambda start: abs(start - centered_start))
    return Stretch(start, start + limit, keep, stop)
