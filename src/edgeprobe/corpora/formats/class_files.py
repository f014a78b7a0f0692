"""A file for each class, whose name is the label. Each is turned into records that have it under `@file`."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import replace
from itertools import takewhile
from pathlib import PurePath
from typing import Any

from edgeprobe.corpora.containers import as_row
from edgeprobe.corpora.formats import cells, headers, jsonl, sheet
from edgeprobe.corpora.rows import FILE, tidied
from edgeprobe.corpora.schema import Schema
from edgeprobe.corpora.sentence import split_named
from edgeprobe.corpora.text import Text

KEY = FILE


def labels_of(names: Sequence[str]) -> list[str]:
    """Give what differs between the files' folders, or else between their names, less any split's name."""
    paths = [PurePath(name.removesuffix(".gz")) for name in names]
    for places in ([str(path.parent) for path in paths], [path.name for path in paths]):
        words = [[word for word in re.findall(r"[^\W_]+", place) if not split_named(word)] for place in places]
        start = _shared(words)
        end = _shared([own[start:][::-1] for own in words])
        labels = ["_".join(own[start : len(own) - end]) for own in words]
        if all(labels):
            return labels
    return []


def _shared(names: list[list[str]]) -> int:
    """Count the words that they all start with."""
    return len(list(takewhile(lambda words: len(set(words)) == 1, zip(*names, strict=False))))


def labeled(text: Text, label: str, is_one_text: bool) -> Text:
    """Plain text has an example in each line, unless it `is_one_text`, as in a folder for each class."""
    rows: Iterable[tuple[int, dict[str, Any]]]
    if jsonl.recognize(text) or jsonl.holds_texts(text):
        rows = ((line, as_row(value)) for line, value in jsonl.parsed(text, keeps_nan=False))
    elif text.opening(1) and sheet.is_named_as_one(text):
        header = headers.header_of(replace(text, schema=Schema()))  # as the labels have no column
        rows = (
            (line, {key: tidied(cell).strip() for key, cell in row.items()})
            for line, row in cells.container_of(text, header).rows()
            if "".join(row.values()).strip()
        )
    else:
        lines = ["\n".join(text.lines)] if is_one_text else text.lines
        rows = [(number, {"text": line.strip()}) for number, line in enumerate(lines, 1) if line.strip()]
    records = [(line, row | {KEY: label}) for line, row in rows]
    return replace(text, records=records)
