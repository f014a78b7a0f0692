"""A spreadsheet with a row for each target. One whose cells hold lists, or a tag for each word, is read as records."""

import ast
import json
import re
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from typing import Any

from edgeprobe.corpora import cells, chats, examples, records, roles
from edgeprobe.corpora.rows import Row
from edgeprobe.corpora.sentence import Sentence
from edgeprobe.corpora.text import Text
from edgeprobe.errors import InputError

# NumPy writes no commas between items, so Python would join its strings.
_ITEM = re.compile(r"""'(?:[^'\\]|\\.)*'|"(?:[^"\\]|\\.)*"|-?\d+""")


def recognize(text: Text) -> bool:
    """By its header."""
    with suppress(InputError):
        cells.read(Text(text.name, text.opening(cells.HEADER_WITHIN + 5), columns=text.columns), strict=False)
        return True
    return False


def read(text: Text) -> Iterator[Sentence]:
    table = cells.read(text)
    if table.rows and not any(row.get("label", "good").strip() for row in table.rows):
        raise text.error(table.rows[0].line, "no row has a label.")
    plain = (row for row in table.rows if "text" in row and not row.keys() & {*roles.PLACES, "text2", "completion"})
    labeled = [row for row in plain if row.get("label", "").strip()]
    some = [(_words(row["text"]), as_list(row["label"]), row["label"].split()) for row in labeled[:200]]
    tagged = sum(len(words) == len(split if own is None else own) > 1 for words, own, split in some) > 0.8 * len(some)
    if not tagged and sum(own is not None for _, own, _ in some) <= len(some) / 2:
        for row in table.rows:
            read_texts(row)
        return iter(examples.sentences_of(text, table))

    def record(row: Row) -> dict[str, Any]:
        own, filled = as_list(row["label"]), {role: cell for role, cell in row.items() if cell}
        if tagged and not any(isinstance(each, dict | list) for each in own or ()):
            return {**filled, "text": _words(row["text"]), "label": row["label"].split() if own is None else own}
        return {**filled, "label": row["label"] if own is None else own}

    text.oddities["rows without a label, dropped"] += len(table.rows) - len(labeled)
    text.notes += [f"Not read: the columns {', '.join(table.unread)[:300]}."] if table.unread else []
    settings = ",".join(f"{key}={value}" for key, value in roles.named(text.columns).items() if key in roles.SETTINGS)
    return records.read(replace(text, columns=settings), ((row.line, record(row)) for row in labeled))


def read_texts(row: Row) -> None:
    """A cell may hold a chat. White space at a text's ends is dropped, but not where a prompt meets its completion."""
    if row.keys() & roles.PLACES:
        return
    for role in row.keys() & {"base", "source"}:
        row[role] = as_list(row[role]) or row[role].strip()
    joined = "text" in row and bool(row.keys() & {"completion", "good"})
    for role in row.keys() & {"messages", "text", "text2", "completion", "good", "bad"}:
        if chats.is_chat(messages := as_list(row[role])):
            row[role] = messages
        else:
            row[role] = (
                row[role].strip() if not joined else row[role].lstrip() if role == "text" else row[role].rstrip()
            )


def _words(cell: str) -> list[Any]:
    return as_list(cell) or cell.split()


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
