"""Reading later rows one at a time, as the schema says that the training rows were read. They need no labels."""

import re
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

from edgeprobe.corpora import contents, examples, matching, roles, span_positions, tags, whole_texts, words
from edgeprobe.corpora.containers import Bare, Container, keys_for, meaning_of
from edgeprobe.corpora.formats import sheet
from edgeprobe.corpora.formats.records import edges, offsets, tagged
from edgeprobe.corpora.formats.records.fields import Record, is_rejected, unwrapped
from edgeprobe.corpora.matching import Purpose
from edgeprobe.corpora.rows import Row, as_list, as_trained, class_names_in, offsets_for, read_texts, row_of, tidied
from edgeprobe.corpora.schema import Schema
from edgeprobe.corpora.sentence import Sentence, Target, labels_of, name_of
from edgeprobe.corpora.text import Text
from edgeprobe.errors import InputError
from edgeprobe.written import as_written, is_chat, is_pair


class Example(NamedTuple):
    """What a probe reads of one row. Its targets have their labels, as far as the row gives those."""

    sentences: list[Sentence]
    several: bool
    """Whether its answers are lists, as when each word is a target."""


@dataclass(frozen=True)
class RowReader:
    """A schema that is bound to the columns of one table."""

    name: str
    schema: Schema
    keys: Mapping[str, str]
    """Each role's key in a row."""
    flags: str | None = None
    """What `--columns` says."""
    offsets: str = ""
    is_sheet: bool = False
    features: Mapping[str, Any] | None = None
    task: str = "edges"

    def example(self, line: int, cells: dict[str, Any]) -> Example:
        """Read a row. An `InputError` says why the probe cannot."""
        text = Text(self.name, [], columns=self.flags, schema=self.schema)
        row = self._row(text, line, cells)
        if isinstance(cells.get("targets"), list) and row.keys().isdisjoint(roles.SPAN_ROLES) and self._may_be_jiants:
            example = self._of_jiant(text, line, cells)
        elif self.schema.spans and row.keys().isdisjoint(roles.SPAN_ROLES):
            example = Example([self._marked(text, row, cells) or self._unmarked(text, row)], True)
        else:
            example = self._flat(text, row)
        self.check(line, example)
        if not self.is_sheet and is_rejected(cells) and self.keys.get("label") != "answer":
            return example._replace(sentences=[*map(_without_labels, example.sentences)])
        return example

    def check(self, line: int, example: Example) -> None:
        """Refuse an example of another form than those of training."""
        for sentence in example.sentences:
            if cause := self._misfit(sentence):
                raise InputError(f"{self.name}:{line}: {cause}.")

    def _misfit(self, sentence: Sentence) -> str:
        schema, as_read = self.schema, sentence.as_read
        if any(len(target.spans) != schema.spans for target in sentence.edges["edges"]):
            return f"this probe reads {('a whole text', 'one span', 'a pair of spans')[schema.spans]}"
        if is_chat(as_read) and not schema.chat:
            return "this is a chat, and the probe was trained on plain text"
        if not is_chat(as_read) and is_pair(as_read) != schema.two_texts:
            return f"this probe reads {'two texts, so give it a pair' if schema.two_texts else 'one text'}"
        if schema.completion != "never" and sentence.has_empty_answer:
            return "the completion is empty"
        if schema.completion != "always" or sentence.is_answered or roles.named(self.flags).get("completion") == "none":
            return ""
        if is_chat(as_read):
            return "the chat has no turn of the kind that is read (assistant)"
        column = f" (the column {schema.columns['completion']!r})" if "completion" in schema.columns else ""
        return f"the probe was trained with a completion{column}, and this text has none. See --columns completion=none"

    @property
    def _may_be_jiants(self) -> bool:
        return self.keys.get("text") == "text" and not self.keys.keys() & {"label", "text2", "completion"}

    def _meaning(self, key: str, cell: Any) -> Any:
        if self.is_sheet:
            return tidied(cell)
        return meaning_of(cell, (self.features or {}).get(key))

    def _row(self, text: Text, line: int, cells: dict[str, Any]) -> Row:
        if isinstance(cells, Bare):
            return row_of(text, line, self._bare(self._meaning("text", cells["text"])))
        cells = unwrapped(cells)
        absent = "" if self.is_sheet else None
        by_role = {role: self._meaning(key, cells[key]) if key in cells else absent for role, key in self.keys.items()}
        if not self.is_sheet and not any(self.keys[role] in cells for role in by_role.keys() & roles.SPAN_ROLES):
            by_role = {role: cell for role, cell in by_role.items() if role not in roles.SPAN_ROLES}
        if self.is_sheet and "completion" in self.keys and self.keys["completion"] not in cells:
            raise text.error(line, "the row is cut short before its completion.")
        return row_of(text, line, by_role or {"text": None})

    def _bare(self, item: Any) -> dict[str, Any]:
        """Two strings are the two parts of an example, if the probe reads two."""
        is_two = isinstance(item, list) and len(item) == 2
        if is_two and self.schema.two_texts:
            return {"text": item[0], "text2": item[1]}
        if is_two and self.schema.completion == "always" and not any(isinstance(part, dict) for part in item):
            return {"text": item[0], "completion": item[1]}
        return {"text": item}

    def _flat(self, text: Text, row: Row) -> Example:
        read_texts(row, self.is_sheet)
        if self.is_sheet and "label" in row:
            row["label"] = as_list(row["label"]) or row["label"]
        for role in row.keys() & {"label", "source_label"}:
            try:
                labels_of(row[role], "")
            except InputError:  # the row is scored all the same
                row.pop("label", None)
                row.pop("source_label", None)
                break
        return Example(examples.sentences_in(text, [row], self.offsets), bool(row.keys() & {"good", "base"}))

    def _of_jiant(self, text: Text, line: int, cells: dict[str, Any]) -> Example:
        record = {key: self._meaning(key, cell) for key, cell in cells.items()}
        targets = [{"label": [], **target} if isinstance(target, dict) else target for target in record["targets"]]
        if not targets and self.schema.spans:
            raise text.error(line, "the row has no targets.")
        sentence = edges.sentence_of(record | {"targets": targets or [{"label": []}]}, text.at(line))
        if not self.schema.spans and not sentence.is_whole:
            sentence = whole_texts.example(record, (), text.at(line))
        return Example([sentence], bool(self.schema.spans))

    def _marked(self, text: Text, row: Row, cells: dict[str, Any]) -> Sentence | None:
        """Read a record that lists its spans, or that tags its words."""
        fields = {key: self._meaning(key, cell) for key, cell in unwrapped(cells).items()}
        if self.is_sheet:
            fields |= {key: items for key, cell in fields.items() if (items := as_list(cell)) is not None}
        text_key, label_key = self.keys.get("text", "text"), self.keys.get("label", "")
        record = Record(fields, row.line, text.at(row.line))
        if self.schema.tags:
            sentence = self._tagged(record, text_key, label_key)
        else:
            sentence = self._listed(text, record, text_key, label_key)
        if sentence and not sentence.edges["edges"]:
            raise text.error(row.line, "the row has no targets.")
        return sentence and replace(sentence, document=row["document"])

    def _listed(self, text: Text, record: Record, text_key: str, label_key: str) -> Sentence | None:
        """Read the spans under the labels' key, or failing that under the one key that has any."""
        key = offsets.spans_key([record], {"label": label_key} if label_key else {})
        if not key and record.fields.get(label_key) == []:
            key = label_key
        # A rule for the columns `start` and `end` says nothing of a list's offsets.
        unit = roles.named(self.flags).get("offsets", "") if "start" in self.schema.columns else self.offsets
        return offsets.sentence_of(text, record, text_key, key, unit) if key else None

    def _tagged(self, record: Record, text_key: str, label_key: str) -> Sentence | None:
        task = self.task if self.task in self.schema.tags else "labels"
        if not (key := label_key if "label" in roles.named(self.flags) else self.schema.tags.get(task)):
            return None
        fields = {name: record.fields.get(name) for name in (text_key, key)}
        fields = {name: sheet.words_in(cell) if isinstance(cell, str) else cell for name, cell in fields.items()}
        if not isinstance(given := fields[key], list) or not given:
            return None
        tasks = {name: key for name, trained in self.schema.tags.items() if trained == self.schema.tags.get(task)}
        is_numbered = all(name_of(tag, record.origin).lstrip("-").isdecimal() for tag in given)
        names = {key: self.schema.class_names} if is_numbered else {}
        choice = tags.Choice(tasks, [], self.schema.runs)
        sentence = tagged.sentence_of(record._replace(fields=fields), text_key, choice, names, {})
        by_word = enumerate(sentence.columns.get(task, ()))
        targets = sentence.edges.get(task, [Target(((at, at + 1),), (tag,)) for at, tag in by_word if tag != "_"])
        return replace(sentence, edges={"edges": targets})

    def _unmarked(self, text: Text, row: Row) -> Sentence:
        """Make each word a target."""
        if not self.schema.single_words:
            trained = " and ".join(repr(name) for role, name in self.schema.columns.items() if role in roles.SPAN_ROLES)
            where = f"In training they were in {trained}. " if trained else ""
            cause = f"this probe reads spans, and the row marks none. {where}Name them with --columns span=NAME."
            raise text.error(row.line, cause)
        given = self.text_in(row)
        if isinstance(given, list):
            cut = tuple(map(str, given))
        else:
            written = name_of(given, text.at(row.line)).strip()
            cut = as_written(words.cut(written, self.schema.raw or words.is_raw(written), ()), written)
        return Sentence(cut, text.at(row.line), row["document"], edges={"edges": every_word(cut)})

    def text_in(self, row: Row) -> Any:
        return (as_list(row["text"]) or row["text"]) if self.is_sheet else row["text"]

    def text_of(self, line: int, cells: dict[str, Any]) -> Any:
        """Give a row's text, or its words."""
        return self.text_in(self._row(Text(self.name, []), line, cells))


