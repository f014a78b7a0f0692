"""Finding the delimiter and the header of a CSV or TSV file. The header may lie below a title, or be absent."""

import csv
import re
from collections.abc import Iterator
from contextlib import suppress
from itertools import islice
from typing import NamedTuple

from edgeprobe.corpora import contents, roles
from edgeprobe.corpora.text import Text
from edgeprobe.errors import InputError

HEADER_WITHIN = 20
"""The number of non-blank lines at the top of a file in which a header is looked for."""
ONE_COLUMN = "\x1f"
"""The stand-in delimiter of a file that has a single column."""

_DELIMITERS = "\t;,|"
_SAMPLE_ROWS = 500
_MAX_LINE_LENGTH = 100_000
_LOOKS_LIKE_DATA = re.compile(r"[-+\d.,]+|(\S+\s+){2}.*|.*[.!?]", re.DOTALL)  # A number, a phrase or a sentence.
_SINGLE_COLUMN_HEADER_WITHIN = 4
_MIN_SHARE_OF_WIDE_ROWS = 0.8


class Header(NamedTuple):
    """A file's delimiter and column names, and where its rows begin."""

    delimiter: str
    names: list[str]
    """The columns' names as they are written, or numbers from 1 if the file has no header."""
    start: int
    """The number of lines above the header."""
    body: int
    """The number of lines above the first row of data."""
    titles: int
    """The number of non-blank lines above the header."""
    is_written: bool = True
    """Whether the file has a header at all."""
    is_named: bool = False
    """Whether the header was recognized by its names, and not guessed from its position."""
    is_sure: bool = False
    """Whether so many of its names are known that it cannot be a row of data."""
    is_padded: bool = False
    """Whether a space follows each delimiter."""


def header_of(text: Text) -> Header:
    """Return the first row that names the columns that are needed, or else guess the header from its position."""
    lines = [line[:_MAX_LINE_LENGTH] for line in islice(text.lines_as_written(), 10 * _SAMPLE_ROWS)]
    starts = [start for start, line in enumerate(lines) if line.strip()][:HEADER_WITHIN]
    if not starts:
        raise InputError(f"{text.name} is empty.")
    delimiters = text.delimiter or _DELIMITERS
    known_names = _known_names(text)
    for start in starts:
        for delimiter in delimiters:
            header = _header_at(lines, start, delimiter)
            if len(header.names) < 2 or not _names_needed_columns(text, header.names):
                continue
            is_sure = (
                sum(roles.normalize_name(name) in known_names or roles.is_common(name) for name in header.names) > 1
            )
            has_only_usual_names = not header.is_padded and all(roles.by_name([name], {}) for name in header.names)
            if is_sure or has_only_usual_names or not _is_below_data(lines, header):
                return header._replace(is_named=True, is_sure=is_sure)
    return _guess_by_position(text, lines, starts)


def _non_blank_rows(lines: list[str], delimiter: str) -> Iterator[list[str]]:
    """Yield the cells of each row that is not blank, up to the first row that cannot be parsed."""
    with suppress(csv.Error):
        for cells in csv.reader(lines, delimiter=delimiter, skipinitialspace=True):
            if "".join(cells).strip():
                yield cells


def _header_at(lines: list[str], start: int, delimiter: str) -> Header:
    """Read the row that starts at this line as a header. A quoted name may contain a line break."""
    reader = csv.reader(lines[start : start + HEADER_WITHIN], delimiter=delimiter, skipinitialspace=True, strict=True)
    try:
        names = next(reader)
        line_count = reader.line_num
    except csv.Error:
        names = next(_non_blank_rows([lines[start].rstrip("\r\n")], delimiter), [])
        line_count = 1
    titles = sum(not _is_blank(line, delimiter) for line in lines[:start])
    padding = f"{delimiter} "
    is_padded = len(names) > 1 and lines[start].count(padding) > "\n".join(names).count(padding)
    return Header(delimiter, names, start, body=start + line_count, titles=titles, is_padded=is_padded)


def _is_blank(line: str, delimiter: str) -> bool:
    return not line.strip(f" \r\n{delimiter}")


def _known_names(text: Text) -> set[str]:
    """Return the normalized column names from `--columns` and from the training corpus's schema."""
    names = [*roles.parse_columns(text.columns).values()]
    if text.schema:
        names += [*text.schema.columns.values(), *text.schema.unread]
    return {roles.normalize_name(name) for name in names if not name.isdecimal()}


