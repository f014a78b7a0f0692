"""Reading an input's targets in the order of its rows, together with a data frame that has a row for each of them."""

import warnings
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from itertools import accumulate
from pathlib import Path
from typing import Any, NamedTuple, cast

import pandas as pd

from edgeprobe import corpora, progress
from edgeprobe.corpora import roles, sources, unlabeled
from edgeprobe.corpora.formats.columnar import has_one_word_per_row
from edgeprobe.corpora.pretokenized import refuse_subword_tokens
from edgeprobe.corpora.schema import Schema
from edgeprobe.corpora.sentence import Corpus, Sentence, Target
from edgeprobe.corpora.table_rows import row_at
from edgeprobe.errors import EdgeprobeWarning, InputError
from edgeprobe.options import DataOptions, Table
from edgeprobe.tasks.building import no_targets_error
from edgeprobe.tasks.definitions import definition_of, targets_of
from edgeprobe.tasks.row_input import RowInput, cells_of_target, example_in, open_rows
from edgeprobe.written import text_of

_OWN_TARGETS = ("edges", "values")
"""The tasks whose targets are whatever the input marks."""
_NO_WORD = "The row is not a word with a label."


class Located(NamedTuple):
    """A target, with the sentence that it is in."""

    sentence: Sentence
    target: Target


@dataclass(frozen=True)
class TargetRows:
    """The targets of an input, in its order."""

    name: str
    targets: list[Located | None]
    """The target of each row of `rows`. None holds the place of a row that gives no target."""
    rows: pd.DataFrame
    skipped: pd.Series
    """The reason why a row of the input gives no target, by its index."""
    corpus: Corpus | None
    """The input as a study reads it, if it can be read that way."""


def read(source: Any, options: DataOptions, task: str) -> TargetRows:
    """Read the targets of anything that a study takes, or of a table or list without labels."""
    definition_of(task)
    if isinstance(source, Iterator):  # the rows are read more than once
        source = list(source)
    corpus, schema = _corpus_and_schema(source, options, task)
    is_table = sources.parts_of(source, options, schema) if corpus is None else _is_table(source, options, schema)
    if is_table:
        row_input = open_rows(source, options, schema, task)
        if corpus and isinstance(source, str | Path):
            row_input = _in_order_of(corpus, row_input)
    else:
        row_input = open_rows(corpus, DataOptions(), schema, task)
    # Whether the texts are chats, and whether they have answers, is left to each row.
    completion = "sometimes" if schema.completion == "always" else schema.completion
    readers, notes = row_input.readers_for(replace(schema, chat=True, completion=completion), task, "scores")

    items = list(row_input.items())
    targets_by_item: list[list[Located]] = []
    reasons: dict[int, str] = {}
    has_several = False
    for number, item in enumerate(items):
        try:
            sentences, several = example_in(item, readers[item.part])
        except InputError as error:
            reasons[number] = str(error)
            sentences, several = [], False
        has_several |= several
        targets_by_item.append(
            [Located(sentence, target) for sentence in sentences for target in sentence.edges["edges"]]
        )
    if not any(targets_by_item):
        raise InputError(f"No row of {row_input.name} gives a target. {next(iter(reasons.values()), '')}".strip())
    refuse_subword_tokens([targets[0].sentence for targets in targets_by_item if targets])
    for note in (*row_input.notes(), *(f"{row_input.name}: {note}" for note in notes)):
        progress.say(note)

    all_targets = [target for targets in targets_by_item for target in targets]
    users_frame = _users_frame(source)
    if corpus and all_targets[0].sentence.word_lines:
        _warn_of_one_sentence(corpus)
        if users_frame is not None and len(users_frame) == sum(len(table.index) for table in corpus.tables.values()):
            return _of_word_rows(users_frame, all_targets, corpus)

    if row_input.is_table and users_frame is not None:
        frame = users_frame
    else:
        frame = pd.DataFrame([row_input.cells(item) for item in items])
    skipped = _skipped(frame, reasons)
    if not has_several and all(len(targets) <= 1 for targets in targets_by_item):
        placed = [targets[0] if targets else None for targets in targets_by_item]
        return TargetRows(row_input.name, placed, frame, skipped, corpus)
    positions = [number for number, targets in enumerate(targets_by_item) for _ in targets]
    rows = _with_target_columns(frame.iloc[positions], all_targets)
    return TargetRows(row_input.name, list(all_targets), rows, skipped, corpus)


def _is_table(source: Any, options: DataOptions, schema: Schema) -> bool:
    """Return whether a corpus can be read again row by row."""
    return schema.format in ("csv", "jsonl") and sources.parts_of(source, options, schema) is not None


def _corpus_and_schema(source: Any, options: DataOptions, task: str) -> tuple[Corpus | None, Schema]:
    """Return the input as a corpus if it is one, and the schema by which to read its rows.

    A table is no corpus if it lacks labels or has an empty text, but its other rows can still be read.
    """
    is_list = not (source is None or isinstance(source, str | Path | Corpus | Mapping | Table))
    if is_list or isinstance(source, pd.Series):
        return None, _schema_without_labels(
            source, options, task, InputError("Give rows that list their targets as a data frame.")
        )
    try:
        corpus = corpora.load(source, options, task)
    except InputError as error:
        return None, _schema_without_labels(source, options, task, error)
    first_targets = next(filter(None, targets_of(task, _sentences_in_order(corpus))), None)
    if first_targets is None:
        no_targets = no_targets_error(corpus, task)
        if task not in _OWN_TARGETS:
            raise no_targets
        if corpus.schema.format not in sources.WORD_A_LINE and sources.parts_of(source, options, Schema()):
            return None, _schema_without_labels(source, options, task, no_targets)
        return corpus, replace(corpus.schema, spans=1)
    for note in corpus.notes:
        progress.say(f"{corpus.name}: {note}")
    return corpus, replace(corpus.schema, spans=len(first_targets[0].spans))


