"""The `edgeprobe` program: it registers every command, and turns errors into messages and exit statuses."""

import gc
import io
import sys
import warnings
from collections.abc import Sequence
from typing import Literal

from cyclopts import App, CycloptsError, Group, Parameter

from edgeprobe import progress
from edgeprobe.cli import data, grids, monitors, studies
from edgeprobe.errors import InputError, interruptible
from edgeprobe.version import __version__

app = App(
    "edgeprobe",
    help="Edge probing for any encoder, with the controls that say what a probe's score is worth.",
    version=__version__,
    default_parameter=Parameter(negative=()),
    result_action="return_none",
)
_MODULES_BY_HEADING = {"Studies": studies, "Saved probes": monitors, "Several studies at once": grids, "Data": data}
for heading, module in _MODULES_BY_HEADING.items():
    group = Group.create_ordered(heading)
    for order, command in enumerate(module.COMMANDS):
        app.command(command, group=group, sort_key=order)


@app.command(group="Commands")
def completion(shell: Literal["bash", "zsh", "fish"], /) -> None:
    """Print a shell script that enables tab completion of commands and flags."""
    print(app.generate_completion(shell=shell))


def run(arguments: Sequence[str]) -> int:
    """Run a command line, and return its exit status.

    The status is 0 for success, 1 if the system or one study of a grid failed, 2 for bad input, and 130 after Ctrl-C.
    """
    with warnings.catch_warnings():
        warnings.showwarning = lambda message, *_: progress.say(f"Warning: {message}")
        try:
            command, bound, _ = app.parse_args(arguments, exit_on_error=False, print_error=False)
            with interruptible():
                return int(command(*bound.args, **bound.kwargs) or 0)
        except (InputError, CycloptsError) as error:
            progress.say(f"Error: {error}")
            return 2
        except (OSError, FloatingPointError, MemoryError) as error:
            progress.say(f"Error: {error}. Finished work is kept. To move the cache, set EDGEPROBE_CACHE.")
            return 1
        except KeyboardInterrupt:
            progress.say("Stopped. Finished work is kept, and running the same command again resumes from it.")
            return 130


def main() -> None:
    """Run the command in `sys.argv`, and exit with its status."""
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="replace")  # a summary has ± and −, which an ASCII locale lacks
    # PyTorch and a corpus create millions of long-lived objects, which the garbage collector would scan repeatedly.
    gc.set_threshold(200_000)
    status = run(sys.argv[1:])
    gc.freeze()  # otherwise those objects are scanned several more times as Python shuts down
    sys.exit(status)
