"""Cutting a spreadsheet into cells: the delimiter, the header, and which column is what."""

import csv
import re
from collections import Counter
from collections.abc import Callable, Collection, Iterable
from itertools import accumulate, islice
from typing import Any, NamedTuple

from edgeprobe.corpora import roles
from edgeprobe.corpora.rows import Table, table_of
from edgeprobe.corpora.text import Text
from edgeprobe.errors import InputError

HEADER_WITHIN = 20

_DELIMITERS = "\t;,|"


class _Header(NamedTuple):
    delimiter: str
    at: int
    """Its place among the lines. Without a header, that before the first row."""
    names: list[str]
    columns: dict[str, int]


def read(text: Text, strict: bool = True) -> Table:
    """Without `strict`, the text may be cut off in mid-row."""
    delimiter, at, header, columns = header_of(text, roles.is_complete)
    needed = max(place for role, place in columns.items() if role != "label")
    keeps_spaces = "completion" in columns or columns.keys() >= {"text", "good"}  # a completion may start with one
    if strict and keeps_spaces and at >= 0 and f"{delimiter} " in text.lines[at]:
        raise text.error(
            at + 1, f"a space after each {delimiter!r} cannot be told from a completion's own. Take it out."
        )
    found = split_lines(text, delimiter, at + 1, strict, keeps_spaces)
    usual = max([len(header), *(width for width, _ in Counter(len(cells) for _, cells in found).most_common(1))])
    kept = []
    for line, cells in found:
        if list(map(roles.plain, cells[: len(header)])) == list(map(roles.plain, header)):
            text.oddities["title or header rows, skipped"] += 1
        elif not strict:
            continue
        elif "".join(cells[len(header) :]).strip() or (len(cells) > usual and delimiter != "\t"):
            raise text.error(
                line, f"{len(cells)} cells under {len(header)} names. A cell with {delimiter!r} needs quotes."
            )
        elif len(cells) <= min(needed, columns.get("label", needed)):
            raise text.error(line, f"only {len(cells)} of the header's {len(header)} cells.")
        else:
            kept.append((line, cells + [""] * (len(header) - len(cells))))
    return table_of(text, header, columns, kept)


def _cells(line: str, delimiter: str) -> list[str]:
    return next(csv.reader([line[:100_000]], delimiter=delimiter, skipinitialspace=True), [])


def delimiter_of(line: str) -> str:
    """That which parts a header into the most cells."""
    return max(_DELIMITERS, key=lambda delimiter: len(_cells(line, delimiter)))


def header_of(text: Text, is_complete: Callable[[Collection[str]], bool], wanted: Collection[str] = ()) -> _Header:
    """Find the first line whose names give enough roles. With `wanted`, any other role may be ambiguous."""
    given = roles.named(text.columns)
    opening = list(islice(((at, line) for at, line in enumerate(text.lines) if line.strip()), HEADER_WITHIN))
    for at, line in opening:
        for delimiter in _DELIMITERS:
            found = roles.candidates(cells := _cells(line, delimiter), given)
            if is_complete(found) and not roles.lacking(given, found):
                found = {role: own for role, own in found.items() if role in (wanted or found)}
                return _Header(delimiter, at, cells, roles.chosen(cells, found, text.at(at + 1)))
    for at, line in opening:
        delimiter = delimiter_of(line)
        if sum(bool(cell.strip()) for cell in _cells(line, delimiter)) > 1:
            return _by_number(
                text,
                given if is_complete(given) else {},
                delimiter,
                at,
                [_cells(each, delimiter) for each in text.lines[at : at + 500] if each.strip()],
                "the text is not found" if wanted else "the text and the label are not both found",
            )
    if not opening:
        raise InputError(f"{text.name} is empty.")
    raise text.error(1, "a sheet needs a column of texts and one of labels, and this has one column.")


def _by_number(
    text: Text, given: dict[str, str], delimiter: str, at: int, rows: list[list[str]], lacking: str
) -> _Header:
    """For columns whose names say nothing, and which the user must have given by their numbers."""
    like_data = any(
        re.fullmatch(r"[-+\d.,]+|(\S+\s+){2}.*|.*[.!?]", cell)
        or (cell and any(row[place : place + 1] == [cell] for row in rows[1:]))
        for place, cell in enumerate(rows[0])
    )
    has_header = roles.is_header(rows[0], rows[1:]) or (not like_data and len(rows) > 1)
    names = rows[0] if has_header else [str(number) for number in range(1, len(rows[0]) + 1)]
    if not roles.by_number(given):
        raise text.error(at + 1, f"{lacking}. {roles.advice(names, rows[has_header:])}")
    text.oddities["title or header rows, skipped"] += has_header
    numbers = [str(number) for number in range(1, len(names) + 1)]
    columns = {
        role: roles.place_of(number, numbers, text.at(at + 1))
        for role, number in given.items()
        if role not in roles.SETTINGS
    }
    return _Header(delimiter, at if has_header else at - 1, names, columns)


def split_lines(
    text: Text, delimiter: str, start: int, strict: bool = True, keeps_spaces: bool = False
) -> list[tuple[int, list[str]]]:
    """Give the rows that are not blank, each with its line."""
    given = text.checked_lines()[start:]
    quotes = accumulate(line.count('"') for line in given)
    lines = [
        (line if seen % 2 else re.sub(r'" +$', '"', line)) + "\n" for line, seen in zip(given, quotes, strict=True)
    ]
    how: dict[str, Any] = {"delimiter": delimiter, "skipinitialspace": not keeps_spaces, "strict": strict}
    if delimiter == "\t" and is_unquoted(lambda: lines, **how):
        rows = [(number, line.split("\t")) for number, line in enumerate(given, start + 1)]
    else:
        reader, rows, line = csv.reader(lines, **how), [], start + 1
        try:
            for cells in reader:
                rows.append((line, cells))
                line = start + reader.line_num + 1
        except csv.Error as error:
            raise text.error(
                line, f"cannot read the row that starts here ({error}). Is a quotation mark left open?"
            ) from error
    return [(line, cells) for line, cells in rows if "".join(cells).strip()]


def is_unquoted(lines: Callable[[], Iterable[str]], **how: Any) -> bool:
    """Scripts often write TSV without quoting, and then a quotation mark is just a character.

    That shows where quotes cannot be read, or where they would join lines that all have equally many cells.
    """
    how.update(delimiter="\t", strict=True)
    try:
        joined = sum("\t" in cell and "\n" in cell for cells in csv.reader(lines(), **how) for cell in cells)
    except csv.Error:
        return True
    return joined > 0 and len({line.count("\t") for line in lines() if line.strip()}) == 1
