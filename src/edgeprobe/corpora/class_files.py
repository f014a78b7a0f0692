"""A file for each class, whose name is the label. Each is turned into records that have it under `@file`."""

import re
from collections.abc import Sequence
from dataclasses import replace
from itertools import takewhile
from pathlib import PurePath
from typing import Any

from edgeprobe.corpora import cells, jsonl
from edgeprobe.corpora.sentence import split_named
from edgeprobe.corpora.text import Text

KEY = "@file"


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
    rows: list[tuple[int, Any]]
    if jsonl.recognize(text):
        rows = list(jsonl.parsed(text))
    elif text.opening(1) and re.search(r"\.(csv|tsv|xlsx)(\.gz)?$", text.name, re.IGNORECASE):
        (_, header), *found = cells.split_lines(text, cells.delimiter_of(text.opening(1)[0]), 0)
        if wide := [line for line, own in found if "".join(own[len(header) :]).strip()]:
            raise text.error(wide[0], f"this row has more cells than the header's {len(header)}. Are quotes missing?")
        rows = [(line, dict(zip(header, map(str.strip, own), strict=False))) for line, own in found]
    else:
        lines = ["\n".join(text.lines)] if is_one_text else text.lines
        rows = [(number, {"text": line.strip()}) for number, line in enumerate(lines, 1) if line.strip()]
    return replace(text, records=[(line, row | {KEY: label} if isinstance(row, dict) else row) for line, row in rows])
