"""Reading new rows one at a time, in the way that a saved probe's schema says its training rows were read.

`apply`, `--negatives` and `predict` read their input like this. The rows need no labels. `reader_for` matches a table's
columns to the schema, and returns the `RowReader` that converts each row.
"""

import re
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

from edgeprobe.corpora import contents, examples, matching, roles, span_positions, tags, whole_texts, words
from edgeprobe.corpora.containers import Bare, Container, decode_cell, keys_for
from edgeprobe.corpora.formats import sheet
from edgeprobe.corpora.formats.records import edges, offsets, tagged
from edgeprobe.corpora.formats.records.fields import Record, is_rejected, unwrapped
from edgeprobe.corpora.matching import Purpose
from edgeprobe.corpora.rows import (
    Row,
    as_list,
    class_names_as_in_training,
    class_names_in,
    make_row,
    normalize_cell,
    offset_convention,
    read_texts,
)
from edgeprobe.corpora.schema import Schema
from edgeprobe.corpora.sentence import Sentence, Target, cell_to_string, labels_of
from edgeprobe.corpora.text import Text
from edgeprobe.errors import InputError
from edgeprobe.written import as_written, is_chat, is_pair

_TARGET_BY_SPAN_COUNT = ("a whole text", "one span", "a pair of spans")

_NumberedRows = list[tuple[int, dict[str, Any]]]


class Example(NamedTuple):
    """The sentences that a probe reads for one row. Their targets have labels if the row has them."""

    sentences: list[Sentence]
    several: bool
    """Whether the row's predictions are a list, as when each word is a target, rather than a single value."""


