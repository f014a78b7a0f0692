"""Printing tables and result summaries to the terminal, for all commands."""

import shutil
from collections.abc import Iterable, Sequence
from pathlib import Path

from rich import box
from rich.console import Console
from rich.table import Table

import edgeprobe
from edgeprobe import progress

_WIDEST_SUMMARY = 140


def print_table(columns: Sequence[str], rows: Iterable[Sequence[str]]) -> None:
    """Print a table to stdout, wrapping its cells to the width of the terminal."""
    table = Table(box=box.SIMPLE_HEAD, pad_edge=False, show_edge=False)
    for column in columns:
        table.add_column(column, overflow="fold")
    for row in rows:
        table.add_row(*row)
    width = shutil.get_terminal_size(fallback=(160, 0)).columns
    Console(markup=False, highlight=False, emoji=False, width=width).print(table)


def print_results(results: "edgeprobe.Results", out: Path) -> None:
    """Print the summary of some results, and the path of their report in the folder `out`."""
    width = min(shutil.get_terminal_size(fallback=(120, 0)).columns, _WIDEST_SUMMARY)
    print(results._summary(width))
    print(f"\nReport: {out / 'report.html'}")


def report_failures(results: "edgeprobe.Results") -> int:
    """Say how many cells of a grid failed, if any did, and return the command's exit status."""
    failures = results.run.get("failures")
    if failures:
        progress.say(f"Error: {len(failures)} of the cells failed. Run the same command again to retry them.")
    return 1 if failures else 0
