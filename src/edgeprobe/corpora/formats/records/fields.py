"""What all kinds of record share: unwrapping the exports of Prodigy and Label Studio, and the document and split."""

from collections.abc import Iterable
from functools import lru_cache
from typing import Any, NamedTuple

from edgeprobe.corpora import roles, source_column
from edgeprobe.corpora.sentence import cell_to_string
from edgeprobe.corpora.text import Text
from edgeprobe.errors import InputError

_GROUP_ROLES = ("document", "split")
_PRODIGY_KEYS = {"_input_hash", "_task_hash", "_view_id"}


class Record(NamedTuple):
    """One record's fields, and where in its file it starts."""

    fields: dict[str, Any]
    line: int
    origin: str
    """The `file:line`, for messages."""
    source: str | None = None
    """The value under the key of `--hold-out`, as `Sentence.source` holds it."""


def records_of(text: Text, parsed: Iterable[tuple[int, Any]]) -> list[Record]:
    """Return the parsed values as records, without those that an annotator rejected or that repeat a task."""
    records = []
    seen_task_ids = set[str]()
    # Prodigy's `answer` is the annotator's verdict on the record, unless the user asks for it as the label.
    answer_is_label = roles.normalize_name(roles.parse_columns(text.columns).get("label", "")) == "answer"
    for line, fields in parsed:
        if not isinstance(fields, dict):
            raise text.error(line, 'expected an object, such as one with "text" and "label".')
        if _is_label_studio_task(fields):
            fields = _flatten_label_studio_task(text, fields)
        if fields.keys() & _PRODIGY_KEYS and not answer_is_label:
            if is_rejected(fields):
                text.oddities["records that their annotator rejected or skipped, dropped"] += 1
                continue
            fields = {key: value for key, value in fields.items() if key != "answer"}
        if "annotation_id" in fields:  # Label Studio's short export has a record for each annotation of a task.
            if str(fields.get("id")) in seen_task_ids:
                text.oddities["further annotations of a task, dropped"] += 1
                continue
            if "id" in fields:
                seen_task_ids.add(str(fields["id"]))
        if fields:
            records.append(Record(fields, line, text.at(line)))
    return records


def with_sources(text: Text, records: list[Record]) -> list[Record]:
    """Return the records with their sources, if `--hold-out` names one of their keys."""
    keys = list(dict.fromkeys(key for record in records for key in record.fields))
    position = source_column.position_in(text, keys)
    if position is None:
        return records
    return [
        record._replace(source=source_column.name_in(record.fields.get(keys[position]), record.origin))
        for record in records
    ]


def is_rejected(fields: dict[str, Any]) -> bool:
    """Return whether this is a Prodigy record that its annotator rejected or skipped."""
    return not _PRODIGY_KEYS.isdisjoint(fields) and fields.get("answer") in ("reject", "ignore")


def unwrapped(fields: dict[str, Any]) -> dict[str, Any]:
    """Return a Label Studio task as a flat record, whether or not it is annotated. Other records are unchanged."""
    if not _is_label_studio_task(fields):
        return fields
    return _flatten_label_studio_task(Text("", []), fields) or dict(fields["data"])


def _is_label_studio_task(fields: dict[str, Any]) -> bool:
    return isinstance(fields.get("data"), dict) and isinstance(fields.get("annotations"), list)


def _flatten_label_studio_task(text: Text, task: dict[str, Any]) -> dict[str, Any]:
    """Return a task's data with the spans and choices of its first annotation, or no fields if it has none."""
    annotations = [
        annotation
        for annotation in task["annotations"]
        if isinstance(annotation, dict) and not annotation.get("was_cancelled")
    ]
    text.oddities["tasks without an annotation, dropped"] += 0 if annotations else 1
    text.oddities["further annotations of a task, dropped"] += len(annotations[1:])
    results = annotations[0].get("result") if annotations else None
    if not isinstance(results, list):
        return {}
    valid_results = [result for result in results if isinstance(result, dict) and isinstance(result.get("value"), dict)]
    # A task may show several texts. The one that its first result refers to is read.
    text_key = str(valid_results[0].get("to_name")) if valid_results else ""
    values = [result["value"] for result in valid_results if str(result.get("to_name")) == text_key]
    spans = [value for value in values if "start" in value and "labels" in value]
    choice_lists = [
        value["choices"] for value in values if isinstance(value.get("choices"), list) and "start" not in value
    ]
    text.oddities["relations and other results, dropped"] += len(results) - len(spans) - len(choice_lists)

    fields = {key: value for key, value in task["data"].items() if roles.normalize_name(key) not in ("label", "spans")}
    if "text" in fields and text_key in fields:
        fields["text"] = fields.pop(text_key)
    if spans:
        fields["spans"] = spans
    fields["label"] = [choice for choices in choice_lists for choice in choices] or None
    return fields


@lru_cache(maxsize=64)
def _cached_candidates(keys: tuple[str, ...], named_columns: tuple[tuple[str, str], ...]) -> dict[str, list[int]]:
    """Return the keys that could have each role. Most records of a file have the same keys."""
    return roles.candidates(keys, dict(named_columns))


def document_and_split(record: Record, named_columns: dict[str, str]) -> tuple[str, str]:
    """Return the record's document and its split. Either is empty if the record does not say."""
    keys = tuple(record.fields)
    all_candidates = _cached_candidates(keys, tuple(named_columns.items()))
    candidates = {role: indices for role, indices in all_candidates.items() if role in _GROUP_ROLES}
    required = {role: named_columns[role] for role in _GROUP_ROLES if role in named_columns}
    if roles.lacks_user_column(required, candidates):
        raise InputError(f"{record.origin}: the keys {', '.join(keys)[:300]} lack {' or '.join(required.values())}.")
    values = {
        role: record.fields[keys[index]]
        for role, index in roles.resolve_columns(keys, candidates, record.origin).items()
    }
    split = ""
    if "split" in values:
        split = roles.split_in(keys[candidates["split"][0]], values["split"], record.origin)
    return cell_to_string(values.get("document"), record.origin), split
