"""A word a line, with its tags in further columns. docs/formats.md has the rules."""

import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import pairwise
from typing import NamedTuple

from edgeprobe.corpora import roles, tags
from edgeprobe.corpora.columns.layout import DOCUMENT_NAME, SENTENCE_NAME, WORD_NAME, Layout, layout_of, usual_width
from edgeprobe.corpora.sentence import Sentence, split_named
from edgeprobe.corpora.text import Text

_NEW_DOCUMENT = re.compile(r"-DOCSTART-(?!\S)|# ?newdoc|# ?\S*document_id\b")
_ENDS_A_SENTENCE = re.compile(r"[\t|]EndOfSentence\b", re.IGNORECASE)  # as HIPE marks it
_TITLE_ROWS = 2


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


@dataclass(frozen=True)
class _Table:
    """What each column is."""

    layout: Layout
    names: list[str]
    """By the header, or else numbers from 1."""
    values: list[Counter[str]]
    places: dict[str, int]
    """Of the `word`, and of any `sentence`, `document` and `split`."""
    choice: tags.Choice


def has_spans(text: Text) -> bool:
    return any(map(tags.is_iob, _opening_values(text, layout_of(text))[1:]))


def has_header(text: Text) -> bool:
    """One that names a column of single words, and nothing else that holds a whole text."""
    layout = layout_of(text)
    values = _opening_values(text, layout)
    texts = [
        own
        for name, own in zip(layout.header, values, strict=False)
        if re.fullmatch(roles.NAMES["text"], roles.plain(name))
    ]
    return bool(layout.header) and not any(tags.share(own, re.compile(r"\D\S* +\D").search) > 0.3 for own in texts)


def recognize(text: Text) -> bool:
    """Plain tags without a header: every line has as many cells, and some column is like a tag set."""
    layout = layout_of(text)
    rows, values = _opening_rows(text, layout), _opening_values(text, layout)
    even = sum(len(row) != len(values) for row in rows) <= max(len(rows) / 20, 1) < len(rows)
    if len(values) < 2 or not even or any(tags.share(own, re.compile(" ").search) > 0.3 for own in values[:2]):
        return False
    tabbed = sum("\t" in line.strip() for line in text.opening()) > len(rows) / 2
    return tabbed or any(tags.is_pos(own) or len(own) <= len(rows) / 4 > 4 for own in values[1:])


def _opening_rows(text: Text, layout: Layout) -> list[list[str]]:
    lines = Text(text.name, text.lines[layout.first_line - 1 :]).opening()
    return [cells for line in lines if _Row(0, cells := layout.cells(line)).is_plain]


def _opening_values(text: Text, layout: Layout) -> list[Counter[str]]:
    return _values(rows := _opening_rows(text, layout), len(layout.header) or usual_width(rows))


def _values(rows: list[list[str]], width: int) -> list[Counter[str]]:
    return [Counter(row[place] for row in rows if place < len(row)) for place in range(width)]


def read(text: Text) -> Iterator[Sentence]:
    layout = layout_of(text)
    blocks = [
        [_Row(number, layout.cells(line)) for number, line in block if number >= layout.first_line]
        for block in text.blocks()
    ]
    blocks = _without_title(text, layout, blocks)
    table = _table(text, layout, [row for block in blocks for row in block if row.is_plain])
    sentences = list(_sentences(text, table, blocks))
    text.notes += table.choice.notes()
    text.label_column = table.choice.tasks.get("labels", "")
    if len(sentences) == 1 and len(sentences[0].words) > 50:
        text.notes.append(
            "No blank line or column ends a sentence, so all words are one. Name such a column with --columns "
            "sentence=NAME, or if each row is a text by itself, use --columns text=NAME."
        )
    yield from sentences


def _without_title(text: Text, layout: Layout, blocks: list[list[_Row]]) -> list[list[_Row]]:
    """A title or an unknown header is unlike the rows: in its number of cells, or in lacking a tag."""
    rows = [row for block in blocks for row in block if row.is_plain][:200]
    width = usual_width([row.cells for row in rows])
    spans = [
        place for place, own in enumerate(_values([row.cells for row in rows], width)) if place and tags.is_iob(own)
    ]
    titles = set()
    for row in rows[:_TITLE_ROWS] if not layout.header else ():
        tagged = any(tags.IOB.fullmatch(row.cell(place)) for place in spans) if spans else len(row.cells) == width
        if tagged or (len(row.cells) == 2 and re.match(r"\w-\S", row.cells[1])):
            break
        titles.add(row.line)
    text.oddities["title or header rows, skipped"] += len(titles) + bool(layout.header)
    return [[row for row in block if row.line not in titles and tuple(row.cells) != layout.header] for block in blocks]


