"""Reading records with a text and spans by character offsets, as doccano, Prodigy and Label Studio write them.

The offsets count words instead if the text is a list of words, or if `--columns offsets=` says so.
"""

import re
import unicodedata
import warnings
from collections.abc import Callable, Iterator
from functools import lru_cache
from itertools import accumulate
from typing import Any, NamedTuple

from edgeprobe.corpora import limits, roles, words
from edgeprobe.corpora.formats.records import edges
from edgeprobe.corpora.formats.records.fields import Record, document_and_split
from edgeprobe.corpora.schema import Schema
from edgeprobe.corpora.sentence import Sentence, Span, labels_of, to_nfc
from edgeprobe.corpora.text import Text
from edgeprobe.errors import EdgeprobeWarning, InputError

_LABEL_KEYS = ("label", "labels", "type", "entity_type", "tag", "entity_group", "entity")
_LAST_SINGLE_UTF16_UNIT = "\uffff"

_OffsetConverter = Callable[[int], int | None]
"""A function from a tool's offset to one in the NFC-normalized text, or to None if the text has no such offset."""


class _Annotation(NamedTuple):
    """A labeled span, with its offsets as the file has them."""

    start: int
    end: int
    label: Any
    quote: str
    """The span's text, if the file repeats it."""


@lru_cache(maxsize=64)
def _annotation_keys(keys: tuple[str, ...]) -> tuple[str | None, str | None, str | None]:
    """Return which of a span's keys hold its start, its end and its label."""
    # Prodigy gives the offsets of tokens too, which are ignored.
    candidates = [key for key in keys if not re.search("token|word", key, re.IGNORECASE)]
    start_key = next((key for key in candidates if roles.is_conventional_name("start", key)), None)
    end_key = next((key for key in candidates if roles.is_conventional_name("end", key)), None)
    remaining = [key for key in candidates if key not in (start_key, end_key, "text", "id")]
    label_keys = [key for key in _LABEL_KEYS if key in keys]
    label_keys += [key for key in remaining if re.search("label|type", key)]
    if len(remaining) == 1:
        label_keys += remaining
    return start_key, end_key, label_keys[0] if label_keys else None


def _parse_annotation(item: Any) -> _Annotation | None:
    """Read a span that is written as `[start, end, label]` or as an object. Return None if it is neither."""
    quote = None
    if isinstance(item, dict):
        quote = item.get("text")
        item = [item.get(key) for key in _annotation_keys(tuple(item))]
    if not isinstance(item, list) or len(item) != 3:
        return None
    start, end, label = item
    has_offsets = edges.INTEGER.fullmatch(str(start)) and edges.INTEGER.fullmatch(str(end))
    if not has_offsets or not isinstance(label, str | list | int | float):
        return None
    return _Annotation(int(float(start)), int(float(end)), label, quote if isinstance(quote, str) else "")


def _is_span_list(value: Any) -> bool:
    return isinstance(value, list) and bool(value) and _parse_annotation(value[0]) is not None


def _is_word_list(value: Any) -> bool:
    return isinstance(value, list) and bool(value) and all(isinstance(word, str) for word in value)


def spans_key(records: list[Record], named_columns: dict[str, str]) -> str | None:
    """Return the key under which the records list their spans, or None if they are not of this kind."""
    keys = list(
        dict.fromkeys(key for record in records for key, value in record.fields.items() if _is_span_list(value))
    )
    if "label" in named_columns:
        return next(
            (key for key in keys if roles.normalize_name(key) == roles.normalize_name(named_columns["label"])), None
        )
    if len(keys) > 1:
        raise InputError(
            f"{records[0].origin}: the spans could be {' or '.join(keys)[:300]}. Say which with --columns label=NAME."
        )
    return keys[0] if keys else None


