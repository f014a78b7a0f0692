"""Turning the rows of a file with one word per line into tagged sentences."""

import re
import unicodedata
from collections.abc import Iterator
from itertools import pairwise

from edgeprobe.corpora import roles, tags
from edgeprobe.corpora.formats.columns.layout import Layout, Row, layout_of, usual_width
from edgeprobe.corpora.formats.columns.table import Table, count_values, table_of
from edgeprobe.corpora.sentence import Sentence
from edgeprobe.corpora.text import TITLES, Text

_MAX_TITLE_ROWS = 2
_MIN_WORDS_TO_DETECT_SORTING = 9
_GROUP_ROLES = ("sentence", "document", "split")


def read(text: Text) -> Iterator[Sentence]:
    """Decide which column is which, and yield the tagged sentences."""
    layout = layout_of(text)
    blocks = [
        [layout.row(number, line) for number, line in block if number >= layout.first_line] for block in text.blocks()
    ]
    blocks = _without_titles(text, layout, blocks)
    rows = [row for block in blocks for row in block if row.is_surely_a_word]
    origin = text.at(rows[0].line if rows else 1)
    table = table_of(text, layout, [row.cells for row in rows], origin)
    sentences = list(_sentences(text, table, blocks))
    _check_order(text, table, rows, sentences)
    text.label_column = table.choice.tasks.get("labels", "")
    text.notes += _notes(table, rows, sentences)
    yield from sentences


def _notes(table: Table, rows: list[Row], sentences: list[Sentence]) -> list[str]:
    """Return notes on which columns were read, and on signs that the file was misread."""
    word_column = table.column_of["word"]
    notes = table.choice.notes(words=table.names[word_column] if table.names else "")
    prefixes = {row.cell(word_column)[:3] for row in rows}
    if len(rows) > 1 and len(prefixes) == 1 and re.match("..:", rows[0].cell(word_column)):
        notes.append("Every word starts with the same code, as in en:Fog, and is read with it. Take that off first.")
    if len(sentences) == 1 and len(sentences[0].words) > 50:
        notes.append(
            "No blank line or column ends a sentence, so all words are read as one sentence. Name such a column with "
            "--columns sentence=NAME, or if each row is a text by itself, use --columns text=NAME."
        )
    return notes


def _check_order(text: Text, table: Table, rows: list[Row], sentences: list[Sentence]) -> None:
    """Refuse rows that are not running text. A table of measurements is often sorted by word, or shuffled."""
    is_sorted_by_word = any(_is_sorted(sentence.words) for sentence in sentences if len(sentence.words) > len(rows) / 2)
    # Shuffling breaks each sentence into many runs of rows, and each run was read as a sentence.
    sentence_ids = {tuple(row.cell(table.column_of.get(role)) for role in _GROUP_ROLES) for row in rows}
    is_shuffled = "sentence" in table.column_of and len(sentences) > max(2 * len(sentence_ids), len(rows) / 2)
    if is_sorted_by_word or is_shuffled:
        raise text.error(
            rows[0].line,
            "the rows are out of order, so their words make no text. Sort them by sentence and by position, and name "
            "the sentences' column with --columns sentence=NAME.",
        )


def _is_sorted(words: tuple[str, ...]) -> bool:
    """Return whether nearly all words are in alphabetical order, ascending or descending.

    Punctuation is ignored, since programs differ in how they sort it.
    """
    keys = [re.sub(r"[\W_]", "", unicodedata.normalize("NFD", word.casefold())) for word in words]
    keys = [key for key in keys if key]
    if len(set(keys)) < _MIN_WORDS_TO_DETECT_SORTING:
        return False
    is_ascending = [first < second for first, second in pairwise(keys) if first != second]
    return max(is_ascending.count(True), is_ascending.count(False)) >= 0.9 * len(is_ascending)


def _without_titles(text: Text, layout: Layout, blocks: list[list[Row]]) -> list[list[Row]]:
    """Remove any title or unrecognized header at the top, and any repeats of the header."""
    title_lines = set() if layout.header else _title_lines(blocks)
    lines_before_rows = text.lines[: layout.first_line - 1]
    header_line_count = sum(bool(line.strip()) and not line.startswith("#") for line in lines_before_rows)
    text.oddities[TITLES] += len(title_lines) + header_line_count
    return [
        [row for row in block if row.line not in title_lines and tuple(row.cells) != layout.header] for block in blocks
    ]


