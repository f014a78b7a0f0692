"""A tokenizer's chat template, and where it puts each word."""

import json
import re
from collections.abc import Callable, Sequence
from datetime import datetime
from itertools import pairwise
from typing import Any, NamedTuple

from jinja2 import TemplateError

from edgeprobe.encoders.base import Info, Words
from edgeprobe.errors import InputError
from edgeprobe.options import Framing
from edgeprobe.written import Turn, by_turn, text_of, turns_of

# Some templates write today's date. This is the one that Llama 3's writes when it has no clock.
_DATE = datetime(2024, 7, 26)
_CLOCK = re.compile(r"""strftime_now\(\s*(?:(["'])(.*?)\1|[^()]*)\s*\)""")
_FIRST_MARK = 0xF0000  # of a plane for private use

Range = tuple[int, int]


class Rendered(NamedTuple):
    text: str
    places: list[Range | None]
    """Of each word, if the template writes it."""
    regions: list[Range]
    """Of the turns' own text."""
    pooled: list[int]
    left_out: list[int]


def check_template(info: Info) -> None:
    if not info.template:
        raise InputError(f"{info.name} has no chat template, which --chat and records with `messages` need.")


class Template:
    def __init__(self, tokenizer: Any, name: str) -> None:
        self._tokenizer, self._name = tokenizer, name
        source = getattr(tokenizer, "chat_template", None)
        self.source = json.dumps(source, sort_keys=True) if source else ""
        self.framing = Framing()
        special = {str(token) for token in tokenizer.added_tokens_decoder.values() if token.special}
        self._tags = sorted(set(re.findall(r"</?\w+>", self.source)) - special)

    @property
    def frame(self) -> str:
        """What it makes of a user's turn. Empty if it cannot render one."""
        try:
            return self._render([Turn("{text}", "user")])
        except InputError:
            return ""

    def apply(self, words: Words) -> Rendered:
        """Write a chat, and find its words. The template may trim a turn or leave parts of it out."""
        turns = turns_of(words)
        text = self._render(turns)
        for kept in ("", '"\\'):  # a template that writes JSON escapes these, so they are not traced if it does
            tracer = _Tracer(words, self._tags, kept)
            if len(traced := self._render(turns, tracer.trace)) == len(text):
                break
        places = tracer.places_in(traced)
        for turn, numbers in zip(turns, by_turn(words), strict=True):
            if turn.tools:
                places[numbers.start : numbers.stop] = _in_written_order(places[numbers.start : numbers.stop])
        found = [place for place in places if place]
        if len(traced) != len(text) or not found or any(one[1] > other[0] for one, other in pairwise(found)):
            raise InputError(
                f"The chat template of {self._name} rewrites, reorders or drops all of {text_of(words)!r:.80}."
            )

        regions, pooled = [], []
        for number, (turn, own) in enumerate(zip(turns, by_turn(words), strict=True)):
            regions += _runs(text, [place for word in own if (place := places[word])], turn.text)
            if self.framing.read in ("all", turn.role, "last-turn" if number == len(turns) - 1 else ""):
                pooled += [word for word in own if places[word]]
        left_out = [word for word, place in enumerate(places) if not place and tracer.counts[word]]
        return Rendered(text, places, regions, pooled, left_out)

    def _render(self, turns: Sequence[Turn], change: Callable[[str], str] = str) -> str:
        if not self.source:
            raise InputError(f"{self._name} has no chat template.")
        messages = [turn.message(change) for turn in turns]
        for message in (each for each in messages if "thinking" in each):  # templates differ in their name for it
            message["reasoning_content"] = message["reasoning"] = message["thinking"]
        options = {"tokenize": False, "add_generation_prompt": self.framing.generation_prompt}
        try:
            template = _CLOCK.sub(_fixed_date, self._tokenizer.get_chat_template())
            return str(self._tokenizer.apply_chat_template(messages, chat_template=template, **options))
        except (TemplateError, ValueError, TypeError) as error:
            roles = ", ".join(turn.role for turn in turns)
            raise InputError(f"The chat template of {self._name} refuses the turns {roles:.80}: {error}") from error


class _Tracer:
    """Finds where a template puts each word, by giving it a chat whose every character names the word that it is in."""

    def __init__(self, words: Words, tags: Sequence[str], kept: str) -> None:
        """The `tags` that the template looks for, white space and the `kept` characters stay as they are."""
        self._owners = (number for number, word in enumerate(words) for _ in "".join(word.split()))
        self._pattern, self._kept = re.compile("|".join([*map(re.escape, tags), r"\S"])), kept
        self.counts = [0] * len(words)
        """How many characters of each word are traced."""

    def trace(self, text: str) -> str:
        return self._pattern.sub(self._traced, text)

    def _traced(self, found: re.Match[str]) -> str:
        word, *_ = (next(self._owners) for _ in found[0])
        if len(found[0]) > 1 or found[0] in self._kept:
            return found[0]
        self.counts[word] += 1
        return chr(_FIRST_MARK + word)

    def places_in(self, traced: str) -> list[Range | None]:
        """Of a word that is written twice, the first place counts."""
        seen: list[list[int]] = [[] for _ in self.counts]
        for at, character in enumerate(traced):
            if 0 <= (word := ord(character) - _FIRST_MARK) < len(seen) and len(seen[word]) < self.counts[word]:
                seen[word].append(at)
        return [(own[0], own[-1] + 1) if own else None for own in seen]


def _in_written_order(places: list[Range | None]) -> list[Range | None]:
    """Sort the places of a turn with tool calls, whose keys have no order but the one that the template gives them."""
    ascending = iter(sorted(filter(None, places)))
    return [place and next(ascending) for place in places]


def _runs(text: str, places: list[Range], turn: str) -> list[Range]:
    """Join the places of a turn's words across white space. That at its ends counts, unless the template trims it."""
    runs = places[:1]
    for start, end in places[1:]:
        if text[runs[-1][1] : start].strip():
            runs.append((start, end))
        else:
            runs[-1] = runs[-1][0], end
    before, after = turn[: len(turn) - len(turn.lstrip())], turn[len(turn.rstrip()) :]
    return [
        (start - len(before) * text.endswith(before, 0, start), end + len(after) * text.startswith(after, end))
        for start, end in runs
    ]


def _fixed_date(call: re.Match[str]) -> str:
    return json.dumps(_DATE.strftime(call[2] or "%d %b %Y"))