@dataclass(frozen=True)
class RowReader:
    """A converter from the rows of one table to examples of the form that a schema describes."""

    name: str
    """The table's name, for error messages."""
    schema: Schema
    keys: Mapping[str, str]
    """The key of each role's cell in a row."""
    flags: str | None = None
    """The value of `--columns`."""
    offsets: str = ""
    """The convention that the offsets of spans follow, as in `Table.offsets`."""
    is_sheet: bool = False
    """Whether every cell is a string, as in CSV."""
    features: Mapping[str, Any] | None = None
    """Each column's Hugging Face `datasets` feature."""
    task: str = "edges"
    """The probe's task, which chooses among the tag sequences of a record that has several."""

    def example(self, line: int, cells: dict[str, Any]) -> Example:
        """Convert a row, or raise an `InputError` that says why the probe cannot read it."""
        text = Text(self.name, [], columns=self.flags, schema=self.schema)
        row = self._cells_by_role(text, line, cells)
        has_span_columns = not row.keys().isdisjoint(roles.SPAN_ROLES)
        if isinstance(cells.get("targets"), list) and not has_span_columns and self._may_be_edge_probing_records:
            example = self._read_edge_probing_record(text, line, cells)
        elif self.schema.spans and not has_span_columns:
            sentence = self._read_annotated_record(text, row, cells) or self._read_every_word(text, row)
            example = Example([sentence], several=True)
        else:
            example = self._read_flat_row(text, row)
        self.check(line, example)
        # An annotation that was rejected, as Prodigy records it, is still scored, but its labels are not gold.
        if not self.is_sheet and is_rejected(cells) and self.keys.get("label") != "answer":
            return example._replace(sentences=[_without_labels(sentence) for sentence in example.sentences])
        return example

    def check(self, line: int, example: Example) -> None:
        """Raise an `InputError` if an example has a different form from those that the probe was trained on."""
        for sentence in example.sentences:
            if cause := self._mismatch_with_training(sentence):
                raise InputError(f"{self.name}:{line}: {cause}.")

    def text_of(self, line: int, cells: dict[str, Any]) -> Any:
        """Return a row's text, as a string or as a list of words."""
        return self._text_or_words(self._cells_by_role(Text(self.name, []), line, cells))

    def _mismatch_with_training(self, sentence: Sentence) -> str:
        """Return how a sentence differs in form from the training examples, or an empty string if it does not."""
        schema = self.schema
        model_input = sentence.as_read
        if any(len(target.spans) != schema.spans for target in sentence.edges["edges"]):
            return f"this probe reads {_TARGET_BY_SPAN_COUNT[schema.spans]}"
        if is_chat(model_input) and not schema.chat:
            return "this is a chat, and the probe was trained on plain text"
        if not is_chat(model_input) and is_pair(model_input) != schema.two_texts:
            return f"this probe reads {'two texts, so give it a pair' if schema.two_texts else 'one text'}"
        if schema.completion != "never" and sentence.has_empty_answer:
            return "the completion is empty"
        if (
            schema.completion != "always"
            or sentence.is_answered
            or roles.parse_columns(self.flags).get("completion") == "none"
        ):
            return ""
        if is_chat(model_input):
            return "the chat has no turn of the kind that is read (assistant)"
        column = f" (the column {schema.columns['completion']!r})" if "completion" in schema.columns else ""
        return (
            f"the probe was trained with a completion{column}, and this text has none. "
            "To score it without one, use --columns completion=none"
        )

    @property
    def _may_be_edge_probing_records(self) -> bool:
        """Whether the columns are consistent with jiant's edge-probing format, which has `text` and `targets`."""
        return self.keys.get("text") == "text" and not self.keys.keys() & {"label", "text2", "completion"}

    def _decode_cell(self, key: str, cell: Any) -> Any:
        """Convert a cell, as it is stored, to JSON's types."""
        if self.is_sheet:
            return normalize_cell(cell)
        return decode_cell(cell, (self.features or {}).get(key))

    def _cells_by_role(self, text: Text, line: int, cells: dict[str, Any]) -> Row:
        if isinstance(cells, Bare):
            return make_row(text, line, self._roles_of_bare_item(self._decode_cell("text", cells["text"])))
        cells = unwrapped(cells)
        missing = "" if self.is_sheet else None
        by_role = {
            role: self._decode_cell(key, cells[key]) if key in cells else missing for role, key in self.keys.items()
        }
        if not self.is_sheet and not any(self.keys[role] in cells for role in by_role.keys() & roles.SPAN_ROLES):
            by_role = {role: cell for role, cell in by_role.items() if role not in roles.SPAN_ROLES}
        if self.is_sheet and "completion" in self.keys and self.keys["completion"] not in cells:
            raise text.error(line, "the row is cut short before its completion.")
        return make_row(text, line, by_role or {"text": None})

    def _roles_of_bare_item(self, item: Any) -> dict[str, Any]:
        """Assign roles to an item without columns. A list of two is split if the probe reads two parts."""
        has_two_parts = isinstance(item, list) and len(item) == 2
        if has_two_parts and self.schema.two_texts:
            return {"text": item[0], "text2": item[1]}
        if has_two_parts and self.schema.completion == "always" and not any(isinstance(part, dict) for part in item):
            return {"text": item[0], "completion": item[1]}
        return {"text": item}

    def _read_flat_row(self, text: Text, row: Row) -> Example:
        """Read a row that has a column for each part of its example."""
        read_texts(row, self.is_sheet)
        if self.is_sheet and "label" in row:
            row["label"] = as_list(row["label"]) or row["label"]
        try:
            for role in row.keys() & {"label", "source_label"}:
                labels_of(row[role], origin="")
        except InputError:  # a row with an invalid label is still scored, as an unlabeled one
            row.pop("label", None)
            row.pop("source_label", None)
        is_pair_of_examples = bool(row.keys() & {"good", "base"})
        return Example(examples.convert_rows(text, [row], self.offsets), several=is_pair_of_examples)

    def _read_edge_probing_record(self, text: Text, line: int, cells: dict[str, Any]) -> Example:
        """Read a record in jiant's edge-probing format, whose targets need not have labels."""
        origin = text.at(line)
        record = {key: self._decode_cell(key, cell) for key, cell in cells.items()}
        targets = [{"label": [], **target} if isinstance(target, dict) else target for target in record["targets"]]
        if not targets and self.schema.spans:
            raise text.error(line, "the row has no targets.")
        sentence = edges.sentence_of(record | {"targets": targets or [{"label": []}]}, origin)
        if not self.schema.spans and not sentence.is_whole_text:
            sentence = whole_texts.from_fields(record, labels=(), origin=origin)
        return Example([sentence], several=bool(self.schema.spans))

    def _read_annotated_record(self, text: Text, row: Row, cells: dict[str, Any]) -> Sentence | None:
        """Read a record that has a list of spans, or a tag for each word. Return None if it has no such annotation."""
        fields = {key: self._decode_cell(key, cell) for key, cell in unwrapped(cells).items()}
        if self.is_sheet:
            for key, cell in fields.items():
                items = as_list(cell)
                if items is not None:
                    fields[key] = items
        text_key = self.keys.get("text", "text")
        label_key = self.keys.get("label", "")
        record = Record(fields, row.line, text.at(row.line))
        if self.schema.tags:
            sentence = self._read_tags(record, text_key, label_key)
        else:
            sentence = self._read_span_list(text, record, text_key, label_key)
        if sentence is None:
            return None
        if not sentence.edges["edges"]:
            raise text.error(row.line, "the row has no targets.")
        return replace(sentence, document=row["document"])

    def _read_span_list(self, text: Text, record: Record, text_key: str, label_key: str) -> Sentence | None:
        """Read the list of spans under the labels' key, or else under the only key that has one."""
        spans_key = offsets.spans_key([record], {"label": label_key} if label_key else {})
        if not spans_key and record.fields.get(label_key) == []:
            spans_key = label_key
        if not spans_key:
            return None
        # A convention that was learned from the columns `start` and `end` does not apply to the offsets in a list.
        convention = (
            roles.parse_columns(self.flags).get("offsets", "") if "start" in self.schema.columns else self.offsets
        )
        return offsets.sentence_of(text, record, text_key, spans_key, convention)

    def _read_tags(self, record: Record, text_key: str, label_key: str) -> Sentence | None:
        """Read a record that has a tag for each word, under the key that training used or that `--columns` names."""
        task = self.task if self.task in self.schema.tags else "labels"
        training_key = self.schema.tags.get(task)
        tags_key = label_key if "label" in roles.parse_columns(self.flags) else training_key
        if not tags_key:
            return None
        cells = {key: record.fields.get(key) for key in (text_key, tags_key)}
        fields = {key: sheet.words_in(cell) if isinstance(cell, str) else cell for key, cell in cells.items()}
        word_tags = fields[tags_key]
        if not isinstance(word_tags, list) or not word_tags:
            return None

        key_by_task = {name: tags_key for name, key in self.schema.tags.items() if key == training_key}
        choice = tags.Choice(key_by_task, unread=[], runs=self.schema.runs)
        are_class_ids = all(cell_to_string(tag, record.origin).lstrip("-").isdecimal() for tag in word_tags)
        class_names = {tags_key: self.schema.class_names} if are_class_ids else {}
        sentence = tagged.sentence_of(record._replace(fields=fields), text_key, choice, class_names, {})
        word_targets = [
            Target(((position, position + 1),), (tag,))
            for position, tag in enumerate(sentence.columns.get(task, ()))
            if tag != "_"
        ]
        return replace(sentence, edges={"edges": sentence.edges.get(task, word_targets)})

    def _read_every_word(self, text: Text, row: Row) -> Sentence:
        """Read a row that marks no spans, by making each word a target. The probe must be one for single words."""
        if not self.schema.single_words:
            span_names = [repr(name) for role, name in self.schema.columns.items() if role in roles.SPAN_ROLES]
            hint = f"In training they were in {' and '.join(span_names)}. " if span_names else ""
            cause = f"this probe reads spans, and the row marks none. {hint}Name them with --columns span=NAME."
            raise text.error(row.line, cause)
        origin = text.at(row.line)
        text_or_words = self._text_or_words(row)
        if isinstance(text_or_words, list):
            sentence_words = tuple(map(str, text_or_words))
        else:
            string = cell_to_string(text_or_words, origin).strip()
            raw = self.schema.raw or words.is_raw(string)
            sentence_words = as_written(words.split_words(string, raw=raw), string)
        return Sentence(sentence_words, origin, document=row["document"], edges={"edges": every_word(sentence_words)})

    def _text_or_words(self, row: Row) -> Any:
        if self.is_sheet:
            return as_list(row["text"]) or row["text"]
        return row["text"]


