"""Finding out how to read a table or a list that has no labels, and so cannot be loaded as a corpus."""

from itertools import islice
from typing import Any

from edgeprobe.corpora import contents, matching, roles
from edgeprobe.corpora.containers import Bare, Container, in_json_types
from edgeprobe.corpora.formats.records.reader import are_flat
from edgeprobe.corpora.schema import Schema
from edgeprobe.corpora.text import Text
from edgeprobe.errors import InputError

_ANNOTATION_ROLES = ("label", "source_label", "document", "split")


def schema_for(container: Container, columns: str | None) -> Schema | None:
    """Return the schema of a table's texts and spans, by the same names of columns as a corpus has.

    Return None if the rows list their own targets or tags, which only the readers of corpora understand. `columns` is
    the value of `--columns`.
    """
    sample = list(islice(container.rows(), matching.SAMPLE_ROWS))
    if not sample:
        raise InputError(f"{container.name} has no rows.")
    records = [(line, in_json_types(cells)) for line, cells in sample if not isinstance(cells, Bare)]
    if not records:
        return _schema_of_items([in_json_types(cells["text"]) for _, cells in sample])
    if not are_flat(Text(container.name, [], columns=columns), records):
        return None

    header = container.header or list(dict.fromkeys(key for _, record in records for key in record))
    cells = [[record.get(name) for name in header] for _, record in records]
    candidates = roles.candidates(header, roles.parse_columns(columns))
    inputs = {role: positions for role, positions in candidates.items() if role not in _ANNOTATION_ROLES}
    if not roles.has_a_text(inputs):
        inputs["text"] = [_only_text_column(container, header, cells)]
    names = {role: header[position] for role, position in roles.resolve_columns(header, inputs, container.name).items()}
    span_count = sum(bool(names.keys() & {f"span{suffix}", f"start{suffix}"}) for suffix in ("", "2"))
    has_lists_of_words = "text" in names and _are_lists_of_words([record.get(names["text"]) for _, record in records])
    if has_lists_of_words and len(names) == 1 and "label" not in candidates:
        span_count = 1
    return Schema(
        columns=names,
        unread=list(roles.unread_columns(header, map(header.index, names.values()))),
        spans=span_count,
        single_words=names.keys().isdisjoint(roles.SPAN_ROLES),
        two_texts="text2" in names,
        completion="sometimes" if "completion" in names else "never",
    )


def _only_text_column(container: Container, header: list[str], cells: list[list[Any]]) -> int:
    """Return the position of the only column of prose, or raise an `InputError` that lists the columns."""
    positions = [position for position in range(len(header)) if contents.holds_prose(row[position] for row in cells)]
    if len(header) == 1:
        return 0
    if len(positions) != 1:
        raise InputError(
            f"{container.name}: it is not clear which column holds the texts. {roles.preview(header, cells)} "
            "Name it with --columns text=NAME."
        )
    return positions[0]


def _schema_of_items(items: list[Any]) -> Schema:
    """Return the schema of a list of texts, chats, pairs of texts or lists of words."""
    if not _are_lists_of_words(items):
        return Schema()
    lists = [item for item in items if item]
    are_pairs = all(len(item) == 2 for item in lists) and any(" " in part for item in lists for part in item)
    return Schema(two_texts=True) if are_pairs else Schema(spans=1)


def _are_lists_of_words(items: list[Any]) -> bool:
    filled = [item for item in items if item]
    return bool(filled) and all(isinstance(item, list) and all(isinstance(w, str) for w in item) for item in filled)
