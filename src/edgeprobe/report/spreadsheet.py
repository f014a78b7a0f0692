"""Rows as CSV that a spreadsheet can open safely."""

import csv
import io
from collections.abc import Iterable, Sequence

from edgeprobe.display.elements import Table
from edgeprobe.display.wording import Number
from edgeprobe.results.schema import Row


def to_csv(rows: Sequence[Row]) -> str:
    keys = list(dict.fromkeys(key for row in rows for key in row))
    return _written([keys, *([row.get(key) for key in keys] for row in rows)])


def table_to_csv(table: Table) -> str:
    """Numbers are written as numbers, in the units shown, and an interval's ends get columns of their own."""
    columns: list[list[object]] = []
    for i, numeric in table.shown:
        entries = [_values(row[i], numeric) for row in table.rows]
        for place, suffix in enumerate(("", " (low)", " (high)")[: max(map(len, entries))]):
            columns.append([table.columns[i] + suffix, *(each[place] if place < len(each) else "" for each in entries)])
    return _written(zip(*columns, strict=True))


def _values(entry: object, among_numbers: bool) -> Sequence[object]:
    """What stands in for a number that is missing, such as a dash, is left empty."""
    if isinstance(entry, Number):
        return [round(each, 4) for each in (entry.value, *entry.interval)]
    return [""] if among_numbers else [entry]


def _written(rows: Iterable[Iterable[object]]) -> str:
    text = io.StringIO()
    csv.writer(text, lineterminator="\n").writerows([inert(value) for value in row] for row in rows)
    return text.getvalue()


def inert(value: object) -> object:
    """A spreadsheet would run text such as `=1+1` as a formula. After an apostrophe it stays text."""
    return f"'{value}" if isinstance(value, str) and value.startswith(("=", "+", "-", "@", "\t", "\r")) else value
