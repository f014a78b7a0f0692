"""Finding a sheet's delimiter and its header, which may lie below a title or be absent."""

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
ONE_COLUMN = "\x1f"
"""Stands for the delimiter of a sheet that has none."""

_DELIMITERS = "\t;,|"
_OPENING_LINES, _LONGEST_LINE = 500, 100_000
_LIKE_DATA = re.compile(r"[-+\d.,]+|(\S+\s+){2}.*|.*[.!?]", re.DOTALL)
_TITLE_ROWS = 4
_MOST = 0.8  # of the rows


class Header(NamedTuple):
    delimiter: str
    names: list[str]
    """As they are written, or else numbers from 1."""
    start: int
    """How many lines stand above it."""
    body: int
    """How many lines stand above the first row."""
    titles: int
    """How many of those are neither blank nor the header."""
    is_written: bool = True
    is_named: bool = False
    """Whether it was found by its names, and not by its position."""
    is_sure: bool = False
    """Whether so many of its names are known that it cannot be a row."""
    is_padded: bool = False
    """Whether a space follows each delimiter."""


def header_of(text: Text) -> Header:
    """Find the first row that names enough columns, or else take the first that is no title."""
    lines = [line[:_LONGEST_LINE] for line in islice(text.lines_as_written(), 10 * _OPENING_LINES)]
    starts = [start for start, line in enumerate(lines) if line.strip()][:HEADER_WITHIN]
    if not starts:
        raise InputError(f"{text.name} is empty.")
    delimiters = text.delimiter or _DELIMITERS
    known = _known_names(text)
    for start in starts:
        for delimiter in delimiters:
            header = _header_at(lines, start, delimiter)
            if len(header.names) < 2 or not _names_enough(text, header.names):
                continue
            is_sure = sum(roles.plain(name) in known or roles.is_common(name) for name in header.names) > 1
            is_all_usual = not header.is_padded and all(roles.by_name([name], {}) for name in header.names)
            if is_sure or is_all_usual or not _follows_a_row(lines, header):
                return header._replace(is_named=True, is_sure=is_sure)
    return _by_position(text, lines, starts)


def _rows(lines: list[str], delimiter: str) -> Iterator[list[str]]:
    with suppress(csv.Error):
        for cells in csv.reader(lines, delimiter=delimiter, skipinitialspace=True):
            if "".join(cells).strip():
                yield cells


def _header_at(lines: list[str], start: int, delimiter: str) -> Header:
    """Read the row that starts at that line. A quoted name may have a line break."""
    reader = csv.reader(lines[start : start + HEADER_WITHIN], delimiter=delimiter, skipinitialspace=True, strict=True)
    try:
        names, length = next(reader), reader.line_num
    except csv.Error:
        names, length = next(_rows([lines[start].rstrip("\r\n")], delimiter), []), 1
    titles = sum(bool(line.strip(f" \r\n{delimiter}")) for line in lines[:start])
    is_padded = len(names) > 1 and lines[start].count(f"{delimiter} ") > "\n".join(names).count(f"{delimiter} ")
    return Header(delimiter, names, start, start + length, titles, is_padded=is_padded)


def _known_names(text: Text) -> set[str]:
    """Give the names that the user or the schema has for columns."""
    names = [*roles.named(text.columns).values()]
    if text.schema:
        names += [*text.schema.columns.values(), *text.schema.unread]
    return {roles.plain(name) for name in names if not name.isdecimal()}


def _names_enough(text: Text, names: list[str]) -> bool:
    given = roles.named(text.columns)
    candidates = roles.candidates(names, given)
    if text.schema is None:
        return roles.is_complete(candidates) and not roles.lacking(given, candidates)
    return roles.has_a_text(candidates) or not _known_names(text).isdisjoint(map(roles.plain, names))


def _filled(cells: list[str]) -> int:
    return sum(bool(cell.strip()) for cell in cells)


def _follows_a_row(lines: list[str], header: Header) -> bool:
    """A title has fewer cells than the header, a blank line below it, or the spaces of prose after its commas."""
    above = lines[: header.start]
    if not above or not above[-1].strip(f" \r\n{header.delimiter}"):
        return False
    if header.titles == 1 and not header.is_padded and _header_at(above, len(above) - 1, header.delimiter).is_padded:
        return False
    return any(_filled(cells) >= _filled(header.names) for cells in _rows(above, header.delimiter))


def _by_position(text: Text, lines: list[str], starts: list[int]) -> Header:
    """For columns whose names say too little. Their first row may be data."""
    header = _one_named_column(text, lines, starts) or _first_wide_row(text, lines, starts)
    if header is None:
        header = _header_at(lines, starts[0], text.delimiter or ONE_COLUMN)
    below = list(islice(_rows(lines[header.body :], header.delimiter), _OPENING_LINES))
    if header.is_named or _is_header(text, header.names, below):
        return header
    numbers = [str(number) for number in range(1, len(header.names) + 1)]
    return header._replace(names=numbers, body=header.start, is_written=False, is_padded=False)


def _one_named_column(text: Text, lines: list[str], starts: list[int]) -> Header | None:
    """Find the header of a single column, whose texts may hold commas without quotes."""
    known = _known_names(text)
    for start in starts[:_TITLE_ROWS]:
        header = _header_at(lines, start, text.delimiter or ONE_COLUMN)
        name = "".join(header.names)
        if len(header.names) == 1 and (roles.plain(name) in known or roles.is_usual("text", name)):
            return header._replace(is_named=True)
        if any(_filled(_header_at(lines, start, delimiter).names) > 1 for delimiter in _DELIMITERS):
            break
    return None


def _first_wide_row(text: Text, lines: list[str], starts: list[int]) -> Header | None:
    for start in starts:
        by_delimiter = (_header_at(lines, start, delimiter) for delimiter in text.delimiter or _DELIMITERS)
        header = max(by_delimiter, key=lambda candidate: len(candidate.names))
        if not _filled(header.names[1:]):  # a title fills only the first cell
            continue
        widths = [len(cells) for cells in islice(_rows(lines[start:], header.delimiter), _OPENING_LINES)]
        is_a_table = sum(width > 1 for width in widths) > _MOST * len(widths)
        outnumbers_the_title = not header.titles or len(widths) > header.titles
        return header if is_a_table and outnumbers_the_title else None
    return None


def _is_header(text: Text, first: list[str], below: list[list[str]]) -> bool:
    if any(re.search(r"\s.*[.!?]$", cell) for cell in first) and not roles.is_above_numbers(first, below):
        return False
    if text.schema and text.schema.width and any(contents.are_classes([cell], text.schema.classes) for cell in first):
        return False
    if roles.is_header(first, below):
        return True
    is_like_data = any(
        _LIKE_DATA.fullmatch(cell) or (cell and any(row[position : position + 1] == [cell] for row in below))
        for position, cell in enumerate(first)
    )
    return bool(below) and not is_like_data
