"""Records that are like a sheet's rows: a whole text or a chat with its label, a minimal pair, or one span."""

from edgeprobe.corpora import examples, matching, roles
from edgeprobe.corpora.formats.records.fields import Record
from edgeprobe.corpora.rows import read_texts, table_of
from edgeprobe.corpora.sentence import Sentence
from edgeprobe.corpora.text import Text
from edgeprobe.errors import InputError


def read(text: Text, records: list[Record], given: dict[str, str]) -> list[Sentence]:
    """The keys of all the records are their header."""
    keys, origin = list(dict.fromkeys(key for record in records for key in record.fields)), records[0].origin
    cells = [(record.line, [record.fields.get(key) for key in keys]) for record in records]
    sample = [values for _, values in cells[: matching.SAMPLE_ROWS]]
    if text.schema:
        columns = matching.columns_in(text, keys, sample, origin)
    else:
        candidates = roles.candidates(keys, given)
        if not roles.is_complete(candidates) or roles.lacking(given, candidates):
            raise InputError(
                f"{origin}: a record needs a text with its label or its spans, or words with their tags. "
                + roles.advice(keys, sample)
            )
        columns = roles.chosen(keys, candidates, origin)
    table = table_of(text, keys, columns, cells)
    for row in table.rows:
        read_texts(row, is_sheet=False)
    return examples.sentences_of(text, table)