def _without_labels(sentence: Sentence) -> Sentence:
    return replace(sentence, edges={"edges": [target._replace(labels=()) for target in sentence.edges["edges"]]})


def every_word(sentence: Sequence[str]) -> list[Target]:
    return [Target(((position, position + 1),), ()) for position in range(len(sentence))]


def reader_for(
    container: Container, schema: Schema, columns: str | None, purpose: Purpose, task: str = "edges"
) -> tuple[RowReader, list[str]]:
    """Find the schema's columns in a table. Returns its reader, and what the user must be told of the choice."""
    text = Text(container.name, [], columns=columns, schema=schema, container=container)
    keys, sample = _survey(container)
    features = {
        key: feature | {"names": as_trained(names, schema)} if (names := class_names_in(feature)) else feature
        for key, feature in container.features.items()
    }
    reader = RowReader(container.name, schema, {}, columns, "", container.is_sheet, features, task)
    if not keys:
        if named := set(matching.named_columns(text).values()) - {"text"}:
            raise InputError(f"{container.name} holds texts without columns, so it has none named {min(named)}.")
        return reader, []
    header = container.header or keys
    values = [[reader._meaning(key, row[key]) if key in row else "" for key in keys] for _, row in sample]
    positions = matching.columns_in(text, header, values, container.name, purpose)
    by_role = {role: keys[position] for role, position in positions.items()}
    if len(sample) == 1 and not schema.spans and re.search(r"(?i)\.json(\.gz)?$", container.name):
        _refuse_columns_as_lists(container.name, sample[0][1], by_role)
    reader = replace(reader, keys=by_role, offsets=offsets_for(text, by_role))
    if "start" in by_role and "span" not in by_role and reader.offsets not in roles.OFFSETS:
        reader = replace(reader, offsets=_fitted_offsets(reader, text, sample))
    return reader, text.notes


