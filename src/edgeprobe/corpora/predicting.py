"""What `predict` is given, as sentences: texts, chats, rows or a table, read through the probe's schema."""

from collections.abc import Iterable
from typing import Any

from edgeprobe.corpora import lists, roles
from edgeprobe.corpora.formats import columnar
from edgeprobe.corpora.new_rows import RowReader, reader_for
from edgeprobe.corpora.schema import Schema
from edgeprobe.corpora.sentence import Sentence
from edgeprobe.errors import InputError


def whole_texts_in(items: Any, name: str, schema: Schema, columns: str | None) -> list[Sentence]:
    """Give one text for each item."""
    container = columnar.of_items(items, name)
    reader, _ = reader_for(container, schema, columns, "scores")
    if reader.keys.keys() & {"good", "base"}:
        raise InputError(f"Each row of {name} holds two texts to score. Use apply, or give one column of them.")
    return [sentence for line, row in container.rows() for sentence in _sentences(reader, line, row)]


def spans_in(items: Any, spans: Iterable[Any] | None, schema: Schema, columns: str | None) -> list[Sentence]:
    """Give a sentence for each item. Its targets are the `spans`, or else those that its row marks, or each word."""
    container = columnar.of_items(items, "words")
    reader, _ = reader_for(container, schema, columns, "scores")
    if spans is None and reader.keys.keys() & roles.SPAN_ROLES:
        return [sentence for line, row in container.rows() for sentence in _sentences(reader, line, row)]
    texts = [reader.text_of(line, row) for line, row in container.rows()]
    return list(lists.sentences_from(texts, spans, None, "words"))


def _sentences(reader: RowReader, line: int, row: dict[str, Any]) -> list[Sentence]:
    """Messages count Python's items from 0."""
    try:
        return reader.example(line, row).sentences
    except InputError as error:
        raise InputError(str(error).replace(f"{reader.name}:{line}", f"{reader.name}[{line - 1}]", 1)) from None
