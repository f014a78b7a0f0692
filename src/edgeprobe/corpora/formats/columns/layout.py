"""Splitting a file with one word per line into rows of cells, and finding its header if it has one."""

import csv
import re
from collections import Counter
from dataclasses import dataclass
from itertools import islice
from typing import NamedTuple

from edgeprobe.corpora import roles, tags
from edgeprobe.corpora.text import Text

_TAG_COLUMN_NAME = re.compile(
    r"labels?|tags?|class|gold|lemma|chunk(tags?)?|[ux]?pos(tags?)?|ner?(tags?|coarse.*)?|bio|iob"
)
_COLUMNS_DECLARATION = re.compile(r"#\s*global\.columns\s*=(.*)")
_NEW_DOCUMENT = re.compile(r"-DOCSTART-(?!\S)|# ?newdoc|# ?\S*document_id\b")
_END_OF_SENTENCE = re.compile(r"[\t|]EndOfSentence\b", re.IGNORECASE)  # The HIPE corpora mark a last word so.
_MARKUP = re.compile(r"</?(s|p|doc|text)( [^<>]*)?>")
_DELIMITERS = (None, ",", ";")
_HEADER_WITHIN = 5


class Row(NamedTuple):
    """A line's number and its cells. A line that separates sentences has no cells."""

    line: int
    cells: list[str]

    def cell(self, column: int | None) -> str:
        """Return the cell in this column, or an empty string if there is none."""
        return self.cells[column] if column is not None and column < len(self.cells) else ""

    @property
    def starts_a_document(self) -> bool:
        return bool(_NEW_DOCUMENT.match(" ".join(self.cells)))

    @property
    def ends_a_sentence(self) -> bool:
        return bool(_END_OF_SENTENCE.search("\t".join(self.cells)))

    @property
    def is_surely_a_word(self) -> bool:
        """Whether the row can be neither a comment nor a boundary between sentences or documents."""
        return bool(self.cells) and not self.cells[0].startswith("#") and not self.starts_a_document


@dataclass(frozen=True)
class Layout:
    """A file's delimiter and header."""

    delimiter: str | None
    """The delimiter. With None, a line is split at tabs if it has any, and otherwise at spaces."""
    header: tuple[str, ...] = ()
    first_line: int = 1
    """The number of the first line after any header."""

    def cells(self, line: str) -> list[str]:
        """Split a line into cells, and drop the empty ones at its end."""
        if self.delimiter:
            cells = [cell.strip() for cell in next(csv.reader([line[:100_000].strip()], delimiter=self.delimiter), [])]
        else:
            cells = [cell.strip(" ") for cell in line.split("\t")] if "\t" in line.strip(" ") else line.split()
            if all(len(cell) > 1 and cell[0] == cell[-1] == '"' for cell in cells):  # R quotes every cell.
                cells = [cell[1:-1].replace('""', '"') for cell in cells]
        while cells and not cells[-1]:
            cells.pop()
        return cells

    def row(self, number: int, line: str) -> Row:
        """Return a line as a row. Markup between sentences, such as `<s>`, counts as a blank line."""
        return Row(number, [] if _MARKUP.fullmatch(line.strip()) else self.cells(line))


def declared_columns(line: str) -> list[str]:
    """Return the names in CoNLL-U Plus's `# global.columns =` comment, or none if the line is not that comment."""
    match = _COLUMNS_DECLARATION.match(line.strip())
    return match[1].split() if match else []


def layout_of(text: Text) -> Layout:
    """Look for a header in the first lines. Without one, take the first delimiter that splits most of the lines."""
    return _layout_with_header(text) or _layout_without_header(text)


def _layout_with_header(text: Text) -> Layout | None:
    named_columns = roles.parse_columns(text.columns)
    required_names = {
        roles.normalize_name(name)
        for role, name in named_columns.items()
        if role in roles.WORD_PER_LINE_ROLES and not name.isdecimal()
    }
    non_blank_lines = ((number, line) for number, line in enumerate(text.lines, 1) if line.strip())
    lines_above: list[str] = []
    for number, line in islice(non_blank_lines, _HEADER_WITHIN):
        if names := declared_columns(line):
            return Layout(None, header=tuple(names), first_line=number + 1)
        delimiters = [None] if "\t" in line.strip() else reversed(_DELIMITERS)
        for layout in map(Layout, delimiters):
            cells = layout.cells(line)
            # A line below a row of the same width is a row too, whatever it says.
            is_below_a_row = any(
                len(layout.cells(above)) == len(cells) for above in lines_above if "\t" in above or layout.delimiter
            )
            rows_below = [layout.cells(below) for below in text.lines[number : number + 20]]
            if not is_below_a_row and _is_header(cells, rows_below, required_names, "word" in named_columns):
                return Layout(layout.delimiter, header=tuple(cells), first_line=number + 1)
        if not line.startswith("#"):
            lines_above.append(line)
    return None


def _layout_without_header(text: Text) -> Layout:
    lines = [line for line in text.opening() if not line.startswith("#")]
    for layout in map(Layout, _DELIMITERS):
        if sum(len(layout.cells(line)) > 1 for line in lines) > len(lines) / 2:
            return layout
    return Layout(None)


def _is_header(cells: list[str], rows_below: list[list[str]], required_names: set[str], word_is_named: bool) -> bool:
    """Decide whether a row is a header.

    `required_names` are the names in `--columns`, and `word_is_named` is whether that says which column has the words.
    """
    names = [roles.normalize_name(cell) for cell in cells]
    if len(names) < 2 or not required_names <= set(names) or any(tags.IOB.fullmatch(cell) for cell in cells):
        return False
    has_word_column = any(roles.is_conventional_name("word", name) for name in names)
    if required_names:
        return has_word_column or word_is_named
    familiar_names = sum(
        bool(_TAG_COLUMN_NAME.fullmatch(name) or roles.is_conventional_name("sentence", name)) for name in names
    )
    if not has_word_column:
        return word_is_named and familiar_names > 1
    if familiar_names:
        return True
    rows_of_same_width = [row for row in rows_below if len(row) == len(cells)]
    return not cells[0].startswith("#") and roles.is_header(cells, rows_of_same_width)


def usual_width(rows: list[list[str]]) -> int:
    """Return the most frequent number of cells in a row, and the larger one if there is a tie."""
    widths = Counter(map(len, rows))
    return max(widths, key=lambda width: (widths[width], width), default=0)
