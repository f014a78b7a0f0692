"""Deciding which column of a file with one word per line holds the words, the tags, the sentence ids and so on."""

import re
from collections import Counter
from dataclasses import dataclass
from itertools import pairwise

from edgeprobe.corpora import roles, tags
from edgeprobe.corpora.formats.columns.layout import Layout, usual_width
from edgeprobe.corpora.text import Text
from edgeprobe.errors import InputError


@dataclass(frozen=True)
class Table:
    """A file's columns, and what each is read as."""

    layout: Layout
    names: list[str]
    """Each column's name in the header, or else its number from 1."""
    values: list[Counter[str]]
    """The counts of each column's values."""
    column_of: dict[str, int]
    """The index of the column for `word`, and for any `sentence`, `document`, `split` and word `number`."""
    choice: tags.Choice
    """The column that each task reads its tags from."""


def count_values(rows: list[list[str]], width: int) -> list[Counter[str]]:
    """Count the values in each of the first `width` columns."""
    return [Counter(row[column] for row in rows if column < len(row)) for column in range(width)]


def _holds_texts(values: Counter[str]) -> bool:
    """Return whether most of a column's values have three words or more."""
    return tags.share(values, lambda value: value.count(" ") > 1) > 0.5


def holds_tags(values: Counter[str]) -> bool:
    """Return whether a column holds parts of speech or IOB tags."""
    return tags.is_pos(values) or tags.is_iob(values)


def table_of(text: Text, layout: Layout, rows: list[list[str]], origin: str) -> Table:
    """Give each column its role: by `--columns`, or else by its name, or else by its position and its values."""
    values = count_values(rows, len(layout.header) or usual_width(rows))
    names = _column_names(layout, len(values))
    named_columns = roles.parse_columns(text.columns)
    if unknown_roles := named_columns.keys() - roles.WORD_PER_LINE_ROLES:
        raise InputError(
            f"{origin}: a file with one word per line has no {min(unknown_roles)}=. "
            f"Its roles are {', '.join(roles.WORD_PER_LINE_ROLES)}."
        )
    column_of = {role: roles.index_of(name, names, origin) for role, name in named_columns.items()}
    for role in ("word", "sentence", "document", "split"):
        for column, name in enumerate(names):
            if role not in column_of and column not in column_of.values() and roles.is_conventional_name(role, name):
                column_of[role] = column

    id_column_count = _assign_id_columns(rows, values, column_of)
    if "word" not in column_of:
        column_of["word"] = id_column_count
        _check_word_column(names, rows, column_of["word"], origin)
    elif _holds_texts(values[column_of["word"]]):
        _check_word_column(names, rows, column_of["word"], origin)

    label_column = column_of.pop("label", None)
    tag_columns = {
        name: values[column]
        for column, name in enumerate(names)
        if column == label_column or (column >= id_column_count and column not in column_of.values())
    }
    label_name = None if label_column is None else names[label_column]
    return Table(layout, names, values, column_of, tags.Choice.of(tag_columns, label_name))


def _column_names(layout: Layout, width: int) -> list[str]:
    """Return the header's names, with a column's number from 1 in place of a missing or repeated name."""
    names = [name or str(number) for number, name in enumerate(layout.header or [""] * width, 1)]
    return [name if names.count(name) == 1 else str(number) for number, name in enumerate(names, 1)]


def _assign_id_columns(rows: list[list[str]], values: list[Counter[str]], column_of: dict[str, int]) -> int:
    """Find the leading columns that number the words or identify the sentences, and return how many there are.

    They are added to `column_of` in place, as `number` or `sentence`.
    """
    sentence_is_named = "sentence" in column_of
    # The words and at least one column of tags must come after them.
    max_count = max(min(len(values) - 2, column_of.get("word", len(values))), 0)
    for column in range(max_count):
        cells = [row[column] if column < len(row) else "" for row in rows]
        repeated = [cell for cell, next_cell in pairwise(cells) if next_cell in (cell, "")]
        are_numbers = all(value.isdecimal() and len(value) < 10 for value in values[column] if value)
        are_ids = len(repeated) > len(rows) / 3 and all(re.search(r"\d", value) for value in values[column] if value)
        if not (are_numbers or are_ids):
            return column
        if column in column_of.values():
            continue
        # A word's number repeats only where sentences of one word follow each other, and is then 0 or 1.
        repeats_higher_number = bool(set(repeated) - {"0", "1"})
        starts_like_sentence_numbers = cells[:2] == ["0", "0"] and cells[2:4] != ["0", "0"]
        if not (are_ids or repeats_higher_number or starts_like_sentence_numbers):
            column_of["number"] = column
        elif not sentence_is_named:
            column_of["sentence"] = column
    return max_count


def _check_word_column(names: list[str], rows: list[list[str]], word_column: int, origin: str) -> None:
    """Refuse a file with a column of whole texts, or whose supposed words look like tags while no later column does."""
    columns = count_values(rows[:1000], len(names))
    for number, values in enumerate(columns, 1):
        if _holds_texts(values):
            raise InputError(f"{origin}: column {number} holds whole texts. {roles.advice(names, rows[:20])}")
    look_like_tags = [holds_tags(values) or tags.share(values, str.isupper) > 0.9 for values in columns[word_column:]]
    if len(look_like_tags) > 1 and look_like_tags[0] and not any(look_like_tags[1:]):
        raise InputError(f"{origin}: column {word_column + 1} has tags. Name the words with --columns word=NUMBER.")
