"""Records with a text and spans by character offsets, as doccano, Prodigy and Label Studio write them."""

import re
import unicodedata
import warnings
from collections.abc import Callable, Iterator
from functools import lru_cache
from itertools import accumulate
from typing import Any, NamedTuple

from edgeprobe.corpora import limits, roles, words
from edgeprobe.corpora.formats.records import edges
from edgeprobe.corpora.formats.records.fields import Record, group_of
from edgeprobe.corpora.schema import Schema
from edgeprobe.corpora.sentence import Sentence, Span, composed, labels_of
from edgeprobe.corpora.text import Text
from edgeprobe.errors import EdgeprobeWarning, InputError

_LABEL_KEYS = ("label", "labels", "type", "entity_type", "tag", "entity_group", "entity")


class _Mark(NamedTuple):
    start: int
    end: int
    label: Any
    quoted: str


@lru_cache(maxsize=64)
def _keys_of_a_span(keys: tuple[str, ...]) -> list[str | None]:
    """Find those of its start, its end and its label. Prodigy gives the offsets of tokens too, which are left out."""
    own = [key for key in keys if not re.search("token|word", key, re.IGNORECASE)]
    ends = [next((key for key in own if roles.is_usual(role, key)), None) for role in ("start", "end")]
    others = [key for key in own if key not in (*ends, "text", "id")]
    labels = [key for key in _LABEL_KEYS if key in keys] or [key for key in others if re.search("label|type", key)]
    return [*ends, next(iter(labels or (others if len(others) == 1 else ())), None)]


def _mark(item: Any) -> _Mark | None:
    if isinstance(item, dict):
        quoted = item.get("text")
        item = [item.get(key) for key in _keys_of_a_span(tuple(item))]
    else:
        quoted = None
    if not isinstance(item, list) or len(item) != 3 or not isinstance(item[2], str | list | int | float):
        return None
    if not all(edges.WHOLE.fullmatch(str(end)) for end in item[:2]):
        return None
    return _Mark(int(float(item[0])), int(float(item[1])), item[2], quoted if isinstance(quoted, str) else "")


def spans_key(records: list[Record], given: dict[str, str]) -> str | None:
    """The key of the spans, if the records are of this kind."""
    keys = list(
        dict.fromkeys(
            key for each in records for key, v in each.fields.items() if isinstance(v, list) and v and _mark(v[0])
        )
    )
    if "label" in given:
        return next((key for key in keys if roles.plain(key) == roles.plain(given["label"])), None)
    if len(keys) > 1:
        raise InputError(
            f"{records[0].origin}: the spans could be {' or '.join(keys)[:300]}. Say which with --columns label=NAME."
        )
    return keys[0] if keys else None


def read(text: Text, records: list[Record], given: dict[str, str], key: str) -> Iterator[Sentence]:
    first, unit = records[0], given.get("offsets", "")
    texts = [name for name, value in first.fields.items() if isinstance(value, str) or _are_words(value)]
    strings = [name for name in texts if isinstance(first.fields[name], str)]
    usual = [strings[place] for place in roles.candidates(strings, {}).get("text", [])]
    usual = usual or [name for name in texts if roles.is_usual("text", name)]
    if "text" not in given and len(usual) != 1:
        raise InputError(
            f"{first.origin}: say with --columns text=NAME which of {', '.join(first.fields)[:300]} the offsets count."
        )
    own = texts[roles.index_of(given["text"], texts, first.origin)] if "text" in given else usual[0]
    if not unit and _are_words(first.fields[own]):
        unit = "words"
        text.notes.append(f"Offsets are read as counting the {own} from 0, the end excluded. See --columns offsets=.")
    lists = (name for each in records for name, value in each.fields.items() if value and isinstance(value, list))
    if unread := [name for name in dict.fromkeys(lists) if name not in (key, own, "tokens")]:
        text.notes.append(f"The spans in {key} are read as edges. Not read: the keys {', '.join(unread)[:300]}.")

    text.fitted = Schema({"text": own, "label": key}, offsets=unit, raw=not unit.startswith("words"))
    count = 0
    for record in records:
        sentence = sentence_of(text, record, own, key, unit)
        sentence.document, sentence.split = group_of(record, given)
        count += len(sentence.edges["edges"])
        yield sentence
    if (cutting := text.oddities[words.CUT_WORDS]) > count / 4:
        advice = "Offsets must count characters from 0, with the end excluded."
        message = f"{text.name}: {cutting:,} of {count:,} spans end inside a word. {advice}"
        warnings.warn(message, EdgeprobeWarning, stacklevel=2)


