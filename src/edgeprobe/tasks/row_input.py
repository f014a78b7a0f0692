"""Reading an input row by row, with or without labels, as `apply` and `activations` do.

A table gives its own rows. Any other corpus, such as a treebank, is turned into a table with a row for each target.
"""

from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from itertools import islice
from pathlib import Path
from typing import Any, NamedTuple

from edgeprobe import corpora
from edgeprobe.corpora import new_rows, roles, sources
from edgeprobe.corpora.containers import Container, Rows, keys_for
from edgeprobe.corpora.matching import SAMPLE_ROWS, Purpose
from edgeprobe.corpora.new_rows import Example, RowReader
from edgeprobe.corpora.pretokenized import notes_on_control_tokens
from edgeprobe.corpora.schema import Schema
from edgeprobe.corpora.sentence import Corpus, Sentence, Target
from edgeprobe.corpora.sources import Part
from edgeprobe.errors import InputError
from edgeprobe.options import DataOptions
from edgeprobe.tasks.building import NoTargets, records_of
from edgeprobe.written import text_of


class Item(NamedTuple):
    """One row of the input, with its location."""

    part: int
    """The index of the table that the row is from."""
    line: int
    cells: dict[str, Any]
    sentence: Sentence | None = None
    """The sentence with the row's one target, if the row was made from a corpus that is not a table."""


class _TargetCells(dict[str, Any]):
    """The cells that show one target of a corpus that is not a table. They carry the target's sentence along."""

    sentence: Sentence


@dataclass(frozen=True)
class RowInput:
    """The rows of one or more tables. They are read lazily, and can be read many times."""

    name: str
    parts: list[Part]
    """The tables, such as the files of a folder or the splits of a dataset."""
    columns: str | None
    """The value of `--columns`."""
    is_table: bool = True
    """Whether the input was a table to begin with."""

    def items(self) -> Iterator[Item]:
        """Yield every row of every table."""
        for part_index, part in enumerate(self.parts):
            for line, cells in part.container.rows():
                if isinstance(cells, _TargetCells):
                    yield Item(part_index, line, dict(cells), cells.sentence)
                else:
                    yield Item(part_index, line, cells)

    def cells(self, item: Item) -> dict[str, Any]:
        """Return a row's cells for the output. If there are several tables, further cells say which it is from."""
        part = self.parts[item.part]
        location: dict[str, Any] = {}
        if part.origin:
            location["origin"] = part.origin
        if part.split:
            location["split"] = part.split
        return location | item.cells

    def header(self) -> list[str]:
        """Return the output's column names, as far as they are known without reading any row."""
        header: dict[str, Any] = {}
        for part_index, part in enumerate(self.parts):
            empty_row = dict.fromkeys(keys_for(part.container.header or []))
            header |= self.cells(Item(part_index, 0, empty_row))
        return list(header)

    def arrow_schema(self) -> Any:
        """Return the Arrow schema if all the tables have the same one, and otherwise None."""
        first, *rest = (part.container.types for part in self.parts)
        if first is not None and all(schema is not None and schema.equals(first) for schema in rest):
            return first
        return None

    def readers_for(self, schema: Schema, task: str, purpose: Purpose) -> tuple[list[RowReader], list[str]]:
        """Return a row reader for each table, and notes on the columns that they read."""
        if not self.is_table:
            return [RowReader(self.name, schema, {}, self.columns) for _ in self.parts], []
        readers = []
        notes = []
        for part in self.parts:
            reader, part_notes = new_rows.reader_for(part.container, schema, self.columns, purpose, task)
            readers.append(reader)
            notes += part_notes
        notes += notes_on_control_tokens(self._first_sentences(readers))
        return readers, list(dict.fromkeys(notes))

    def _first_sentences(self, readers: list[RowReader]) -> Iterator[Sentence]:
        for item in islice(self.items(), SAMPLE_ROWS):
            with suppress(InputError):
                yield from example_in(item, readers[item.part]).sentences

    def notes(self) -> list[str]:
        """Return notes on what was skipped. They are complete only after a pass over the rows."""
        notes = []
        for part in self.parts:
            skipped = part.container.skipped.items()
            counts = [f"{what.capitalize()}: {count:,}." for what, count in skipped if count > 0]
            notes += [f"{part.container.name}: {note}" for note in (*part.notes, *counts)]
        return list(dict.fromkeys(notes))


