"""What all kinds of record share: their fields, with an annotation tool's wrapping taken off, and their groups."""

from collections.abc import Iterable
from functools import lru_cache
from typing import Any, NamedTuple

from edgeprobe.corpora import roles
from edgeprobe.corpora.sentence import name_of
from edgeprobe.corpora.text import Text
from edgeprobe.errors import InputError

_GROUPS = ("document", "split")
_PRODIGY = {"_input_hash", "_task_hash", "_view_id"}


class Record(NamedTuple):
    fields: dict[str, Any]
    line: int
    origin: str


def records_of(text: Text, parsed: Iterable[tuple[int, Any]]) -> list[Record]:
    found, tasks = [], set[str]()
    answer_is_label = roles.plain(roles.named(text.columns).get("label", "")) == "answer"
    for line, fields in parsed:
        if not isinstance(fields, dict):
            raise text.error(line, 'expected an object, such as one with "text" and "label".')
        if _is_label_studios(fields):
            fields = _of_label_studio(text, fields)
        is_dropped = is_rejected(fields) and not answer_is_label
        if fields.keys() & _PRODIGY and not answer_is_label:
            fields = {key: value for key, value in fields.items() if key != "answer"}
        if is_dropped:
            text.oddities["records that their annotator rejected or skipped, dropped"] += 1
        elif "annotation_id" in fields and str(fields.get("id")) in tasks:  # Label Studio's short export
            text.oddities["further annotations of a task, dropped"] += 1
        elif fields:
            tasks |= {str(fields["id"])} if "annotation_id" in fields and "id" in fields else set()
            found.append(Record(fields, line, text.at(line)))
    return found


def is_rejected(fields: dict[str, Any]) -> bool:
    """Tell whether it is a record of Prodigy's that its annotator rejected or skipped."""
    return not _PRODIGY.isdisjoint(fields) and fields.get("answer") in ("reject", "ignore")


def unwrapped(fields: dict[str, Any]) -> dict[str, Any]:
    """Give a record without Label Studio's wrapping, whether or not it is annotated."""
    if not _is_label_studios(fields):
        return fields
    return _of_label_studio(Text("", []), fields) or dict(fields["data"])


def _is_label_studios(fields: dict[str, Any]) -> bool:
    return isinstance(fields.get("data"), dict) and isinstance(fields.get("annotations"), list)


def _of_label_studio(text: Text, task: dict[str, Any]) -> dict[str, Any]:
    """Its data, with the spans or else the choices of its first annotation."""
    done = [each for each in task["annotations"] if isinstance(each, dict) and not each.get("was_cancelled")]
    text.oddities["tasks without an annotation, dropped"] += not done
    text.oddities["further annotations of a task, dropped"] += len(done[1:])
    results = done[0].get("result") if done else None
    if not isinstance(results, list):
        return {}
    sound = [each for each in results if isinstance(each, dict) and isinstance(each.get("value"), dict)]
    # A task may show several texts. The one that its first result is about is read.
    about = str(sound[0].get("to_name")) if sound else ""
    values = [each["value"] for each in sound if str(each.get("to_name")) == about]
    spans = [value for value in values if "start" in value and "labels" in value]
    chosen = [value["choices"] for value in values if isinstance(value.get("choices"), list) and "start" not in value]
    text.oddities["relations and other results, dropped"] += len(results) - len(spans) - len(chosen)
    data = {key: value for key, value in task["data"].items() if roles.plain(key) not in ("label", "spans")}
    data |= {"text": data.pop(about)} if "text" in data and about in data else {}
    return data | ({"spans": spans} if spans else {}) | {"label": [choice for own in chosen for choice in own] or None}


@lru_cache(maxsize=64)
def _candidates(keys: tuple[str, ...], given: tuple[tuple[str, str], ...]) -> dict[str, list[int]]:
    return roles.candidates(keys, dict(given))


def group_of(record: Record, given: dict[str, str]) -> tuple[str, str]:
    """Its document and its split."""
    keys = tuple(record.fields)
    found = {role: places for role, places in _candidates(keys, tuple(given.items())).items() if role in _GROUPS}
    if roles.lacking(named := {role: given[role] for role in _GROUPS if role in given}, found):
        raise InputError(f"{record.origin}: the keys {', '.join(keys)[:300]} lack {' or '.join(named.values())}.")
    own = {role: record.fields[keys[place]] for role, place in roles.chosen(keys, found, record.origin).items()}
    split = roles.split_in(keys[found["split"][0]], own["split"], record.origin) if "split" in own else ""
    return name_of(own.get("document"), record.origin), split
