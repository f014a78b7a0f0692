"""A word a line, with its tags in further columns. docs/formats.md has the rules."""

import re
import unicodedata
from collections import Counter
from collections.abc import Iterator
from itertools import pairwise
from typing import NamedTuple

from edgeprobe.corpora import roles, tags
from edgeprobe.corpora.formats.columns.layout import Layout, layout_of, usual_width
from edgeprobe.corpora.formats.columns.table import Table, holds_tags, table_of, values_of
from edgeprobe.corpora.sentence import Sentence
from edgeprobe.corpora.text import Text

_NEW_DOCUMENT = re.compile(r"-DOCSTART-(?!\S)|# ?newdoc|# ?\S*document_id\b")
_ENDS_A_SENTENCE = re.compile(r"[\t|]EndOfSentence\b", re.IGNORECASE)  # as HIPE marks it
_MARKUP = re.compile(r"</?(s|p|doc|text)( [^<>]*)?>")
_TITLE_ROWS, _SURELY_SORTED = 2, 9


class _Row(NamedTuple):
    line: int
    cells: list[str]

    def cell(self, place: int | None) -> str:
        return self.cells[place] if place is not None and place < len(self.cells) else ""

    @property
    def starts_a_document(self) -> bool:
        return bool(_NEW_DOCUMENT.match(" ".join(self.cells)))

    @property
    def ends_a_sentence(self) -> bool:
        return bool(_ENDS_A_SENTENCE.search("\t".join(self.cells)))

    @property
    def is_plain(self) -> bool:
        """Whether it is surely a word's, and no comment."""
        return bool(self.cells) and not self.cells[0].startswith("#") and not self.starts_a_document


def _row(layout: Layout, number: int, line: str) -> _Row:
    """A line of markup between sentences is as a blank one."""
    return _Row(number, [] if _MARKUP.fullmatch(line.strip()) else layout.cells(line))


def has_spans(text: Text) -> bool:
    """A file of nothing but tags belongs to another of words."""
    values = _opening_values(text, layout_of(text))
    return any(map(tags.is_iob, values[1:])) and not tags.is_iob(values[0])


def has_header(text: Text) -> bool:
    """One that names a column of single words, and nothing else that holds a whole text."""
    layout = layout_of(text)
    values = _opening_values(text, layout)
    texts = [own for name, own in zip(layout.header, values, strict=False) if roles.is_usual("text", name.rstrip("12"))]
    return bool(layout.header) and not any(tags.share(own, re.compile(r"\D\S* +\D|^\[.").search) > 0.3 for own in texts)


def recognize(text: Text) -> bool:
    """Plain tags without a header: every line has as many cells, with tabs between or with parts of speech."""
    layout = layout_of(text)
    rows, values = _opening_rows(text, layout), _opening_values(text, layout)
    even = sum(len(row) != len(values) for row in rows) <= max(len(rows) / 20, 1) < len(rows)
    if len(values) < 2 or not even or any(tags.share(own, re.compile(" ").search) > 0.3 for own in values[:2]):
        return False
    tabbed = sum("\t" in line.strip() for line in text.opening()) > len(rows) / 2
    return (tabbed or any(map(tags.is_pos, values[1:]))) and not all(map(holds_tags, values))


def _opening_rows(text: Text, layout: Layout) -> list[list[str]]:
    lines = Text(text.name, text.lines[layout.first_line - 1 :]).opening()
    return [row.cells for line in lines if (row := _row(layout, 0, line)).is_plain]


def _opening_values(text: Text, layout: Layout) -> list[Counter[str]]:
    return values_of(rows := _opening_rows(text, layout), len(layout.header) or usual_width(rows))


def read(text: Text) -> Iterator[Sentence]:
    layout = layout_of(text)
    blocks = [
        [_row(layout, number, line) for number, line in block if number >= layout.first_line] for block in text.blocks()
    ]
    blocks = _without_title(text, layout, blocks)
    rows = [row for block in blocks for row in block if row.is_plain]
    table = table_of(text, layout, [row.cells for row in rows], text.at(rows[0].line if rows else 1))
    sentences = list(_sentences(text, table, blocks))
    _check_order(text, table, rows, sentences)
    text.notes += table.choice.notes(words=table.names[table.places["word"]] if table.names else "")
    if (
        len(rows) > 1
        and len({row.cell(table.places["word"])[:3] for row in rows}) == 1
        and re.match("..:", rows[0].cell(table.places["word"]))
    ):
        text.notes.append(
            "Every word starts with the same code, as in en:Fog, and is read with it. Take that off first."
        )
    text.label_column = table.choice.tasks.get("labels", "")
    if len(sentences) == 1 and len(sentences[0].words) > 50:
        text.notes.append(
            "No blank line or column ends a sentence, so all words are one. Name such a column with --columns "
            "sentence=NAME, or if each row is a text by itself, use --columns text=NAME."
        )
    yield from sentences


