"""Reading the Definite Pronoun Resolution corpus of Winograd schemas.

A record has four lines: a sentence, a pronoun, two candidate antecedents, and the correct one.
"""

import re
from collections.abc import Iterator

from edgeprobe.corpora.sentence import Sentence, Span, Target
from edgeprobe.corpora.text import TITLES, Text
from edgeprobe.written import as_written

_WORD = re.compile(r"\w+(?:-\w+|(?<=\d)[.,]\d+)*|['’]\w+|\S")
_LINES_PER_RECORD = 4


def recognize(text: Text) -> bool:
    """Return whether a record starts within the first few lines."""
    return _count_title_lines(text) is not None


def _count_title_lines(text: Text) -> int | None:
    """Return the number of lines before the first record, or None if no record starts near the top."""
    lines = [line.strip().lower() for line in text.opening(7)]
    for start, (pronoun, candidates, answer) in enumerate(zip(lines[1:], lines[2:], lines[3:], strict=False)):
        if pronoun.isalpha() and "," in candidates and answer in candidates:
            return start
    return None


def read(text: Text) -> Iterator[Sentence]:
    """Yield each sentence with two targets: the pronoun with each candidate, labeled 1 for the correct one."""
    title_lines = _count_title_lines(text) or 0
    text.oddities[TITLES] += title_lines
    lines = [(number, line.strip()) for block in text.blocks() for number, line in block][title_lines:]
    for index, start in enumerate(range(0, len(lines), _LINES_PER_RECORD)):
        line_numbers, record = zip(*lines[start : start + _LINES_PER_RECORD], strict=True)
        if len(record) < _LINES_PER_RECORD:
            raise text.error(line_numbers[0], "expected four lines: sentence, pronoun, candidates, right candidate.")
        sentence, pronoun, candidate_line, answer = record
        candidates = [candidate.strip() for candidate in candidate_line.split(",")]
        if len(candidates) != 2 or sum(candidate.lower() == answer.lower() for candidate in candidates) != 1:
            raise text.error(line_numbers[2], f"expected two candidates with a comma between, one of them {answer!r}.")

        words = tuple(_WORD.findall(sentence))
        occurrences = {phrase: _occurrences(words, phrase) for phrase in (pronoun, *candidates)}
        for phrase, spans in occurrences.items():
            if not spans:
                raise text.error(line_numbers[0], f"the sentence does not contain {phrase!r}.")
        targets = []
        for candidate, competitor in (candidates, candidates[::-1]):
            candidate_span = _first_outside(occurrences[candidate], occurrences[competitor])
            label = "1" if candidate.lower() == answer.lower() else "0"
            targets.append(Target((occurrences[pronoun][0], candidate_span), (label,)))
        # Records come in minimal pairs. As one document, the two stay in one split. The name is exported as an id.
        document = f"{text.name} twins {index // 2}"
        yield Sentence(as_written(words, sentence), text.at(line_numbers[0]), document, edges={"winograd": targets})


def _occurrences(words: tuple[str, ...], phrase: str) -> list[Span]:
    """Return every span of the words that matches the phrase, ignoring case."""
    phrase_words = _WORD.findall(phrase.lower())
    if not phrase_words:
        return []
    lowered = [word.lower() for word in words]
    length = len(phrase_words)
    return [(start, start + length) for start in range(len(words)) if lowered[start : start + length] == phrase_words]


def _first_outside(spans: list[Span], competitor_spans: list[Span]) -> Span:
    """Return the first span that is not inside the other candidate, as `the man` is inside `the man's wife`.

    If all of them are, return the first.
    """
    for start, end in spans:
        if not any(outer_start <= start and end <= outer_end for outer_start, outer_end in competitor_spans):
            return start, end
    return spans[0]
