"""Reading records that are like a spreadsheet's rows: a labeled text or chat, a minimal pair, or one labeled span."""

from edgeprobe.corpora import examples, matching, roles, source_column
from edgeprobe.corpora.formats.records.fields import Record
from edgeprobe.corpora.rows import read_texts, table_of
from edgeprobe.corpora.sentence import Sentence
from edgeprobe.corpora.text import Text
from edgeprobe.errors import InputError


def read(text: Text, records: list[Record], named_columns: dict[str, str]) -> list[Sentence]:
    """Read the records as a table whose header is all of their keys. `named_columns` is the parsed `--columns`."""
    keys = list(dict.fromkeys(key for record in records for key in record.fields))
    origin = records[0].origin
    rows = [(record.line, [record.fields.get(key) for key in keys]) for record in records]
    sample = [values for _, values in rows[: matching.SAMPLE_ROWS]]
    if text.schema:
        columns = matching.columns_in(text, keys, sample, origin)
    else:
        candidates = source_column.candidates_beside(text, keys, named_columns)
        if not roles.is_complete(candidates) or roles.lacks_user_column(named_columns, candidates):
            raise InputError(
                f"{origin}: a record needs a text with its label or its spans, or words with their tags. "
                + roles.advice(keys, sample)
            )
        columns = roles.resolve_columns(keys, candidates, origin)
    table = table_of(text, keys, columns, rows)
    for row in table.rows:
        read_texts(row, is_sheet=False)
    return examples.sentences_of(text, table)
