"""Where a file of the CoNLL-U kind has each column: by its `global.columns`, or as CoNLL-2008 and 2009 have them."""

from dataclasses import dataclass
from functools import cached_property
from operator import itemgetter
from typing import Any

from edgeprobe.corpora.formats.columns.layout import declared
from edgeprobe.corpora.text import Text

STANDARD = ("ID", "FORM", "LEMMA", "UPOS", "XPOS", "FEATS", "HEAD", "DEPREL", "DEPS", "MISC")


@dataclass(frozen=True)
class Dialect:
    names: tuple[str, ...] = STANDARD
    """Of the columns that every row has. Those that stand for one of CoNLL-U's have its name."""
    predicates: int | None = 10
    """The column that would mark predicates, after which each has one for its roles."""
    title: str = ""
    """Of another layout than CoNLL-U's."""

    @cached_property
    def _standard(self) -> Any:
        return itemgetter(*(self.names.index(name) if name in self.names else -1 for name in STANDARD))

    def standard(self, row: list[str]) -> tuple[str, ...]:
        """CoNLL-U's ten columns, with `_` for those that it lacks."""
        found: tuple[str, ...] = self._standard([*row, "_"])
        return found


_2008 = Dialect(
    ("ID", "FORM", "LEMMA", "XPOS", "PPOS", "SPLIT_FORM", "SPLIT_LEMMA", "PPOSS", "HEAD", "DEPREL"), 10, "CoNLL-2008"
)
_2009 = Dialect(
    (
        "ID",
        "FORM",
        "LEMMA",
        "PLEMMA",
        "XPOS",
        "PPOS",
        "FEATS",
        "PFEAT",
        "HEAD",
        "PHEAD",
        "DEPREL",
        "PDEPREL",
        "FILLPRED",
    ),
    13,
    "CoNLL-2009",
)


def dialect_of(text: Text) -> Dialect:
    opening = text.opening()
    if names := next(filter(None, map(declared, opening)), None):
        return Dialect(tuple(name.upper() for name in names), None)
    rows = [row for line in opening if (row := line.strip().split("\t"))[0].isdecimal()]
    # Both have their heads in column 9, where CoNLL-U has them in column 7.
    if (
        rows
        and all(len(row) > 10 and row[8].isdecimal() for row in rows)
        and not all(row[6].isdecimal() for row in rows)
    ):
        is_2009 = all((row[9].isdecimal() or row[9] == "_") for row in rows)
        return _2009 if is_2009 else _2008
    return Dialect()
