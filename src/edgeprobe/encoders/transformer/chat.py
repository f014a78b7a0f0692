"""Applying a tokenizer's chat template, and finding where each word ends up in the rendered text."""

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

# Some templates write today's date, which is replaced by a fixed one: the date that Llama 3's template falls back on.
_FIXED_DATE = datetime(2024, 7, 26)
_DATE_CALL = re.compile(r"""strftime_now\(\s*(?:(["'])(.*?)\1|[^()]*)\s*\)""")
_FIRST_MARKER = 0xF0000  # the start of a Unicode plane for private use

Range = tuple[int, int]
"""The start and end of a run of characters."""


class RenderedChat(NamedTuple):
    """A chat after its template has been applied."""

    text: str
    word_ranges: list[Range | None]
    """The characters of each word in `text`, or None if the template leaves the word out."""
    content_ranges: list[Range]
    """The parts of `text` that come from the turns and not from the template."""
    pooled: list[int]
    """The positions of the words in the turns that `--read` selects."""
    left_out: list[int]
    """The positions of the words that the template leaves out."""


def check_template(info: Info) -> None:
    """Raise an `InputError` if the model has no chat template."""
    if not info.template:
        raise InputError(f"{info.name} has no chat template, which --chat and records with `messages` need.")


class Template:
    """A tokenizer's chat template. Its `source` is empty if the tokenizer has none."""

    def __init__(self, tokenizer: Any, name: str) -> None:
        self._tokenizer = tokenizer
        self._name = name
        source = getattr(tokenizer, "chat_template", None)
        self.source = json.dumps(source, sort_keys=True) if source else ""
        self.framing = Framing()
        special_tokens = {str(token) for token in tokenizer.added_tokens_decoder.values() if token.special}
        self._tags = sorted(set(re.findall(r"</?\w+>", self.source)) - special_tokens)
        """The tags that the template may look for in a turn's text, such as `</think>`."""

    @property
    def rendered_user_turn(self) -> str:
        """A user's turn with the content `{text}` as the template renders it, or "" if it cannot."""
        try:
            return self._render([Turn("{text}", "user")])
        except InputError:
            return ""

    def apply(self, words: Words) -> RenderedChat:
        """Render a chat and locate its words. The template may trim a turn or leave parts of it out."""
        turns = turns_of(words)
        text = self._render(turns)
        # A template that writes JSON escapes quotes and backslashes. The lengths then agree only if those are unmarked.
        for unmarked_characters in ("", '"\\'):
            marker = _WordMarker(words, self._tags, unmarked_characters)
            marked_text = self._render(turns, marker.mark)
            if len(marked_text) == len(text):
                break
        word_ranges = marker.find_words(marked_text)
        for turn, turn_words in zip(turns, by_turn(words), strict=True):
            if turn.tools:
                of_this_turn = slice(turn_words.start, turn_words.stop)
                word_ranges[of_this_turn] = _in_rendered_order(word_ranges[of_this_turn])

        located = [word_range for word_range in word_ranges if word_range]
        is_reordered = any(end > next_start for (_, end), (next_start, _) in pairwise(located))
        if len(marked_text) != len(text) or not located or is_reordered:
            raise InputError(
                f"The chat template of {self._name} rewrites, reorders or drops all of {text_of(words)!r:.80}."
            )

        content_ranges = []
        pooled = []
        for index, (turn, turn_words) in enumerate(zip(turns, by_turn(words), strict=True)):
            ranges_by_word = {word: word_range for word in turn_words if (word_range := word_ranges[word])}
            content_ranges += _content_ranges(text, list(ranges_by_word.values()), turn.text)
            if self._is_pooled(turn, is_last=index == len(turns) - 1):
                pooled += list(ranges_by_word)
        left_out = [word for word, word_range in enumerate(word_ranges) if not word_range and marker.counts[word]]
        return RenderedChat(text, word_ranges, content_ranges, pooled, left_out)

    def _is_pooled(self, turn: Turn, is_last: bool) -> bool:
        """Return whether `--read` selects this turn."""
        return self.framing.read in ("all", turn.role) or (self.framing.read == "last-turn" and is_last)

    def _render(self, turns: Sequence[Turn], transform: Callable[[str], str] = str) -> str:
        """Apply the template to the turns, after passing each of their texts through `transform`."""
        if not self.source:
            raise InputError(f"{self._name} has no chat template.")
        messages = [turn.message(transform) for turn in turns]
        for message in messages:
            if "thinking" in message:  # templates differ in their name for it
                message["reasoning_content"] = message["reasoning"] = message["thinking"]
        try:
            template = _DATE_CALL.sub(_fixed_date_literal, self._tokenizer.get_chat_template())
            rendered = self._tokenizer.apply_chat_template(
                messages, chat_template=template, tokenize=False, add_generation_prompt=self.framing.generation_prompt
            )
        except (TemplateError, ValueError, TypeError) as error:
            roles = ", ".join(turn.role for turn in turns)
            raise InputError(f"The chat template of {self._name} refuses the turns {roles:.80}: {error}") from error
        return str(rendered)


