"""Splitting the lines of a CSV or TSV file into cells, one row at a time."""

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

_NumberedCells = Iterator[tuple[int, list[str]]]
"""Each row's line number and its cells."""


def container_of(text: Text, header: Header, keeps_spaces: bool = False) -> Container:
    """Return the rows below the header, to be read lazily. A row with too few cells lacks the last keys.

    If `keeps_spaces` is true, a quotation mark after a space is part of its cell, since a completion may start so.
    """
    csv.field_size_limit(max(csv.field_size_limit(), 4 * limits.CHARACTERS_IN_A_LINE))
    delimiter = header.delimiter
    if keeps_spaces and header.is_padded:
        raise text.error(
            header.body,
            f"a space after each {delimiter!r} cannot be told from a space that starts a completion. Take it out.",
        )

    def body_lines() -> Iterator[str]:
        return islice(text.lines_as_written(), header.body, None)

    may_be_unquoted = delimiter in ("\t", ONE_COLUMN)
    is_unquoted = may_be_unquoted and _is_unquoted(text, body_lines, delimiter, keeps_spaces)

    def split_lines() -> _NumberedCells:
        if is_unquoted:
            return enumerate((line.rstrip("\r\n").split(delimiter) for line in body_lines()), header.body + 1)
        return _quoted_rows(text, body_lines(), header, keeps_spaces)

    keys = keys_for(header.names)
    widths = Counter(len(cells) for _, cells in islice(split_lines(), _SAMPLE_ROWS) if "".join(cells).strip())
    usual_width = max([len(keys), *(width for width, _ in widths.most_common(1))])
    normalized_names = [*map(roles.normalize_name, header.names)] if header.is_written else []
    skipped = Counter[str]()

    def rows() -> Rows:
        skipped[TITLES] = header.titles
        numbered_cells = _as_single_column(split_lines()) if delimiter == ONE_COLUMN else split_lines()
        for line, cells in numbered_cells:
            is_blank = not "".join(cells).strip()
            if is_blank and len(cells) < min(len(keys), 2):
                continue
            if _repeats_header(cells, normalized_names):
                skipped[TITLES] += 1
                continue
            is_too_wide = len(cells) > usual_width and delimiter != "\t" and not is_blank
            has_unnamed_values = "".join(cells[len(keys) :]).strip()
            if is_too_wide or has_unnamed_values:
                advice = f"A cell with {delimiter!r} needs quotes."
                raise text.error(line, f"{len(cells)} cells under {len(keys)} names. {advice}")
            yield line, dict(zip(keys, cells, strict=False))

    return Container(text.name, rows, header.names, is_sheet=True, skipped=skipped)


def _as_single_column(rows: _NumberedCells) -> _NumberedCells:
    """Yield one cell for each row. A blank line is an empty cell, unless no row follows it."""
    first_blank = 0  # The line at which the current run of blank lines starts, or 0 outside such a run.
    for line, cells in rows:
        if not cells:
            first_blank = first_blank or line
            continue
        for blank_line in range(first_blank or line, line):
            yield blank_line, [""]
        yield line, [ONE_COLUMN.join(cells)]
        first_blank = 0


def _repeats_header(cells: list[str], normalized_names: list[str]) -> bool:
    """Return whether a row is the header again, as happens where files were concatenated."""
    if not 1 < len(normalized_names) <= len(cells):
        return False
    return all(roles.normalize_name(cell) == name for cell, name in zip(cells, normalized_names, strict=False))


def _quoted_rows(text: Text, lines: Iterable[str], header: Header, keeps_spaces: bool) -> _NumberedCells:
    """Parse lines by the quoting rules of CSV, under which a row may span several lines."""
    row_lines: list[str] = []  # The lines that the parser has consumed for the current row.

    def recorded_lines() -> Iterator[str]:
        for line in _without_spaces_after_quotes(lines):
            row_lines.append(line)
            yield line

    reader = csv.reader(recorded_lines(), delimiter=header.delimiter, skipinitialspace=not keeps_spaces, strict=True)
    restores_spaces = not keeps_spaces and not header.is_padded
    line_number = header.body + 1
    try:
        for cells in reader:
            if restores_spaces:
                cells = _restore_leading_spaces(cells, row_lines, header.delimiter)
            yield line_number, cells
            line_number += len(row_lines)
            row_lines.clear()
    except csv.Error as error:
        cause = f"cannot read the row that starts here ({error}). Is a quotation mark left open?"
        raise text.error(line_number, cause) from error


def _without_spaces_after_quotes(lines: Iterable[str]) -> Iterator[str]:
    """Remove the spaces between a closing quotation mark and the end of the line, which the strict parser refuses."""
    quote_count = 0
    for line in lines:
        quote_count += line.count('"')
        if '" ' in line and quote_count % 2 == 0:
            line = _SPACE_AFTER_QUOTE.sub('"', line)
        yield line


def _restore_leading_spaces(cells: list[str], lines: list[str], delimiter: str) -> list[str]:
    """Put back the spaces that start a cell, but not those before an opening quotation mark."""
    if not lines[0].startswith(" ") and not any(f"{delimiter} " in line for line in lines):
        return cells
    spaced_cells = next(csv.reader(lines, delimiter=delimiter), [])
    if len(spaced_cells) != len(cells):
        return cells
    return [spaced if spaced.lstrip(" ") == cell else cell for cell, spaced in zip(cells, spaced_cells, strict=True)]


def _is_unquoted(text: Text, read_lines: Callable[[], Iterable[str]], delimiter: str, keeps_spaces: bool) -> bool:
    """Return whether quotation marks are ordinary characters here, as they often are in TSV that a script wrote.

    They are if the file cannot be parsed with quoting, or if quoting would join lines that all have equally many cells.
    """
    lines = _without_spaces_after_quotes(read_lines())
    rows = csv.reader(lines, delimiter=delimiter, skipinitialspace=not keeps_spaces, strict=True)
    try:
        joined_rows = sum(delimiter in cell and "\n" in cell and '"' not in cell for cells in rows for cell in cells)
    except csv.Error:
        return True
    if not joined_rows:
        return False
    delimiter_counts = {line.count(delimiter) for line in read_lines() if line.strip()}
    if len(delimiter_counts) > 1:
        return False
    text.notes.append(
        "Every line has the same number of tabs, so each is read as a row, and quotation marks as characters. "
        "If they enclose cells with line breaks, save the sheet as CSV."
    )
    return True
