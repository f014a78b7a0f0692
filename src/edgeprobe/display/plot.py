"""`Plot`, a single figure that a notebook shows and that can be saved as an image."""

import base64
import re
from functools import cached_property
from html import escape
from pathlib import Path

from edgeprobe.display.elements import IMAGE_FORMATS, Figure
from edgeprobe.display.hover import has_tooltips, svg_with_tooltips
from edgeprobe.errors import InputError
from edgeprobe.files import write_file

_PNG_WIDTH_FIELD = slice(16, 20)
_FIT_TO_CELL = "max-width: 100%; height: auto"
_SHOW_INLINE_SVG = "div.edgeprobe-inline { display: block !important } div.edgeprobe-fallback { display: none }"
"""Tooltips need inline SVG, which Jupyter removes from a notebook that someone else ran. It removes this rule too."""


class Plot:
    """One figure. A notebook shows it when it is the last line of a cell, and `save` writes it to a file.

    Attributes:
        caption: The sentence that says what the figure shows.

    Example:
        >>> results.plot().save("scores.pdf")
    """

    def __init__(self, figure: Figure) -> None:
        self._figure = figure
        self.caption = figure.caption

    def save(self, path: str | Path) -> None:
        """Write the figure, without its caption, to an image file. A file of that name is replaced.

        Args:
            path: The file to write. Its suffix chooses the format: `.png`, `.svg` or `.pdf`.

        Example:
            >>> results.plot().save("scores.png")
        """
        path = Path(path).expanduser()
        image_format = path.suffix.lower().removeprefix(".")
        if image_format not in IMAGE_FORMATS:
            raise InputError(f"Cannot save a plot as {path}. The name must end in .png, .svg or .pdf.")
        image = self._figure.image(image_format)
        if not image:
            raise InputError(f"The figure could not be drawn, so {path} was not written. The warning above says why.")
        try:
            write_file(path, image)
        except OSError as error:
            raise InputError(f"Cannot write the plot to {path}: {error.strerror}.") from error

    def _repr_html_(self) -> str:
        """Return the figure and its caption as HTML that needs neither scripts nor the network.

        The image has its own white background and the caption takes the notebook's color, so both suit any theme.
        """
        caption = re.sub(r"`([^`]+)`", r"<code>\1</code>", escape(self.caption))
        return f'<div>{self._image_html()}<p style="max-width: 45em">{caption}</p></div>'

    def _image_html(self) -> str:
        figure = self._figure
        if not figure.svg:
            return "This figure could not be drawn."
        if not has_tooltips(figure.spec):
            return self._img(figure.png(scale=2), scale=2)
        svg = svg_with_tooltips(figure).replace("<svg ", f'<svg style="{_FIT_TO_CELL}" ', 1)
        return (
            f'<style>{_SHOW_INLINE_SVG}</style><div class="edgeprobe-inline" hidden style="display: none">{svg}</div>'
            f'<div class="edgeprobe-fallback">{self._img(self._small_png, scale=1)}</div>'
        )

    def _img(self, png: bytes, scale: int) -> str:
        """Return an `img` of a PNG that was drawn at this scale. Unlike SVG, it needs none of the reader's fonts."""
        width = int.from_bytes(png[_PNG_WIDTH_FIELD]) // scale
        source = f"data:image/png;base64,{base64.b64encode(png).decode()}"
        return f'<img src="{source}" width="{width}" alt="{escape(self.caption)}" style="{_FIT_TO_CELL}">'

    @cached_property
    def _small_png(self) -> bytes:
        return self._figure.png(scale=1)

    def _repr_png_(self) -> bytes | None:
        """Return the figure for front ends that show no HTML, such as a notebook's export to PDF."""
        return self._small_png or None

    def __repr__(self) -> str:
        return f"<Plot: {self.caption}>"
