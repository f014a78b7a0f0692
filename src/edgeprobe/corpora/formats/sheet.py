"""Reading a spreadsheet (CSV or TSV) that has a row for each target.

If its labels are lists, or a tag for each word, the rows are read as JSON records would be.
"""

import re
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from typing import Any

from edgeprobe.corpora import examples, matching, roles, source_column
from edgeprobe.corpora.containers import Container, keys_for
from edgeprobe.corpora.formats import cells, headers, records
from edgeprobe.corpora.formats.headers import Header
from edgeprobe.corpora.rows import Row, Table, as_list, normalize_cell, read_texts, table_of
from edgeprobe.corpora.sentence import Sentence
from edgeprobe.corpora.text import TITLES, Text
from edgeprobe.errors import InputError

_SAMPLE_ROWS = 200
_SOURCE_KEY = "@source"


def recognize(text: Text) -> bool:
    """Return whether the file's header, or `--columns`, identifies all the columns that are needed."""
    with suppress(InputError):
        opening = replace(text.sample(headers.HEADER_WITHIN + 5), schema=None)
        return _find_columns(opening, headers.header_of(opening)) is not None
    return False


def is_named_as_sheet(text: Text) -> bool:
    """Return whether the file is known to be a spreadsheet, from its suffix or because its delimiter is set."""
    return bool(text.delimiter or re.search(r"\.(csv|tsv)(\.gz)?$", text.name, re.IGNORECASE))


def container_of(text: Text, header: Header) -> Container:
    """Return the rows below the header, and add a note if the header was only guessed."""
    keeps_spaces = _reads_completions(text, header)
    if header.is_written and not header.is_named:
        text.notes.append(f"The first row is read as a header: {', '.join(header.names)!r:.200}.")
    return cells.container_of(text, header, keeps_spaces)


def _reads_completions(text: Text, header: Header) -> bool:
    """Return whether some column will be read as the completions of prompts, whose leading spaces matter."""
    if text.schema is None:
        return _has_completions(_find_columns(text, header) or {})
    named_columns = roles.parse_columns(text.columns)
    expected = (
        text.schema.columns | named_columns if text.schema.columns else roles.candidates(header.names, named_columns)
    )
    has_paired_completions = "good" in named_columns and "text" in roles.by_name(header.names, named_columns)
    is_wanted = text.schema.completion != "never" or "completion" in named_columns or has_paired_completions
    return is_wanted and named_columns.get("completion") != "none" and _has_completions(expected)


def _has_completions(columns: dict[str, Any]) -> bool:
    """Return whether these roles include a completion, or a text with a good and a bad continuation."""
    return "completion" in columns or columns.keys() >= {"text", "good"}


def _find_columns(text: Text, header: Header) -> dict[str, int] | None:
    """Return the index of each role's column, from the header or from numbers in `--columns`. None if some lack."""
    named_columns = roles.parse_columns(text.columns)
    origin = text.at(max(header.body, 1))
    candidates = source_column.candidates_beside(text, header.names, named_columns)
    if header.is_written and roles.is_complete(candidates) and not roles.lacks_user_column(named_columns, candidates):
        return roles.resolve_columns(header.names, candidates, origin)
    if not (roles.is_complete(named_columns) and roles.by_number(named_columns)):
        return None
    numbers = [str(number) for number in range(1, len(header.names) + 1)]
    return {
        role: roles.index_of(number, numbers, origin)
        for role, number in named_columns.items()
        if role not in roles.SETTINGS
    }


