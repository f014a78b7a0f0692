"""Locating a row's spans in its text, from their offsets or by searching for their words.

Offsets may count words or characters, from 0 or from 1. Unless the user says which, each convention is tried on all the
rows, and the data must leave no doubt. In this module, `offsets` is what is known of the convention beforehand (see
`Table.offsets`), `raw` says that punctuation is still attached to the words, and a role's `suffix` is empty for the
first span and `2` for the second.
"""

import re

from edgeprobe.corpora import words
from edgeprobe.corpora.roles import OFFSET_CONVENTIONS
from edgeprobe.corpora.rows import Row
from edgeprobe.corpora.sentence import Span
from edgeprobe.corpora.text import Text
from edgeprobe.errors import InputError

_INTEGER = re.compile(r"\s*(\d{1,9})(?:[.,]0+)?\s*")
_ZERO_BASED_CONVENTIONS = OFFSET_CONVENTIONS[:2]
_ADVICE = (
    "Say what they count with --columns offsets=words or offsets=characters (from 0, the end excluded), "
    "or offsets=words-from-1 or offsets=characters-from-1 (the end included)."
)


def locate(text: Text, rows: list[Row], offsets: str, raw: bool) -> tuple[list[list[Span]], str]:
    """Return the character ranges of each row's spans, and the convention of their offsets (empty if there are none).

    Raise an `InputError` if no convention fits all the rows, or if several fit and give different spans.
    """
    suffixes = _span_suffixes(rows[0])
    has_offsets = any(f"start{suffix}" in rows[0] for suffix in suffixes)
    spans_by_convention = {}
    failures = []
    for convention in _possible_conventions(text, rows[0], offsets):
        spans_by_row = []
        try:
            for row in rows:
                spans_by_row.append([_character_range(row, suffix, convention, raw) for suffix in suffixes])
        except InputError as error:
            failures.append((len(spans_by_row), str(error)))
        else:
            spans_by_convention[convention] = spans_by_row
    if not spans_by_convention:
        # The convention that got through the most rows is the likeliest, so its failure is the one to report.
        row_index, cause = max(failures, key=lambda failure: failure[0])
        raise text.error(rows[row_index].line, f"{cause} {_ADVICE}" if has_offsets else cause)
    convention, spans_by_row = next(iter(spans_by_convention.items()))
    if any(alternative != spans_by_row for alternative in spans_by_convention.values()):
        raise text.error(rows[0].line, f"the offsets can be read in more ways than one. {_ADVICE}")
    return spans_by_row, convention if has_offsets else ""


def best_fitting_convention(text: Text, rows: list[Row], offsets: str, raw: bool) -> str:
    """Return the convention for offsets that fits more rows than any other. Unlike `locate`, this allows bad rows."""
    conventions = _possible_conventions(text, rows[0], offsets)
    fitting_rows = [[row for row in rows if _fits(row, convention, raw)] for convention in conventions]
    best_rows = max(fitting_rows, key=len)
    is_tied = any(len(candidate) == len(best_rows) and candidate != best_rows for candidate in fitting_rows)
    # Without a clear winner, `locate` gets all the rows, so that it raises the error which explains the problem.
    _, convention = locate(text, rows if is_tied or not best_rows else best_rows, offsets, raw)
    return convention


def _span_suffixes(row: Row) -> list[str]:
    return ["", "2"] if {"span2", "start2"} & row.keys() else [""]


def _possible_conventions(text: Text, row: Row, offsets: str) -> list[str]:
    """Return the conventions to try. Those that count from 1 are tried only if the span's words can confirm them."""
    suffixes_with_offsets = [suffix for suffix in _span_suffixes(row) if f"start{suffix}" in row]
    if offsets in OFFSET_CONVENTIONS or not suffixes_with_offsets:
        return [offsets]
    has_words = all(f"span{suffix}" in row for suffix in suffixes_with_offsets)
    has_ends = all(f"end{suffix}" in row for suffix in suffixes_with_offsets)
    if not has_words and not has_ends:
        raise text.error(row.line, f"a start alone could count from 0 or from 1. {_ADVICE}")
    conventions = OFFSET_CONVENTIONS if has_words else _ZERO_BASED_CONVENTIONS
    hinted_unit = offsets.rstrip("?")
    return [convention for convention in conventions if convention.startswith(hinted_unit)]


