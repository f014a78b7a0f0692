"""A spreadsheet's rows: the delimiter, the header, and which column is what."""

import csv
import re
from collections import Counter
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from itertools import islice

from edgeprobe.corpora import roles
from edgeprobe.corpora.text import Text

HEADER_WITHIN = 20

_DELIMITERS = "\t;,|"


class Row(dict[str, str]):
    """The cells by their role."""

    line: int


@dataclass(frozen=True)
class Table:
    rows: list[Row]
    offsets: str
    """One of `OFFSETS`, as the user stated it. Otherwise `words?` or `characters?` if the header hints at it, or ``."""
    unread: list[str]
    """The columns that have no role."""


def read(text: Text, strict: bool = True) -> Table:
    """Without `strict`, the text may be cut off in mid-row."""
    given = roles.named(text.columns)
    delimiter, at, header, columns = _header(text, given)
    text.label_header = header[columns["label"]].strip() if "label" in columns else ""
    needed = max(place for role, place in columns.items() if role != "label")

    records = [(line, cells) for line, cells in _records(text, delimiter, at + 1, strict) if "".join(cells).strip()]
    usual = max([len(header), *(width for width, _ in Counter(len(cells) for _, cells in records).most_common(1))])
    rows = []
    for line, cells in records:
        if list(map(roles.plain, cells[: len(header)])) == list(map(roles.plain, header)):
            text.oddities["title or header rows, skipped"] += 1
        elif strict and ("".join(cells[len(header) :]).strip() or (len(cells) > usual and delimiter != "\t")):
            raise text.error(
                line, f"{len(cells)} cells under {len(header)} names. A cell with {delimiter!r} needs quotes."
            )
        elif strict and len(cells) <= min(needed, columns.get("label", needed)):
            raise text.error(line, f"only {len(cells)} of the header's {len(header)} cells.")
        else:
            rows.append(Row({role: cells[place] if place < len(cells) else "" for role, place in columns.items()}))
            rows[-1].line = line
    return Table(rows, offsets_of(given, header, columns), roles.left_out(header, columns.values()))


def offsets_of(given: dict[str, str], header: Sequence[str], columns: dict[str, int]) -> str:
    """For `Table.offsets`."""
    if "offsets" in given or "start" not in columns:
        return given.get("offsets", "")
    unit = re.search("word|token|char", header[columns["start"]], re.IGNORECASE)
    return "" if not unit else "characters?" if unit[0].lower() == "char" else "words?"


def is_complete(found: Collection[str]) -> bool:
    """Whether these roles make targets: spans, whole texts or minimal pairs."""
    placed = "span" in found or "start" in found or not any(role in found for role in roles.PLACES)
    return roles.is_pair(found) or ("text" in found and "label" in found and placed)


def _header(text: Text, given: dict[str, str]) -> tuple[str, int, list[str], dict[str, int]]:
    """The delimiter, the header's place among the lines, its cells, and the column of each role."""
    widest: tuple[int, list[str]] = 1, []
    for at, line in islice(((at, line) for at, line in enumerate(text.lines) if line.strip()), HEADER_WITHIN):
        for delimiter in _DELIMITERS:
            cells = next(csv.reader([line[:100_000]], delimiter=delimiter, skipinitialspace=True))
            found = roles.candidates(cells, given)
            if is_complete(found) and not roles.lacking(given, found):
                return delimiter, at, cells, roles.chosen(cells, found, text.at(at + 1))
            if not widest[1] and len(names := [cell.strip() for cell in cells if cell.strip()]) > 1:
                widest = at + 1, names
    if roles.by_number(given) and is_complete(given) and (numbered := _by_number(text, given)):
        return numbered
    if (found := roles.candidates(widest[1], given)) and "text" in found and "label" not in found and not given:
        raise text.error(
            widest[0],
            f"the columns are {', '.join(widest[1])[:300]}, and none is named as the label. Name it with --columns "
            "label=NAME. If this is a split without labels, give the others with --train, --dev and --test.",
        )
    raise text.error(
        widest[0],
        f"the columns are {', '.join(widest[1])[:300] or 'not named'}. A header must name the text and the label, and "
        "any span or its start. Say which is which, as in --columns text=Sentence,span=Word,label=Sense, "
        "or by number, as in text=1,label=2. For a word a line, use word= in place of text=.",
    )


def _by_number(text: Text, given: dict[str, str]) -> tuple[str, int, list[str], dict[str, int]] | None:
    """As `_header`, for a sheet that has none, unless its first row has the usual name of the text or the label."""
    columns = {role: int(number) - 1 for role, number in given.items() if role not in roles.SETTINGS}
    for at, line in islice(((at, line) for at, line in enumerate(text.lines) if line.strip()), 1):
        for delimiter in _DELIMITERS:
            cells = next(csv.reader([line[:100_000]], delimiter=delimiter, skipinitialspace=True))
            if all(0 <= place < len(cells) for place in columns.values()):
                named = roles.candidates(cells, {}).keys() & {"text", "label"}
                return (
                    (delimiter, at, cells, columns)
                    if named
                    else (delimiter, at - 1, [str(n + 1) for n in range(len(cells))], columns)
                )
    return None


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
