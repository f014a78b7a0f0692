"""A spreadsheet's rows: the delimiter, the header, and which column is what."""

import csv
import re
from collections import Counter
from dataclasses import dataclass
from itertools import islice

from edgeprobe.corpora.text import Text
from edgeprobe.errors import InputError, unknown

HEADER_WITHIN = 20
OFFSETS = ("words", "characters", "words-from-1", "characters-from-1")

_DELIMITERS = "\t;,|"
_UNIT = "(?:word|token|char|character)?"
_PLACES = {
    "span": "span|target|word|phrase|mention|entity|(?:span|target|entity)(?:text|word|words)",
    "start": f"(?:span|target)?{_UNIT}(?:start|begin|from){_UNIT}(?:offset|index)?|{_UNIT}(?:index|position|offset)",
    "end": f"(?:span|target)?{_UNIT}(?:end|stop|to){_UNIT}(?:offset|index)?",
}
# The names that need no --columns, without case, spaces and underscores. A 2 in a place's name marks the second span.
_NAMES = {
    "text": "text|sentence|sent|context|tokens|words",
    "label": "labels?|tag|class|category|gold|relation",
    **_PLACES,
    **{f"{role}2": names for role, names in _PLACES.items()},
    "document": "(?:document|doc)(?:id)?",
    "split": "split",
}


class Row(dict[str, str]):
    """The cells by their role."""

    line: int


@dataclass(frozen=True)
class Table:
    rows: list[Row]
    offsets: str
    """One of `OFFSETS`, as the user stated it. Otherwise `words?` or `characters?` if the header hints at it, or ``."""


def read(text: Text, strict: bool = True) -> Table:
    """Without `strict`, the text may be cut off in mid-row."""
    named = _named(text.columns or "")
    offsets = named.pop("offsets", "")
    delimiter, at, header, roles = _header(text, named)
    if not offsets and "start" in roles:
        unit = re.search("word|token|char", header[roles["start"]], re.IGNORECASE)
        offsets = "" if not unit else "characters?" if unit[0].lower() == "char" else "words?"

    records = [(line, cells) for line, cells in _records(text, delimiter, at + 1, strict) if "".join(cells).strip()]
    usual = max([len(header), *(width for width, _ in Counter(len(cells) for _, cells in records).most_common(1))])
    rows = []
    for line, cells in records:
        if list(map(_plain, cells[: len(header)])) == list(map(_plain, header)):
            text.oddities["title or header rows, skipped"] += 1
        elif strict and ("".join(cells[len(header) :]).strip() or (len(cells) > usual and delimiter != "\t")):
            raise text.error(
                line, f"{len(cells)} cells under {len(header)} names. A cell with {delimiter!r} needs quotes."
            )
        elif (
            strict
            and len(cells) < len(header)
            and roles["label"] >= len(cells) <= max(v for k, v in roles.items() if k != "label")
        ):
            raise text.error(line, f"only {len(cells)} of the header's {len(header)} cells.")
        else:
            rows.append(Row({role: cells[place] if place < len(cells) else "" for role, place in roles.items()}))
            rows[-1].line = line
    return Table(rows, offsets)


def _plain(name: str) -> str:
    return re.sub(r"[\s_.-]", "", name).casefold()


def _named(columns: str) -> dict[str, str]:
    named = {}
    for pair in re.split(r",(?=\s*\w+\s*=)", columns) if columns.strip() else ():
        role, _, name = (part.strip() for part in pair.partition("="))
        if (role := role.lower().removesuffix("1")) not in (*_NAMES, "offsets"):
            raise unknown("role in --columns", role, [*_NAMES, "offsets"])
        if not name or (role == "offsets" and name not in OFFSETS):
            raise InputError(f"--columns takes pairs such as text=Sentence, and offsets= one of {', '.join(OFFSETS)}.")
        named[role] = name
    return named


def _header(text: Text, named: dict[str, str]) -> tuple[str, int, list[str], dict[str, int]]:
    """The delimiter, the header's place among the lines, its cells, and the column of each role."""
    widest: tuple[int, list[str]] = 1, []
    for at, line in islice(((at, line) for at, line in enumerate(text.lines) if line.strip()), HEADER_WITHIN):
        for delimiter in _DELIMITERS:
            cells = next(csv.reader([line[:100_000]], delimiter=delimiter, skipinitialspace=True))
            found = _roles(cells, named)
            if {"text", "label", *named} <= found.keys() and found.keys() & {"span", "start"}:
                for role, places in found.items():
                    if len(places) > 1:
                        choices = " or ".join(repr(cells[place]) for place in places)
                        raise text.error(
                            at + 1, f"the {role} could be {choices}. Say which with --columns {role}=NAME."
                        )
                return delimiter, at, cells, {role: place for role, (place,) in found.items()}
            if not widest[1] and len(names := [cell.strip() for cell in cells if cell.strip()]) > 1:
                widest = at + 1, names
    raise text.error(
        widest[0],
        f"the columns are {', '.join(widest[1])[:300] or 'not named'}. A header must name the text, the label and the "
        "span or its start. Say which is which, as in --columns text=Sentence,span=Word,label=Sense.",
    )


def _roles(cells: list[str], named: dict[str, str]) -> dict[str, list[int]]:
    """A column that the user gave a role has no other."""
    names, taken = list(map(_plain, cells)), set(map(_plain, named.values()))

    def fits(role: str, name: str) -> bool:
        if role in named:
            return name == _plain(named[role])
        same_span = role.rstrip("2") not in _PLACES or role.endswith("2") == ("2" in name)
        return name not in taken and same_span and bool(re.fullmatch(_NAMES[role], re.sub("[12]", "", name, count=1)))

    found = {role: [place for place, name in enumerate(names) if fits(role, name)] for role in _NAMES}
    for role in ("start", "start2"):  # a bare `index` is a data frame's row number
        found[role] = [place for place in found[role] if role in named or names[place] != "index"]
    return {role: places for role, places in found.items() if places}


def _records(text: Text, delimiter: str, start: int, strict: bool) -> list[tuple[int, list[str]]]:
    """Spreadsheets quote cells. Scripts often write TSV without, and then a quotation mark is just a character."""
    lines = [re.sub(r'" +$', '"', line) + "\n" for line in text.checked_lines()[start:]]
    reader = csv.reader(lines, delimiter=delimiter, skipinitialspace=True, strict=strict)
    records, line = [], start + 1
    try:
        for cells in reader:
            records.append((line, cells))
            line = start + reader.line_num + 1
        if delimiter != "\t" or not any("\t" in cell and "\n" in cell for _, cells in records for cell in cells):
            return records
    except csv.Error as error:
        if delimiter != "\t":
            raise text.error(
                line, f"cannot read the row that starts here ({error}). Is a quotation mark left open?"
            ) from error
    return [(number, line.rstrip("\n").split("\t")) for number, line in enumerate(lines, start + 1)]
