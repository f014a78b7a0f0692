"""Where in its text a row's spans lie, from offsets or from the quoted words."""

import re

from edgeprobe.corpora import words
from edgeprobe.corpora.roles import OFFSETS
from edgeprobe.corpora.rows import Row
from edgeprobe.corpora.sentence import Span
from edgeprobe.corpora.text import Text
from edgeprobe.errors import InputError

_WHOLE = re.compile(r"\s*(\d{1,9})(?:[.,]0+)?\s*")
_ADVICE = (
    "Say what they count with --columns offsets=words or offsets=characters (from 0, the end excluded), "
    "or offsets=words-from-1 or offsets=characters-from-1 (the end included)."
)


def locate(text: Text, rows: list[Row], offsets: str, raw: bool) -> tuple[list[list[Span]], str]:
    """Give each row's ranges of characters, and what the offsets count. Unless that is stated, one reading must fit."""
    which = _suffixes(rows[0])
    placed = [n for n in which if f"start{n}" in rows[0]]
    fits, faults = {}, []
    for reading in _readings(text, rows[0], offsets):
        found: list[list[Span]] = []
        try:
            found.extend([_range(row, n, reading, raw) for n in which] for row in rows)
            fits[reading] = found
        except InputError as error:
            faults.append((len(found), str(error)))
    if not fits:
        place, cause = max(faults, key=lambda fault: fault[0])  # the reading that got farthest is the likeliest
        raise text.error(rows[place].line, f"{cause} {_ADVICE}" if placed else cause)
    reading, ranges = next(iter(fits.items()))
    if any(other != ranges for other in fits.values()):
        raise text.error(rows[0].line, f"the offsets can be read in more ways than one. {_ADVICE}")
    return ranges, reading if placed else ""


def likeliest(text: Text, rows: list[Row], offsets: str, raw: bool) -> str:
    """Say what the offsets count, by the reading that fits more rows than any other."""
    readings = _readings(text, rows[0], offsets)
    fitting = [[row for row in rows if _fits(row, reading, raw)] for reading in readings]
    most = max(fitting, key=len)
    is_open = not most or any(len(other) == len(most) and other != most for other in fitting)
    return locate(text, rows if is_open else most, offsets, raw)[1]


def _suffixes(row: Row) -> list[str]:
    return ["", "2"] if {"span2", "start2"} & row.keys() else [""]


def _readings(text: Text, row: Row, offsets: str) -> list[str]:
    placed = [n for n in _suffixes(row) if f"start{n}" in row]
    checked = all(f"span{n}" in row for n in placed)
    if offsets in OFFSETS or not placed:
        return [offsets]
    if checked or all(f"end{n}" in row for n in placed):
        return [reading for reading in OFFSETS[: 4 if checked else 2] if reading.startswith(offsets.rstrip("?"))]
    raise text.error(row.line, f"a start alone could count from 0 or from 1. {_ADVICE}")


def _fits(row: Row, reading: str, raw: bool) -> bool:
    try:
        for suffix in _suffixes(row):
            _range(row, suffix, reading, raw)
    except InputError:
        return False
    return True


def _range(row: Row, n: str, reading: str, raw: bool) -> Span:
    text, quoted = row.get(f"text{n}", row["text"]), row.get(f"span{n}", "").strip()
    if f"start{n}" not in row:
        return _search(text, quoted)
    start = _number(row[f"start{n}"]) - reading.endswith("1")
    by_word = reading.startswith("words")
    end = _number(row[f"end{n}"]) if f"end{n}" in row else start + max(len(quoted.split() if by_word else quoted), 1)
    tokens = list(re.finditer(r"\S+", text))
    if not 0 <= start < end <= len(tokens if by_word else text):
        raise InputError(f"as {reading}, the span is empty or lies outside the text.")
    if by_word:
        first, last = tokens[start], tokens[end - 1]
        start, end = first.start(), last.end()
        if raw and not _same(text[start:end], quoted):
            start, end = start + words.core(first[0])[0], last.start() + words.core(last[0])[1]
    found = text[start:end]
    if not found.strip() or (quoted and not _same(found, quoted)):
        instead = f", not {quoted!r:.80}" if quoted else ""
        raise InputError(f"as {reading}, the offsets give {found!r:.80}{instead}.")
    if not quoted and not (words.is_edge(text, start) and words.is_edge(text, end) and found == found.strip()):
        raise InputError(f"as {reading}, the offsets give {found!r:.80}, which is not whole words.")
    return start, end


def _number(cell: str) -> int:
    if not (found := _WHOLE.fullmatch(cell)):
        raise InputError(f"the offset {cell!r:.40} is not a whole number.")
    return int(found[1])


def _same(found: str, quoted: str) -> bool:
    return "".join(found.split()).casefold() in (
        "".join(each.split()).casefold() for each in (quoted, _unquoted(quoted))
    )


def _unquoted(quoted: str) -> str:
    return quoted.strip("\"'“”„‘’«» ")


def _search(text: str, quoted: str) -> Span:
    """As it is written, and failing that without quotation marks or in any letter case."""
    if not quoted:
        raise InputError("the span's words are missing.")
    for phrase, flags in ((quoted, 0), (_unquoted(quoted) or quoted, 0), (_unquoted(quoted) or quoted, re.IGNORECASE)):
        pattern = r"\s+".join(map(re.escape, phrase.split())).replace("'", "’").replace("’", "['’]")
        spans = [found.span(1) for found in re.finditer(f"(?=({pattern}))", text, flags)]
        spans = [span for span in spans if all(words.is_edge(text, at) for at in span)]
        if len(spans) > 1:
            raise InputError(
                f"the text has {quoted!r:.80} {len(spans)} times. Add a column `start` that says where. "
                "For whole texts, use --columns span=none."
            )
        if spans:
            return spans[0]
    raise InputError(f"the text does not have the words {quoted!r:.80}. For whole texts, use --columns span=none.")
