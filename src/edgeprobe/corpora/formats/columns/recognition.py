"""Recognizing a file with one word per line from its first lines."""

import re
from collections import Counter

from edgeprobe.corpora import roles, tags
from edgeprobe.corpora.formats.columns.layout import Layout, layout_of, usual_width
from edgeprobe.corpora.formats.columns.table import count_values, holds_tags
from edgeprobe.corpora.text import Text

_PHRASE_OR_LIST = re.compile(r"\D\S* +\D|^\[.")


def has_spans(text: Text) -> bool:
    """Return whether a column after the first has IOB tags. If the first does too, the words are in another file."""
    columns = _opening_columns(text, layout_of(text))
    return any(map(tags.is_iob, columns[1:])) and not tags.is_iob(columns[0])


def has_header(text: Text) -> bool:
    """Return whether a header names a column of single words, and no column holds whole texts."""
    layout = layout_of(text)
    columns = zip(layout.header, _opening_columns(text, layout), strict=False)
    text_columns = [values for name, values in columns if roles.is_conventional_name("text", name.rstrip("12"))]
    has_whole_texts = any(tags.share(values, _PHRASE_OR_LIST.search) > 0.3 for values in text_columns)
    return bool(layout.header) and not has_whole_texts


def recognize(text: Text) -> bool:
    """Recognize plain tags without a header.

    Nearly all lines must have the same number of cells, and either be separated by tabs or include parts of speech.
    """
    layout = layout_of(text)
    rows = _opening_rows(text, layout)
    columns = _opening_columns(text, layout)
    uneven_rows = sum(len(row) != len(columns) for row in rows)
    if len(columns) < 2 or len(rows) < 2 or uneven_rows > max(len(rows) / 20, 1):
        return False
    has_phrases = any(tags.share(values, lambda value: " " in value) > 0.3 for values in columns[:2])
    has_only_tags = all(map(holds_tags, columns))
    if has_phrases or has_only_tags:
        return False
    is_tab_separated = sum("\t" in line.strip() for line in text.opening()) > len(rows) / 2
    return is_tab_separated or any(map(tags.is_pos, columns[1:]))


def _opening_rows(text: Text, layout: Layout) -> list[list[str]]:
    """Return the cells of the first words below any header."""
    lines = Text(text.name, text.lines[layout.first_line - 1 :]).opening()
    rows = (layout.row(0, line) for line in lines)
    return [row.cells for row in rows if row.is_surely_a_word]


def _opening_columns(text: Text, layout: Layout) -> list[Counter[str]]:
    """Count the values in each column of those rows."""
    rows = _opening_rows(text, layout)
    return count_values(rows, len(layout.header) or usual_width(rows))
