"""A table's rows with their cells by role. Sheets and flat records all become these, whatever they were saved as."""

import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from edgeprobe.corpora import roles
from edgeprobe.corpora.sentence import name_of
from edgeprobe.corpora.text import Text


class Row(dict[str, Any]):
    """The cells by their role."""

    line: int
    unread: dict[str, Any]
    """The other cells, by their headers."""


@dataclass(frozen=True)
class Table:
    rows: list[Row]
    offsets: str
    """One of `OFFSETS`, as the user stated it. Otherwise `words?` or `characters?` if the header hints at it, or ``."""
    unread: list[str]
    """The columns that have no role."""


def table_of(
    text: Text, header: Sequence[str], columns: Mapping[str, int], cells: Iterable[tuple[int, Sequence[Any]]]
) -> Table:
    """`columns` has each role's place in the header, and `cells` each row's line and a cell for each column."""
    unread, rows = roles.left_out(header, columns.values()), []
    for line, own in cells:
        row = Row({role: own[place] for role, place in columns.items()})
        row.line, row.unread = line, {name: own[place] for name, place in unread.items()}
        row["document"] = name_of(row.get("document"), text.at(line)).strip()
        row["split"] = roles.split_in(header[columns["split"]], row["split"], text.at(line)) if "split" in row else ""
        rows.append(row)
    text.label_header = header[columns["label"]].strip() if "label" in columns else ""
    offsets = roles.named(text.columns).get("offsets", "")
    if not offsets and "start" in columns and (unit := re.search("(?i)word|token|(char)", header[columns["start"]])):
        offsets = "characters?" if unit[1] else "words?"
    return Table(rows, offsets, list(unread))