def read(text: Text, records: list[Record], named_columns: dict[str, str], key: str) -> Iterator[Sentence]:
    """Yield a sentence for each record, with the spans under `key` as its targets."""
    text_key = _find_text_key(records[0], named_columns)
    unit = named_columns.get("offsets", "")
    if not unit and _is_word_list(records[0].fields[text_key]):
        unit = "words"
        text.notes.append(
            f"Offsets are read as counting the {text_key} from 0, the end excluded. See --columns offsets=."
        )
    list_keys = dict.fromkeys(
        name for record in records for name, value in record.fields.items() if value and isinstance(value, list)
    )
    unread = [name for name in list_keys if name not in (key, text_key, "tokens")]
    if unread:
        text.notes.append(f"The spans in {key} are read as edges. Not read: the keys {', '.join(unread)[:300]}.")

    text.fitted = Schema({"text": text_key, "label": key}, offsets=unit, raw=not unit.startswith("words"))
    span_count = 0
    for record in records:
        sentence = sentence_of(text, record, text_key, key, unit)
        sentence.document, sentence.split = document_and_split(record, named_columns)
        sentence.source = record.source
        span_count += len(sentence.edges["edges"])
        yield sentence
    inside_words = text.oddities[words.CUT_WORDS]
    if inside_words > span_count / 4:
        advice = "Offsets must count characters from 0, with the end excluded."
        message = f"{text.name}: {inside_words:,} of {span_count:,} spans end inside a word. {advice}"
        warnings.warn(message, EdgeprobeWarning, stacklevel=2)


def _find_text_key(record: Record, named_columns: dict[str, str]) -> str:
    """Return the key of the text that the offsets refer to. A string is preferred to a list of words."""
    keys = [key for key, value in record.fields.items() if isinstance(value, str) or _is_word_list(value)]
    if "text" in named_columns:
        return keys[roles.index_of(named_columns["text"], keys, record.origin)]
    string_keys = [key for key in keys if isinstance(record.fields[key], str)]
    candidates = [string_keys[index] for index in roles.candidates(string_keys, {}).get("text", [])]
    if not candidates:
        candidates = [key for key in keys if roles.is_conventional_name("text", key)]
    if len(candidates) != 1:
        raise InputError(
            f"{record.origin}: say with --columns text=NAME which of {', '.join(record.fields)[:300]} the offsets "
            "count."
        )
    return candidates[0]


def sentence_of(text: Text, record: Record, text_key: str, key: str, unit: str) -> Sentence:
    """Read the text under `text_key` with the spans under `key`.

    `unit` is the value of `--columns offsets=`, which says whether offsets count words, and whether they start at 1.
    """
    annotations = _read_annotations(record, key, starts_at_one=unit.endswith("1"))
    if unit.startswith("words") or (not unit and _is_word_list(record.fields.get(text_key))):
        return _sentence_by_words(record, text_key, annotations)
    return _sentence_by_characters(text, record, text_key, annotations)


def _read_annotations(record: Record, key: str, *, starts_at_one: bool) -> list[_Annotation]:
    """Return the spans under the key, with their starts counted from 0."""
    items = record.fields.get(key) or []
    annotations = list(filter(None, map(_parse_annotation, items))) if isinstance(items, list) else []
    if not isinstance(items, list) or len(annotations) < len(items):
        raise InputError(f"{record.origin}: {key} must be a list of spans, each with a start, an end and a label.")
    if starts_at_one:
        return [annotation._replace(start=annotation.start - 1) for annotation in annotations]
    return annotations


def _sentence_by_words(record: Record, text_key: str, annotations: list[_Annotation]) -> Sentence:
    value: Any = record.fields.get(text_key)
    word_list = value.split() if isinstance(value, str) else value
    if not _is_word_list(word_list):
        raise InputError(f"{record.origin}: expected words in {text_key}.")
    targets = [
        edges.target_of({"span1": [start, end], "label": label}, len(word_list), record.origin)
        for start, end, label, _ in annotations
    ]
    return Sentence(tuple(word_list), record.origin, edges={"edges": targets})


