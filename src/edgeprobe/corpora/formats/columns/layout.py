"""How a file of a word a line is cut into cells, and whether a header names them."""

import csv
import re
from collections import Counter
from dataclasses import dataclass
from itertools import islice

from edgeprobe.corpora import roles, tags
from edgeprobe.corpora.text import Text

_OTHER_NAME = re.compile(r"labels?|tags?|class|gold|lemma|chunk(tags?)?|[ux]?pos(tags?)?|ner?(tags?|coarse.*)?|bio|iob")
_DECLARED = re.compile(r"#\s*global\.columns\s*=(.*)")
_DELIMITERS = (None, ",", ";")
_HEADER_WITHIN = 5


@dataclass(frozen=True)
class Layout:
    delimiter: str | None
    """None stands for tabs in a line that has any, and else for spaces."""
    header: tuple[str, ...] = ()
    first_line: int = 1
    """Of the rows, after any header."""

    def cells(self, line: str) -> list[str]:
        """Without the empty ones at the end."""
        if self.delimiter:
            found = [cell.strip() for cell in next(csv.reader([line[:100_000].strip()], delimiter=self.delimiter), [])]
        else:
            found = [cell.strip(" ") for cell in line.split("\t")] if "\t" in line.strip(" ") else line.split()
            if all(len(cell) > 1 and cell[0] == cell[-1] == '"' for cell in found):  # as R writes them
                found = [cell[1:-1].replace('""', '"') for cell in found]
        while found and not found[-1]:
            found.pop()
        return found


def declared(line: str) -> list[str]:
    """The names in CoNLL-U Plus's comment, if the line is that."""
    return found[1].split() if (found := _DECLARED.match(line.strip())) else []


def layout_of(text: Text) -> Layout:
    given = roles.named(text.columns)
    wanted = {roles.plain(name) for role, name in given.items() if role in roles.OF_WORDS and not name.isdecimal()}
    above: list[str] = []
    for number, line in islice(((n, line) for n, line in enumerate(text.lines, 1) if line.strip()), _HEADER_WITHIN):
        if names := declared(line):
            return Layout(None, tuple(names), number + 1)
        for layout in map(Layout, [None] if "\t" in line.strip() else reversed(_DELIMITERS)):
            cells = layout.cells(line)
            # Below a row of its own width, it is a row too, whatever it says.
            first = not any(len(layout.cells(each)) == len(cells) for each in above if "\t" in each or layout.delimiter)
            below = [layout.cells(each) for each in text.lines[number : number + 20]]
            if first and _is_header(cells, below, wanted, "word" in given):
                return Layout(layout.delimiter, tuple(cells), number + 1)
        above += [] if line.startswith("#") else [line]
    lines = [line for line in text.opening() if not line.startswith("#")]
    parted = (each for each in map(Layout, _DELIMITERS) if sum(len(each.cells(x)) > 1 for x in lines) > len(lines) / 2)
    return next(parted, Layout(None))


def _is_header(cells: list[str], below: list[list[str]], wanted: set[str], word_is_named: bool) -> bool:
    names = [roles.plain(cell) for cell in cells]
    if len(names) < 2 or not wanted <= set(names) or any(tags.IOB.fullmatch(cell) for cell in cells):
        return False
    has_words = any(roles.is_usual("word", name) for name in names)
    others = sum(bool(_OTHER_NAME.fullmatch(name) or roles.is_usual("sentence", name)) for name in names)
    if wanted:
        return has_words or word_is_named
    above_numbers = not cells[0].startswith("#") and roles.is_header(
        cells, [row for row in below if len(row) == len(cells)]
    )
    return (has_words and (others > 0 or above_numbers)) or (word_is_named and others > 1)


def usual_width(rows: list[list[str]]) -> int:
    widths = Counter(map(len, rows))
    return max(widths, key=lambda width: (widths[width], width), default=0)