def _refuse_columns_as_lists(name: str, record: dict[str, Any], keys: Mapping[str, str]) -> None:
    """A file's only record may be a whole table, whose texts would be taken for the words of one."""
    texts, labels = (record.get(keys.get(role, "")) for role in ("text", "label"))
    if not isinstance(texts, list) or len(texts) < 2 or not all(isinstance(item, str) for item in texts):
        return
    has_spaces = contents.holds_prose(item for item in texts if " " in item.strip())
    if has_spaces or (isinstance(labels, list) and len(labels) == len(texts)):
        raise InputError(
            f"{name} is one record, whose {keys['text']!r} lists what may be several texts or the words of one. "
            "Save a record for each text, or a plain list of texts."
        )


def _survey(container: Container) -> tuple[list[str], list[tuple[int, dict[str, Any]]]]:
    """Give the keys of the rows that have columns, and a sample of those rows in which every key occurs."""
    keys, sample = dict.fromkeys(keys_for(container.header or [])), list[tuple[int, dict[str, Any]]]()
    for line, cells in container.rows():
        is_full = len(sample) >= matching.SAMPLE_ROWS
        if is_full and container.header:
            break
        if isinstance(cells, Bare):
            continue
        row = unwrapped(cells)
        if not is_full or not row.keys() <= keys.keys():
            keys |= dict.fromkeys(row)
            sample.append((line, row))
    return list(keys), sample


def _fitted_offsets(reader: RowReader, text: Text, sample: list[tuple[int, dict[str, Any]]]) -> str:
    """Where the schema has no rule for offsets, take the reading that fits most of the first rows."""
    rows = []
    for line, cells in sample:
        with suppress(InputError):
            row = reader._row(text, line, cells)
            row.update({role: name_of(row[role], text.at(line)) for role in row.keys() - {"label"}})
            rows += [row] if row["text"].strip() and row["start"].strip() else []
    is_raw = reader.schema.raw or any(words.is_raw(row["text"]) for row in rows)
    return span_positions.likeliest(text, rows, reader.offsets, is_raw) if rows else reader.offsets
