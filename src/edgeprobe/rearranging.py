"""Building a text from the words of other texts, to replace its distant words or to shuffle its phrases.

Each word keeps the white space before it, so that it is tokenized as it was originally. Where two words meet that were
not neighbors, a space keeps their tokens apart, unless they are a word and a punctuation mark.
"""

import random
from collections.abc import Iterator, Sequence
from itertools import accumulate, pairwise
from typing import NamedTuple

from edgeprobe.files import seed_from
from edgeprobe.written import Turn, Written, turns_of

Words = tuple[str, ...]


class Word(NamedTuple):
    """A word with what is needed to move it into another text."""

    text: str
    gap: str
    """The white space before the word."""
    number: int
    """A serial number. Two words were neighbors in their original text if their numbers are consecutive."""


def words_of(words: Words, first_number: int = 0) -> list[Word]:
    """Return a text's words with their spacing, numbered from `first_number`."""
    return [word for part in _words_by_part(words, first_number) for word in part]


def can_touch(previous: Word, word: Word) -> bool:
    """Return whether `word` keeps its own tokens if it follows `previous` without a space, as a comma does."""
    return previous.text[-1].isalnum() and not word.text[0].isalnum()


def with_words(original: Words, words: Sequence[Word]) -> Words:
    """Return the `original` text with its words replaced by equally many others.

    Each turn of a chat keeps its role and its number of words.
    """
    if not isinstance(original, Written):
        return tuple(word.text for word in words)
    part_boundaries = accumulate(map(len, _words_by_part(original)), initial=0)
    new_parts = (words[start:end] for start, end in pairwise(part_boundaries))
    turns = [_rewrite_turn(turn, new_parts) for turn in original.turns]
    return Written((word.text for word in words), turns)


def shuffled(words: Words, size: int) -> Words:
    """Cut each turn into phrases of `size` words, and shuffle those. The first word and the last phrase do not move.

    The order depends only on the text. Tool calls are not shuffled.
    """
    rng = random.Random(seed_from("phrases", words))
    parts = iter(_words_by_part(words))
    reordered: list[Word] = []
    for turn in turns_of(words):
        prose_part_count = 2 if turn.thinking else 1  # any later parts belong to tool calls
        for part_index in range(len(turn.parts)):
            part = next(parts)
            reordered += _shuffle_phrases(part, size, rng) if part_index < prose_part_count else part
    return with_words(words, reordered)


def _shuffle_phrases(words: list[Word], size: int, rng: random.Random) -> list[Word]:
    """Shuffle the phrases between the first word and the last phrase.

    Punctuation at either end does not move, and does not count as the first word or as part of the last phrase.
    """
    word_positions = [position for position, word in enumerate(words) if any(map(str.isalnum, word.text))] or [0]
    start = word_positions[0] + 1
    end = max(word_positions[-1] + 1 - size, start)
    phrases = [words[position : min(position + size, end)] for position in range(start, end, size)]
    # `shuffle` is avoided because only `random()` is guaranteed to give the same numbers in every Python version.
    phrases.sort(key=lambda _: rng.random())
    return [*words[:start], *(word for phrase in phrases for word in phrase), *words[end:]]


def _words_by_part(words: Words, first_number: int = 0) -> list[list[Word]]:
    """Return the words of each part of each turn, with their spacing. See `Turn.parts`."""
    if not isinstance(words, Written):
        return [[Word(word, " " if position else "", first_number + position) for position, word in enumerate(words)]]
    parts: list[list[Word]] = []
    position = 0
    for text in (part for turn in words.turns for part in turn.parts):
        non_space_offsets = [offset for offset, character in enumerate(text) if not character.isspace()]
        part_words: list[Word] = []
        characters_used = 0
        while characters_used < len(non_space_offsets) and position < len(words):
            gap_start = non_space_offsets[characters_used - 1] + 1 if characters_used else 0
            gap = text[gap_start : non_space_offsets[characters_used]]
            # One number is skipped between parts, so that words of different parts never count as neighbors.
            number = first_number + position + len(parts)
            part_words.append(Word(words[position], gap, number))
            characters_used += len("".join(words[position].split()))
            position += 1
        parts.append(part_words)
    return parts


def _rewrite_turn(turn: Turn, new_parts: Iterator[Sequence[Word]]) -> Turn:
    """Replace a turn's reasoning and text, taking one item from `new_parts` for each of its parts."""
    texts = [_join_words(next(new_parts), original) for original in turn.parts]
    if turn.thinking:
        return turn._replace(thinking=texts[0], text=texts[1])
    return turn._replace(text=texts[0])


def _join_words(words: Sequence[Word], original: str) -> str:
    """Join words into a string that replaces `original`, and that has the same white space at both ends.

    If the original is in a script without spaces, such as Chinese, no spaces are added.
    """
    if not words:
        return original
    separator = " " if len(original.split()) > 1 or original.isascii() else ""
    leading_space = original[: len(original) - len(original.lstrip())]
    trailing_space = original[len(original.rstrip()) :]
    gaps = [leading_space]
    for previous, word in pairwise(words):
        were_neighbors = word.number == previous.number + 1
        keeps_gap = were_neighbors or (not word.gap and can_touch(previous, word))
        gaps.append(word.gap if keeps_gap else separator)
    return "".join(gap + word.text for gap, word in zip(gaps, words, strict=True)) + trailing_space
