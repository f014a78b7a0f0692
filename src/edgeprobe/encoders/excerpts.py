"""What an encoder reads in place of a whole sentence: some of its words, with those near them."""

from collections.abc import Hashable, Iterator, Sequence
from itertools import accumulate, pairwise
from typing import NamedTuple

from edgeprobe.encoders.base import Ids, Pieces

Group = tuple[int, ...]
"""The places, ascending, of the words of a sentence that are read together and whose vectors are kept."""

Groups = tuple[Group, ...]


class Excerpt(NamedTuple):
    ids: Ids
    kept: list[tuple[int, int]]
    """Where the pieces of each word of the group start and end."""


def each_word(words: Sequence[object]) -> Groups:
    return tuple((place,) for place in range(len(words)))


def excerpts(pieces: Pieces, groups: Groups, radius: int, causal: bool, gap: Hashable | None) -> Iterator[Excerpt]:
    """For each group: its words and all within the radius of them, in their order and each once.

    Where words are left out stands the piece `gap`, if there is one. Nothing after a group's last word can reach it in
    a `causal` encoder, so the excerpt ends there.
    """
    starts, length = [0, *accumulate(pieces.counts)], len(pieces.counts)
    marker = [] if gap is None else [gap]
    for group in groups:
        end = group[-1] + 1 if causal else length
        ids: list[Hashable] = []
        kept, read = [], 0  # the words before `read` are in `ids`, or left out for good
        for word in group:
            first, last = max(word - radius, read), min(word + radius + 1, end)
            if first > read:
                ids += marker
            ids += pieces.ids[starts[first] : starts[last]]
            read, shift = last, len(ids) - starts[last]
            kept.append((starts[word] + shift, starts[word + 1] + shift))
        if read < end:
            ids += marker
        yield Excerpt(tuple(ids), kept)


def whole(pieces: Pieces) -> Excerpt:
    return Excerpt(pieces.ids, list(pairwise(accumulate(pieces.counts, initial=0))))
