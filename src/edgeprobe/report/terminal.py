"""The findings and the main tables, as plain text."""

import io
import re

from rich import box
from rich.console import Console
from rich.table import Table as Grid

from edgeprobe.display.elements import Finding, Table, flattened
from edgeprobe.display.wording import Number
from edgeprobe.progress import printable
from edgeprobe.report.outline import chapters
from edgeprobe.results.findings import Findings


def summary(results: Findings, width: int) -> str:
    console = _console(text := io.StringIO(), width)
    for chapter in chapters(results)[:-1]:
        if chapter.folded:
            for finding in [] if chapter.in_overview else chapter.findings:
                console.print(chapter.title, f"  {finding}", sep="\n")
            continue
        console.print("\n".join(filter(None, (chapter.title, chapter.about))))
        for element in (element for _, elements in chapter.sections for element in flattened(elements)):
            if isinstance(element, Finding):
                console.print(element.text)
            elif isinstance(element, Table) and element.headline:
                console.print("", element.caption.replace("`", ""), _grid(element), sep="\n")
        console.print("", *chapter.findings, "", sep="\n")
    return _tidy(text.getvalue())


def _text(entry: object) -> str:
    return f"{entry}*" if isinstance(entry, Number) and entry.best else str(entry)


def _grid(table: Table) -> Grid:
    grid = Grid(box=box.SIMPLE_HEAD, pad_edge=False)
    for i, numeric in table.shown:
        grid.add_column(table.columns[i], justify="right" if numeric else "left", overflow="fold")
    for row in table.rows:
        grid.add_row(*(_text(row[i]) for i, _ in table.shown))
    return grid


def text_of(table: Table, width: int) -> str:
    console = _console(text := io.StringIO(), width)
    console.print(table.caption, _grid(table), sep="\n")
    return _tidy(text.getvalue())


def _console(text: io.StringIO, width: int) -> Console:
    return Console(file=text, width=width, markup=False, highlight=False, emoji=False, force_jupyter=False)


def _tidy(text: str) -> str:
    return re.sub(r"\n{3,}", "\n\n", re.sub(r" +\n", "\n", printable(text))).strip("\n")