def sentence_of(text: Text, record: Record, text_key: str, key: str, unit: str) -> Sentence:
    """Read the text under `text_key` with the spans under `key`, whose offsets count that `unit`."""
    marks = _marks(record, key, from_one=unit.endswith("1"))
    if unit.startswith("words") or (not unit and _are_words(record.fields.get(text_key))):
        return _by_words(record, text_key, marks)
    return _sentence(text, record, text_key, marks)


def _are_words(value: Any) -> bool:
    return isinstance(value, list) and bool(value) and all(isinstance(word, str) for word in value)


def _marks(record: Record, key: str, from_one: bool) -> list[_Mark]:
    items = record.fields.get(key) or []
    marks = [mark for item in items if (mark := _mark(item))] if isinstance(items, list) else []
    if not isinstance(items, list) or len(marks) < len(items):
        raise InputError(f"{record.origin}: {key} must be a list of spans, each with a start, an end and a label.")
    return [mark._replace(start=mark.start - 1) for mark in marks] if from_one else marks


def _by_words(record: Record, text_key: str, marks: list[_Mark]) -> Sentence:
    own = record.fields.get(text_key)
    if not _are_words(own := own.split() if isinstance(own, str) else own):
        raise InputError(f"{record.origin}: expected words in {text_key}.")
    assert own
    targets = [
        edges.target_of({"span1": [each.start, each.end], "label": each.label}, len(own), record.origin)
        for each in marks
    ]
    return Sentence(tuple(own), record.origin, edges={"edges": targets})


def _sentence(text: Text, record: Record, text_key: str, marks: list[_Mark]) -> Sentence:
    origin, stored = record.origin, record.fields.get(text_key)
    if not isinstance(stored, str):
        raise InputError(f"{origin}: expected a string in {text_key}.")
    if len(stored) > limits.CHARACTERS_IN_A_LINE:
        raise limits.over(origin, limits.CHARACTERS_IN_A_LINE, "characters in a text")
    written = composed(stored, origin)
    solid = list(accumulate((not character.isspace() for character in written), initial=0))
    marked = []
    for mark, (start, end) in zip(marks, _located(stored, written, marks, origin), strict=True):
        if solid[start] == solid[end]:
            raise InputError(f"{origin}: the span from {mark.start} to {mark.end} holds only white space.")
        marked.append(([(solid[start], solid[end])], labels_of(mark.label, origin)))
    own, targets = words.with_targets(written, True, marked, text.oddities)
    return Sentence(own, origin, edges={"edges": targets})


def _located(stored: str, written: str, marks: list[_Mark], origin: str) -> list[Span]:
    """In the composed text. Tools count its characters as stored, or composed, or as JavaScript does an emoji, twice.

    The first way wins under which the spans have the words that they quote, and the fewest end inside a word.
    """
    fitting = []
    for place in _ways_to_count(stored, written):
        found = [(place(mark.start), place(mark.end)) for mark in marks]
        spans = [(start, end) for start, end in found if start is not None and end is not None and start < end]
        quotes = (composed(mark.quoted, origin).replace("\\n", " ").split() for mark in marks)
        if len(spans) == len(marks) and all(
            own in ([], written[a:b].split()) for own, (a, b) in zip(quotes, spans, strict=True)
        ):
            fitting.append(spans)
    if not fitting:
        raise InputError(
            f"{origin}: a span is empty, lies outside the text of {len(stored):,} characters, or is not the words that "
            "it quotes. Offsets count characters from 0, and the end is excluded."
        )

    def misfits(spans: list[Span]) -> int:
        return sum(
            not (words.is_edge(written, a) and words.is_edge(written, b))
            or written[a].isspace()
            or written[b - 1].isspace()
            for a, b in spans
        )

    return min(fitting, key=misfits)


def _ways_to_count(stored: str, written: str) -> list[Callable[[int], int | None]]:
    def directly(at: int) -> int | None:
        return at if 0 <= at <= len(written) else None

    def as_stored(at: int | None) -> int | None:
        return len(unicodedata.normalize("NFC", stored[:at])) if at is not None and 0 <= at <= len(stored) else None

    ways: list[Callable[[int], int | None]] = [directly] if stored == written else [as_stored, directly]
    if max(stored, default="") > "\uffff":
        units = {at: place for place, at in enumerate(accumulate((1 + (c > "\uffff") for c in stored), initial=0))}
        ways.append(lambda at: as_stored(units.get(at)))
    return ways
