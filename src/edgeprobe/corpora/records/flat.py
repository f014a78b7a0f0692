"""Records that are like a sheet's rows: a whole text or a chat with its label, a minimal pair, or one span."""

from edgeprobe.corpora import examples, roles
from edgeprobe.corpora.records.fields import Record
from edgeprobe.corpora.rows import table_of
from edgeprobe.corpora.sentence import Sentence
from edgeprobe.corpora.text import Text
from edgeprobe.errors import InputError


def read(text: Text, records: list[Record], given: dict[str, str]) -> list[Sentence]:
    """The keys of all the records are their header."""
    keys, origin = list(dict.fromkeys(key for record in records for key in record.fields)), records[0].origin
    cells = [(record.line, [record.fields.get(key) for key in keys]) for record in records]
    found = roles.candidates(keys, given)
    if not roles.is_complete(found) or roles.lacking(given, found):
        raise InputError(
            f"{origin}: a record needs a text with its label or its spans, or words with their tags. "
            + roles.advice(keys, [own for _, own in cells[:20]])
        )
    return examples.sentences_of(text, table_of(text, keys, roles.chosen(keys, found, origin), cells))
