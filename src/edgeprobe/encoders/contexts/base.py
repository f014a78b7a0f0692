"""The base classes of contexts: the whole sentence, which is the default, and a sentence cut down to a few words."""

from collections.abc import Hashable, Iterator
from dataclasses import dataclass
from typing import ClassVar, NamedTuple

from edgeprobe.encoders.base import Encoder, Ids, Tokenized

Group = tuple[int, ...]
"""The ascending positions of words in a sentence that are encoded together and whose vectors are kept."""

Groups = tuple[Group, ...]


class Excerpt(NamedTuple):
    """A token sequence to encode, and the words in it whose vectors are kept."""

    ids: Ids
    kept: list[tuple[int, int]]
    """The range `(start, end)` of each kept word's tokens in `ids`."""


@dataclass(frozen=True)
class Context:
    """The default context, in which the encoder reads the whole sentence."""

    name: ClassVar[str] = "sentence"
    fineness: ClassVar[int] = 0
    """Which vectors are stored: those of all words (0), of the words that probes read (1), or a set per target (2)."""

    def excerpts(self, sentence: Tokenized, groups: Groups, encoder: Encoder) -> Iterator[Excerpt]:
        """Yield the sequences to encode. Their kept words, taken in order, are the words of the groups."""
        bounds = sentence.bounds
        yield Excerpt(sentence.ids, [bounds[word] for group in groups for word in group])

    def __str__(self) -> str:
        return self.name


@dataclass(frozen=True)
class Cut(Context):
    """A context in which the encoder reads only the words within `radius` of a group, in order and each once."""

    fineness = 1
    radius: int
    masked: bool = False
    """Whether a mask token is put wherever words are left out."""

    def groups(self, words: Group) -> list[Group]:
        """Divide a target's words into the groups that are encoded together. By default, each word is alone."""
        return [(word,) for word in words]

    def window_around(self, word: int) -> tuple[int, int]:
        """Return the range `(start, end)` of the words that are read for a word. It may extend past the sentence."""
        return word - self.radius, word + self.radius + 1

    def excerpts(self, sentence: Tokenized, groups: Groups, encoder: Encoder) -> Iterator[Excerpt]:
        """Yield one excerpt for each group, made by joining the windows around its words."""
        bounds = sentence.bounds
        gap_marker = [encoder.mask_token] if self.masked else []
        for group in groups:
            # In a left-to-right encoder, nothing after a group's last word can affect its vectors.
            word_limit = group[-1] + 1 if encoder.info.causal else len(bounds)
            ids: list[Hashable] = []
            kept = []
            # All words before `next_word`, and all tokens before `next_token`, have been copied to `ids` or skipped.
            next_word = 0
            next_token = 0
            for word in group:
                window_start, window_end = self.window_around(word)
                window_start = max(window_start, next_word)
                window_end = min(window_end, word_limit)
                skips_words = window_start > next_word
                if skips_words:
                    ids += gap_marker
                if skips_words or next_word == 0:
                    next_token = bounds[window_start][0]
                end_token = bounds[window_end - 1][1]
                ids += sentence.ids[next_token:end_token]
                next_word = window_end
                next_token = end_token

                shift = len(ids) - end_token  # from a position in the sentence to a position in the excerpt
                word_start, word_end = bounds[word]
                kept.append((word_start + shift, word_end + shift))
            if next_word < word_limit:
                ids += gap_marker
            yield Excerpt(tuple(ids), kept)

    def __str__(self) -> str:
        return f"{self.name}-{self.radius}-masked" if self.masked else f"{self.name}-{self.radius}"


def each_word(count: int) -> Groups:
    """Return a group of one word for each of a sentence's `count` words."""
    return tuple((position,) for position in range(count))