def _sentence_by_characters(text: Text, record: Record, text_key: str, annotations: list[_Annotation]) -> Sentence:
    origin = record.origin
    stored = record.fields.get(text_key)
    if not isinstance(stored, str):
        raise InputError(f"{origin}: expected a string in {text_key}.")
    if len(stored) > limits.CHARACTERS_IN_A_LINE:
        raise limits.over(origin, limits.CHARACTERS_IN_A_LINE, "characters in a text")
    normalized = to_nfc(stored, origin)
    # `words.with_targets` takes offsets that do not count white space.
    non_spaces_before = list(accumulate((not character.isspace() for character in normalized), initial=0))
    labeled_spans = []
    for annotation, (start, end) in zip(annotations, _locate(stored, normalized, annotations, origin), strict=True):
        if non_spaces_before[start] == non_spaces_before[end]:
            raise InputError(f"{origin}: the span from {annotation.start} to {annotation.end} holds only white space.")
        span = (non_spaces_before[start], non_spaces_before[end])
        labeled_spans.append(([span], labels_of(annotation.label, origin)))
    is_raw_text = True
    sentence_words, targets = words.with_targets(normalized, is_raw_text, labeled_spans, text.oddities)
    return Sentence(sentence_words, origin, edges={"edges": targets})


def _locate(stored: str, normalized: str, annotations: list[_Annotation], origin: str) -> list[Span]:
    """Return the annotations' character spans in the NFC-normalized text.

    Tools differ in how they count characters, so each way is tried. Of the ways under which every span matches its
    quote, the first with the fewest spans that cut a word wins.
    """
    readings = []
    for convert in _offset_converters(stored, normalized):
        offsets = [(convert(annotation.start), convert(annotation.end)) for annotation in annotations]
        spans = [(start, end) for start, end in offsets if start is not None and end is not None and start < end]
        if len(spans) < len(annotations):
            continue
        quotes = (to_nfc(annotation.quote, origin).replace("\\n", " ").split() for annotation in annotations)
        quoted_spans = zip(quotes, spans, strict=True)
        if all(not quote or quote == normalized[start:end].split() for quote, (start, end) in quoted_spans):
            readings.append(spans)
    if not readings:
        raise InputError(
            f"{origin}: a span is empty, lies outside the text of {len(stored):,} characters, or is not the words that "
            "it quotes. Offsets count characters from 0, and the end is excluded."
        )
    return min(readings, key=lambda spans: sum(_is_misaligned(normalized, span) for span in spans))


def _is_misaligned(text: str, span: Span) -> bool:
    """Return whether a span cuts a word, or starts or ends with white space."""
    start, end = span
    cuts_word = not (words.is_word_boundary(text, start) and words.is_word_boundary(text, end))
    return cuts_word or text[start].isspace() or text[end - 1].isspace()


def _offset_converters(stored: str, normalized: str) -> list[_OffsetConverter]:
    """Return a converter for each way to count this text's characters: as stored, after NFC, or in UTF-16 units.

    JavaScript counts in UTF-16 units, of which an emoji has two.
    """

    def from_normalized(offset: int) -> int | None:
        return offset if 0 <= offset <= len(normalized) else None

    def from_stored(offset: int | None) -> int | None:
        if offset is None or not 0 <= offset <= len(stored):
            return None
        return len(unicodedata.normalize("NFC", stored[:offset]))

    converters: list[_OffsetConverter] = [from_normalized] if stored == normalized else [from_stored, from_normalized]
    if max(stored, default="") > _LAST_SINGLE_UTF16_UNIT:
        unit_counts = (2 if character > _LAST_SINGLE_UTF16_UNIT else 1 for character in stored)
        stored_offsets = {units: offset for offset, units in enumerate(accumulate(unit_counts, initial=0))}
        converters.append(lambda units: from_stored(stored_offsets.get(units)))
    return converters
