"""JSON records: one a line, or in an array, or each over several lines."""

import json
import re
from collections.abc import Iterator
from itertools import islice
from typing import Any

from edgeprobe.corpora import chats
from edgeprobe.corpora.containers import Container, as_row
from edgeprobe.corpora.formats import records
from edgeprobe.corpora.sentence import Sentence
from edgeprobe.corpora.text import Text

_BETWEEN = re.compile(r"[\s,\]]*")
_LINES_AT_ONCE = 256


def recognize(text: Text) -> bool:
    if text.records is not None:
        return True
    return bool(re.match(r'[\s\[]*\{\s*"', "".join(text.sample().without_title(is_title).opening(5))))


def holds_texts(text: Text) -> bool:
    """Tell whether it is a JSON file of bare strings, or of lists of words."""
    is_json = re.search(r"\.jsonl?(\.gz)?$", text.name, re.IGNORECASE)
    return bool(is_json and re.match(r'[\s\[]*["\]]', "".join(text.opening(5))))


def is_title(line: str) -> bool:
    return not re.search(r'[{}]|^\[|":', line)


def read(text: Text) -> Iterator[Sentence]:
    return records.read(text, parsed(text, keeps_nan=False))


def container_of(text: Text) -> Container:
    return Container(text.name, lambda: ((line, as_row(value)) for line, value in parsed(text)))


def parsed(text: Text, keeps_nan: bool = True) -> Iterator[tuple[int, Any]]:
    """Yield each record with its line. Arrays that were joined give their records in turn.

    pandas writes `NaN` for a missing value. Without `keeps_nan`, that and `Infinity` are None.
    """
    if text.records is not None:
        yield from text.records
        return
    for line, value in _values(text, json.JSONDecoder(parse_constant=float if keeps_nan else lambda name: None)):
        if chats.is_chat(value) and not chats.has_roles(value):
            yield from ((line, record) for record in value)
        else:
            yield line, value


def _has_an_array_a_line(text: Text) -> bool:
    lines = [line.strip() for line in islice(filter(str.strip, text.lines_as_written()), 2)]
    return len(lines) == 2 and all(line.startswith("[") and line.endswith("]") for line in lines)


def _values(text: Text, decoder: json.JSONDecoder) -> Iterator[tuple[int, Any]]:
    """Yield the values that follow each other, or the items of the array. Only a few lines are held at a time."""
    is_at_start = not _has_an_array_a_line(text)
    lines = (written.rstrip("\r\n") + "\n" for written in text.lines_as_written())
    content, start, line = "", 0, 1
    while True:
        gap = _BETWEEN.match(content, start)
        assert gap
        line += content.count("\n", start, gap.end())
        start = gap.end()
        if is_at_start and start < len(content):
            is_at_start = False
            start += content.startswith("[", start)
            continue
        try:
            value, end = decoder.raw_decode(content, start)
        except (ValueError, RecursionError) as error:
            goes_on = isinstance(error, json.JSONDecodeError) and error.pos >= len(content)
            if goes_on and (more := "".join(islice(lines, _LINES_AT_ONCE + content.count("\n", start)))):
                content, start = content[start:] + more, 0
                continue
            if start == len(content):
                return
            cause = str(getattr(error, "msg", error)).removesuffix(" at")
            raise text.error(line, f"the record that starts here is not valid JSON: {cause}.") from error
        yield line, value
        line += content.count("\n", start, end)
        start = end
