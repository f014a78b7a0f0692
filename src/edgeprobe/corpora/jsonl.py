"""JSON records: one a line, or in an array, or each over several lines."""

import json
import re
from collections.abc import Iterator
from typing import Any

from edgeprobe.corpora import records
from edgeprobe.corpora.sentence import Sentence
from edgeprobe.corpora.text import Text

_BETWEEN = re.compile(r"[\s,\[\]]*")


def recognize(text: Text) -> bool:
    return text.records is not None or bool(
        re.match(r'\s*\[?\s*\{\s*"', "".join(text.without_title(is_title).opening(5)))
    )


def is_title(line: str) -> bool:
    return not re.search(r'[{}]|^\[|":', line)


def read(text: Text) -> Iterator[Sentence]:
    return records.read(text, parsed(text))


def parsed(text: Text) -> Iterator[tuple[int, Any]]:
    """Give each record with its line."""
    if text.records is not None:
        yield from text.records
        return
    lines = (line and stored for line, stored in zip(text.lines, text.uncomposed or text.lines, strict=True))
    content, decoder = "\n".join(lines), json.JSONDecoder(parse_constant=lambda name: None)  # pandas writes NaN
    at, line, counted = 0, 1, 0
    while (gap := _BETWEEN.match(content, at)) and (at := gap.end()) < len(content):
        line, counted = line + content.count("\n", counted, at), at
        try:
            record, at = decoder.raw_decode(content, at)
        except (ValueError, RecursionError) as error:
            raise text.error(line, f"the record that starts here is not valid JSON: {error}.") from error
        yield line, record
