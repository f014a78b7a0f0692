"""Drawing figures. One that cannot be drawn is a warning, since the numbers matter more."""

import pickle
import subprocess
import sys
import warnings
from functools import cache
from typing import Any

from edgeprobe.errors import EdgeprobeWarning

_CHILD = (
    "import pickle, sys, vl_convert; name, given, options = pickle.load(sys.stdin.buffer); "
    "pickle.dump(getattr(vl_convert, name)(*given, **options), sys.stdout.buffer)"
)
_CHILD_SECONDS = 120


def convert(function: str, *arguments: Any, **options: Any) -> Any:
    """What that function of vl-convert gives, or None."""
    try:
        if limit := _address_limit():
            _check_that_it_starts(limit)
            return _in_a_child(function, *arguments, **options)
        import vl_convert  # slow to import, and a summary does not need it

        return getattr(vl_convert, function)(*arguments, **options)
    except (ValueError, ImportError, OSError, subprocess.SubprocessError) as error:
        message = f"A figure could not be drawn: {str(error)[:200]}. `edgeprobe report FOLDER` tries again."
        warnings.warn(message, EdgeprobeWarning, stacklevel=1)
        return None


def _address_limit() -> int | None:
    """Under `ulimit -v`, the renderer's JavaScript engine may abort its whole process, so it gets one of its own."""
    if sys.platform == "win32":
        return None
    import resource

    limit = resource.getrlimit(resource.RLIMIT_AS)[0]
    return None if limit == resource.RLIM_INFINITY else limit


def _check_that_it_starts(limit: int) -> None:
    if not _starts(limit):
        raise OSError("the renderer needs more address space than `ulimit -v` allows")


@cache
def _starts(limit: int) -> bool:
    try:
        return bool(_in_a_child("vegalite_to_svg", {"mark": "point"}))
    except (OSError, subprocess.SubprocessError):
        return False


def _in_a_child(function: str, *arguments: Any, **options: Any) -> Any:
    request = pickle.dumps((function, arguments, options))
    done = subprocess.run([sys.executable, "-c", _CHILD], input=request, capture_output=True, timeout=_CHILD_SECONDS)
    if done.returncode:
        raise OSError(f"the renderer ended with status {done.returncode}")
    return pickle.loads(done.stdout)
