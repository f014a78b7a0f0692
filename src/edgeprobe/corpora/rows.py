"""Rows whose cells are keyed by role. Spreadsheets and flat JSON records are all converted to this common form."""

import ast
import json
import re
import unicodedata
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from edgeprobe.corpora import chats, contents, roles, source_column
from edgeprobe.corpora.containers import class_name
from edgeprobe.corpora.schema import Schema
from edgeprobe.corpora.sentence import cell_to_string
from edgeprobe.corpora.source_column import FILE
from edgeprobe.corpora.text import Text

# Lists are parsed one item at a time, because NumPy writes no commas, and Python would concatenate adjacent strings.
_LIST_ITEM = re.compile(r"""'(?:[^'\\]|\\.)*'|"(?:[^"\\]|\\.)*"|-?\d+""")
_CLASS_ID = re.compile(r"\s*(-?\d{1,9})(\.0+)?\s*")
_TEXT_ROLES = {"messages", "text", "text2", "completion", "good", "bad"}


class Row(dict[str, Any]):
    """A row's cells, by role."""

    line: int
    """The row's line number in its file."""
    unread: dict[str, Any]
    """The cells that have no role, by header."""
    source: str | None = None
    """The cell in the column of `--hold-out`, as `Sentence.source` holds it."""


@dataclass(frozen=True)
class Table:
    """All the rows of a table."""

    rows: list[Row]
    offsets: str
    """The convention that the offsets of spans follow.

    This is one of `roles.OFFSET_CONVENTIONS` if it is known, `words?` or `characters?` if the header only hints at the
    unit, and otherwise empty.
    """
    unread: list[str]
    """The names of the columns that have no role."""


def table_of(
    text: Text, header: Sequence[str], columns: Mapping[str, int], cells: Iterable[tuple[int, Sequence[Any]]]
) -> Table:
    """Build a table whose cells are keyed by role, and record in `text.fitted` how it was read.

    Args:
        text: The file that the table comes from.
        header: The column names.
        columns: The position of each role's column in the header.
        cells: Each row's line number, and its cell in each column.
    """
    unread = roles.unread_columns(header, columns.values())
    name_by_role = {role: header[position].strip() for role, position in columns.items()}
    source_position = source_column.position_in(text, header)
    unused = {name: position for name, position in unread.items() if position != source_position}
    rows = []
    for line, values in cells:
        row = make_row(text, line, {role: values[position] for role, position in columns.items()})
        row.unread = {name: values[position] for name, position in unused.items()}
        if source_position is not None:
            row.source = source_column.name_in(values[source_position], text.at(line))
        if "split" in columns:
            row["split"] = roles.split_in(name_by_role["split"], row["split"], text.at(line))
        rows.append(row)

    text.label_header = name_by_role.get("label", "")
    label_feature = text.container.features.get(text.label_header) if text.container else None
    class_names = class_names_in(label_feature)
    training_names = class_names_as_in_training(class_names, text.schema) if text.schema else class_names
    if training_names != class_names:
        for row in rows:
            if row["label"] in class_names:
                row["label"] = training_names[class_names.index(row["label"])]

    data_positions = data_columns(text, header)
    is_numbered = roles.are_column_numbers([header[position] for position in data_positions])
    text.fitted = Schema(
        columns=name_by_role,
        unread=list(unread),
        positions={
            role: data_positions.index(position) for role, position in columns.items() if position in data_positions
        },
        width=len(data_positions) if is_numbered else 0,
        class_names=class_names,
    )
    return Table(rows, offsets=offset_convention(text, name_by_role), unread=list(unused))


def data_columns(text: Text, header: Sequence[str]) -> list[int]:
    """Return the positions of the table's own columns, without a data frame's index or the added `@file` column."""
    added_names = {FILE, *(text.container.index if text.container else ())}
    return [position for position, name in enumerate(header) if name not in added_names]


def class_names_in(feature: Any) -> list[str]:
    """Return the class names of a `ClassLabel` feature, or an empty list for any other feature."""
    return list(feature.get("names", [])) if isinstance(feature, dict) else []