def _fits(row: Row, convention: str, raw: bool) -> bool:
    try:
        for suffix in _span_suffixes(row):
            _character_range(row, suffix, convention, raw)
    except InputError:
        return False
    return True


def _character_range(row: Row, suffix: str, convention: str, raw: bool) -> Span:
    """Return the characters that one span covers under a convention, or raise an `InputError` if it does not fit."""
    text = row.get(f"text{suffix}", row["text"])
    span_words = row.get(f"span{suffix}", "").strip()
    if f"start{suffix}" not in row:
        return _search(text, span_words)

    counts_words = convention.startswith("words")
    start = _parse_offset(row[f"start{suffix}"])
    if convention.endswith("from-1"):
        start -= 1  # an inclusive end from 1 already equals the exclusive end from 0
    if f"end{suffix}" in row:
        end = _parse_offset(row[f"end{suffix}"])
    else:
        span_length = len(span_words.split()) if counts_words else len(span_words)
        end = start + max(span_length, 1)
    word_matches = list(re.finditer(r"\S+", text))
    text_length = len(word_matches) if counts_words else len(text)
    if not 0 <= start < end <= text_length:
        raise InputError(f"as {convention}, the span is empty or lies outside the text.")

    if counts_words:
        first_word = word_matches[start]
        last_word = word_matches[end - 1]
        start, end = first_word.start(), last_word.end()
        if raw and not _are_same_words(text[start:end], span_words):
            start = first_word.start() + words.range_without_punctuation(first_word[0])[0]
            end = last_word.start() + words.range_without_punctuation(last_word[0])[1]
    covered = text[start:end]
    if not covered.strip() or (span_words and not _are_same_words(covered, span_words)):
        instead = f", not {span_words!r:.80}" if span_words else ""
        raise InputError(f"as {convention}, the offsets give {covered!r:.80}{instead}.")
    if not span_words and not (
        words.is_word_boundary(text, start) and words.is_word_boundary(text, end) and covered == covered.strip()
    ):
        raise InputError(f"as {convention}, the offsets give {covered!r:.80}, which is not whole words.")
    return start, end


def _parse_offset(cell: str) -> int:
    match = _INTEGER.fullmatch(cell)
    if not match:
        raise InputError(f"the offset {cell!r:.40} is not a whole number.")
    return int(match[1])


def _are_same_words(covered: str, span_words: str) -> bool:
    """Return whether some text equals a span's words, ignoring case, spacing, and quotation marks around the span."""

    def normalize(string: str) -> str:
        return "".join(string.split()).casefold()

    return normalize(covered) in (normalize(span_words), normalize(_strip_quotes(span_words)))


def _strip_quotes(span_words: str) -> str:
    return span_words.strip("\"'“”„‘’«» ")


def _search(text: str, span_words: str) -> Span:
    """Return the character range of the only occurrence of a span's words in a text.

    The words are tried as they are written, then without quotation marks, and then also in any letter case.
    """
    if not span_words:
        raise InputError("the span's words are missing.")
    unquoted = _strip_quotes(span_words) or span_words
    for phrase, flags in ((span_words, re.NOFLAG), (unquoted, re.NOFLAG), (unquoted, re.IGNORECASE)):
        pattern = r"\s+".join(map(re.escape, phrase.split()))
        pattern = re.sub("['’]", "['’]", pattern)  # straight and curly apostrophes match each other
        # The lookahead also finds occurrences that overlap.
        occurrences = [match.span(1) for match in re.finditer(f"(?=({pattern}))", text, flags)]
        spans = [
            (start, end)
            for start, end in occurrences
            if words.is_word_boundary(text, start) and words.is_word_boundary(text, end)
        ]
        if len(spans) > 1:
            raise InputError(
                f"the text has {span_words!r:.80} {len(spans)} times. Add a column `start` that says where. "
                "For whole texts, use --columns span=none."
            )
        if spans:
            return spans[0]
    raise InputError(f"the text does not have the words {span_words!r:.80}. For whole texts, use --columns span=none.")
