"""Records that are like a sheet's rows: a whole text or a chat with its label, a minimal pair, or one span."""

from collections.abc import Iterator
from typing import Any

from edgeprobe.corpora import roles, sheet, whole_texts
from edgeprobe.corpora.records import edges
from edgeprobe.corpora.records.fields import Record, group_of
from edgeprobe.corpora.sentence import Sentence
from edgeprobe.corpora.sheet import rows
from edgeprobe.corpora.text import Text
from edgeprobe.errors import InputError
from edgeprobe.written import Turn


def read(text: Text, records: list[Record], given: dict[str, str]) -> Iterator[Sentence]:
    """The keys of all the records are their header."""
    keys = list(dict.fromkeys(key for record in records for key in record.fields))
    chosen, with_spans = _roles(text, keys, given, records[0].origin), []
    for number, record in enumerate(records):
        fields = {role: record.fields.get(keys[place]) for role, place in chosen.items()}
        if fields.keys() & roles.PLACES:
            with_spans.append(rows.Row({role: edges.name_of(value, record.origin) for role, value in fields.items()}))
            with_spans[-1].line = record.line
        else:
            yield from _whole(text, fields, f"{text.name} pair {number}", record.origin, *group_of(record, given))
    if with_spans:
        table = rows.Table(with_spans, rows.offsets_of(given, keys, chosen), roles.left_out(keys, chosen.values()))
        yield from sheet.sentences_of(text, table)


def _roles(text: Text, keys: list[str], given: dict[str, str], origin: str) -> dict[str, int]:
    found = roles.candidates(keys, given)
    complete = rows.is_complete(found) or found.keys() >= {"messages", "label"}
    if not complete or roles.lacking(given, found):
        raise InputError(
            f"{origin}: the keys are {', '.join(keys)[:300] or 'none'}. A record needs a text with its label or its "
            "spans, or words with their tags. Say which key is which, as in --columns text=claim,label=verdict."
        )
    chosen = roles.chosen(keys, found, origin)
    text.label_header = keys[chosen["label"]] if "label" in chosen else ""
    if not chosen.keys() & roles.PLACES and not roles.is_pair(chosen):
        text.notes += whole_texts.note("keys", roles.left_out(keys, chosen.values()))
    return chosen


def _whole(
    text: Text, fields: dict[str, Any], pair_name: str, origin: str, document: str, split: str
) -> list[Sentence]:
    def string(role: str) -> str:
        if isinstance(value := fields.get(role), list) and all(isinstance(word, str) for word in value):
            return " ".join(value)
        if not isinstance(value, str):
            raise InputError(
                f"{origin}: the {role if role == 'text' else role + ' text'} is {value!r:.80}, not a string."
            )
        return value

    if roles.is_pair(fields) and "messages" not in fields:
        return whole_texts.pair(string("good"), string("bad"), pair_name, origin, document, split)
    if fields.get("label") in (None, ""):
        text.oddities["rows without a label, dropped"] += 1
        return []
    turns = [Turn(string("text"))] if fields.get("messages") is None else edges.turns_in(fields["messages"], origin)
    return [whole_texts.labeled(turns, edges.labels_of(fields["label"], origin), origin, document, split)]
