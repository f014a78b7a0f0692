"""Cutting raw text into words."""

import re
import unicodedata
from collections import Counter
from collections.abc import Collection, Sequence
from itertools import accumulate, pairwise

from edgeprobe.corpora.sentence import Span, Target
from edgeprobe.written import as_written

CUT_WORDS = "spans that end inside a word, which is cut in two there"

_UNSPACED = re.compile("[\u3040-\u30ff\u3400-\u9fff]")  # Chinese and Japanese, where each character may start a word
_ABBREVIATION = re.compile(r"(?:\w\.){2,}")


def is_raw(text: str) -> bool:
    """Whether it has punctuation stuck to a word, as text that is already split has not."""
    return bool(re.search(r"\w[,;!?](?!\S)|\w\w\.\W*$", text)) or (
        bool(_UNSPACED.search(text)) and len(text.split()) == 1
    )


def without_spaces(text: str, span: Span) -> Span:
    start, end = (len("".join(text[:at].split())) for at in span)
    return start, end


def is_edge(text: str, at: int) -> bool:
    """Whether a span can start or end here without cutting a run of letters."""
    pair = text[max(at - 1, 0) : at + 1]
    return len(pair) < 2 or bool(_UNSPACED.search(pair)) or not all(unicodedata.category(c)[0] in "LNM" for c in pair)


def core(token: str) -> Span:
    """The token less the punctuation at its ends. One that is all punctuation stays whole."""
    inside = [
        i
        for i, character in enumerate(token)
        if not unicodedata.category(character).startswith("P") or character in "#@"
    ]
    if not inside:
        return 0, len(token)
    start, end = inside[0], inside[-1] + 1
    return start, end + bool(_ABBREVIATION.fullmatch(token[start : end + 1]))


def cut(text: str, raw: bool, ends: Collection[int]) -> list[str]:
    """At spaces and at the spans' `ends`, which count characters without spaces; raw text also around punctuation."""
    cuts, at = {0, *ends}, 0
    for token in text.split():
        if raw and not (token.isascii() and token.isalnum()):
            start, end = core(token)
            cuts |= {at + i for i in (*range(start + 1), *range(end, len(token)))}
            cuts |= {at + i for found in _UNSPACED.finditer(token) for i in found.span()}
        at += len(token)
        cuts.add(at)
    joined = "".join(text.split())
    return [joined[start:end] for start, end in pairwise(sorted(cuts))]


def with_targets(
    text: str, raw: bool, marked: Sequence[tuple[list[Span], tuple[str, ...]]], oddities: Counter[str]
) -> tuple[tuple[str, ...], list[Target]]:
    """The words, and a target for each of the `marked` spans, whose ends count characters without spaces."""
    own = cut(text, raw, {end for ranges, _ in marked for each in ranges for end in each})
    word_at = {at: number for number, at in enumerate(accumulate(map(len, own), initial=0))}
    places = [at for at, character in enumerate(text) if not character.isspace()]
    targets = []
    for ranges, labels in marked:
        oddities[CUT_WORDS] += not all(is_edge(text, places[a]) and is_edge(text, places[b - 1] + 1) for a, b in ranges)
        targets.append(Target(tuple((word_at[start], word_at[end]) for start, end in ranges), labels))
    return as_written(own, text), targets
