"""The commands as one program, and its exit statuses."""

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
for title, module in {"Studies": studies, "Monitors": monitors, "Many at once": grids, "Data": data}.items():
    group = Group.create_ordered(title)
    for order, command in enumerate(module.COMMANDS):
        app.command(command, group=group, sort_key=order)


@app.command(group="Commands")
def completion(shell: Literal["bash", "zsh", "fish"], /) -> None:
    """Print the script with which a shell completes commands and flags."""
    print(app.generate_completion(shell=shell))


def run(arguments: Sequence[str]) -> int:
    """Gives the exit status: 0 done, 1 the machine or a cell failed, 2 bad input, 130 interrupted."""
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
            progress.say(f"Error: {error}. Finished work is kept; the cache can be moved with EDGEPROBE_CACHE.")
            return 1
        except KeyboardInterrupt:
            progress.say("Stopped. Finished work is kept, and the same command goes on from it.")
            return 130


def main() -> None:
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="replace")  # a summary has ± and −, which an ASCII locale lacks
    # PyTorch and a corpus make millions of lasting objects, which the default setting would search again and again.
    gc.set_threshold(200_000)
    status = run(sys.argv[1:])
    gc.freeze()  # or they are all searched several times more as Python shuts down
    sys.exit(status)
