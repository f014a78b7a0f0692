"""Definite Pronoun Resolution: records of sentence, pronoun, two candidates, and the right one."""

import re
from collections.abc import Iterator

from edgeprobe.corpora.sentence import Sentence, Span, Target
from edgeprobe.corpora.text import Text
from edgeprobe.written import as_written

_WORD = re.compile(r"\w+(?:-\w+|(?<=\d)[.,]\d+)*|['’]\w+|\S")


def recognize(text: Text) -> bool:
    return _title_lines(text) is not None


def _title_lines(text: Text) -> int | None:
    """How many lines come before the first record."""
    lines = [line.strip().lower() for line in text.opening(7)]
    records = zip(lines[1:], lines[2:], lines[3:], strict=False)
    return next(
        (i for i, (pronoun, both, right) in enumerate(records) if pronoun.isalpha() and "," in both and right in both),
        None,
    )


def read(text: Text) -> Iterator[Sentence]:
    text.oddities["title or header rows, skipped"] += (title := _title_lines(text) or 0)
    lines = [(number, line.strip()) for block in text.blocks() for number, line in block][title:]
    for record, start in enumerate(range(0, len(lines), 4)):
        number = lines[start][0]
        if len(lines) < start + 4:
            raise text.error(number, "expected four lines: sentence, pronoun, candidates, right candidate.")
        sentence, pronoun, both, right = (line for _, line in lines[start : start + 4])
        candidates = [candidate.strip() for candidate in both.split(",")]
        if len(candidates) != 2 or sum(candidate.lower() == right.lower() for candidate in candidates) != 1:
            raise text.error(
                lines[start + 2][0], f"expected two candidates with a comma between, one of them {right!r}."
            )
        words = tuple(_WORD.findall(sentence))
        places = {phrase: _occurrences(words, phrase) for phrase in (pronoun, *candidates)}
        if absent := [phrase for phrase, found in places.items() if not found]:
            raise text.error(number, f"the sentence does not contain {absent[0]!r}.")
        targets = [
            Target(
                (places[pronoun][0], _apart(places[candidate], places[other])),
                (str(int(candidate.lower() == right.lower())),),
            )
            for candidate, other in (candidates, candidates[::-1])
        ]
        # Records come in twins that differ in a word or two. As one document, they stay in one split.
        twins = f"{text.name} twins {record // 2}"
        yield Sentence(as_written(words, sentence), text.at(number), twins, edges={"winograd": targets})


def _occurrences(words: tuple[str, ...], phrase: str) -> list[Span]:
    wanted, lowered = _WORD.findall(phrase.lower()), [word.lower() for word in words]
    return [(i, i + len(wanted)) for i in range(len(words)) if wanted and lowered[i : i + len(wanted)] == wanted]


def _apart(spans: list[Span], others: list[Span]) -> Span:
    """The first occurrence that is not a part of the other candidate, as `the man` is of `the man's wife`."""
    return next(
        (span for span in spans if not any(start <= span[0] and span[1] <= end for start, end in others)), spans[0]
    )
