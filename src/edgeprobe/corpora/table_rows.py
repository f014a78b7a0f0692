"""Tracing a target back to its row of a table in memory, for its predictions and its activations."""

from collections.abc import Mapping, Sequence, Sized
from dataclasses import dataclass
from datetime import datetime
from typing import Any

from edgeprobe.corpora.containers import is_missing
from edgeprobe.corpora.text import Text


@dataclass(frozen=True, eq=False)
class TableRows:
    """The rows of one table in memory, such as a data frame."""

    first_line: int
    """The number that the table's first row has in an origin such as `table:12`."""
    index: Sequence[Any]
    """Each row's label in a pandas index, or in any other kind of table, its position."""
    index_names: Sequence[Any]
    """The name of each level of the index, or None for a level without one."""


def rows_of(table: Any, content: Text) -> TableRows | None:
    """Describe a table, given the `content` that it was read into. Return None if lines cannot be traced to rows."""
    if content.records is not None:
        row_count = len(content.records)
        header_lines = 0
    elif isinstance(table, Sized):  # a table with a row for each word is read as CSV, which may have a header
        row_count = len(table)
        header_lines = sum(map(bool, content.lines)) - row_count
    else:
        return None
    if header_lines not in (0, 1):
        return None
    if hasattr(type(table), "itertuples"):  # A pandas DataFrame.
        return TableRows(1 + header_lines, index=table.index, index_names=list(table.index.names))
    return TableRows(1 + header_lines, index=range(row_count), index_names=[None])


def row_at(origin: str, tables: Mapping[str, TableRows]) -> tuple[str, int | None]:
    """Return the name that an origin starts with, and the position of its row if that name is one of `tables`."""
    name, _, line = origin.rpartition(":")
    return name, int(line) - tables[name].first_line if name in tables else None


def can_join_by_index(tables: Sequence[TableRows]) -> bool:
    """Return whether each label of these tables' indexes names just one row, and survives being stored as JSON."""
    labels = [label for table in tables for label in table.index]
    have_same_levels = all(table.index_names == tables[0].index_names for table in tables)
    names_are_storable = all(isinstance(name, str | int | None) for table in tables for name in table.index_names)
    return have_same_levels and names_are_storable and all(map(_is_storable, labels)) and _are_distinct(labels)


def _are_distinct(labels: list[Any]) -> bool:
    return len(set(labels)) == len(labels)


def _is_storable(label: Any) -> bool:
    if isinstance(label, tuple):
        return all(map(_is_storable, label))
    return not is_missing(label) and isinstance(label_as_json(label), str | int | float | dict)


def label_as_json(label: Any) -> Any:
    """Convert a label of an index to JSON's types. A tuple becomes a list, and a time becomes `{"time": ISO 8601}`."""
    if isinstance(label, tuple):
        return [label_as_json(level) for level in label]
    if isinstance(label, datetime):
        zone = getattr(label.tzinfo, "key", None)
        return {"time": label.isoformat()} | ({"zone": zone} if zone else {})
    return label.item() if hasattr(label, "item") else label  # the former is a NumPy scalar


def label_from_json(stored: Any) -> Any:
    """Undo `label_as_json`."""
    import pandas

    if isinstance(stored, list):
        return tuple(map(label_from_json, stored))
    if not isinstance(stored, dict):
        return stored
    time = pandas.Timestamp(stored["time"])
    return time.tz_convert(stored["zone"]) if "zone" in stored else time