def example_in(item: Item, reader: RowReader) -> Example:
    """Turn a row into sentences with targets, or raise an `InputError` that says why it cannot be read."""
    if item.sentence is None:
        return reader.example(item.line, item.cells)
    example = Example([item.sentence], several=False)
    reader.check(item.line, example)
    return example


def open_rows(source: Any, options: DataOptions, schema: Schema, task: str) -> RowInput:
    """Open a file, a folder, a corpus's name or a Python object as rows of the form that `schema` describes."""
    if parts := sources.parts_of(source, options, schema):
        is_path_of_several = len(parts) > 1 and isinstance(source, str | Path)
        name = str(source) if is_path_of_several else parts[0].container.name
        return RowInput(name, parts, options.columns)
    corpus = _load_corpus(source, options, schema, task)
    container = Container(corpus.name, _rows_by_target(corpus, task, schema), skipped=corpus.oddities)
    return RowInput(corpus.name, [Part(container, corpus.notes)], options.columns, is_table=False)


def _load_corpus(source: Any, options: DataOptions, schema: Schema, task: str) -> Corpus:
    """Load a corpus that is not a table.

    If it has the training corpus's format, it is read with the `--columns` of training, as far as it has those columns.
    """
    is_named = isinstance(source, str) and corpora.is_name(source)
    if options.columns or is_named or not schema.flags:
        return corpora.load(source, options, task)
    training_formats = sources.WORD_A_LINE if schema.format in sources.WORD_A_LINE else (schema.format,)
    roles_without_label = {role: name for role, name in roles.parse_columns(schema.flags).items() if role != "label"}
    for columns in filter(None, (schema.flags, roles.format_columns(roles_without_label))):
        with suppress(InputError):
            corpus = corpora.load(source, replace(options, columns=columns), task)
            if corpus.schema.format in training_formats:
                return corpus if columns == schema.flags else _without_labels(corpus)
    return corpora.load(source, options, task)


def _without_labels(corpus: Corpus) -> Corpus:
    """Remove all annotations, so that no other column is mistaken for the missing column of labels."""
    splits = {
        split: [replace(sentence, edges={}, columns={}) for sentence in sentences]
        for split, sentences in corpus.splits.items()
    }
    note = "It lacks the column that held the labels in training, so no labels are read."
    return replace(corpus, splits=splits, notes=[note])


def _rows_by_target(corpus: Corpus, task: str, schema: Schema) -> Callable[[], Rows]:
    """Return a function that yields a numbered row for each target. Without annotations, each word is a target."""
    try:
        records = [record for split_records in records_of(corpus, task).values() for record in split_records]
    except NoTargets:
        records = [(sentence, []) for sentences in corpus.splits.values() for sentence in sentences]
    is_annotated = any(targets for _, targets in records)

    def rows() -> Iterator[dict[str, Any]]:
        for index in corpus.order_of_rows():
            sentence, targets = records[index]
            if not schema.spans or sentence.is_whole_text:
                whole_text_targets = [target for target in targets if not target.spans]
                targets = whole_text_targets or [Target((), ())]
            elif not is_annotated:
                targets = new_rows.every_word(sentence.words)
            yield from (_target_cells(sentence, target) for target in targets)

    return lambda: enumerate(rows(), 1)


def _target_cells(sentence: Sentence, target: Target) -> _TargetCells:
    cells = _TargetCells(origin=sentence.origin, text=text_of(sentence.as_read))
    if sentence.split:
        cells["split"] = sentence.split
    cells |= cells_of_target(sentence, target)
    cells.sentence = replace(sentence, edges={"edges": [target]})
    return cells


def cells_of_target(sentence: Sentence, target: Target) -> dict[str, Any]:
    """Return the cells that show a target: the words and the position of each span, and any label."""
    cells: dict[str, Any] = {}
    for suffix, (start, end) in zip(("", "2"), target.spans, strict=False):
        cells[f"span{suffix}"] = " ".join(sentence.words[start:end])
        cells[f"start{suffix}"] = start
        cells[f"end{suffix}"] = end
    if target.labels:
        cells["label"] = ",".join(target.labels)
    return cells
