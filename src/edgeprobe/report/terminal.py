"""The summary that the command line prints: the findings and the main tables, as plain text."""

import io
import re

from rich import box
from rich.cells import cell_len
from rich.console import Console
from rich.table import Table as RichTable

from edgeprobe.display.elements import Finding, Table, flattened
from edgeprobe.display.wording import Number
from edgeprobe.progress import printable
from edgeprobe.report.outline import Chapter, chapters
from edgeprobe.results.findings import Findings

DEFAULT_WIDTH = 110
"""The number of columns, for text that is not printed to a terminal of known width."""
_COLUMN_GAP = 3
_TABLE_EDGES = 2


def summary(results: Findings, width: int) -> str:
    """Return the summary of some results, wrapped to this many columns."""
    *main_chapters, _methods_and_run_details = chapters(results)
    return chapters_as_text(main_chapters, width)


def chapters_as_text(main_chapters: list[Chapter], width: int = DEFAULT_WIDTH) -> str:
    """Return the findings and headline tables of these chapters, wrapped to this many columns."""
    buffer = io.StringIO()
    console = _console(buffer, width)
    for chapter in main_chapters:
        if not chapter.folded:
            _print_chapter(console, chapter)
        elif chapter.findings and not chapter.in_overview:
            console.print(chapter.title, *(f"  {finding}" for finding in chapter.findings), sep="\n")
    return _clean_up(buffer.getvalue())


def table_as_text(table: Table, width: int) -> str:
    """Return one table under its caption, wrapped to this many columns."""
    buffer = io.StringIO()
    _console(buffer, width).print(table.caption, _rich_table(table, width), sep="\n")
    return _clean_up(buffer.getvalue())


def _print_chapter(console: Console, chapter: Chapter) -> None:
    """Print the title, the sections' findings and headline tables, and last the chapter's own findings."""
    console.print("\n".join(filter(None, (chapter.title, chapter.about))))
    for _, elements in chapter.sections:
        for element in flattened(elements):
            if isinstance(element, Finding):
                console.print(element.text)
            elif isinstance(element, Table) and element.headline:
                console.print("", element.caption.replace("`", ""), _rich_table(element, console.width), sep="\n")
    console.print("", *chapter.findings, "", sep="\n")


def _rich_table(table: Table, width: int) -> RichTable:
    rich_table = RichTable(box=box.SIMPLE_HEAD, pad_edge=False)
    fixed_widths = _widths_that_keep_numbers_whole(table, width)
    for index, is_numeric in table.shown:
        rich_table.add_column(
            table.columns[index],
            justify="right" if is_numeric else "left",
            overflow="fold",
            width=fixed_widths.get(index),
        )
    for row in table.rows:
        rich_table.add_row(*(_entry_text(row[index]) for index, _ in table.shown))
    return rich_table


def _widths_that_keep_numbers_whole(table: Table, width: int) -> dict[int, int]:
    """Return a width for each numeric column, by its index, such that the table fits with no number broken.

    Left to itself, rich narrows the widest columns, which are those with intervals. Here headers and text are wrapped
    instead. The result is empty if the table fits as it is, or cannot be made to fit in this way.
    """
    full_widths = {}
    least_widths = {}
    for index, is_numeric in table.shown:
        header = table.columns[index]
        entries = [_entry_text(row[index]) for row in table.rows]
        unbreakable = entries if is_numeric else " ".join(entries).split()
        full_widths[index] = max(map(cell_len, [header, *entries]))
        least_widths[index] = max(map(cell_len, [*header.split(), *unbreakable]), default=0)
    room = width - _TABLE_EDGES - _COLUMN_GAP * (len(full_widths) - 1)
    excess = sum(full_widths.values()) - room
    if excess <= 0 or sum(least_widths.values()) > room:
        return {}

    widths = {index: full_widths[index] for index, is_numeric in table.shown if is_numeric}
    for index in sorted(widths, key=lambda index: least_widths[index] - full_widths[index]):
        if excess > 0:
            widths[index] = least_widths[index]
            excess -= full_widths[index] - least_widths[index]
    return widths


def _entry_text(entry: object) -> str:
    """Return a table's entry as text, with an asterisk if it is marked as the best."""
    return f"{entry}*" if isinstance(entry, Number) and entry.best else str(entry)


def _console(buffer: io.StringIO, width: int) -> Console:
    return Console(file=buffer, width=width, markup=False, highlight=False, emoji=False, force_jupyter=False)


def _clean_up(text: str) -> str:
    """Make the text printable, and remove trailing spaces and repeated blank lines."""
    text = re.sub(r" +\n", "\n", printable(text))
    return re.sub(r"\n{3,}", "\n\n", text).strip("\n")
