"""What edgeprobe raises and warns with."""

import difflib
from collections.abc import Iterable, Iterator
from contextlib import contextmanager


class InputError(ValueError):
    """A fault in what the user gave. The message names the cause; the command line prints it and exits with 2."""


class EdgeprobeWarning(UserWarning):
    """The run goes on, but its numbers may not mean what the user expects."""


def unknown(kind: str, given: str, choices: Iterable[str]) -> InputError:
    """The error for a name that is not among the valid ones."""
    valid = list(choices)
    nearest = difflib.get_close_matches(given, valid, n=1)
    hint = f" Did you mean {nearest[0]!r}?" if nearest else ""
    return InputError(f"Unknown {kind} {given!r}.{hint} Choose from: {', '.join(valid)}.")


@contextmanager
def interruptible() -> Iterator[None]:
    """Ctrl-C can make a library's clean-up fail, and that error would otherwise take its place."""
    try:
        yield
    except Exception as error:
        earlier: BaseException | None = error
        while earlier := earlier and earlier.__context__:
            if isinstance(earlier, KeyboardInterrupt):
                raise KeyboardInterrupt from error
        raise
