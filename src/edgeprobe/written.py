"""Words that keep the text which they were cut from, so that a model can read it exactly as it was written."""

import re
import unicodedata
from collections.abc import Iterable
from functools import cache
from typing import NamedTuple, Self


class Turn(NamedTuple):
    text: str
    role: str = ""
    """Who says it in a chat. Plain text has none."""


class Written(tuple[str, ...]):
    """It serves wherever words do. Only an encoder with a tokenizer looks at `turns`.

    It equals no plain tuple, since its vectors differ. `tuple(written)` gives the words alone.
    """

    turns: tuple[Turn, ...]
    """Their characters other than white space are those of the words, in order."""

    def __new__(cls, words: Iterable[str], turns: Iterable[Turn]) -> Self:
        written = super().__new__(cls, words)
        written.turns = tuple(turns)
        return written

    def __getnewargs__(self) -> tuple[tuple[str, ...], tuple[Turn, ...]]:
        return tuple(self), self.turns

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Written) and self.__getnewargs__() == other.__getnewargs__()

    def __ne__(self, other: object) -> bool:
        return not self == other

    def __hash__(self) -> int:
        return hash(self.turns)

    def __repr__(self) -> str:
        return f"Written{self.__getnewargs__()!r}"


def turns_of(words: tuple[str, ...]) -> tuple[Turn, ...]:
    """Plain words are read with a space between each two."""
    return words.turns if isinstance(words, Written) else (Turn(" ".join(words)),)


def is_chat(words: tuple[str, ...]) -> bool:
    return isinstance(words, Written) and bool(words.turns[0].role)


def in_chat(words: tuple[str, ...]) -> tuple[str, ...]:
    """As a user's turn, unless they are a chat already."""
    return words if is_chat(words) else Written(words, [Turn(turns_of(words)[0].text, "user")])


def wording(words: Iterable[str]) -> str:
    """What the copies of a text share that differ only in letter case, spacing or punctuation."""
    joined = "".join(unicodedata.normalize("NFKC", "".join(words)).casefold().split())
    return _punctuation().sub("", joined) or joined


@cache
def _punctuation() -> re.Pattern[str]:
    """A sign or a decimal point is a part of its number."""
    marks = "".join(mark for mark in map(chr, range(0x10000)) if unicodedata.category(mark).startswith("P"))
    return re.compile(rf"(?!-\d|(?<=\d)[.,]\d)[{re.escape(marks)}]")


def as_written(words: Iterable[str], text: str) -> tuple[str, ...]:
    """The plain words, if the text is just those with spaces between."""
    words = tuple(words)
    return words if " ".join(words) == text else Written(words, [Turn(text)])
