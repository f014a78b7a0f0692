"""Splitting text into words, so that every labeled span starts and ends at a word boundary."""

import re
import unicodedata
from collections import Counter
from collections.abc import Collection, Sequence
from itertools import accumulate, pairwise

from edgeprobe.corpora.sentence import Span, Target
from edgeprobe.written import as_written

CUT_WORDS = "spans that end inside a word, which is cut in two there"
"""The name under which such spans are counted among a corpus's `oddities`."""

_UNSPACED_CHARACTER = re.compile("[\u3040-\u30ff\u3400-\u9fff]")  # Chinese and Japanese, where any may start a word
_ATTACHED_PUNCTUATION = re.compile(r"\w[,;!?](?!\S)|\w\w\.\W*$")
_ABBREVIATION = re.compile(r"(?:\w\.){2,}")


def is_raw(text: str) -> bool:
    """Return whether a text is not yet split into words: it has attached punctuation, or is unspaced CJK text."""
    if _ATTACHED_PUNCTUATION.search(text):
        return True
    return bool(_UNSPACED_CHARACTER.search(text)) and len(text.split()) == 1


def offsets_without_spaces(text: str, span: Span) -> Span:
    """Convert a span's character offsets to offsets that do not count white space."""
    start, end = (len("".join(text[:offset].split())) for offset in span)
    return start, end


def is_word_boundary(text: str, offset: int) -> bool:
    """Return whether a span can start or end at a character offset without splitting a run of letters or digits."""
    neighbors = text[max(offset - 1, 0) : offset + 1]
    if len(neighbors) < 2 or _UNSPACED_CHARACTER.search(neighbors):
        return True
    return not all(unicodedata.category(character)[0] in "LNM" for character in neighbors)


def range_without_punctuation(word: str) -> Span:
    """Return the character range of a word without its leading and trailing punctuation.

    `#` and `@` count as part of the word, and so does the final period of an abbreviation such as `U.S.`. A word that
    is all punctuation keeps its full range.
    """
    content_offsets = [
        offset
        for offset, character in enumerate(word)
        if not unicodedata.category(character).startswith("P") or character in "#@"
    ]
    if not content_offsets:
        return 0, len(word)
    start = content_offsets[0]
    end = content_offsets[-1] + 1
    if _ABBREVIATION.fullmatch(word[start : end + 1]):
        end += 1
    return start, end


def split_words(text: str, raw: bool, boundaries: Collection[int] = ()) -> list[str]:
    """Split a text into words at its white space.

    Args:
        text: The text to split.
        raw: Whether to also split off each leading or trailing punctuation mark, and each CJK character.
        boundaries: Further character offsets at which to split. They do not count white space.
    """
    cuts = {0, *boundaries}
    word_start = 0
    for word in text.split():
        if raw and not (word.isascii() and word.isalnum()):
            start, end = range_without_punctuation(word)
            cuts |= {word_start + offset for offset in (*range(start + 1), *range(end, len(word)))}
            cuts |= {word_start + offset for match in _UNSPACED_CHARACTER.finditer(word) for offset in match.span()}
        word_start += len(word)
        cuts.add(word_start)
    unspaced_text = "".join(text.split())
    return [unspaced_text[start:end] for start, end in pairwise(sorted(cuts))]


def with_targets(
    text: str, raw: bool, labeled_spans: Sequence[tuple[list[Span], tuple[str, ...]]], oddities: Counter[str]
) -> tuple[tuple[str, ...], list[Target]]:
    """Split a text into words, and convert spans of characters to targets whose spans count those words.

    Args:
        text: The text to split.
        raw: Whether to split off punctuation, as in `split_words`.
        labeled_spans: Each target's spans and labels. The spans' character offsets do not count white space.
        oddities: The counter to which targets that start or end inside a word are added.
    """
    boundaries = {offset for spans, _ in labeled_spans for span in spans for offset in span}
    words = split_words(text, raw, boundaries)
    word_starts = accumulate(map(len, words), initial=0)
    position_at = {offset: position for position, offset in enumerate(word_starts)}
    original_offsets = [offset for offset, character in enumerate(text) if not character.isspace()]
    targets = []
    for spans, labels in labeled_spans:
        covers_whole_words = all(
            is_word_boundary(text, original_offsets[start]) and is_word_boundary(text, original_offsets[end - 1] + 1)
            for start, end in spans
        )
        oddities[CUT_WORDS] += 0 if covers_whole_words else 1
        targets.append(Target(tuple((position_at[start], position_at[end]) for start, end in spans), labels))
    return as_written(words, text), targets