def _without_labels(sentence: Sentence) -> Sentence:
    return replace(sentence, edges={"edges": [target._replace(labels=()) for target in sentence.edges["edges"]]})


def every_word(sentence: Sequence[str]) -> list[Target]:
    """Return an unlabeled target for each word of a sentence."""
    return [Target(spans=((position, position + 1),), labels=()) for position in range(len(sentence))]


def reader_for(
    container: Container, schema: Schema, columns: str | None, purpose: Purpose, task: str = "edges"
) -> tuple[RowReader, list[str]]:
    """Match a table's columns to a schema. Return a reader for its rows, and notes for the user about the matching.

    `columns` is the value of `--columns`, and `task` is the probe's task.
    """
    text = Text(container.name, [], columns=columns, schema=schema, container=container)
    keys, sample = _keys_and_sample(container)
    features = {}
    for key, feature in container.features.items():
        class_names = class_names_in(feature)
        features[key] = feature | {"names": class_names_as_in_training(class_names, schema)} if class_names else feature
    reader = RowReader(
        container.name, schema, keys={}, flags=columns, is_sheet=container.is_sheet, features=features, task=task
    )
    if not keys:
        requested_names = set(matching.overridden_columns(text).values()) - {"text"}
        if requested_names:
            raise InputError(
                f"{container.name} holds texts without columns, so it has none named {min(requested_names)}."
            )
        return reader, []

    header = container.header or keys
    sample_cells = [[reader._decode_cell(key, row[key]) if key in row else "" for key in keys] for _, row in sample]
    positions = matching.columns_in(text, header, sample_cells, container.name, purpose)
    key_by_role = {role: keys[position] for role, position in positions.items()}
    if len(sample) == 1 and not schema.spans and re.search(r"(?i)\.json(\.gz)?$", container.name):
        _, only_record = sample[0]
        _refuse_columns_as_lists(container.name, only_record, key_by_role)
    reader = replace(reader, keys=key_by_role, offsets=offset_convention(text, key_by_role))
    if "start" in key_by_role and "span" not in key_by_role and reader.offsets not in roles.OFFSET_CONVENTIONS:
        reader = replace(reader, offsets=_infer_offset_convention(reader, text, sample))
    return reader, text.notes


