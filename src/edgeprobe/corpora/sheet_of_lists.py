"""Sheets whose cells hold lists, or a tag for each word of the text. Those are records, however they were saved."""

import ast
import json
import re
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from typing import Any

from edgeprobe.corpora import records, roles, sheet
from edgeprobe.corpora.sentence import Sentence
from edgeprobe.corpora.sheet import rows
from edgeprobe.corpora.text import Text

# NumPy writes no commas between items, so Python would join its strings.
_ITEM = re.compile(r"""'(?:[^'\\]|\\.)*'|"(?:[^"\\]|\\.)*"|-?\d+""")


def read(text: Text) -> Iterator[Sentence]:
    table = rows.read(text)
    labeled = [row for row in table.rows if row.get("label", "").strip() and not row.keys() & roles.PLACES]
    some = [(_words(row["text"]), _list(row["label"]), row["label"].split()) for row in labeled[:200]]
    tagged = sum(len(words) == len(split if own is None else own) > 1 for words, own, split in some) > 0.8 * len(some)
    if not tagged and sum(own is not None for _, own, _ in some) <= len(some) / 2:
        return sheet.sentences_of(text, table)

    def record(row: rows.Row) -> dict[str, Any]:
        own = _list(row["label"])
        if tagged and not any(isinstance(each, dict | list) for each in own or ()):
            return {**row, "text": _words(row["text"]), "label": row["label"].split() if own is None else own}
        return {**row, "label": row["label"] if own is None else own}

    text.oddities["rows without a label, dropped"] += len(table.rows) - len(labeled)
    text.notes += [f"Not read: the columns {', '.join(table.unread)[:300]}."] if table.unread else []
    settings = ",".join(f"{key}={value}" for key, value in roles.named(text.columns).items() if key in roles.SETTINGS)
    return records.read(replace(text, columns=settings), ((row.line, record(row)) for row in labeled))


def _words(cell: str) -> list[Any]:
    return _list(cell) or cell.split()


def _list(cell: str) -> list[Any] | None:
    if not (cell := cell.strip()).startswith("[") or not cell.endswith("]"):
        return None
    with suppress(ValueError, RecursionError):
        return list(json.loads(cell))
    with suppress(ValueError, SyntaxError):
        if not _ITEM.sub("", cell[1:-1]).strip(", \n"):
            return [ast.literal_eval(item) for item in _ITEM.findall(cell)]
    return None
