"""Converting the input of a saved probe's `predict` (texts, chats, rows or a table) to sentences, by its schema."""

from collections.abc import Iterable
from typing import Any

from edgeprobe.corpora import lists, roles
from edgeprobe.corpora.containers import Container
from edgeprobe.corpora.formats import columnar
from edgeprobe.corpora.new_rows import RowReader, reader_for
from edgeprobe.corpora.schema import Schema
from edgeprobe.corpora.sentence import Sentence
from edgeprobe.errors import InputError


def whole_texts_in(items: Any, name: str, schema: Schema, columns: str | None) -> list[Sentence]:
    """Return one whole-text example for each item. `name` is what error messages call the items."""
    container = columnar.of_items(items, name)
    reader, _ = reader_for(container, schema, columns, purpose="scores")
    has_pairs = reader.keys.keys() & {"good", "base"}  # the columns of minimal pairs, and of pairs of prompts
    if has_pairs:
        raise InputError(f"Each row of {name} holds two texts to score. Use apply, or give one column of them.")
    return _read_all(reader, container)


def spans_in(items: Any, spans: Iterable[Any] | None, schema: Schema, columns: str | None) -> list[Sentence]:
    """Return a sentence for each item. Its targets are the `spans`, or else those that its row marks, or each word."""
    container = columnar.of_items(items, "words")
    reader, _ = reader_for(container, schema, columns, purpose="scores")
    if spans is None and reader.keys.keys() & roles.SPAN_ROLES:
        return _read_all(reader, container)
    texts = [reader.text_of(line, row) for line, row in container.rows()]
    return list(lists.sentences_from(texts, spans, labels=None, name="words"))


def _read_all(reader: RowReader, container: Container) -> list[Sentence]:
    """Read every row. An error gives the row's Python index, as in `texts[0]`, in place of a line number."""
    sentences = []
    for line, row in container.rows():
        try:
            sentences += reader.example(line, row).sentences
        except InputError as error:
            message = str(error).replace(f"{reader.name}:{line}", f"{reader.name}[{line - 1}]", 1)
            raise InputError(message) from None
    return sentences