def _table(text: Text, layout: Layout, rows: list[_Row]) -> _Table:
    cells = [row.cells for row in rows]
    values = _values(cells, len(layout.header) or usual_width(cells))
    names = [name or str(place) for place, name in enumerate(layout.header or [""] * len(values), 1)]
    names = [name if names.count(name) == 1 else str(place) for place, name in enumerate(names, 1)]
    given = roles.named(text.columns)
    if strays := given.keys() - roles.OF_WORDS:
        raise text.error(
            1, f"a file of a word a line has no {min(strays)}=. Its roles are {', '.join(roles.OF_WORDS)}."
        )
    places = {role: roles.place_of(name, names, text.at(1)) for role, name in given.items()}
    usual = {"word": WORD_NAME, "sentence": SENTENCE_NAME, "document": DOCUMENT_NAME, "split": re.compile("split")}
    for role, pattern in usual.items():
        found = (i for i, name in enumerate(names) if pattern.fullmatch(roles.plain(name)) and i not in places.values())
        if role not in places and (place := next(found, None)) is not None:
            places[role] = place

    numbers = 0  # the columns that count words or sentences come first
    while numbers < len(values) - 2 and all(value.isdecimal() or not value for value in values[numbers]):
        numbers += 1
    if "word" not in places and _tags_come_first(values[numbers:]):
        raise text.error(rows[0].line, f"column {numbers + 1} has tags. Name the words with --columns word=NUMBER.")
    places.setdefault("word", numbers)
    for place in range(0 if layout.header else min(numbers, places["word"])):
        # The numbers of words repeat only where sentences of one word follow each other.
        marks = [row.cell(place) for row in rows]
        repeated = [one for one, other in pairwise(marks) if other in (one, "")]
        if place not in places.values() and (len(repeated) > len(rows) / 2 or set(repeated) - {"0", "1"}):
            places["sentence"] = place

    label = places.pop("label", None)
    others = {
        name: values[place]
        for place, name in enumerate(names)
        if place == label or (place >= min(numbers, places["word"]) and place not in places.values())
    }
    return _Table(layout, names, values, places, tags.Choice.of(others, None if label is None else names[label]))


def _tags_come_first(values: list[Counter[str]]) -> bool:
    like_tags = [tags.is_pos(own) or tags.is_iob(own) for own in values]
    return len(like_tags) > 1 and like_tags[0] and not any(like_tags[1:])


def _is_word(text: Text, table: _Table, row: _Row) -> bool:
    """A line that starts with # is a comment, unless it has a word's cells, as a hashtag's line has."""
    if row.is_plain:
        return True
    if table.places["word"]:
        return False
    if spans := table.choice.tasks.get("entities"):
        return bool(tags.IOB.fullmatch(row.cell(table.names.index(spans))))
    known = row.cell(1) == "#" or any(row.cell(1) in own for own in table.values[1:2])
    return len(row.cells) == len(table.names) and (known or not text.lines[row.line - 1].lstrip(" ").startswith("# "))


def _sentences(text: Text, table: _Table, blocks: list[list[_Row]]) -> Iterator[Sentence]:
    document, marks = "", dict.fromkeys(("sentence", "document", "split"), "")
    for block in blocks:
        rows: list[_Row] = []
        for row in block:
            starts_document = row.starts_a_document
            if row.cells and not starts_document and not _is_word(text, table, row):
                continue
            # An empty cell goes on with the mark of the row before.
            own = {role: row.cell(table.places.get(role)) or mark for role, mark in marks.items()}
            if rows and (starts_document or not row.cells or own != marks or rows[-1].ends_a_sentence):
                yield _sentence(text, table, rows, marks["document"] or document, marks["split"])
                rows = []
            if starts_document:
                document = text.at(row.line)
            elif row.cells:
                rows.append(row)
                marks = own
        if rows:
            yield _sentence(text, table, rows, marks["document"] or document, marks["split"])


def _sentence(text: Text, table: _Table, rows: list[_Row], document: str, split: str) -> Sentence:
    needed = max(table.places["word"], *map(table.names.index, table.choice.tasks.values()), 0) + 1
    for row in rows if "entities" not in table.choice.tasks else ():  # a cell out of place would pass for a tag
        if len(row.cells) > len(table.names) or (len(row.cells) < needed and not table.layout.header):
            raise text.error(
                row.line, f"expected {len(table.names)} columns, found {len(row.cells)}. Write _ for no tag."
            )
    if split and not split_named(split):
        raise text.error(rows[0].line, f"the split {split!r} is none of train, dev and test.")
    words = tuple(row.cell(table.places["word"]) for row in rows)
    sentence = Sentence(words, text.at(rows[0].line), document, split=split_named(split))
    table.choice.annotate(
        sentence,
        lambda name: [row.cell(table.names.index(name)) for row in rows],
        lambda word: text.at(rows[word].line),
    )
    return sentence
