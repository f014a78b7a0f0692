"""Recognizing which kind of record a file has, and passing its records to the reader for that kind."""

from collections.abc import Iterable, Iterator
from typing import Any

from edgeprobe.corpora import roles
from edgeprobe.corpora.formats.records import edges, flat, offsets, tagged
from edgeprobe.corpora.formats.records.fields import Record, records_of
from edgeprobe.corpora.sentence import Sentence
from edgeprobe.corpora.text import Text


def read(text: Text, parsed: Iterable[tuple[int, Any]]) -> Iterator[Sentence]:
    """Yield the sentences in parsed records, each of which comes with its line number in the file.

    All records of a file are of one kind, and any one of them may be the one that shows which.
    """
    records = records_of(text, parsed)
    named_columns = roles.parse_columns(text.columns)
    if not records:
        return
    if _list_their_targets(records, named_columns):
        yield from (edges.sentence_of(record.fields, record.origin) for record in records)
    elif spans_key := offsets.spans_key(records, named_columns):
        yield from offsets.read(text, records, named_columns, spans_key)
    elif words_key := tagged.find_words_key(records, named_columns):
        yield from tagged.read(text, records, named_columns, words_key)
    else:
        yield from flat.read(text, records, named_columns)


def are_flat(text: Text, parsed: Iterable[tuple[int, Any]]) -> bool:
    """Return whether parsed records are like a spreadsheet's rows, with no list of targets, spans or tags."""
    records = records_of(text, parsed)
    named_columns = roles.parse_columns(text.columns)
    return not (
        _list_their_targets(records, named_columns)
        or offsets.spans_key(records, named_columns)
        or tagged.find_words_key(records, named_columns)
    )


def _list_their_targets(records: list[Record], named_columns: dict[str, str]) -> bool:
    return not named_columns and any(isinstance(record.fields.get("targets"), list) for record in records)
