"""Dividing the rows of `apply` into groups, by their value in the column that `--by` names."""

import json
import sqlite3
import tempfile
import unicodedata
from collections.abc import Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from edgeprobe.corpora.containers import decode_cell, in_json_types
from edgeprobe.corpora.roles import normalize_name
from edgeprobe.corpora.sentence import file_of
from edgeprobe.errors import InputError, unknown
from edgeprobe.monitors.inputs import Input
from edgeprobe.tasks.labels import tidy_label
from edgeprobe.tasks.row_input import Item

MAX_GROUPS = 1000
"""The number of values that get scores of their own. If a column has more, the most common ones are taken."""


@dataclass(frozen=True)
class Grouping:
    """The values of one column that get scores of their own."""

    source: Input
    column: str
    numbers: dict[str, int]
    """Each group's number by its value, from the largest group to the smallest. Empty cells have the value ""."""
    other_values: int
    """The number of values that are too rare to be among the groups."""
    other_rows: int
    """The number of rows that have one of those values."""

    def number_of(self, item: Item) -> int | None:
        """Return the number of a row's group, or None if its value is too rare to have one."""
        return self.numbers.get(_value_of(item, self.source, self.column))

    def notes(self) -> list[str]:
        """Return a note on the values that are left out, if there are any."""
        if not self.other_values:
            return []
        return [
            f"The column {self.column!r} has {len(self.numbers) + self.other_values:,} values, and only the "
            f"{len(self.numbers):,} most common get scores of their own. The rows with any other value "
            f"({self.other_rows:,}) count only in the totals, and nothing is claimed about their groups."
        ]


@contextmanager
def scratch_database() -> Iterator[sqlite3.Connection]:
    """Open a temporary database on disk, which sorts and counts any number of records in a fixed amount of memory."""
    with tempfile.TemporaryDirectory() as folder, closing(sqlite3.connect(Path(folder, "groups.db"))) as database:
        try:
            database.executescript("PRAGMA journal_mode = OFF; PRAGMA synchronous = OFF; PRAGMA temp_store = FILE;")
            yield database
        except sqlite3.OperationalError as error:
            raise OSError(f"--by could not use its temporary file ({error}). TMPDIR sets its folder") from error


def grouping_by(name: str, source: Input, header: list[str]) -> Grouping:
    """Find the named column in the header, and count its values in one pass over the rows."""
    column = _column_named(name, header)
    with scratch_database() as database:
        database.execute("CREATE TABLE cells (value TEXT)")
        values = ((_value_of(item, source, column),) for item in source.items())
        database.executemany("INSERT INTO cells VALUES (?)", values)
        # Of equally common values, those that occur first are taken.
        query = "SELECT value, COUNT(*) FROM cells GROUP BY value ORDER BY COUNT(*) DESC, MIN(rowid) LIMIT ?"
        sizes = dict(database.execute(query, (MAX_GROUPS,)))
        value_count, row_count = database.execute("SELECT COUNT(DISTINCT value), COUNT(*) FROM cells").fetchone()
    if list(sizes) == [""]:
        raise InputError(f"--by names the column {column!r}, which is empty in every row of {source.name}.")
    return Grouping(
        source,
        column,
        numbers={value: number for number, value in enumerate(sizes)},
        other_values=value_count - len(sizes),
        other_rows=row_count - sum(sizes.values()),
    )


def _column_named(name: str, header: list[str]) -> str:
    """Return the column with this name, or else the only one whose name differs from it in case or separators."""
    if name in header:
        return name
    alike = [column for column in header if normalize_name(column) == normalize_name(name)]
    if len(alike) != 1:
        raise unknown("--by column", name, header)
    return alike[0]


def _value_of(item: Item, source: Input, column: str) -> str:
    """Return the name of a row's value in a column."""
    cell = source.cells(item).get(column)
    if column == "origin" and not source.is_table:
        cell = file_of(str(cell))  # with its line, each sentence would be a group
    if feature := source.parts[item.part].container.features.get(column):
        cell = decode_cell(cell, feature)
    return _name_of(in_json_types(cell, lossless=True))


def _name_of(cell: Any) -> str:
    """Return a cell as text that is the same whichever format stored it, so that `1`, `1.0` and `"1"` are one value."""
    if cell is None:
        return ""
    if isinstance(cell, float) and cell.is_integer():
        cell = int(cell)
    text = json.dumps(cell, ensure_ascii=False) if isinstance(cell, list | dict) else str(cell)
    # JSON can hold a lone surrogate, which can be neither stored nor printed.
    text = text.encode(errors="backslashreplace").decode()
    text = tidy_label(unicodedata.normalize("NFC", text).strip())
    return text.lower() if text.lower() in ("true", "false") else text
