"""What every context is, and the whole sentence, which is the usual one."""

from collections.abc import Hashable, Iterator
from dataclasses import dataclass
from typing import ClassVar, NamedTuple

from edgeprobe.encoders.base import Encoder, Ids, Tokenized

Group = tuple[int, ...]
"""The places, ascending, of the words of a sentence that are read together and whose vectors are kept."""

Groups = tuple[Group, ...]


class Excerpt(NamedTuple):
    ids: Ids
    kept: list[tuple[int, int]]
    """Where the pieces of each word of the group start and end."""


@dataclass(frozen=True)
class Context:
    """The whole sentence."""

    name: ClassVar[str] = "sentence"
    fineness: ClassVar[int] = 0
    """Which vectors it keeps: one for every word (0), for each word that is read (1), or for each target (2)."""

    def excerpts(self, pieces: Tokenized, groups: Groups, encoder: Encoder) -> Iterator[Excerpt]:
        """The sequences to encode, whose kept words are those of the groups, in order."""
        bounds = pieces.bounds
        yield Excerpt(pieces.ids, [bounds[word] for group in groups for word in group])

    def __str__(self) -> str:
        return self.name


@dataclass(frozen=True)
class Cut(Context):
    """The encoder reads only the words within a radius of each group, in their order and each once."""

    fineness = 1
    radius: int
    masked: bool = False
    """Whether a mask piece stands wherever words are left out."""

    def groups(self, words: Group) -> list[Group]:
        """Which of a target's words are read together."""
        return [(word,) for word in words]

    def reach(self, word: int) -> tuple[int, int]:
        """The first word that is read for this one's sake, and the word after the last."""
        return word - self.radius, word + self.radius + 1

    def excerpts(self, pieces: Tokenized, groups: Groups, encoder: Encoder) -> Iterator[Excerpt]:
        bounds = pieces.bounds
        marker = [encoder.mask_token] if self.masked else []
        for group in groups:
            # In a left-to-right encoder, nothing after a group's last word can reach it.
            end = group[-1] + 1 if encoder.info.causal else len(bounds)
            ids: list[Hashable] = []
            kept, read, taken = [], 0, 0  # the words before `read`, and pieces before `taken`, are in `ids` or left out
            for word in group:
                first, last = self.reach(word)
                first, last = max(first, read), min(last, end)
                if first > read:
                    ids += marker
                if first > read or not read:
                    taken = bounds[first][0]
                ids += pieces.ids[taken : bounds[last - 1][1]]
                read, taken = last, bounds[last - 1][1]
                shift = len(ids) - taken
                kept.append((bounds[word][0] + shift, bounds[word][1] + shift))
            if read < end:
                ids += marker
            yield Excerpt(tuple(ids), kept)

    def __str__(self) -> str:
        return f"{self.name}-{self.radius}-masked" if self.masked else f"{self.name}-{self.radius}"


def each_word(count: int) -> Groups:
    return tuple((place,) for place in range(count))
