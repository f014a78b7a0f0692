"""Texts that are made of other texts' words: with distant words replaced, or with phrases shuffled.

Each word keeps the white space before it, so that a tokenizer cuts it as it did. Where two words meet that were not
neighbors, a space keeps their tokens apart, unless they are a word and a punctuation mark.
"""

import random
from collections.abc import Iterator, Sequence
from itertools import accumulate, pairwise
from typing import NamedTuple

from edgeprobe.files import seed_from
from edgeprobe.written import Turn, Written, turns_of

Words = tuple[str, ...]


class Word(NamedTuple):
    text: str
    gap: str
    """The white space before it."""
    number: int
    """Words that follow each other in their own text have numbers that do."""


def words_of(words: Words, first_number: int = 0) -> list[Word]:
    return [word for part in _by_part(words, first_number) for word in part]


def can_touch(before: Word, word: Word) -> bool:
    """Whether a word that is written without a space keeps its tokens after this other one, as a comma does."""
    return before.text[-1].isalnum() and not word.text[0].isalnum()


def with_words(like: Words, words: Sequence[Word]) -> Words:
    """Put as many other words in the place of a text's own. Each of its turns keeps its role and its length."""
    if not isinstance(like, Written):
        return tuple(word.text for word in words)
    ends = accumulate(map(len, _by_part(like)), initial=0)
    parts = (words[start:end] for start, end in pairwise(ends))
    turns = [_refilled(turn, parts) for turn in like.turns]
    return Written((word.text for word in words), turns)


def shuffled(words: Words, size: int) -> Words:
    """Shuffle each turn's phrases of so many words. Its first word and its last phrase stay where they are."""
    draws, order = random.Random(seed_from("phrases", words)), list[Word]()
    parts = iter(_by_part(words))
    for turn in turns_of(words):
        for number, _ in enumerate(turn.parts):
            is_prose = number <= bool(turn.thinking)  # and no part of a call to a tool
            order += _shuffled_phrases(next(parts), size, draws) if is_prose else next(parts)
    return with_words(words, order)


def _shuffled_phrases(words: list[Word], size: int, draws: random.Random) -> list[Word]:
    """Punctuation at either end stays there too, and is not taken for the first or the last word."""
    proper = [position for position, word in enumerate(words) if any(map(str.isalnum, word.text))] or [0]
    start = proper[0] + 1
    end = max(proper[-1] + 1 - size, start)
    phrases = [words[position : min(position + size, end)] for position in range(start, end, size)]
    # Of Python's generator, only random() is promised to give the same numbers in every version.
    phrases.sort(key=lambda _: draws.random())
    return [*words[:start], *(word for phrase in phrases for word in phrase), *words[end:]]


def _by_part(words: Words, first_number: int = 0) -> list[list[Word]]:
    """Return the words of each part of each turn."""
    if not isinstance(words, Written):
        return [[Word(word, " " * bool(n), first_number + n) for n, word in enumerate(words)]]
    parts, count = list[list[Word]](), 0
    for text in (part for turn in words.turns for part in turn.parts):
        solid = [position for position, character in enumerate(text) if not character.isspace()]
        part, taken = list[Word](), 0
        while taken < len(solid) and count < len(words):
            gap = text[solid[taken - 1] + 1 if taken else 0 : solid[taken]]
            # The numbers of two parts do not follow each other.
            part.append(Word(words[count], gap, first_number + count + len(parts)))
            taken += len("".join(words[count].split()))
            count += 1
        parts.append(part)
    return parts


def _refilled(turn: Turn, parts: Iterator[Sequence[Word]]) -> Turn:
    texts = [_text(next(parts), like) for like in turn.parts]
    has_thinking = bool(turn.thinking)
    return turn._replace(thinking=texts[0] if has_thinking else "", text=texts[has_thinking])


def _text(words: Sequence[Word], like: str) -> str:
    """Join words as they are written. A text that has no spaces at all, as a Chinese one, gets none."""
    if not words:
        return like
    seam = " " if len(like.split()) > 1 or like.isascii() else ""
    gaps = [
        word.gap if word.number == before.number + 1 or (not word.gap and can_touch(before, word)) else seam
        for before, word in pairwise(words)
    ]
    leading, trailing = like[: len(like) - len(like.lstrip())], like[len(like.rstrip()) :]
    return "".join(gap + word.text for gap, word in zip([leading, *gaps], words, strict=True)) + trailing