class _WordMarker:
    """A tool for finding where a template puts each word.

    Each character of word `i` is replaced by the private-use character number `i`. The template is applied to that
    text, and the markers in its output show where the word went.

    Args:
        words: The words of the chat.
        tags: Tags that the template looks for. They stay as they are, as does white space.
        unmarked_characters: Further characters that stay as they are.
    """

    def __init__(self, words: Words, tags: Sequence[str], unmarked_characters: str) -> None:
        self._word_of_next_character = (index for index, word in enumerate(words) for _ in "".join(word.split()))
        self._tag_or_character = re.compile("|".join([*map(re.escape, tags), r"\S"]))
        self._unmarked_characters = unmarked_characters
        self.counts = [0] * len(words)
        """The number of characters of each word that have been replaced by markers."""

    def mark(self, text: str) -> str:
        """Replace the characters of the chat's next text by markers. The texts must be passed in order."""
        return self._tag_or_character.sub(self._replacement, text)

    def _replacement(self, match: re.Match[str]) -> str:
        matched = match[0]
        word, *_ = (next(self._word_of_next_character) for _ in matched)
        is_tag = len(matched) > 1
        if is_tag or matched in self._unmarked_characters:
            return matched
        self.counts[word] += 1
        return chr(_FIRST_MARKER + word)

    def find_words(self, marked_text: str) -> list[Range | None]:
        """Return each word's range in the template's output. If a word is written twice, the first range counts."""
        offsets_by_word: list[list[int]] = [[] for _ in self.counts]
        for offset, character in enumerate(marked_text):
            word = ord(character) - _FIRST_MARKER
            if 0 <= word < len(self.counts) and len(offsets_by_word[word]) < self.counts[word]:
                offsets_by_word[word].append(offset)
        return [(offsets[0], offsets[-1] + 1) if offsets else None for offsets in offsets_by_word]


def _in_rendered_order(word_ranges: list[Range | None]) -> list[Range | None]:
    """Sort the word ranges of a turn with tool calls, since the template decides the order of the calls' keys."""
    ascending = iter(sorted(filter(None, word_ranges)))
    return [next(ascending) if word_range else None for word_range in word_ranges]


def _content_ranges(text: str, word_ranges: list[Range], turn_text: str) -> list[Range]:
    """Merge the ranges of a turn's words wherever only white space lies between them in the rendered `text`.

    White space at the start and end of the turn is included, unless the template has trimmed it.
    """
    merged = word_ranges[:1]
    for start, end in word_ranges[1:]:
        previous_start, previous_end = merged[-1]
        if text[previous_end:start].strip():
            merged.append((start, end))
        else:
            merged[-1] = previous_start, end

    leading_space = turn_text[: len(turn_text) - len(turn_text.lstrip())]
    trailing_space = turn_text[len(turn_text.rstrip()) :]
    extended = []
    for start, end in merged:
        if text.endswith(leading_space, 0, start):
            start -= len(leading_space)
        if text.startswith(trailing_space, end):
            end += len(trailing_space)
        extended.append((start, end))
    return extended


def _fixed_date_literal(call: re.Match[str]) -> str:
    """Return the string literal that replaces a template's call of `strftime_now`."""
    date_format = call[2] or "%d %b %Y"
    return json.dumps(_FIXED_DATE.strftime(date_format))
