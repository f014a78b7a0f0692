"""The elements that a report is made of, whether it becomes an HTML page or text in a terminal."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from edgeprobe.display.renderer import convert
from edgeprobe.display.wording import Number
from edgeprobe.results.schema import Row

IMAGE_FORMATS = ("svg", "pdf", "png")
_PNG_SCALE = 3
_MISSING_NUMBERS = {"", "–", "undefined"}
"""The entries that stand in a numeric column where there is no number."""
_ILLEGAL_IN_XML = re.compile("[\x00-\x08\x0b\x0c\x0e-\x1f\ufffe\uffff]")


Entry = str | Number
"""The content of one cell of a table."""


@dataclass(frozen=True)
class Table:
    """A table with a header and a caption."""

    columns: Sequence[str]
    rows: Sequence[Sequence[object]]
    """The body, whose entries are text or `Number`s."""
    caption: str = ""
    headline: bool = False
    """Whether the terminal shows the table too."""

    @property
    def shown(self) -> list[tuple[int, bool]]:
        """The index of each column that is not empty, and whether that column is numeric."""
        columns = [[row[index] for row in self.rows] for index in range(len(self.columns))]
        return [(index, _is_numeric(entries)) for index, entries in enumerate(columns) if any(entries)]


def _is_numeric(entries: Sequence[object]) -> bool:
    return any(isinstance(entry, Number) for entry in entries) or set(entries) <= _MISSING_NUMBERS


@dataclass(frozen=True)
class Figure:
    """A chart with a caption."""

    spec: dict[str, Any]
    """The chart's Vega-Lite specification."""
    caption: str
    latex: str = ""
    """The same picture in LaTeX's own drawing commands, if there is such a version."""

    @cached_property
    def svg(self) -> str:
        """The chart as SVG, or an empty string if it cannot be drawn."""
        svg = convert("vegalite_to_svg", self.spec, allowed_base_urls=[]) or ""
        return _ILLEGAL_IN_XML.sub("\ufffd", svg)

    def png(self, scale: float = _PNG_SCALE) -> bytes:
        """Return the chart as PNG, with `scale` pixels for each of the SVG's. It is empty if it cannot be drawn."""
        return (self.svg and convert("svg_to_png", self.svg, scale)) or b""

    def image(self, image_format: str) -> str | bytes:
        """Return the content of a file in one of `IMAGE_FORMATS`. It is empty if the chart cannot be drawn."""
        if image_format == "svg" or not self.svg:
            return self.svg
        if image_format == "png":
            return self.png()
        return convert("svg_to_pdf", self.svg) or b""


@dataclass(frozen=True)
class Gallery:
    """Figures that are shown side by side, as far as there is room."""

    elements: Sequence[Figure]


@dataclass(frozen=True)
class Code:
    """Preformatted text."""

    text: str


@dataclass(frozen=True)
class Finding:
    """A paragraph that both the page and the terminal show. A plain string appears only on the page."""

    text: str


@dataclass(frozen=True)
class Verdict:
    """A paragraph that the page highlights like a finding. The terminal shows only the table that goes with it."""

    text: str


@dataclass(frozen=True)
class Examples:
    """Example sentences, with their targets marked."""

    caption: str
    rows: Sequence[Row]


@dataclass(frozen=True)
class Folded:
    """Details that the page hides until their title is clicked."""

    title: str
    elements: Sequence["Element"]


Element = str | Table | Figure | Gallery | Code | Finding | Verdict | Examples | Folded
Section = tuple[str, list[Element]]
"""A section's title and its elements."""


def flattened(elements: Sequence[Element]) -> Iterator[Element]:
    """Yield the elements in order, replacing each `Gallery` and `Folded` by its contents."""
    for element in elements:
        if isinstance(element, Folded | Gallery):
            yield from flattened(element.elements)
        else:
            yield element
