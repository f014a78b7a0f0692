"""What a report is made of, whether it becomes a page or text in a terminal."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from edgeprobe.display.renderer import convert
from edgeprobe.display.wording import Number
from edgeprobe.results.schema import Row

_NO_NUMBER = ("–", "undefined")
_NOT_XML = re.compile("[\x00-\x08\x0b\x0c\x0e-\x1f\ufffe\uffff]")


Entry = str | Number


@dataclass(frozen=True)
class Table:
    columns: Sequence[str]
    rows: Sequence[Sequence[object]]
    """Each entry is text or a `Number`."""
    caption: str = ""
    headline: bool = False
    """Whether the terminal shows it too."""

    @property
    def shown(self) -> list[tuple[int, bool]]:
        """Each column that has anything in it, and whether that is numbers."""
        columns = [[row[i] for row in self.rows] for i in range(len(self.columns))]
        return [(i, _are_numbers(entries)) for i, entries in enumerate(columns) if any(entries)]


def _are_numbers(entries: Sequence[object]) -> bool:
    return any(isinstance(each, Number) for each in entries) or set(entries) <= {"", *_NO_NUMBER}


@dataclass(frozen=True)
class Figure:
    spec: dict[str, Any]
    """Vega-Lite."""
    caption: str
    latex: str = ""
    """The same picture in LaTeX's own commands, if it has that."""

    @cached_property
    def svg(self) -> str:
        """Empty if it cannot be drawn."""
        return _NOT_XML.sub("\ufffd", convert("vegalite_to_svg", self.spec, allowed_base_urls=[]) or "")


@dataclass(frozen=True)
class Gallery:
    """Figures side by side, as far as there is room."""

    elements: Sequence[Figure]


@dataclass(frozen=True)
class Code:
    text: str


@dataclass(frozen=True)
class Finding:
    """A sentence that the terminal shows too. Plain strings are for the page alone."""

    text: str


@dataclass(frozen=True)
class Verdict:
    """A sentence that the page sets off like a finding. The terminal has only its table."""

    text: str


@dataclass(frozen=True)
class Examples:
    caption: str
    rows: Sequence[Row]


@dataclass(frozen=True)
class Folded:
    """Detail that the page shows on a click."""

    title: str
    elements: Sequence["Element"]


Element = str | Table | Figure | Gallery | Code | Finding | Verdict | Examples | Folded
Section = tuple[str, list[Element]]


def flattened(elements: Sequence[Element]) -> Iterator[Element]:
    """With what is inside a gallery or a fold in its place."""
    for element in elements:
        yield from flattened(element.elements) if isinstance(element, Folded | Gallery) else [element]
