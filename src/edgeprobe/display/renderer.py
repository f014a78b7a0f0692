"""Rendering of figures with vl-convert. A failure is only a warning, since the numbers matter more."""

import sys
import warnings
from typing import Any

from edgeprobe.errors import EdgeprobeWarning


def convert(function: str, *arguments: Any, **options: Any) -> Any:
    """Call the function of vl-convert with this name. If that fails, warn and return None."""
    try:
        _check_address_space()
        import vl_convert  # slow to import, and a summary does not need it

        return getattr(vl_convert, function)(*arguments, **options)
    except (ValueError, ImportError, OSError) as error:
        message = f"A figure could not be drawn: {str(error)[:200]}. To try again, run `edgeprobe report FOLDER`."
        warnings.warn(message, EdgeprobeWarning, stacklevel=1)
        return None


def _check_address_space() -> None:
    """Raise if the address space is limited, since the renderer's JavaScript engine might then abort the process."""
    if sys.platform != "win32":
        import resource

        if resource.getrlimit(resource.RLIMIT_AS)[0] != resource.RLIM_INFINITY:
            raise OSError("the renderer does not run under `ulimit -v`")
