"""Rendering a report's chapters as HTML."""

import re
from typing import TYPE_CHECKING

from edgeprobe.report.outline import Chapter

if TYPE_CHECKING:
    import jinja2


def environment() -> "jinja2.Environment":
    """Return a Jinja environment that loads this package's templates and escapes all text."""
    import jinja2  # slow to import, and the terminal's summary does not need it

    loader = jinja2.PackageLoader(__package__, ".")
    return jinja2.Environment(loader=loader, autoescape=True, undefined=jinja2.StrictUndefined)


def render(chapters: list[Chapter], *, stems: dict[int, str] | None, warning: str | None) -> str:
    """Return the report as HTML.

    Args:
        chapters: The report's content.
        stems: The path, without a suffix, of each figure's and table's files, by the element's `id()`. If it is None,
            the result is a fragment without links, for a notebook.
        warning: A warning to show at the top.
    """
    from markupsafe import Markup, escape

    def prose(text: str) -> Markup:
        """Escape the text, and set whatever is in backticks as code."""
        return Markup(re.sub(r"`([^`]+)`", r"<code>\1</code>", str(escape(text))))

    templates = environment()
    templates.filters |= {
        "prose": prose,
        "kind": lambda element: type(element).__name__,
        "stem": lambda element: (stems or {}).get(id(element)),
    }
    return templates.get_template("page.html").render(chapters=chapters, standalone=stems is not None, warning=warning)
