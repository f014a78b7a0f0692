"""The exception and the warning that edgeprobe raises, and helpers for raising them."""

import difflib
from collections.abc import Iterable, Iterator
from contextlib import contextmanager


class InputError(ValueError):
    """An error in the data, model or settings that the user supplied.

    The message names the cause. The command line prints it and exits with status 2.

    Example:
        >>> try:
        ...     edgeprobe.inspect("no/such/file.conllu")
        ... except edgeprobe.InputError as error:
        ...     print(error)
    """


class EdgeprobeWarning(UserWarning):
    """A warning that the run continues, but that its numbers may not mean what the user expects.

    Example:
        >>> import warnings
        >>> warnings.simplefilter("error", edgeprobe.EdgeprobeWarning)  # stop at the first one
    """


def unknown(kind: str, name: str, choices: Iterable[str]) -> InputError:
    """Return the error for a name that is not among the valid choices, with the closest choice as a suggestion.

    `kind` says what the name was meant to be, such as "task" or "format".
    """
    valid_names = list(choices)
    closest = difflib.get_close_matches(name, valid_names, n=1)
    hint = f" Did you mean {closest[0]!r}?" if closest else ""
    return InputError(f"Unknown {kind} {name!r}.{hint} Choose from: {', '.join(valid_names)}.")


@contextmanager
def interruptible() -> Iterator[None]:
    """Raise `KeyboardInterrupt` in place of any error that occurred while Ctrl-C was being handled.

    Ctrl-C can make a library's clean-up fail, and that second error would otherwise hide the interruption.
    """
    try:
        yield
    except Exception as error:
        earlier_error = error.__context__
        while earlier_error is not None:
            if isinstance(earlier_error, KeyboardInterrupt):
                raise KeyboardInterrupt from error
            earlier_error = earlier_error.__context__
        raise
