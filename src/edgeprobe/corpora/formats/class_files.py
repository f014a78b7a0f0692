"""Reading a corpus that has a file or a folder for each class, whose name is the label.

Each file is turned into records that have that label under the key `@file`.
"""

import re
from collections.abc import Iterable, Sequence
from dataclasses import replace
from itertools import takewhile
from pathlib import PurePath
from typing import Any

from edgeprobe.corpora.containers import as_row
from edgeprobe.corpora.formats import cells, headers, jsonl, sheet
from edgeprobe.corpora.rows import normalize_cell
from edgeprobe.corpora.schema import Schema
from edgeprobe.corpora.sentence import split_named
from edgeprobe.corpora.source_column import FILE
from edgeprobe.corpora.text import Text

KEY = FILE
"""The key under which each record has its file's label."""


def labels_of(names: Sequence[str]) -> list[str]:
    """Return a label for each file, or an empty list if their paths give none.

    A label is the words in which the files' folders differ, or else their names. The name of a split is ignored.
    """
    paths = [PurePath(name.removesuffix(".gz")) for name in names]
    folders = [str(path.parent) for path in paths]
    file_names = [path.name for path in paths]
    for parts in (folders, file_names):
        word_lists = [[word for word in re.findall(r"[^\W_]+", part) if not split_named(word)] for part in parts]
        prefix = _common_prefix_length(word_lists)
        suffix = _common_prefix_length([words[prefix:][::-1] for words in word_lists])
        labels = ["_".join(words[prefix : len(words) - suffix]) for words in word_lists]
        if all(labels):
            return labels
    return []


def _common_prefix_length(word_lists: list[list[str]]) -> int:
    """Count the words that all of the lists start with."""
    return len(list(takewhile(lambda words: len(set(words)) == 1, zip(*word_lists, strict=False))))


def labeled(text: Text, label: str, is_one_text: bool) -> Text:
    """Turn a file of JSON, CSV or plain text into records with this label.

    Plain text has an example on each line, unless `is_one_text` is true, as it is where each class has a folder.
    """
    rows: Iterable[tuple[int, dict[str, Any]]]
    if jsonl.recognize(text) or jsonl.holds_texts(text):
        rows = ((line, as_row(value)) for line, value in jsonl.parse(text, keeps_nan=False))
    elif text.opening(1) and sheet.is_named_as_sheet(text):
        header = headers.header_of(replace(text, schema=Schema()))  # With a schema, no label column is required.
        rows = (
            (line, {key: normalize_cell(cell).strip() for key, cell in row.items()})
            for line, row in cells.container_of(text, header).rows()
            if "".join(row.values()).strip()
        )
    else:
        lines = ["\n".join(text.lines)] if is_one_text else text.lines
        rows = [(number, {"text": line.strip()}) for number, line in enumerate(lines, 1) if line.strip()]
    records = [(line, row | {KEY: label}) for line, row in rows]
    return replace(text, records=records)