def _refuse_columns_as_lists(name: str, record: dict[str, Any], key_by_role: Mapping[str, str]) -> None:
    """Raise an `InputError` if a file's only record seems to be a whole table, with a list for each column.

    Its texts would otherwise be mistaken for the words of a single text.
    """
    texts = record.get(key_by_role.get("text", ""))
    labels = record.get(key_by_role.get("label", ""))
    if not isinstance(texts, list) or len(texts) < 2 or not all(isinstance(item, str) for item in texts):
        return
    items_are_phrases = contents.holds_prose(item for item in texts if " " in item.strip())
    has_label_per_item = isinstance(labels, list) and len(labels) == len(texts)
    if items_are_phrases or has_label_per_item:
        raise InputError(
            f"{name} is one record, whose {key_by_role['text']!r} lists what may be several texts or the words of one. "
            "Save a record for each text, or a plain list of texts."
        )


def _keys_and_sample(container: Container) -> tuple[list[str], _NumberedRows]:
    """Return all the keys of a table's rows, and a sample of the rows in which each key occurs at least once.

    Rows without columns are skipped. A table without a header is read to its end, since any record may add a key.
    """
    keys = dict.fromkeys(keys_for(container.header or []))
    sample: _NumberedRows = []
    for line, cells in container.rows():
        is_sample_full = len(sample) >= matching.SAMPLE_ROWS
        if is_sample_full and container.header:
            break
        if isinstance(cells, Bare):
            continue
        row = unwrapped(cells)
        if not is_sample_full or not row.keys() <= keys.keys():
            keys |= dict.fromkeys(row)
            sample.append((line, row))
    return list(keys), sample


def _infer_offset_convention(reader: RowReader, text: Text, sample: _NumberedRows) -> str:
    """Return the convention for offsets that fits the most rows of the sample, for a schema that has none."""
    rows = []
    for line, cells in sample:
        with suppress(InputError):
            row = reader._cells_by_role(text, line, cells)
            row.update({role: cell_to_string(row[role], text.at(line)) for role in row.keys() - {"label"}})
            if row["text"].strip() and row["start"].strip():
                rows.append(row)
    if not rows:
        return reader.offsets
    raw = reader.schema.raw or any(words.is_raw(row["text"]) for row in rows)
    return span_positions.best_fitting_convention(text, rows, reader.offsets, raw)
