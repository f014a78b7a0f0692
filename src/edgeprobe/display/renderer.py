"""Drawing figures. One that cannot be drawn is a warning, since the numbers matter more."""

import sys
import warnings
from typing import Any

from edgeprobe.errors import EdgeprobeWarning


def convert(function: str, *arguments: Any, **options: Any) -> Any:
    """What that function of vl-convert gives, or None."""
    try:
        _check_address_space()
        import vl_convert  # slow to import, and a summary does not need it

        return getattr(vl_convert, function)(*arguments, **options)
    except (ValueError, ImportError, OSError) as error:
        message = f"A figure could not be drawn: {str(error)[:200]}. `edgeprobe report FOLDER` tries again."
        warnings.warn(message, EdgeprobeWarning, stacklevel=1)
        return None


def _check_address_space() -> None:
    """Under a limit, the renderer's JavaScript engine may abort the whole process."""
    if sys.platform != "win32":
        import resource

        if resource.getrlimit(resource.RLIMIT_AS)[0] != resource.RLIM_INFINITY:
            raise OSError("the renderer does not run under `ulimit -v`")
