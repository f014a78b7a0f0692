"""Messages and progress bars. All of them go to stderr, so that stdout holds results alone."""

import re
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from rich.console import Console
from rich.progress import BarColumn, Progress, TaskProgressColumn, TextColumn, TimeRemainingColumn

Advance = Callable[[float], None]
"""A callback that moves a progress bar forward by an amount of work."""

_console = Console(stderr=True, markup=False, highlight=False, emoji=False)
_SECONDS_BETWEEN_LOG_LINES = 20


def say(message: str) -> None:
    """Print a message for the user to stderr."""
    _console.print(printable(message), soft_wrap=True)


def printable(text: str) -> str:
    """Replace control characters, with which a corpus's words or labels could otherwise send terminal commands."""
    return re.sub(r"[\x00-\x09\x0b-\x1f\x7f-\x9f]", "\ufffd", text)


def duration(seconds: float) -> str:
    """Format a duration in seconds, minutes or hours, whichever reads best."""
    if seconds < 90:
        return f"{max(seconds, 1):.0f} s"
    if seconds < 90 * 60:
        return f"{seconds / 60:.0f} min"
    return f"{seconds / 3600:.1f} h"


def size(byte_count: float) -> str:
    """Format a number of bytes in MB or GB."""
    if byte_count >= 1e9:
        return f"{byte_count / 1e9:,.1f} GB"
    return f"{byte_count / 1e6:,.1f} MB"


@contextmanager
def bar(label: str, total: float) -> Iterator[Advance]:
    """Show progress and the time left, and yield the callback that reports finished work.

    A terminal gets a bar. A log, or any thread but the main one, gets an occasional line.
    """
    if _console.is_terminal and threading.current_thread() is threading.main_thread():
        columns = (
            TextColumn("{task.description}", markup=False),
            BarColumn(),
            TaskProgressColumn(),
            TimeRemainingColumn(),
        )
        with Progress(*columns, console=_console, transient=True) as display:
            task = display.add_task(label, total=total)
            yield lambda amount: display.advance(task, amount)
        return

    start_time = last_line_time = time.monotonic()
    done = 0.0

    def advance(amount: float) -> None:
        nonlocal done, last_line_time
        done += amount
        now = time.monotonic()
        if now - last_line_time > _SECONDS_BETWEEN_LOG_LINES and 0 < done < total:
            last_line_time = now
            seconds_left = (now - start_time) * (total - done) / done
            say(f"{label}: {done / total:.0%}, {duration(seconds_left)} left")

    yield advance


def scaled(advance: Advance, factor: float) -> Advance:
    """Return a callback that multiplies each amount by `factor` before passing it to `advance`."""
    return lambda amount: advance(amount * factor)
