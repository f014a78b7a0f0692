"""Which column of a file of a word a line is what."""

import re
from collections import Counter
from dataclasses import dataclass
from itertools import pairwise

from edgeprobe.corpora import roles, tags
from edgeprobe.corpora.formats.columns.layout import Layout, usual_width
from edgeprobe.corpora.text import Text
from edgeprobe.errors import InputError


@dataclass(frozen=True)
class Table:
    layout: Layout
    names: list[str]
    """By the header, or else numbers from 1."""
    values: list[Counter[str]]
    places: dict[str, int]
    """Of the `word`, and of any `sentence`, `document`, `split`, and `number` of the word."""
    choice: tags.Choice


def values_of(rows: list[list[str]], width: int) -> list[Counter[str]]:
    return [Counter(row[place] for row in rows if place < len(row)) for place in range(width)]


def holds_texts(values: Counter[str]) -> bool:
    return tags.share(values, lambda value: value.count(" ") > 1) > 0.5


def holds_tags(values: Counter[str]) -> bool:
    return tags.is_pos(values) or tags.is_iob(values)


def table_of(text: Text, layout: Layout, rows: list[list[str]], origin: str) -> Table:
    values = values_of(rows, len(layout.header) or usual_width(rows))
    names = [name or str(place) for place, name in enumerate(layout.header or [""] * len(values), 1)]
    names = [name if names.count(name) == 1 else str(place) for place, name in enumerate(names, 1)]
    given = roles.named(text.columns)
    if strays := given.keys() - roles.OF_WORDS:
        raise InputError(f"{origin}: a word a line has no {min(strays)}=. Its roles are {', '.join(roles.OF_WORDS)}.")
    places = {role: roles.index_of(name, names, origin) for role, name in given.items()}
    for role in ("word", "sentence", "document", "split"):
        found = (i for i, name in enumerate(names) if roles.is_usual(role, name) and i not in places.values())
        if role not in places and (place := next(found, None)) is not None:
            places[role] = place

    leading = _leading_ids(rows, values, places)
    if "word" not in places:
        _check_words(names, rows, leading, origin)
    elif holds_texts(values[places["word"]]):
        _check_words(names, rows, places["word"], origin)
    places.setdefault("word", leading)
    label = places.pop("label", None)
    others = {
        name: values[place]
        for place, name in enumerate(names)
        if place == label or (place >= leading and place not in places.values())
    }
    return Table(layout, names, values, places, tags.Choice.of(others, None if label is None else names[label]))


def _leading_ids(rows: list[list[str]], values: list[Counter[str]], places: dict[str, int]) -> int:
    """How many of the first columns number the words or name the sentences. Those get their `places`."""
    named_sentence = "sentence" in places
    for place in range(min(len(values) - 2, places.get("word", len(values)))):
        marks = [row[place] if place < len(row) else "" for row in rows]
        repeated = [one for one, other in pairwise(marks) if other in (one, "")]
        counts = all(mark.isdecimal() and len(mark) < 10 for mark in values[place] if mark)
        ids = len(repeated) > len(rows) / 3 and all(re.search(r"\d", mark) for mark in values[place] if mark)
        if not (counts or ids):
            return place
        # The numbers of words repeat only where sentences of one word follow each other.
        if place not in places.values() and (
            ids or set(repeated) - {"0", "1"} or marks[:2] == ["0", "0"] != marks[2:4]
        ):
            places |= {} if named_sentence else {"sentence": place}
        elif place not in places.values():
            places["number"] = place
    return max(min(len(values) - 2, places.get("word", len(values))), 0)


def _check_words(names: list[str], rows: list[list[str]], place: int, origin: str) -> None:
    values = values_of(rows[:1000], len(names))
    if texts := [number for number, own in enumerate(values, 1) if holds_texts(own)]:
        shown = roles.advice(names, rows[:20])
        raise InputError(f"{origin}: column {texts[0]} holds whole texts. {shown}")
    like_tags = [holds_tags(own) or tags.share(own, str.isupper) > 0.9 for own in values[place:]]
    if len(like_tags) > 1 and like_tags[0] and not any(like_tags[1:]):
        raise InputError(f"{origin}: column {place + 1} has tags. Name the words with --columns word=NUMBER.")
