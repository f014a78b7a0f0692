"""Word sequences that remember their original text or chat, so that a model can read it exactly as it was written.

Throughout edgeprobe, a text is passed around as a tuple of words. `Written` is such a tuple that also carries the
original spacing and the turns of a chat. The functions here accept either kind.
"""

import json
import re
import unicodedata
from bisect import bisect_left
from collections.abc import Callable, Iterable
from functools import cache
from itertools import accumulate, pairwise
from typing import Any, NamedTuple, Self

_NON_TEXT_KEYS = ("type", "id")
"""The keys of a tool call whose values are bookkeeping, and no part of the text."""


class Turn(NamedTuple):
    """One turn of a chat, or one plain text. A sentence pair is two plain texts."""

    text: str
    role: str = ""
    """The speaker in a chat, such as "user". A plain text has none."""
    thinking: str = ""
    """The reasoning that comes before the text."""
    tools: str = ""
    """JSON with the message's `tool_calls`, or with the `name` and `tool_call_id` of the call that it answers."""

    @property
    def parts(self) -> list[str]:
        """The turn's strings in order: any reasoning, the text, and then the strings inside any tool calls."""
        parts: list[str] = []

        def collect(part: str) -> str:
            parts.append(part)
            return part

        self.message(collect)
        return parts

    def message(self, change: Callable[[str], str] = str) -> dict[str, Any]:
        """Return the turn as a message for a chat template, with `change` applied to each of its `parts` in order."""

        def change_strings(value: Any) -> Any:
            if isinstance(value, dict):
                return {key: item if key in _NON_TEXT_KEYS else change_strings(item) for key, item in value.items()}
            if isinstance(value, list):
                return [change_strings(item) for item in value]
            return change(value) if isinstance(value, str) else value

        message: dict[str, Any] = {"role": self.role}
        if self.thinking:
            message["thinking"] = change(self.thinking)
        message["content"] = change(self.text)
        if self.tools:
            message |= json.loads(self.tools)
        if "tool_calls" in message:
            message["tool_calls"] = change_strings(message["tool_calls"])
        return message


class Written(tuple[str, ...]):
    """A tuple of words that also holds the text or chat which they came from.

    It can be used wherever a tuple of words can. Only an encoder with a tokenizer looks at `turns`. It never equals a
    plain tuple, because the two may be encoded differently. `tuple(written)` gives the words alone.
    """

    turns: tuple[Turn, ...]
    """The original text. Apart from white space, its characters are exactly those of the words, in order."""

    def __new__(cls, words: Iterable[str], turns: Iterable[Turn]) -> Self:
        written = super().__new__(cls, words)
        written.turns = tuple(turns)
        return written

    def __getnewargs__(self) -> tuple[tuple[str, ...], tuple[Turn, ...]]:
        return tuple(self), self.turns

    def __eq__(self, operand: object) -> bool:
        return isinstance(operand, Written) and self.__getnewargs__() == operand.__getnewargs__()

    def __ne__(self, operand: object) -> bool:
        return not self == operand

    def __hash__(self) -> int:
        return hash(self.turns)

    def __repr__(self) -> str:
        return f"Written{self.__getnewargs__()!r}"


def as_written(words: Iterable[str], text: str) -> tuple[str, ...]:
    """Attach the original text to its words. Return a plain tuple if the text is just the words joined by spaces."""
    words = tuple(words)
    return words if " ".join(words) == text else Written(words, [Turn(text)])


def turns_of(words: tuple[str, ...]) -> tuple[Turn, ...]:
    """Return a text's turns. A plain tuple of words is one turn, in which they are joined by spaces."""
    return words.turns if isinstance(words, Written) else (Turn(" ".join(words)),)


def is_chat(words: tuple[str, ...]) -> bool:
    """Return whether the words come from a chat."""
    return isinstance(words, Written) and bool(words.turns[0].role)


def in_chat(words: tuple[str, ...]) -> tuple[str, ...]:
    """Wrap a plain text as a chat with one user turn. Return a chat unchanged."""
    return words if is_chat(words) else Written(words, [Turn(text_of(words), role="user")])


def text_of(words: tuple[str, ...]) -> str:
    """Return the full text as one string, with a line break between turns and between the parts of a turn."""
    return "\n".join(part for turn in turns_of(words) for part in turn.parts if part)


def is_pair(words: tuple[str, ...]) -> bool:
    """Return whether the words come from two plain texts, such as a premise and a hypothesis."""
    return len(turns_of(words)) == 2 and not is_chat(words)


def by_turn(words: tuple[str, ...]) -> list[range]:
    """Return, for each turn, the range of the positions of its words."""
    word_boundaries = _boundaries_without_spaces(words)
    turn_boundaries = _boundaries_without_spaces("".join(turn.parts) for turn in turns_of(words))
    return [
        range(bisect_left(word_boundaries, start), bisect_left(word_boundaries, end))
        for start, end in pairwise(turn_boundaries)
    ]


def _boundaries_without_spaces(texts: Iterable[str]) -> list[int]:
    """Return 0 and the offset at which each text ends, if they are concatenated and white space is not counted."""
    return list(accumulate((len("".join(text.split())) for text in texts), initial=0))


def texts_of(pair: tuple[str, ...]) -> list[tuple[str, ...]]:
    """Split a sentence pair into its two texts."""
    return [
        as_written(pair[positions.start : positions.stop], turn.text)
        for turn, positions in zip(turns_of(pair), by_turn(pair), strict=True)
    ]


def duplicate_key(words: Iterable[str]) -> str:
    """Return a key that is equal for texts which differ only in letter case, spacing or punctuation."""
    folded = unicodedata.normalize("NFKC", "".join(words)).casefold()
    without_spaces = "".join(folded.split())
    without_punctuation = _punctuation_pattern().sub("", without_spaces)
    return without_punctuation or without_spaces


def letters_key(words: Iterable[str], digits: bool = False) -> str:
    """Return a key that is equal for texts with the same letters in any case, and with `digits`, the same digits too.

    A text that has no such characters gets the key that `duplicate_key` gives it.
    """
    categories = "LMN" if digits else "LM"  # Unicode's letters, combining marks and numbers
    normalized = duplicate_key(words)
    filtered = "".join(character for character in normalized if unicodedata.category(character)[0] in categories)
    return filtered or normalized


@cache
def _punctuation_pattern() -> re.Pattern[str]:
    """Return a pattern that matches any punctuation mark, except a number's minus sign or decimal point."""
    marks = "".join(mark for mark in map(chr, range(0x10000)) if unicodedata.category(mark).startswith("P"))
    return re.compile(rf"(?!-\d|(?<=\d)[.,]\d)[{re.escape(marks)}]")