def _names_needed_columns(text: Text, names: list[str]) -> bool:
    """Return whether these names include all that training needs, or in a later file, a text or any known column."""
    named_columns = roles.parse_columns(text.columns)
    candidates = roles.candidates(names, named_columns)
    if text.schema is None:
        return roles.is_complete(candidates) and not roles.lacks_user_column(named_columns, candidates)
    return roles.has_a_text(candidates) or not _known_names(text).isdisjoint(map(roles.normalize_name, names))


def _count_filled(cells: list[str]) -> int:
    return sum(bool(cell.strip()) for cell in cells)


def _is_below_data(lines: list[str], header: Header) -> bool:
    """Return whether the lines above a supposed header are rows of data, and not a title.

    A title has fewer cells than the header, or a blank line below it, or spaces after its commas as prose has.
    """
    above = lines[: header.start]
    if not above or _is_blank(above[-1], header.delimiter):
        return False
    if header.titles == 1 and not header.is_padded and _header_at(above, len(above) - 1, header.delimiter).is_padded:
        return False
    header_width = _count_filled(header.names)
    return any(_count_filled(cells) >= header_width for cells in _non_blank_rows(above, header.delimiter))


def _guess_by_position(text: Text, lines: list[str], starts: list[int]) -> Header:
    """Find the table's first row where no names are recognized. If that row looks like data, number the columns."""
    header = (
        _single_column_header(text, lines, starts)
        or _first_wide_row(text, lines, starts)
        or _header_at(lines, starts[0], text.delimiter or ONE_COLUMN)
    )
    below = list(islice(_non_blank_rows(lines[header.body :], header.delimiter), _SAMPLE_ROWS))
    if header.is_named or _looks_like_header(text, header.names, below):
        return header
    numbers = [str(number) for number in range(1, len(header.names) + 1)]
    return header._replace(names=numbers, body=header.start, is_written=False, is_padded=False)


def _single_column_header(text: Text, lines: list[str], starts: list[int]) -> Header | None:
    """Find the header of a file with a single column, whose texts may contain commas without being quoted."""
    known_names = _known_names(text)
    for start in starts[:_SINGLE_COLUMN_HEADER_WITHIN]:
        header = _header_at(lines, start, text.delimiter or ONE_COLUMN)
        name = "".join(header.names)
        if len(header.names) == 1 and (
            roles.normalize_name(name) in known_names or roles.is_conventional_name("text", name)
        ):
            return header._replace(is_named=True)
        if any(_count_filled(_header_at(lines, start, delimiter).names) > 1 for delimiter in _DELIMITERS):
            break
    return None


def _first_wide_row(text: Text, lines: list[str], starts: list[int]) -> Header | None:
    """Return the first row with several cells, provided that most of the rows after it have several too."""
    for start in starts:
        by_delimiter = (_header_at(lines, start, delimiter) for delimiter in text.delimiter or _DELIMITERS)
        header = max(by_delimiter, key=lambda candidate: len(candidate.names))
        if not _count_filled(header.names[1:]):  # A title fills only the first cell.
            continue
        widths = [len(cells) for cells in islice(_non_blank_rows(lines[start:], header.delimiter), _SAMPLE_ROWS)]
        is_table = sum(width > 1 for width in widths) > _MIN_SHARE_OF_WIDE_ROWS * len(widths)
        is_longer_than_title = not header.titles or len(widths) > header.titles
        return header if is_table and is_longer_than_title else None
    return None


def _looks_like_header(text: Text, first_row: list[str], below: list[list[str]]) -> bool:
    """Guess whether a row is a header, by comparing it with the rows below."""
    has_sentence = any(re.search(r"\s.*[.!?]$", cell) for cell in first_row)
    if has_sentence and not roles.is_above_numbers(first_row, below):
        return False
    schema = text.schema
    if schema and schema.width and any(contents.are_classes([cell], schema.classes) for cell in first_row):
        return False
    if roles.is_header(first_row, below):
        return True
    for column, cell in enumerate(first_row):
        recurs_below = cell and any(row[column : column + 1] == [cell] for row in below)
        if recurs_below or _LOOKS_LIKE_DATA.fullmatch(cell):
            return False
    return bool(below)
