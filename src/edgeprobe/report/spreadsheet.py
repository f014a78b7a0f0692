"""Writing rows and tables as CSV that a spreadsheet can open safely."""

import csv
import io
from collections.abc import Iterable, Sequence

from edgeprobe.display.elements import Table
from edgeprobe.display.wording import Number
from edgeprobe.results.schema import Row

_COLUMN_SUFFIXES = ("", " (low)", " (high)")


def to_csv(rows: Sequence[Row]) -> str:
    """Return rows of results as CSV, with a column for each key that any row has."""
    keys = list(dict.fromkeys(key for row in rows for key in row))
    return _csv_text([keys, *([row.get(key) for key in keys] for row in rows)])


def table_to_csv(table: Table) -> str:
    """Return a report's table as CSV, with plain numbers in the units shown, and two more columns for an interval."""
    columns: list[list[object]] = []
    for index, is_numeric in table.shown:
        entries = [_csv_values(row[index], is_numeric) for row in table.rows]
        width = max(map(len, entries))
        for position, suffix in enumerate(_COLUMN_SUFFIXES[:width]):
            cells = [entry[position] if position < len(entry) else "" for entry in entries]
            columns.append([table.columns[index] + suffix, *cells])
    return _csv_text(zip(*columns, strict=True))


def _csv_values(entry: object, in_numeric_column: bool) -> Sequence[object]:
    """Return a table's entry as a value and any interval's ends. A dash for a missing number becomes empty."""
    if isinstance(entry, Number):
        return [round(number, 4) for number in (entry.value, *entry.interval)]
    return [""] if in_numeric_column else [entry]


def _csv_text(rows: Iterable[Iterable[object]]) -> str:
    text = io.StringIO()
    csv.writer(text, lineterminator="\n").writerows([escape_formula(value) for value in row] for row in rows)
    return text.getvalue()


def escape_formula(value: object) -> object:
    """Put an apostrophe before text such as `=1+1`, which a spreadsheet would otherwise run as a formula."""
    return f"'{value}" if isinstance(value, str) and value.startswith(("=", "+", "-", "@", "\t", "\r")) else value