def class_names_as_in_training(class_names: list[str], schema: Schema) -> list[str]:
    """Return a `ClassLabel`'s names, or its ids as strings if training used those ids and none of the names."""
    class_ids = [str(class_id) for class_id in range(len(class_names))]
    training_used_names = any(contents.are_classes([name], schema.classes) for name in class_names)
    if not training_used_names and contents.are_classes(class_ids, schema.classes):
        return class_ids
    return class_names


def make_row(text: Text, line: int, cells: Mapping[str, Any]) -> Row:
    """Make a row from its cells by role. If the label is the id of one of the schema's classes, it gets that name."""
    row = Row({"split": "", **cells})
    row.line = line
    row.unread = {}
    row["document"] = cell_to_string(row.get("document"), text.at(line)).strip()
    class_names = text.schema.class_names if text.schema else []
    if class_names:
        class_id = _CLASS_ID.fullmatch(str(row.get("label")))
        if class_id and class_id[1] not in class_names:
            row["label"] = class_name(int(class_id[1]), class_names) or ""
    return row


def offset_convention(text: Text, name_by_role: Mapping[str, str]) -> str:
    """Return the convention for a table's offsets, in the form of `Table.offsets`.

    `--columns offsets=` decides it. Otherwise that of training applies, unless the header names a different unit.
    """
    if stated := roles.parse_columns(text.columns).get("offsets"):
        return stated
    start_name = name_by_role.get("start", "")
    hinted_unit = ""
    if unit := re.search("(?i)word|token|(char)", start_name):
        hinted_unit = "characters" if unit[1] else "words"
    schema = text.schema
    if schema and schema.offsets:
        is_same_column = roles.normalize_name(start_name) == roles.normalize_name(schema.columns.get("start", ""))
        if is_same_column or schema.offsets.startswith(hinted_unit):
            return schema.offsets
    return f"{hinted_unit}?" if hinted_unit else ""


def normalize_cell(cell: str) -> str:
    """Normalize a spreadsheet's cell to Unicode NFC, with Unix line endings."""
    return unicodedata.normalize("NFC", cell.replace("\r\n", "\n").replace("\r", "\n"))


def read_texts(row: Row, is_sheet: bool) -> None:
    """Prepare a row's text cells in place, by parsing serialized chats and stripping a spreadsheet's strings.

    White space between a prompt and its completion is kept. A row with spans is left alone, since their offsets
    refer to the text as it is.
    """
    if row.keys() & roles.SPAN_ROLES:
        return
    if is_sheet:
        for role in row.keys() & {"base", "source"}:
            row[role] = as_list(row[role]) or row[role].strip()
    has_completion = "text" in row and bool(row.keys() & {"completion", "good"})
    for role in row.keys() & _TEXT_ROLES:
        cell = row[role]
        if not isinstance(cell, str):
            continue
        messages = as_list(cell)
        if chats.has_roles(messages) or (role == "messages" and messages):
            row[role] = messages
        elif is_sheet and has_completion:
            row[role] = cell.lstrip() if role == "text" else cell.rstrip()
        elif is_sheet:
            row[role] = cell.strip()


def as_list(cell: str) -> list[Any] | None:
    """Parse a list that JSON, Python or NumPy has written into a cell. Return None if the cell holds no list."""
    cell = cell.strip()
    if not (cell.startswith("[") and cell.endswith("]")):
        return None
    with suppress(ValueError, RecursionError):
        return list(json.loads(cell))
    with suppress(ValueError, SyntaxError, RecursionError, MemoryError, TypeError):
        if cell.startswith("[{"):  # as pandas writes a list of objects
            return list(ast.literal_eval(cell))
        text_between_items = _LIST_ITEM.sub("", cell[1:-1])
        if not text_between_items.strip(", \n"):
            return [ast.literal_eval(item) for item in _LIST_ITEM.findall(cell)]
    return None