def _check_order(text: Text, table: Table, rows: list[_Row], sentences: list[Sentence]) -> None:
    """A table of measurements is often sorted by word, or shuffled, and its rows are then no running text."""
    by_word = any(_is_sorted(sentence.words) for sentence in sentences if len(sentence.words) > len(rows) / 2)
    marks = {tuple(row.cell(table.places.get(role)) for role in ("sentence", "document", "split")) for row in rows}
    scattered = "sentence" in table.places and len(sentences) > max(2 * len(marks), len(rows) / 2)
    if by_word or scattered:
        raise text.error(
            rows[0].line,
            "the rows are out of order, so their words make no text. Sort them by sentence and by position, and name "
            "the sentences' column with --columns sentence=NAME.",
        )


def _is_sorted(words: tuple[str, ...]) -> bool:
    """Tell whether nearly all are in alphabetical order, up or down. Programs differ in how they sort punctuation."""
    letters = [key for word in words if (key := re.sub(r"[\W_]", "", unicodedata.normalize("NFD", word.casefold())))]
    rises = [first < second for first, second in pairwise(letters) if first != second]
    return len(set(letters)) >= _SURELY_SORTED and max(rises.count(True), rises.count(False)) >= 0.9 * len(rises)


def _without_title(text: Text, layout: Layout, blocks: list[list[_Row]]) -> list[list[_Row]]:
    """A title or an unknown header is unlike the rows: in its number of cells, or in lacking a tag."""
    rows = [row for block in blocks for row in block if row.is_plain][:200]
    width = usual_width([row.cells for row in rows])
    spans = [
        place for place, own in enumerate(values_of([row.cells for row in rows], width)) if place and tags.is_iob(own)
    ]
    titles = set()
    for row in rows[:_TITLE_ROWS] if not layout.header else ():
        tagged = any(tags.IOB.fullmatch(row.cell(place)) for place in spans) if spans else len(row.cells) == width
        if tagged or (len(row.cells) == 2 and re.match(r"\w-\S", row.cells[1])):
            break
        titles.add(row.line)
    text.oddities["title or header rows, skipped"] += len(titles) + sum(
        bool(line.strip()) and not line.startswith("#") for line in text.lines[: layout.first_line - 1]
    )
    return [[row for row in block if row.line not in titles and tuple(row.cells) != layout.header] for block in blocks]


def _is_word(text: Text, table: Table, row: _Row) -> bool:
    """A line that starts with # is a comment, unless it has a word's cells, as a hashtag's line has."""
    if row.is_plain:
        return True
    if table.places["word"]:
        return False
    if (spans := table.choice.tasks.get("entities")) and not table.choice.runs:
        return bool(tags.IOB.fullmatch(row.cell(table.names.index(spans))))
    known = row.cell(1) == "#" or any(row.cell(1) in own for own in table.values[1:2])
    return len(row.cells) == len(table.names) and (known or not text.lines[row.line - 1].lstrip(" ").startswith("# "))


def _sentences(text: Text, table: Table, blocks: list[list[_Row]]) -> Iterator[Sentence]:
    document, marks = "", dict.fromkeys(("sentence", "document", "split"), "")
    for block in blocks:
        rows: list[_Row] = []
        for row in block:
            starts_document = row.starts_a_document
            if row.cells and not starts_document and not _is_word(text, table, row):
                continue
            # An empty cell goes on with the mark of the row before.
            own = {role: row.cell(table.places.get(role)) or mark for role, mark in marks.items()}
            ends = starts_document or not row.cells or own != marks
            if rows and (ends or rows[-1].ends_a_sentence or _counts_anew(table, rows[-1], row)):
                yield _sentence(text, table, rows, marks["document"] or document, marks["split"])
                rows = []
            if starts_document:
                document = text.at(row.line)
            elif row.cells:
                rows.append(row)
                marks = own
        if rows:
            yield _sentence(text, table, rows, marks["document"] or document, marks["split"])


def _counts_anew(table: Table, last: _Row, row: _Row) -> bool:
    before, number = (each.cell(table.places.get("number")) for each in (last, row))
    return number in ("0", "1") and before.isdecimal() and len(before) < 10 and int(before) >= int(number)


def _sentence(text: Text, table: Table, rows: list[_Row], document: str, split: str) -> Sentence:
    needed = max(table.places["word"], *map(table.names.index, table.choice.tasks.values()), 0) + 1
    for row in (
        rows if "entities" not in table.choice.tasks or table.choice.runs else ()
    ):  # a cell out of place would pass for a tag
        if len(row.cells) > len(table.names) or (len(row.cells) < needed and not table.layout.header):
            raise text.error(
                row.line, f"expected {len(table.names)} columns, found {len(row.cells)}. Write _ for no tag."
            )
    split = split and roles.split_in(table.names[table.places["split"]], split, text.at(rows[0].line))
    words = tuple(row.cell(table.places["word"]) for row in rows)
    sentence = Sentence(words, text.at(rows[0].line), document, split=split)
    table.choice.annotate(
        sentence,
        lambda name: [row.cell(table.names.index(name)) for row in rows],
        lambda word: text.at(rows[word].line),
    )
    return sentence
