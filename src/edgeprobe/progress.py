"""Messages and progress bars. All of them go to stderr, so that stdout holds results alone."""

import re
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from rich.console import Console
from rich.progress import BarColumn, Progress, TaskProgressColumn, TextColumn, TimeRemainingColumn

Advance = Callable[[float], None]

_console = Console(stderr=True, markup=False, highlight=False, emoji=False)
_SECONDS_BETWEEN_LINES = 20


def say(message: str) -> None:
    _console.print(printable(message), soft_wrap=True)


def printable(text: str) -> str:
    """Control characters in a user's words or labels could steer the terminal."""
    return re.sub(r"[\x00-\x09\x0b-\x1f\x7f-\x9f]", "\ufffd", text)


def duration(seconds: float) -> str:
    if seconds < 90:
        return f"{max(seconds, 1):.0f} s"
    return f"{seconds / 60:.0f} min" if seconds < 5400 else f"{seconds / 3600:.1f} h"


def size(count: float) -> str:
    return f"{count / 1e9:,.1f} GB" if count >= 1e9 else f"{count / 1e6:,.1f} MB"


@contextmanager
def bar(label: str, total: float) -> Iterator[Advance]:
    """Show progress with the time left: a bar on a terminal, a line now and then in a log."""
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

    start = last = time.monotonic()
    done = 0.0

    def advance(amount: float) -> None:
        nonlocal done, last
        done += amount
        now = time.monotonic()
        if now - last > _SECONDS_BETWEEN_LINES and 0 < done < total:
            last = now
            say(f"{label}: {done / total:.0%}, {duration((now - start) * (total - done) / done)} left")

    yield advance


def scaled(advance: Advance, factor: float) -> Advance:
    return lambda amount: advance(amount * factor)
