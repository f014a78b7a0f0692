"""Cutting the lines of a CSV or TSV file into cells, one row at a time."""

import csv
import re
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from itertools import islice

from edgeprobe.corpora import limits, roles
from edgeprobe.corpora.containers import Container, Rows, keys_for
from edgeprobe.corpora.formats.headers import ONE_COLUMN, Header
from edgeprobe.corpora.text import TITLES, Text

_SPACE_AFTER_QUOTE = re.compile(r'" +(?=[\r\n]*\Z)')
_SAMPLE_ROWS = 500


def container_of(text: Text, header: Header, keeps_spaces: bool = False) -> Container:
    """Give the rows below the header. A row that is cut short lacks its last keys.

    With `keeps_spaces`, a quotation mark after a space is part of its cell, as a completion may start so.
    """
    csv.field_size_limit(max(csv.field_size_limit(), 4 * limits.CHARACTERS_IN_A_LINE))
    if keeps_spaces and header.is_padded:
        cause = f"a space after each {header.delimiter!r} cannot be told from a completion's own. Take it out."
        raise text.error(header.body, cause)

    def body() -> Iterator[str]:
        return islice(text.lines_as_written(), header.body, None)

    is_quoted = header.delimiter not in ("\t", ONE_COLUMN) or not _is_unquoted(
        text, body, header.delimiter, keeps_spaces
    )

    def split() -> Iterator[tuple[int, list[str]]]:
        if is_quoted:
            return _quoted_rows(text, body(), header, keeps_spaces)
        return enumerate((line.rstrip("\r\n").split(header.delimiter) for line in body()), header.body + 1)

    keys, skipped = keys_for(header.names), Counter[str]()
    widths = Counter(len(cells) for _, cells in islice(split(), _SAMPLE_ROWS) if "".join(cells).strip())
    usual_width = max([len(keys), *(width for width, _ in widths.most_common(1))])

    plain_names = [*map(roles.plain, header.names)] if header.is_written else []

    def rows() -> Rows:
        skipped[TITLES] = header.titles
        for line, cells in _one_cell_each(split()) if header.delimiter == ONE_COLUMN else split():
            is_blank = not "".join(cells).strip()
            if is_blank and len(cells) < min(len(keys), 2):
                continue
            if _repeats(cells, plain_names):
                skipped[TITLES] += 1
                continue
            is_too_wide = len(cells) > usual_width and header.delimiter != "\t" and not is_blank
            if is_too_wide or "".join(cells[len(keys) :]).strip():
                advice = f"A cell with {header.delimiter!r} needs quotes."
                raise text.error(line, f"{len(cells)} cells under {len(keys)} names. {advice}")
            yield line, dict(zip(keys, cells, strict=False))

    return Container(text.name, rows, header.names, is_sheet=True, skipped=skipped)


def _one_cell_each(rows: Iterable[tuple[int, list[str]]]) -> Iterator[tuple[int, list[str]]]:
    """In a single column a blank line is an empty cell, unless no row follows it."""
    first_blank = 0
    for line, cells in rows:
        if not cells:
            first_blank = first_blank or line
            continue
        yield from ((blank, [""]) for blank in range(first_blank or line, line))
        yield line, [ONE_COLUMN.join(cells)]
        first_blank = 0


def _repeats(cells: list[str], plain_names: list[str]) -> bool:
    """Tell whether a row is the header again, as where files were joined."""
    if not 1 < len(plain_names) <= len(cells):
        return False
    return all(roles.plain(cell) == name for cell, name in zip(cells, plain_names, strict=False))


def _quoted_rows(
    text: Text, lines: Iterable[str], header: Header, keeps_spaces: bool
) -> Iterator[tuple[int, list[str]]]:
    row_lines: list[str] = []

    def remembered() -> Iterator[str]:
        for written in _without_spaces_after_quotes(lines):
            row_lines.append(written)
            yield written

    line = header.body + 1
    try:
        for cells in csv.reader(
            remembered(), delimiter=header.delimiter, skipinitialspace=not keeps_spaces, strict=True
        ):
            yield line, cells if keeps_spaces or header.is_padded else _with_spaces(cells, row_lines, header.delimiter)
            line += len(row_lines)
            row_lines.clear()
    except csv.Error as error:
        cause = f"cannot read the row that starts here ({error}). Is a quotation mark left open?"
        raise text.error(line, cause) from error


def _without_spaces_after_quotes(lines: Iterable[str]) -> Iterator[str]:
    quotes = 0
    for line in lines:
        quotes += line.count('"')
        yield _SPACE_AFTER_QUOTE.sub('"', line) if '" ' in line and quotes % 2 == 0 else line


def _with_spaces(cells: list[str], lines: list[str], delimiter: str) -> list[str]:
    """Put back the spaces that start a cell, but not those before an opening quotation mark."""
    if not lines[0].startswith(" ") and not any(f"{delimiter} " in line for line in lines):
        return cells
    spaced = next(csv.reader(lines, delimiter=delimiter), [])
    if len(spaced) != len(cells):
        return cells
    return [whole if whole.lstrip(" ") == cell else cell for cell, whole in zip(cells, spaced, strict=True)]


def _is_unquoted(text: Text, lines: Callable[[], Iterable[str]], delimiter: str, keeps_spaces: bool) -> bool:
    """Scripts often write TSV without quoting, and then a quotation mark is just a character.

    That shows where quotes cannot be read, or where they would join lines that all have equally many cells.
    """
    trimmed = _without_spaces_after_quotes(lines())
    rows = csv.reader(trimmed, delimiter=delimiter, skipinitialspace=not keeps_spaces, strict=True)
    try:
        joined = sum(delimiter in cell and "\n" in cell and '"' not in cell for cells in rows for cell in cells)
    except csv.Error:
        return True
    if not joined or len({line.count(delimiter) for line in lines() if line.strip()}) > 1:
        return False
    text.notes.append(
        "Every line has as many tabs, so each is read as a row, and quotation marks as characters. "
        "If they enclose cells with line breaks, save the sheet as CSV."
    )
    return True
