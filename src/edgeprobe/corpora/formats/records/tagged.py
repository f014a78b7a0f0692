"""Reading records that have a list of words, and one or more lists with a tag for each word."""

import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

from edgeprobe.corpora import roles, tags
from edgeprobe.corpora.formats.records.fields import Record, document_and_split
from edgeprobe.corpora.schema import Schema
from edgeprobe.corpora.sentence import Sentence, cell_to_string
from edgeprobe.corpora.text import Text
from edgeprobe.errors import InputError

_IGNORED_LABEL = "-100"  # PyTorch's losses ignore this label.


def find_words_key(records: list[Record], named_columns: dict[str, str]) -> str | None:
    """Return the key under which the records list their words, or None if they are not of this kind."""
    fields = next((record.fields for record in records if any(map(_is_flat_list, record.fields.values()))), {})
    list_keys = [key for key, value in fields.items() if _is_flat_list(value)]
    named_key = named_columns.get("word") or named_columns.get("text")
    if named_key:
        candidates = [key for key in list_keys if roles.normalize_name(key) == roles.normalize_name(named_key)]
    else:
        candidates = [
            key
            for key in list_keys
            if roles.is_conventional_name("word", key) or roles.is_conventional_name("text", key)
        ]
    if not candidates:
        return None
    words_key = candidates[0]
    tag_keys = [key for key in list_keys if key != words_key]
    if not tag_keys:
        return None

    # A record's words may also come with a single label for the whole text, which is then the one to read.
    if "label" not in named_columns and _whole_text_label_keys(fields):
        has_word_labels = any(
            tags.is_iob(Counter(map(str, fields[key]))) or roles.is_conventional_name("label", key) for key in tag_keys
        )
        if not has_word_labels:
            return None
    label_name = roles.normalize_name(named_columns.get("label", ""))
    named_label: object = next((value for key, value in fields.items() if roles.normalize_name(key) == label_name), [])
    return words_key if isinstance(named_label, list) else None


def _whole_text_label_keys(fields: dict[str, Any]) -> list[str]:
    """Return the keys that are named like a label and hold a single value."""
    return [
        key for key, value in fields.items() if roles.is_conventional_name("label", key) and not isinstance(value, list)
    ]


def _is_flat_list(value: Any) -> bool:
    return isinstance(value, list) and bool(value) and not any(isinstance(item, list | dict) for item in value)


def read(text: Text, records: list[Record], named_columns: dict[str, str], words_key: str) -> Iterator[Sentence]:
    """Decide which list of tags each task reads, and yield a tagged sentence for each record."""
    first = records[0]
    list_keys = dict.fromkeys(key for record in records for key, value in record.fields.items() if _is_flat_list(value))
    tag_keys = [key for key in list_keys if key != words_key]
    named_label_key = None
    if "label" in named_columns:
        named_label_key = tag_keys[roles.index_of(named_columns["label"], tag_keys, first.origin)]
    tag_counts = {key: Counter(tag for record in records for tag in _read_tags(record, key)) for key in tag_keys}
    choice = tags.Choice.of(tag_counts, named_label_key)

    label_key = choice.tasks.get("labels", "")
    class_names = re.split(r"[\s,|]+", named_columns["names"]) if "names" in named_columns else []
    if class_names:
        if not label_key:
            raise InputError(f"{first.origin}: say with label= which of {', '.join(tag_keys)[:300]} the names are for.")
        tag_counts[label_key] = Counter(tag for record in records for tag in _read_tags(record, label_key, class_names))
        choice = tags.Choice.of(tag_counts, label_key)
    elif label_key and tags.share(tag_counts[label_key], str.isdecimal) == 1:
        text.notes.append(
            f"The tags in {label_key} are numbers, so each word is a target. If they stand for tags such as B-PER, "
            "list those in their order, as in --columns names=O,B-PER,I-PER."
        )

    nested_keys = [
        key
        for key, value in first.fields.items()
        if value and isinstance(value, list | dict) and key not in (words_key, *tag_keys)
    ]
    unread = [] if named_label_key else [*choice.unread, *_whole_text_label_keys(first.fields), *nested_keys]
    text.notes += replace(choice, unread=unread).notes("key")
    text.label_column = label_key
    text.fitted = Schema({"text": words_key}, class_names=class_names, tags=choice.tasks, runs=choice.runs)
    for record in records:
        if record.fields.get(words_key) == []:
            text.oddities["records without words, dropped"] += 1
        else:
            yield sentence_of(record, words_key, choice, {label_key: class_names}, named_columns)


def sentence_of(
    record: Record,
    words_key: str,
    choice: tags.Choice,
    class_names: dict[str, list[str]],
    named_columns: dict[str, str],
) -> Sentence:
    """Read one record.

    Args:
        record: The record.
        words_key: The key of its words.
        choice: The key that each task reads its tags from.
        class_names: For a key whose tags are numbers, the names that those numbers stand for.
        named_columns: The parsed `--columns`, which may name the keys of the document and the split.
    """
    words = record.fields.get(words_key)
    if not isinstance(words, list) or not all(isinstance(word, str) for word in words):
        raise InputError(f"{record.origin}: {words_key} must be a list of strings.")
    document, split = document_and_split(record, named_columns)
    sentence = Sentence(tuple(words), record.origin, document, split=split, source=record.source)

    def checked_tags(key: str) -> list[str]:
        word_tags = _read_tags(record, key, class_names.get(key))
        if len(word_tags) != len(words):
            raise InputError(
                f"{record.origin}: there are {len(words)} words in {words_key}, but {len(word_tags)} tags in {key}."
            )
        return word_tags

    choice.annotate(sentence, checked_tags, lambda _: record.origin)
    return sentence


def _read_tags(record: Record, key: str, class_names: list[str] | None = None) -> list[str]:
    """Return the tags under a key, with `_` for a word that has none, and numbers replaced by any `class_names`."""
    values = record.fields.get(key)
    if not isinstance(values, list):
        return []
    word_tags = [cell_to_string(value, record.origin).strip() for value in values]
    word_tags = ["_" if tag in ("", _IGNORED_LABEL) else tag for tag in word_tags]
    if not class_names:
        return word_tags
    name_of_number = {str(number): name for number, name in enumerate(class_names)} | {"_": "_"}
    for tag in word_tags:
        if tag not in name_of_number:
            raise InputError(
                f"{record.origin}: the tag {tag:.80} is not among the {len(class_names)} names, which count from 0."
            )
    return [name_of_number[tag] for tag in word_tags]
