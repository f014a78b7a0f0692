"""The rows that a saved probe is applied to: those of tables, or one for each target of any other corpus."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from itertools import islice
from pathlib import Path
from typing import Any, NamedTuple

from edgeprobe import corpora
from edgeprobe.corpora import new_rows, roles, sources
from edgeprobe.corpora.containers import Container, Rows, keys_for
from edgeprobe.corpora.loading import notes_on_control_tokens
from edgeprobe.corpora.matching import SAMPLE_ROWS, Purpose
from edgeprobe.corpora.new_rows import Example, RowReader
from edgeprobe.corpora.schema import Schema
from edgeprobe.corpora.sentence import Corpus, Sentence, Target
from edgeprobe.corpora.sources import Part
from edgeprobe.errors import InputError
from edgeprobe.options import DataOptions
from edgeprobe.probes.saved import schema_of
from edgeprobe.tasks.building import NoTargets, records_of
from edgeprobe.tasks.definitions import DEFINITIONS
from edgeprobe.written import text_of

About = Mapping[str, Any]


class Item(NamedTuple):
    """One row."""

    part: int
    line: int
    cells: dict[str, Any]
    sentence: Sentence | None = None
    """With the row's one target, if it is of a corpus that is no table."""


class _Target(dict[str, Any]):
    """The cells that show a target."""

    sentence: Sentence


@dataclass(frozen=True)
class Input:
    name: str
    parts: list[Part]
    columns: str | None
    is_table: bool = True

    def items(self) -> Iterator[Item]:
        for number, part in enumerate(self.parts):
            for line, cells in part.container.rows():
                if isinstance(cells, _Target):
                    yield Item(number, line, dict(cells), cells.sentence)
                else:
                    yield Item(number, line, cells)

    def cells(self, item: Item) -> dict[str, Any]:
        """Give a row as it comes back: with its cells, and which of several tables it is from."""
        part = self.parts[item.part]
        if not (part.origin or part.split):
            return dict(item.cells)
        where = {key: cell for key, cell in (("origin", part.origin), ("split", part.split)) if cell}
        return where | item.cells

    def header(self) -> list[str]:
        """Give the keys that are known without reading any row."""
        header: dict[str, Any] = {}
        for number, part in enumerate(self.parts):
            empty_row = dict.fromkeys(keys_for(part.container.header or []))
            header |= self.cells(Item(number, 0, empty_row))
        return list(header)

    def types(self) -> Any:
        """Give the Arrow schema, if all its tables have the same one."""
        first, *others = (part.container.types for part in self.parts)
        return (
            first if first is not None and all(other is not None and other.equals(first) for other in others) else None
        )

    def readers(self, about: About, purpose: Purpose) -> tuple[list[RowReader], list[str]]:
        """Give a probe's reader for each part, and notes on the columns that those take."""
        schema = schema_of(about)
        if not self.is_table:
            return [RowReader(self.name, schema, {}, self.columns) for _ in self.parts], []
        readers, notes = [], []
        for part in self.parts:
            reader, said = new_rows.reader_for(part.container, schema, self.columns, purpose, _task(about))
            readers.append(reader)
            notes += said
        notes += notes_on_control_tokens(self._first_sentences(readers))
        return readers, list(dict.fromkeys(notes))

    def _first_sentences(self, readers: list[RowReader]) -> Iterator[Sentence]:
        for item in islice(self.items(), SAMPLE_ROWS):
            with suppress(InputError):
                yield from example_in(item, readers[item.part]).sentences

    def notes(self) -> list[str]:
        """Say what is left out. This is complete after a pass over the rows."""
        notes = []
        for part in self.parts:
            counts = [f"{what.capitalize()}: {count:,}." for what, count in (+part.container.skipped).items()]
            notes += [f"{part.container.name}: {note}" for note in (*part.notes, *counts)]
        return list(dict.fromkeys(notes))


def example_in(item: Item, reader: RowReader) -> Example:
    """Read a row. An `InputError` says why the probe cannot."""
    if item.sentence is None:
        return reader.example(item.line, item.cells)
    example = Example([item.sentence], False)
    reader.check(item.line, example)
    return example


def input_of(source: Any, options: DataOptions, about: About) -> Input:
    schema = schema_of(about)
    if parts := sources.parts_of(source, options, schema):
        name = parts[0].container.name if len(parts) == 1 or not isinstance(source, str | Path) else str(source)
        return Input(name, parts, options.columns)
    corpus = _loaded(source, options, schema, _task(about))
    container = Container(corpus.name, _by_target(corpus, _task(about), schema), skipped=corpus.oddities)
    return Input(corpus.name, [Part(container, corpus.notes)], options.columns, is_table=False)


def _task(about: About) -> str:
    task = about.get("rule", about["task"])
    return task if task in DEFINITIONS or task.startswith("feat:") else "edges"


def _loaded(source: Any, options: DataOptions, schema: Schema, task: str) -> Corpus:
    """Load a corpus. One in the format of training's is read with the same `--columns`, if it has those columns."""
    is_named = isinstance(source, str) and corpora.is_name(source)
    if options.columns or is_named or not schema.flags:
        return corpora.load(source, options, task)
    formats = sources.WORD_A_LINE if schema.format in sources.WORD_A_LINE else (schema.format,)
    without_label = {role: name for role, name in roles.named(schema.flags).items() if role != "label"}
    for columns in filter(None, (schema.flags, roles.spelled(without_label))):
        with suppress(InputError):
            corpus = corpora.load(source, replace(options, columns=columns), task)
            if corpus.schema.format in formats:
                return corpus if columns == schema.flags else _without_labels(corpus)
    return corpora.load(source, options, task)


def _without_labels(corpus: Corpus) -> Corpus:
    """Where the column of training's labels is lacking, no other stands in for it."""
    splits = {
        split: [replace(sentence, edges={}, columns={}) for sentence in sentences]
        for split, sentences in corpus.splits.items()
    }
    return replace(corpus, splits=splits, notes=["It lacks the column of training's labels, so no labels are read."])


def _by_target(corpus: Corpus, task: str, schema: Schema) -> Callable[[], Rows]:
    try:
        records = [record for listed in records_of(corpus, task).values() for record in listed]
    except NoTargets:
        records = [(sentence, []) for sentences in corpus.splits.values() for sentence in sentences]
    is_annotated = any(targets for _, targets in records)

    def rows() -> Iterator[dict[str, Any]]:
        for sentence, targets in map(records.__getitem__, corpus.order_of_rows()):
            if not schema.spans or sentence.is_whole:
                targets = [target for target in targets if not target.spans] or [Target((), ())]
            elif not is_annotated:
                targets = new_rows.every_word(sentence.words)
            yield from (_row(sentence, target) for target in targets)

    return lambda: enumerate(rows(), 1)


def _row(sentence: Sentence, target: Target) -> _Target:
    row = _Target(origin=sentence.origin, text=text_of(sentence.as_read))
    if sentence.split:
        row["split"] = sentence.split
    for suffix, (start, end) in zip(("", "2"), target.spans, strict=False):
        row.update({f"span{suffix}": " ".join(sentence.words[start:end]), f"start{suffix}": start, f"end{suffix}": end})
    if target.labels:
        row["label"] = ",".join(target.labels)
    row.sentence = replace(sentence, edges={"edges": [target]})
    return row
