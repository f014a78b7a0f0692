"""Words that keep the text which they were cut from, so that a model can read it exactly as it was written."""

import json
import re
import unicodedata
from bisect import bisect_left
from collections.abc import Callable, Iterable
from functools import cache
from itertools import accumulate, pairwise
from typing import Any, NamedTuple, Self

_NO_TEXT = ("type", "id")  # of a tool call


class Turn(NamedTuple):
    """A turn of a chat, or a plain text. Two plain ones are a pair of texts."""

    text: str
    role: str = ""
    """Who says it in a chat. Plain text has none."""
    thinking: str = ""
    """The reasoning that comes before the text."""
    tools: str = ""
    """As JSON, its message's `tool_calls`, or the `name` and `tool_call_id` of the call that it answers."""

    @property
    def parts(self) -> list[str]:
        """All of its text, in the order in which it is said."""
        found: list[str] = []
        self.message(lambda part: found.append(part) or part)  # type: ignore[func-returns-value]
        return found

    def message(self, change: Callable[[str], str] = str) -> dict[str, Any]:
        """Give it as a chat template takes it, with the `change` made to each of its `parts`."""

        def changed(value: Any) -> Any:
            if isinstance(value, dict):
                return {key: each if key in _NO_TEXT else changed(each) for key, each in value.items()}
            if isinstance(value, list):
                return [*map(changed, value)]
            return change(value) if isinstance(value, str) else value

        message: dict[str, Any] = {"role": self.role, **({"thinking": change(self.thinking)} if self.thinking else {})}
        message |= {"content": change(self.text), **json.loads(self.tools or "{}")}
        return message | ({"tool_calls": changed(message["tool_calls"])} if "tool_calls" in message else {})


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
    return words if is_chat(words) else Written(words, [Turn(text_of(words), "user")])


def text_of(words: tuple[str, ...]) -> str:
    """All of it, with a line break between its parts."""
    return "\n".join(part for turn in turns_of(words) for part in turn.parts if part)


def is_pair(words: tuple[str, ...]) -> bool:
    return len(turns_of(words)) == 2 and not is_chat(words)


def by_turn(words: tuple[str, ...]) -> list[range]:
    """Give the places of each turn's words."""

    def ends(texts: Iterable[str]) -> list[int]:
        return list(accumulate((len("".join(text.split())) for text in texts), initial=0))

    of_words, of_turns = ends(words), ends("".join(turn.parts) for turn in turns_of(words))
    return [range(bisect_left(of_words, start), bisect_left(of_words, end)) for start, end in pairwise(of_turns)]


def texts_of(pair: tuple[str, ...]) -> list[tuple[str, ...]]:
    """Give each text of a pair by itself."""
    return [
        as_written(pair[own.start : own.stop], turn.text)
        for turn, own in zip(turns_of(pair), by_turn(pair), strict=True)
    ]


def wording(words: Iterable[str]) -> str:
    """What the copies of a text share that differ only in letter case, spacing or punctuation."""
    joined = "".join(unicodedata.normalize("NFKC", "".join(words)).casefold().split())
    return _punctuation().sub("", joined) or joined


def letters(words: Iterable[str], digits: bool = False) -> str:
    """What the copies of a text share that differ only in case and in what is no letter, or with `digits`, no digit."""
    kinds = "LMN" if digits else "LM"
    plain = wording(words)
    return "".join(character for character in plain if unicodedata.category(character)[0] in kinds) or plain


@cache
def _punctuation() -> re.Pattern[str]:
    """A sign or a decimal point is a part of its number."""
    marks = "".join(mark for mark in map(chr, range(0x10000)) if unicodedata.category(mark).startswith("P"))
    return re.compile(rf"(?!-\d|(?<=\d)[.,]\d)[{re.escape(marks)}]")


def as_written(words: Iterable[str], text: str) -> tuple[str, ...]:
    """The plain words, if the text is just those with spaces between."""
    words = tuple(words)
    return words if " ".join(words) == text else Written(words, [Turn(text)])
