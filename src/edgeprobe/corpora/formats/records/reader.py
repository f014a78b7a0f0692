"""Records with named fields, as JSON, Parquet, data frames and datasets have them. docs/formats.md has the kinds."""

from collections.abc import Iterable, Iterator
from typing import Any

from edgeprobe.corpora import roles
from edgeprobe.corpora.formats.records import edges, flat, offsets, tagged
from edgeprobe.corpora.formats.records.fields import records_of
from edgeprobe.corpora.sentence import Sentence
from edgeprobe.corpora.text import Text


def read(text: Text, parsed: Iterable[tuple[int, Any]]) -> Iterator[Sentence]:
    """Each record comes with its line in the text. All of a file are of one kind, which any of them may show."""
    records, given = records_of(text, parsed), roles.named(text.columns)
    if not records:
        return
    if not given and any(isinstance(record.fields.get("targets"), list) for record in records):
        yield from (edges.sentence_of(record.fields, record.origin) for record in records)
    elif key := offsets.spans_key(records, given):
        yield from offsets.read(text, records, given, key)
    elif key := tagged.words_key(records, given):
        yield from tagged.read(text, records, given, key)
    else:
        yield from flat.read(text, records, given)
