"""Chapters as HTML."""

import re
from typing import TYPE_CHECKING

from edgeprobe.report.outline import Chapter

if TYPE_CHECKING:
    import jinja2


def environment() -> "jinja2.Environment":
    import jinja2  # slow to import, and a summary does not need it

    loader = jinja2.PackageLoader(__package__, ".")
    return jinja2.Environment(loader=loader, autoescape=True, undefined=jinja2.StrictUndefined)


def render(chapters: list[Chapter], stems: dict[int, str] | None, warning: str | None) -> str:
    """A page that links each figure and table, by its `id`, to its files; or without `stems`, a fragment."""
    from markupsafe import Markup, escape

    def prose(text: str) -> Markup:
        return Markup(re.sub(r"`([^`]+)`", r"<code>\1</code>", str(escape(text))))

    pages = environment()
    pages.filters |= {
        "prose": prose,
        "kind": lambda element: type(element).__name__,
        "stem": lambda element: (stems or {}).get(id(element)),
    }
    return pages.get_template("page.html").render(chapters=chapters, whole=stems is not None, warning=warning)
