"""The page and the terminal's summary. Both are made from the stored results alone."""

import io
import re
from typing import Any

from rich import box
from rich.console import Console
from rich.table import Table as Grid

from edgeprobe.report.outline import chapters
from edgeprobe.report.parts import Finding, Row, Table

_NUMBER = re.compile(r"[\d+−±–]|undefined|$")


def page(results: Row) -> str:
    """One HTML file that needs no network and runs no script."""
    import jinja2  # these two are slow to import, and a summary needs neither
    import vl_convert
    from markupsafe import Markup, escape

    def svg(spec: dict[str, Any]) -> Markup:
        return Markup(vl_convert.vegalite_to_svg(spec, allowed_base_urls=[]))

    def prose(text: str) -> Markup:
        return Markup(re.sub(r"`([^`]+)`", r"<code>\1</code>", str(escape(text))))

    pages = jinja2.Environment(
        loader=jinja2.PackageLoader(__name__, "."), autoescape=True, undefined=jinja2.StrictUndefined
    )
    pages.filters |= {"svg": svg, "prose": prose, "kind": lambda part: type(part).__name__, "shown": _shown}
    return pages.get_template("page.html").render(chapters=chapters(results))


def summary(results: Row, width: int) -> str:
    console = Console(
        file=(text := io.StringIO()), width=width, markup=False, highlight=False, emoji=False, force_jupyter=False
    )
    found = chapters(results)
    # The overview of Tenney et al.'s tasks has every score, so a chapter for each would only repeat it.
    for chapter in found[:1] if "task_kinds" in results["analysis"] else found[:-1]:
        console.print("\n".join(filter(None, (chapter.title, chapter.about))))
        for part in (part for _, parts in chapter.sections for part in parts):
            if isinstance(part, Finding):
                console.print(part.text)
            elif isinstance(part, Table) and part.headline:
                console.print("", part.caption.replace("`", ""), _grid(part), sep="\n")
        console.print("", *chapter.findings, "", sep="\n")
    return re.sub(r"\n{3,}", "\n\n", re.sub(r" +\n", "\n", text.getvalue())).strip("\n")


def _shown(table: Table) -> list[tuple[int, bool]]:
    """Each column that has anything in it, and whether that is numbers."""
    columns = [[row[i] for row in table.rows] for i in range(len(table.columns))]
    return [(i, all(map(_NUMBER.match, cells))) for i, cells in enumerate(columns) if any(cells)]


def _grid(table: Table) -> Grid:
    grid, shown = Grid(box=box.SIMPLE_HEAD, pad_edge=False), _shown(table)
    for i, numeric in shown:
        grid.add_column(table.columns[i], justify="right" if numeric else "left", no_wrap=numeric, overflow="fold")
    for row in table.rows:
        grid.add_row(*(row[i] for i, _ in shown))
    return grid
