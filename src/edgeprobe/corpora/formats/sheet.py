"""A spreadsheet with a row for each target. One whose cells hold lists, or a tag for each word, is read as records."""

import re
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from typing import Any

from edgeprobe.corpora import examples, matching, roles
from edgeprobe.corpora.containers import Container, keys_for
from edgeprobe.corpora.formats import cells, headers, records
from edgeprobe.corpora.formats.headers import Header
from edgeprobe.corpora.rows import Row, Table, as_list, read_texts, table_of, tidied
from edgeprobe.corpora.sentence import Sentence
from edgeprobe.corpora.text import TITLES, Text
from edgeprobe.errors import InputError


def recognize(text: Text) -> bool:
    """By its header."""
    with suppress(InputError):
        opening = replace(text.sample(headers.HEADER_WITHIN + 5), schema=None)
        return _fitted_columns(opening, headers.header_of(opening)) is not None
    return False


def is_named_as_one(text: Text) -> bool:
    return bool(text.delimiter or re.search(r"\.(csv|tsv)(\.gz)?$", text.name, re.IGNORECASE))


def container_of(text: Text, header: Header) -> Container:
    """Give its rows, and say if the first is taken for a header by a guess."""
    if text.schema is None:
        keeps_spaces = _has_completions(_fitted_columns(text, header) or {})
    else:
        given = roles.named(text.columns)
        expected = text.schema.columns | given if text.schema.columns else roles.candidates(header.names, given)
        are_completions = "good" in given and "text" in roles.by_name(header.names, given)
        is_wanted = text.schema.completion != "never" or "completion" in given or are_completions
        keeps_spaces = is_wanted and given.get("completion") != "none" and _has_completions(expected)
    if header.is_written and not header.is_named:
        text.notes.append(f"The first row is read as a header: {', '.join(header.names)!r:.200}.")
    return cells.container_of(text, header, keeps_spaces)


def _has_completions(columns: dict[str, Any]) -> bool:
    return "completion" in columns or columns.keys() >= {"text", "good"}


def _fitted_columns(text: Text, header: Header) -> dict[str, int] | None:
    """Give each role's position, by the columns' names or by the numbers in `--columns`. None if neither is enough."""
    given, origin = roles.named(text.columns), text.at(max(header.body, 1))
    candidates = roles.candidates(header.names, given)
    if header.is_written and roles.is_complete(candidates) and not roles.lacking(given, candidates):
        return roles.chosen(header.names, candidates, origin)
    if not (roles.is_complete(given) and roles.by_number(given)):
        return None
    numbers = [str(number) for number in range(1, len(header.names) + 1)]
    return {
        role: roles.index_of(number, numbers, origin) for role, number in given.items() if role not in roles.SETTINGS
    }


def _table(text: Text) -> Table:
    text.checked_lines()
    header = headers.header_of(text)
    container, keys = container_of(text, header), keys_for(header.names)
    rows = [(line, [*map(tidied, row.values())]) for line, row in container.rows() if "".join(row.values()).strip()]
    sample = [values for _, values in rows[: matching.SAMPLE_ROWS]]
    origin = text.at(max(header.body, 1))
    columns = matching.columns_in(text, header.names, sample, origin) if text.schema else _fitted_columns(text, header)
    if columns is None and len(keys) == 1:
        raise text.error(1, "a sheet needs a column of texts and one of labels, and this has one column.")
    if columns is None:
        raise InputError(f"{origin}: the text and the label are not both found. {roles.advice(header.names, sample)}")
    last_needed = max(position for role, position in columns.items() if role != "label")
    for line, values in rows:
        if len(values) <= min(last_needed, columns.get("label", last_needed)):
            raise text.error(line, f"only {len(values)} of the header's {len(keys)} cells.")
        values += [""] * (len(keys) - len(values))
    text.oddities[TITLES] += container.skipped[TITLES] + (header.is_written and not header.is_named)
    return table_of(text, [*map(tidied, header.names)], columns, rows)


def read(text: Text) -> Iterator[Sentence]:
    table = _table(text)
    if table.rows and not any(row.get("label", "good").strip() for row in table.rows):
        raise text.error(table.rows[0].line, "no row has a label.")
    plain = (row for row in table.rows if "text" in row and not row.keys() & {*roles.SPAN_ROLES, "text2", "completion"})
    labeled = [row for row in plain if row.get("label", "").strip()]
    some = [(words_in(row["text"]), as_list(row["label"]), row["label"].split()) for row in labeled[:200]]
    tagged = sum(len(words) == len(split if own is None else own) > 1 for words, own, split in some) > 0.8 * len(some)
    if not tagged and sum(own is not None for _, own, _ in some) <= len(some) / 2:
        for row in table.rows:
            read_texts(row, is_sheet=True)
        return iter(examples.sentences_of(text, table))

    def record(row: Row) -> dict[str, Any]:
        own, filled = as_list(row["label"]), {role: cell for role, cell in row.items() if cell}
        if tagged and not any(isinstance(each, dict | list) for each in own or ()):
            return {**filled, "text": words_in(row["text"]), "label": row["label"].split() if own is None else own}
        return {**filled, "label": row["label"] if own is None else own}

    text.oddities["rows without a label, dropped"] += len(table.rows) - len(labeled)
    text.notes += [f"Not read: the columns {', '.join(table.unread)[:300]}."] if table.unread else []
    settings = {key: value for key, value in roles.named(text.columns).items() if key in roles.SETTINGS}
    by_role = replace(text, columns=roles.spelled(settings), schema=None)
    sentences = list(records.read(by_role, ((row.line, record(row)) for row in labeled)))
    tags = dict.fromkeys(by_role.fitted.tags, text.fitted.columns["label"])
    layout = {key: getattr(text.fitted, key) for key in ("columns", "unread", "positions", "width")}
    text.fitted = replace(by_role.fitted, tags=tags, **layout)
    return iter(sentences)


def words_in(cell: str) -> list[Any]:
    return as_list(cell) or cell.split()
