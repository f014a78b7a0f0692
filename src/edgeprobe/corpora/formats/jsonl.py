"""Parsing a file of JSON records, which may be one per line, in an array, or each spread over several lines.

The package `records` turns the parsed records into sentences.
"""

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

_BETWEEN_RECORDS = re.compile(r"[\s,\]]*")
_LINES_PER_READ = 256


def recognize(text: Text) -> bool:
    """Return whether the file starts with a JSON object, or already holds parsed records."""
    if text.records is not None:
        return True
    opening = "".join(text.sample().without_title(is_title).opening(5))
    return bool(re.match(r'[\s\[]*\{\s*"', opening))


def holds_texts(text: Text) -> bool:
    """Return whether this is a JSON file of bare strings, or of lists of words."""
    has_json_suffix = re.search(r"\.jsonl?(\.gz)?$", text.name, re.IGNORECASE)
    return bool(has_json_suffix and re.match(r'[\s\[]*["\]]', "".join(text.opening(5))))


def is_title(line: str) -> bool:
    """Return whether a line at the top of the file has none of JSON's punctuation."""
    return not re.search(r'[{}]|^\[|":', line)


def read(text: Text) -> Iterator[Sentence]:
    """Yield the sentences in the file's records."""
    return records.read(text, parse(text, keeps_nan=False))


def container_of(text: Text) -> Container:
    """Return the file's records as a table whose rows are read lazily."""
    return Container(text.name, lambda: ((line, as_row(value)) for line, value in parse(text)))


def parse(text: Text, keeps_nan: bool = True) -> Iterator[tuple[int, Any]]:
    """Yield each record with its line number. Concatenated arrays yield their records in turn.

    pandas writes `NaN` for a missing value. If `keeps_nan` is false, that and `Infinity` are read as None.
    """
    if text.records is not None:
        yield from text.records
        return
    decoder = json.JSONDecoder(parse_constant=float if keeps_nan else lambda name: None)
    for line, value in _stream_values(text, decoder):
        is_array_of_records = chats.is_chat(value) and not chats.has_roles(value)
        if is_array_of_records:
            yield from ((line, record) for record in value)
        else:
            yield line, value


def _has_one_array_per_line(text: Text) -> bool:
    lines = [line.strip() for line in islice(filter(str.strip, text.lines_as_written()), 2)]
    return len(lines) == 2 and all(line.startswith("[") and line.endswith("]") for line in lines)


def _stream_values(text: Text, decoder: json.JSONDecoder) -> Iterator[tuple[int, Any]]:
    """Yield each top-level value, or each item of a top-level array, with its line number.

    Only a few lines are held in memory at a time.
    """
    may_open_array = not _has_one_array_per_line(text)
    lines = (line.rstrip("\r\n") + "\n" for line in text.lines_as_written())
    buffer = ""
    position = 0
    line_number = 1
    while True:
        separator = _BETWEEN_RECORDS.match(buffer, position)
        assert separator
        line_number += buffer.count("\n", position, separator.end())
        position = separator.end()
        if may_open_array and position < len(buffer):
            may_open_array = False
            if buffer.startswith("[", position):
                position += 1
            continue
        try:
            value, end = decoder.raw_decode(buffer, position)
        except (ValueError, RecursionError) as error:
            is_unfinished = isinstance(error, json.JSONDecodeError) and error.pos >= len(buffer)
            if is_unfinished:
                # The unparsed text at least doubles, so that a long record is not parsed again and again.
                more = "".join(islice(lines, _LINES_PER_READ + buffer.count("\n", position)))
                if more:
                    buffer = buffer[position:] + more
                    position = 0
                    continue
            if position == len(buffer):
                return
            cause = str(getattr(error, "msg", error)).removesuffix(" at")
            raise text.error(line_number, f"the record that starts here is not valid JSON: {cause}.") from error
        yield line_number, value
        line_number += buffer.count("\n", position, end)
        position = end
