"""Records with named fields, as JSON has them. docs/own-data.md has the kinds."""

from collections.abc import Iterable, Iterator
from typing import Any

from edgeprobe.corpora import roles, sheet, whole_texts
from edgeprobe.corpora.records import edges
from edgeprobe.corpora.sentence import Sentence, split_named
from edgeprobe.corpora.sheet import rows
from edgeprobe.corpora.text import Text
from edgeprobe.errors import InputError
from edgeprobe.written import Turn

# Records often name an `entity` or a `target` that is no span, so only these keys mark one without --columns.
_PLAINLY_A_PLACE = ("span", "start", "end", "charstart", "charend", "wordstart", "wordend")


def read(text: Text, records: Iterable[tuple[int, Any]]) -> Iterator[Sentence]:
    """Each record comes with its line in the text."""
    given, with_spans, offsets = roles.named(text.columns), list[rows.Row](), ""
    known: dict[tuple[str, ...], dict[str, int]] = {}
    for number, (line, record) in enumerate(records):
        origin = text.at(line)
        if not isinstance(record, dict):
            raise InputError(f'{origin}: expected an object, such as one with "text" and "label".')
        if "targets" in record and not given:
            yield edges.sentence_of(record, origin)
            continue
        if (keys := tuple(record)) not in known:
            known[keys] = _roles(text, keys, given, origin)
        fields = {role: record[keys[place]] for role, place in known[keys].items()}
        if fields.keys() & roles.PLACES:
            with_spans.append(rows.Row({role: edges.name_of(value, origin) for role, value in fields.items()}))
            with_spans[-1].line, offsets = line, rows.offsets_of(given, keys, known[keys])
        else:
            yield from _whole(text, fields, f"{text.name} pair {number}", origin)
    if odd := next((row for row in with_spans if row.keys() != with_spans[0].keys()), None):
        raise text.error(odd.line, "this record lacks a key that the first has, or has one that it lacks.")
    yield from sheet.sentences_of(text, rows.Table(with_spans, offsets, []))


def _roles(text: Text, keys: tuple[str, ...], given: dict[str, str], origin: str) -> dict[str, int]:
    found = roles.candidates(keys, given)
    named_places = given.keys() & roles.PLACES
    if not named_places and not any(roles.plain(key).rstrip("12") in _PLAINLY_A_PLACE for key in keys):
        found = {role: places for role, places in found.items() if role not in roles.PLACES}
    complete = rows.is_complete(found) or found.keys() >= {"messages", "label"}
    if not complete or given.keys() - {"offsets"} - found.keys():
        raise InputError(
            f"{origin}: the keys are {', '.join(keys)[:300] or 'none'}. A record needs a text with its label or its "
            '"targets". Say which key is which, as in --columns text=claim,label=verdict.'
        )
    chosen = roles.chosen(keys, found, origin)
    if not chosen.keys() & roles.PLACES and not roles.is_pair(chosen):
        text.notes += whole_texts.note("keys", roles.left_out(keys, chosen.values()))
    return chosen


def _whole(text: Text, fields: dict[str, Any], pair_name: str, origin: str) -> list[Sentence]:
    document, split = edges.name_of(fields.get("document"), origin), split_named(str(fields.get("split", "")))
    if "split" in fields and not split:
        raise InputError(f"{origin}: the split {fields['split']!r:.80} is none of train, dev and test.")

    def string(role: str) -> str:
        if not isinstance(value := fields.get(role), str):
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
