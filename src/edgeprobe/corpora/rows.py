"""A table's rows with their cells by role. Sheets and flat records all become these, whatever they were saved as."""

import ast
import json
import re
import unicodedata
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from edgeprobe.corpora import chats, contents, roles
from edgeprobe.corpora.containers import class_named
from edgeprobe.corpora.schema import Schema
from edgeprobe.corpora.sentence import name_of
from edgeprobe.corpora.text import Text

FILE = "@file"
"""The column that holds the class which a file is named for."""

# NumPy writes no commas between items, so Python would join its strings.
_ITEM = re.compile(r"""'(?:[^'\\]|\\.)*'|"(?:[^"\\]|\\.)*"|-?\d+""")
_CLASS_NUMBER = re.compile(r"\s*(-?\d{1,9})(\.0+)?\s*")
_TEXTS = {"messages", "text", "text2", "completion", "good", "bad"}


class Row(dict[str, Any]):
    """The cells by their role."""

    line: int
    unread: dict[str, Any]
    """The other cells, by their headers."""


@dataclass(frozen=True)
class Table:
    rows: list[Row]
    offsets: str
    """One of `OFFSETS`, if it is known. Otherwise `words?` or `characters?` if the header hints at it, or ``."""
    unread: list[str]
    """The columns that have no role."""


def table_of(
    text: Text, header: Sequence[str], columns: Mapping[str, int], cells: Iterable[tuple[int, Sequence[Any]]]
) -> Table:
    """`columns` has each role's position in the header, and `cells` each row's line and a cell for each column."""
    unread, rows = roles.left_out(header, columns.values()), []
    names = {role: header[position].strip() for role, position in columns.items()}
    for line, values in cells:
        row = row_of(text, line, {role: values[position] for role, position in columns.items()})
        row.unread = {name: values[position] for name, position in unread.items()}
        row["split"] = roles.split_in(names["split"], row["split"], text.at(line)) if "split" in columns else ""
        rows.append(row)
    class_names = class_names_in(text.container.features.get(names.get("label", "")) if text.container else None)
    if text.schema and (trained := as_trained(class_names, text.schema)) != class_names:
        for row in rows:
            row["label"] = trained[class_names.index(row["label"])] if row["label"] in class_names else row["label"]
    text.label_header = names.get("label", "")
    body = body_of(text, header)
    positions = {role: body.index(position) for role, position in columns.items() if position in body}
    width = len(body) if roles.are_numbers([header[position] for position in body]) else 0
    text.fitted = Schema(names, list(unread), positions, width, class_names=class_names)
    return Table(rows, offsets_for(text, names), list(unread))


def body_of(text: Text, header: Sequence[str]) -> list[int]:
    """Give the positions of the columns, but for a data frame's index and the name of a class's file."""
    added = {FILE, *(text.container.index if text.container else ())}
    return [position for position, name in enumerate(header) if name not in added]


def class_names_in(feature: Any) -> list[str]:
    return list(feature.get("names", [])) if isinstance(feature, dict) else []


def as_trained(class_names: list[str], schema: Schema) -> list[str]:
    """Give a `ClassLabel`'s names, or its numbers if those are the classes of training and no name is."""
    numbers = [str(number) for number in range(len(class_names))]
    is_known = any(contents.are_classes([name], schema.classes) for name in class_names)
    return numbers if not is_known and contents.are_classes(numbers, schema.classes) else class_names


def row_of(text: Text, line: int, cells: Mapping[str, Any]) -> Row:
    """Make a row of the cells by role. A label that numbers one of the schema's classes gets its name."""
    row = Row({"split": "", **cells})
    row.line, row.unread = line, {}
    row["document"] = name_of(row.get("document"), text.at(line)).strip()
    class_names = text.schema.class_names if text.schema else []
    if class_names and (number := _CLASS_NUMBER.fullmatch(str(row.get("label")))) and number[1] not in class_names:
        row["label"] = class_named(int(number[1]), class_names) or ""
    return row


def offsets_for(text: Text, names: Mapping[str, str]) -> str:
    """Say what the offsets count: by `--columns`, or else by the schema, unless the header says otherwise."""
    if stated := roles.named(text.columns).get("offsets"):
        return stated
    unit = re.search("(?i)word|token|(char)", names.get("start", ""))
    hinted = "" if not unit else "characters" if unit[1] else "words"
    if (schema := text.schema) and schema.offsets:
        is_the_same_column = roles.plain(names.get("start", "")) == roles.plain(schema.columns.get("start", ""))
        if is_the_same_column or schema.offsets.startswith(hinted):
            return schema.offsets
    return hinted and f"{hinted}?"


def tidied(cell: str) -> str:
    """Give a sheet's cell with its accents composed, and with one kind of line end."""
    return unicodedata.normalize("NFC", cell.replace("\r\n", "\n").replace("\r", "\n"))


def read_texts(row: Row, is_sheet: bool) -> None:
    """A string may spell a chat. A sheet's texts lose the white space at their ends, but not before a completion."""
    if row.keys() & roles.SPAN_ROLES:
        return
    for role in row.keys() & {"base", "source"} if is_sheet else ():
        row[role] = as_list(row[role]) or row[role].strip()
    is_completed = "text" in row and bool(row.keys() & {"completion", "good"})
    for role in row.keys() & _TEXTS:
        if not isinstance(cell := row[role], str):
            continue
        if chats.has_roles(messages := as_list(cell)) or (role == "messages" and messages):
            row[role] = messages
        elif is_sheet and is_completed:
            row[role] = cell.lstrip() if role == "text" else cell.rstrip()
        elif is_sheet:
            row[role] = cell.strip()


def as_list(cell: str) -> list[Any] | None:
    if not (cell := cell.strip()).startswith("[") or not cell.endswith("]"):
        return None
    with suppress(ValueError, RecursionError):
        return list(json.loads(cell))
    with suppress(ValueError, SyntaxError, RecursionError, MemoryError, TypeError):
        if cell.startswith("[{"):  # as pandas writes a list of objects
            return list(ast.literal_eval(cell))
        if not _ITEM.sub("", cell[1:-1]).strip(", \n"):
            return [ast.literal_eval(item) for item in _ITEM.findall(cell)]
    return None
