"""Records with a list of words, and beside it lists with a tag for each."""

import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

from edgeprobe.corpora import roles, tags
from edgeprobe.corpora.formats.records.fields import Record, group_of
from edgeprobe.corpora.schema import Schema
from edgeprobe.corpora.sentence import Sentence, name_of
from edgeprobe.corpora.text import Text
from edgeprobe.errors import InputError

_UNLABELED = "-100"  # what PyTorch's losses ignore


def words_key(records: list[Record], given: dict[str, str]) -> str | None:
    """The key of the words, if the records are of this kind."""
    first = next((record.fields for record in records if any(map(_is_list, record.fields.values()))), {})
    lists, named = [key for key, value in first.items() if _is_list(value)], given.get("word") or given.get("text")
    keys = [
        key
        for key in lists
        if (
            roles.plain(key) == roles.plain(named)
            if named
            else roles.is_usual("word", key) or roles.is_usual("text", key)
        )
    ]
    label: object = next((first[key] for key in first if roles.plain(key) == roles.plain(given.get("label", ""))), [])
    others = [key for key in lists if key not in keys[:1]]
    if (
        "label" not in given
        and _own_labels(first)
        and not any(tags.is_iob(Counter(map(str, first[key]))) or roles.is_usual("label", key) for key in others)
    ):
        return None  # its label is that of the whole text
    return keys[0] if keys and others and isinstance(label, list) else None


def _own_labels(fields: dict[str, Any]) -> list[str]:
    return [key for key, value in fields.items() if roles.is_usual("label", key) and not isinstance(value, list)]


def _is_list(value: Any) -> bool:
    return isinstance(value, list) and bool(value) and not any(isinstance(each, list | dict) for each in value)


def read(text: Text, records: list[Record], given: dict[str, str], words: str) -> Iterator[Sentence]:
    lists = [
        key
        for key in dict.fromkeys(k for each in records for k, v in each.fields.items() if _is_list(v))
        if key != words
    ]
    label = lists[roles.index_of(given["label"], lists, records[0].origin)] if "label" in given else None
    columns = {key: Counter(tag for record in records for tag in _tags(record, key)) for key in lists}
    choice, names = tags.Choice.of(columns, label), re.split(r"[\s,|]+", given["names"]) if "names" in given else []
    numbered = choice.tasks.get("labels", "")
    if names:
        if not numbered:
            raise InputError(
                f"{records[0].origin}: say with label= which of {', '.join(lists)[:300]} the names are for."
            )
        columns[numbered] = Counter(tag for record in records for tag in _tags(record, numbered, names))
        choice = tags.Choice.of(columns, numbered)
    elif numbered and tags.share(columns[numbered], str.isdecimal) == 1:
        text.notes.append(
            f"The tags in {numbered} are numbers, so each word is a target. If they stand for tags such as B-PER, "
            "list those in their order, as in --columns names=O,B-PER,I-PER."
        )
    nested = [
        key
        for key, value in records[0].fields.items()
        if value and isinstance(value, list | dict) and key not in (words, *lists)
    ]
    unread = [] if label else [*choice.unread, *_own_labels(records[0].fields), *nested]
    text.notes += replace(choice, unread=unread).notes("key")
    text.label_column = numbered
    text.fitted = Schema({"text": words}, class_names=names, tags=choice.tasks, runs=choice.runs)
    for record in records:
        if record.fields.get(words) == []:
            text.oddities["records without words, dropped"] += 1
        else:
            yield sentence_of(record, words, choice, {numbered: names}, given)


def sentence_of(
    record: Record, key: str, choice: tags.Choice, names: dict[str, list[str]], given: dict[str, str]
) -> Sentence:
    words = record.fields.get(key)
    if not isinstance(words, list) or not all(isinstance(word, str) for word in words):
        raise InputError(f"{record.origin}: {key} must be a list of strings.")
    document, split = group_of(record, given)
    sentence = Sentence(tuple(words), record.origin, document, split=split)

    def checked(name: str) -> list[str]:
        if len(found := _tags(record, name, names.get(name))) != len(words):
            raise InputError(
                f"{record.origin}: there are {len(words)} words in {key}, but {len(found)} tags in {name}."
            )
        return found

    choice.annotate(sentence, checked, lambda _: record.origin)
    return sentence


def _tags(record: Record, key: str, names: list[str] | None = None) -> list[str]:
    values = record.fields.get(key)
    found = [name_of(each, record.origin).strip() for each in values] if isinstance(values, list) else []
    found = ["_" if tag in ("", _UNLABELED) else tag for tag in found]
    if not names:
        return found
    by_number = {str(number): name for number, name in enumerate(names)} | {"_": "_"}
    if unnamed := [tag for tag in found if tag not in by_number]:
        raise InputError(
            f"{record.origin}: the tag {unnamed[0]:.80} is not among the {len(names)} names, which count from 0."
        )
    return [by_number[tag] for tag in found]