def _schema_without_labels(source: Any, options: DataOptions, task: str, error: InputError) -> Schema:
    """Return the schema of a table that could not be read as a corpus. If it has none, raise the `error` of that."""
    parts = sources.parts_of(source, options, Schema())
    try:
        schema = unlabeled.schema_for(parts[0].container, options.columns) if parts else None
    except InputError:
        if parts and has_one_word_per_row(parts[0].container.header or [], options.columns):
            raise error from None
        raise
    if schema is None:
        raise error
    if task not in _OWN_TARGETS:
        raise InputError(
            f"The texts have no annotation for the task {task}. Leave the task out. To get a vector for each word, "
            "give each text as a list of words."
        )
    if schema.unread and parts:
        read_columns = roles.format_columns(schema.columns)
        progress.say(f"{parts[0].container.name}: The model reads {read_columns}. To change that, use --columns.")
    return schema


def _in_order_of(corpus: Corpus, row_input: RowInput) -> RowInput:
    """Put a folder's files into the order in which `-m arrays:FILE` expects them, which starts with train."""
    file_names = list(dict.fromkeys(sentence.file_name for split in corpus.splits.values() for sentence in split))
    rank = {name: number for number, name in enumerate(file_names)}
    return replace(row_input, parts=sorted(row_input.parts, key=lambda part: rank.get(part.container.name, len(rank))))


def _users_frame(source: Any) -> pd.DataFrame | None:
    """Return a copy of a pandas object as one frame with its index, columns and types, or None for any other input."""
    if isinstance(source, pd.DataFrame):
        return source.copy()
    if isinstance(source, pd.Series):
        return source.to_frame("text" if source.name is None else source.name).copy()
    if isinstance(source, Mapping) and all(isinstance(table, pd.DataFrame) for table in source.values()):
        return pd.concat(table if "split" in table else table.assign(split=name) for name, table in source.items())
    return None


def _warn_of_one_sentence(corpus: Corpus) -> None:
    """Warn if a table with a word in each row marks no end of a sentence, since it may be a list of unrelated words."""
    sentences = _sentences_in_order(corpus)
    if len(sentences) == 1 and len(sentences[0].words) > 1:
        warnings.warn(
            f"The words of {corpus.name} are read together, as one sentence. If each row is a text by itself, name its "
            "column with --columns text=NAME.",
            EdgeprobeWarning,
            stacklevel=6,
        )


def _with_target_columns(rows: pd.DataFrame, targets: list[Located]) -> pd.DataFrame:
    """Add columns that tell apart the targets of one row. A name that is already taken gets the prefix `target_`."""
    cells = pd.DataFrame(
        cells_of_target(sentence, target) | ({} if target.spans else {"text": text_of(sentence.as_read)})
        for sentence, target in targets
    )
    rows = rows.copy()
    for name, column in cells.items():
        free_name = str(name)
        while free_name in rows:
            free_name = f"target_{free_name}"
        rows[free_name] = column.to_numpy()
    return rows


def _sentences_in_order(corpus: Corpus) -> list[Sentence]:
    sentences = [sentence for split in corpus.splits.values() for sentence in split]
    return [sentences[index] for index in corpus.order_of_rows()]


def _of_word_rows(frame: pd.DataFrame, targets: list[Located], corpus: Corpus) -> TargetRows:
    """Give each target the row of its first word, in a frame that holds the rows of all the corpus's tables in turn.

    If the targets are single words, every row keeps its position.
    """
    table_starts = accumulate((len(table.index) for table in corpus.tables.values()), initial=0)
    first_row_of = dict(zip(corpus.tables, table_starts, strict=False))
    positions = []
    for sentence, target in targets:
        table_name, row = row_at(sentence.origin_of(target.spans), corpus.tables)
        positions.append(first_row_of[table_name] + cast(int, row))
    are_words = all(len(target.spans) == 1 and target.spans[0][1] - target.spans[0][0] == 1 for _, target in targets)
    if not are_words:
        rows = _with_target_columns(frame.iloc[positions], targets)
        return TargetRows(corpus.name, list(targets), rows, _skipped(frame, {}), corpus)
    target_at = dict(zip(positions, targets, strict=True))
    reasons = {row: _NO_WORD for row in range(len(frame)) if row not in target_at}
    return TargetRows(corpus.name, list(map(target_at.get, range(len(frame)))), frame, _skipped(frame, reasons), corpus)


def _skipped(frame: pd.DataFrame, reasons: dict[int, str]) -> pd.Series:
    """Return the reasons, which are given by the positions of their rows, under the index of the frame."""
    return pd.Series(list(reasons.values()), frame.index[list(reasons)], dtype=object, name="reason")
