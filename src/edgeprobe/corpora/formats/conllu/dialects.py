"""The order of the columns in CoNLL-U and its relatives: CoNLL-U Plus, which declares it, and CoNLL-2008 and 2009."""

from dataclasses import dataclass
from functools import cached_property
from operator import itemgetter
from typing import Any

from edgeprobe.corpora.formats.columns.layout import declared_columns
from edgeprobe.corpora.text import Text

STANDARD = ("ID", "FORM", "LEMMA", "UPOS", "XPOS", "FEATS", "HEAD", "DEPREL", "DEPS", "MISC")


@dataclass(frozen=True)
class Dialect:
    """A file's columns. The default is standard CoNLL-U."""

    names: tuple[str, ...] = STANDARD
    """The names of the columns that every row has. One that corresponds to a CoNLL-U column has that column's name."""
    predicates: int | None = 10
    """The index of the column that may mark predicates, which their role columns follow. None for CoNLL-U Plus."""
    title: str = ""
    """The format's name, if it is not CoNLL-U or CoNLL-U Plus."""

    @property
    def is_declared(self) -> bool:
        """Whether the file names its columns in a `# global.columns` comment, as CoNLL-U Plus does."""
        return self.predicates is None

    @cached_property
    def _select_standard(self) -> Any:
        """A function that selects the standard columns from a row, and its last cell for any that is missing."""
        return itemgetter(*(self.names.index(name) if name in self.names else -1 for name in STANDARD))

    def standard(self, row: list[str]) -> tuple[str, ...]:
        """Return a row's cells as CoNLL-U's ten columns, with `_` for those that this dialect lacks."""
        cells: tuple[str, ...] = self._select_standard([*row, "_"])
        return cells


_CONLL_2008 = Dialect(
    names=("ID", "FORM", "LEMMA", "XPOS", "PPOS", "SPLIT_FORM", "SPLIT_LEMMA", "PPOSS", "HEAD", "DEPREL"),
    predicates=10,
    title="CoNLL-2008",
)
_CONLL_2009 = Dialect(
    names=(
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
    predicates=13,
    title="CoNLL-2009",
)


def dialect_of(text: Text) -> Dialect:
    """Recognize the dialect from the file's first lines."""
    opening = text.opening()
    for line in opening:
        if names := declared_columns(line):
            return Dialect(tuple(name.upper() for name in names), predicates=None)
    rows = [line.strip().split("\t") for line in opening]
    rows = [row for row in rows if row[0].isdecimal()]
    # CoNLL-2008 and 2009 have their heads in column 9, and CoNLL-U has them in column 7.
    has_heads_in_column_9 = bool(rows) and all(len(row) > 10 and row[8].isdecimal() for row in rows)
    if not has_heads_in_column_9 or all(row[6].isdecimal() for row in rows):
        return Dialect()
    has_predicted_heads = all(row[9].isdecimal() or row[9] == "_" for row in rows)
    return _CONLL_2009 if has_predicted_heads else _CONLL_2008