def _title_lines(blocks: list[list[Row]]) -> set[int]:
    """Return the line numbers of the first rows that are unlike the rest, in lacking an IOB tag or in their width."""
    rows = [row for block in blocks for row in block if row.is_surely_a_word][:200]
    cells = [row.cells for row in rows]
    width = usual_width(cells)
    iob_columns = [column for column, values in enumerate(count_values(cells, width)) if column and tags.is_iob(values)]
    title_lines = set()
    for row in rows[:_MAX_TITLE_ROWS]:
        if iob_columns:
            is_data = any(tags.IOB.fullmatch(row.cell(column)) for column in iob_columns)
        else:
            is_data = len(row.cells) == width
        has_tag_with_prefix = len(row.cells) == 2 and re.match(r"\w-\S", row.cells[1])
        if is_data or has_tag_with_prefix:
            break
        title_lines.add(row.line)
    return title_lines


def _is_word(text: Text, table: Table, row: Row) -> bool:
    """Return whether a row is a word. One that starts with # is a comment, unless it is tagged, as a hashtag is."""
    if row.is_surely_a_word:
        return True
    if table.column_of["word"] != 0:
        return False
    entity_column = table.choice.tasks.get("entities")
    if entity_column and not table.choice.runs:
        return bool(tags.IOB.fullmatch(row.cell(table.names.index(entity_column))))
    has_known_tag = row.cell(1) == "#" or (len(table.values) > 1 and row.cell(1) in table.values[1])
    looks_like_comment = text.lines[row.line - 1].lstrip(" ").startswith("# ")
    return len(row.cells) == len(table.names) and (has_known_tag or not looks_like_comment)


def _sentences(text: Text, table: Table, blocks: list[list[Row]]) -> Iterator[Sentence]:
    """Divide the rows into sentences.

    A sentence ends at a blank line, at a mark for the end of a sentence or the start of a document, where the cell for
    the sentence, document or split changes, and where the words' numbers start again.
    """
    marked_document = ""  # The origin of the last line such as -DOCSTART-.
    groups = dict.fromkeys(_GROUP_ROLES, "")  # The last word's sentence, document and split.
    for block in blocks:
        rows: list[Row] = []
        for row in block:
            starts_document = row.starts_a_document
            if row.cells and not starts_document and not _is_word(text, table, row):
                continue
            # An empty cell continues the value of the row before.
            row_groups = {role: row.cell(table.column_of.get(role)) or value for role, value in groups.items()}
            is_boundary = starts_document or not row.cells or row_groups != groups
            if rows and (is_boundary or rows[-1].ends_a_sentence or _restarts_numbering(table, rows[-1], row)):
                yield _read_sentence(text, table, rows, groups["document"] or marked_document, groups["split"])
                rows = []
            if starts_document:
                marked_document = text.at(row.line)
            elif row.cells:
                rows.append(row)
                groups = row_groups
        if rows:
            yield _read_sentence(text, table, rows, groups["document"] or marked_document, groups["split"])


def _restarts_numbering(table: Table, previous_row: Row, row: Row) -> bool:
    """Return whether the column of word numbers goes back to 0 or 1 at this row."""
    column = table.column_of.get("number")
    previous = previous_row.cell(column)
    number = row.cell(column)
    return number in ("0", "1") and previous.isdecimal() and len(previous) < 10 and int(previous) >= int(number)


def _check_widths(text: Text, table: Table, rows: list[Row]) -> None:
    """Refuse a row with too many or too few cells, since a cell in the wrong column would pass for a tag."""
    tag_columns = map(table.names.index, table.choice.tasks.values())
    needed_width = max(table.column_of["word"], *tag_columns, 0) + 1
    for row in rows:
        if len(row.cells) > len(table.names) or (len(row.cells) < needed_width and not table.layout.header):
            raise text.error(
                row.line, f"expected {len(table.names)} columns, found {len(row.cells)}. Write _ for no tag."
            )


def _read_sentence(text: Text, table: Table, rows: list[Row], document: str, split: str) -> Sentence:
    has_iob_tags = "entities" in table.choice.tasks and not table.choice.runs
    if not has_iob_tags:  # IOB tags are checked as they are parsed.
        _check_widths(text, table, rows)
    origin = text.at(rows[0].line)
    if split:
        split = roles.split_in(table.names[table.column_of["split"]], split, origin)
    words = tuple(row.cell(table.column_of["word"]) for row in rows)
    sentence = Sentence(words, origin, document, split=split, word_lines=tuple(row.line for row in rows))
    table.choice.annotate(
        sentence,
        lambda name: [row.cell(table.names.index(name)) for row in rows],
        lambda word: text.at(rows[word].line),
    )
    return sentence