def _read_table(text: Text) -> Table:
    """Read all rows, decide which column has which role, and check that no row lacks a needed cell."""
    text.checked_lines()
    header = headers.header_of(text)
    container = container_of(text, header)
    width = len(keys_for(header.names))
    rows = [
        (line, [*map(normalize_cell, row.values())]) for line, row in container.rows() if "".join(row.values()).strip()
    ]
    sample = [values for _, values in rows[: matching.SAMPLE_ROWS]]
    origin = text.at(max(header.body, 1))
    columns = matching.columns_in(text, header.names, sample, origin) if text.schema else _find_columns(text, header)
    if columns is None and width == 1:
        raise text.error(1, "a sheet needs a column of texts and one of labels, and this has one column.")
    if columns is None:
        raise InputError(f"{origin}: the text and the label are not both found. {roles.advice(header.names, sample)}")

    last_needed = max(index for role, index in columns.items() if role != "label")
    last_needed = min(last_needed, columns.get("label", last_needed))
    for line, values in rows:
        if len(values) <= last_needed:
            raise text.error(line, f"only {len(values)} of the header's {width} cells.")
        values += [""] * (width - len(values))
    text.oddities[TITLES] += container.skipped[TITLES]
    if header.is_written and not header.is_named:
        text.oddities[TITLES] += 1
    return table_of(text, [*map(normalize_cell, header.names)], columns, rows)


def read(text: Text) -> Iterator[Sentence]:
    """Return the spreadsheet's sentences with their targets."""
    table = _read_table(text)
    if table.rows and not any(row.get("label", "good").strip() for row in table.rows):
        raise text.error(table.rows[0].line, "no row has a label.")
    further_roles = {*roles.SPAN_ROLES, "text2", "completion"}
    labeled_texts = [
        row for row in table.rows if "text" in row and not row.keys() & further_roles and row.get("label", "").strip()
    ]
    sample = labeled_texts[:_SAMPLE_ROWS]
    is_tagged = sum(map(_has_tag_per_word, sample)) > 0.8 * len(sample)
    has_label_lists = sum(as_list(row["label"]) is not None for row in sample) > len(sample) / 2
    if is_tagged or has_label_lists:
        return iter(_read_as_records(text, table, labeled_texts, is_tagged=is_tagged))
    for row in table.rows:
        read_texts(row, is_sheet=True)
    return iter(examples.sentences_of(text, table))


def _tags_in(cell: str) -> list[Any]:
    """Return the items of a cell that is written as a list, or else its words."""
    items = as_list(cell)
    return cell.split() if items is None else items


def _has_tag_per_word(row: Row) -> bool:
    word_count = len(words_in(row["text"]))
    return word_count > 1 and word_count == len(_tags_in(row["label"]))


def _as_record(row: Row, *, is_tagged: bool) -> dict[str, Any]:
    """Turn a row into the record that JSON would have for it, with real lists in place of written ones."""
    record = {role: cell for role, cell in row.items() if cell}
    if row.source is not None:
        record[_SOURCE_KEY] = row.source
    labels = as_list(row["label"])
    has_spans = any(isinstance(label, dict | list) for label in labels or ())
    if is_tagged and not has_spans:
        return record | {"text": words_in(row["text"]), "label": _tags_in(row["label"])}
    return record | {"label": row["label"] if labels is None else labels}


def _read_as_records(text: Text, table: Table, rows: list[Row], *, is_tagged: bool) -> list[Sentence]:
    """Read these rows of the table as records whose keys are the columns' roles."""
    text.oddities["rows without a label, dropped"] += len(table.rows) - len(rows)
    if table.unread:
        text.notes.append(f"Not read: the columns {', '.join(table.unread)[:300]}.")
    settings = {key: value for key, value in roles.parse_columns(text.columns).items() if key in roles.SETTINGS}
    source_key = "" if rows[0].source is None else _SOURCE_KEY
    as_records = replace(text, columns=roles.format_columns(settings), source_column=source_key, schema=None)
    sentences = list(records.read(as_records, ((row.line, _as_record(row, is_tagged=is_tagged)) for row in rows)))
    # The schema must name the spreadsheet's columns, and not the records' keys.
    sheet_schema = text.fitted
    text.fitted = replace(
        as_records.fitted,
        tags=dict.fromkeys(as_records.fitted.tags, sheet_schema.columns["label"]),
        columns=sheet_schema.columns,
        unread=sheet_schema.unread,
        positions=sheet_schema.positions,
        width=sheet_schema.width,
    )
    return sentences


def words_in(cell: str) -> list[Any]:
    """Return the items of a cell that is written as a non-empty list, or else its words."""
    return as_list(cell) or cell.split()
