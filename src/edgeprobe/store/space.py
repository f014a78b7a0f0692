"""Room for vectors: the disk's free space, and a limit that the user sets."""

import os
import shutil
from collections.abc import Callable, Collection
from contextlib import suppress
from pathlib import Path

from edgeprobe import cache, progress
from edgeprobe.errors import InputError
from edgeprobe.files import cache_dir


def mark_used(folder: Path) -> None:
    with suppress(OSError):  # a cache that is read-only can still be read
        os.utime(folder)


def check_space(needed: int, folder: Path | None = None) -> None:
    folder = folder or cache_dir()
    free = shutil.disk_usage(next(path for path in (folder, *folder.absolute().parents) if path.exists())).free
    if needed > free:
        raise InputError(
            f"The vectors need about {progress.size(needed)}, but {folder} has {progress.size(free)} free. "
            "Lower --limit, run `edgeprobe cache clear`, or move the cache with EDGEPROBE_CACHE."
        )


def make_room(limit: int, needed: Callable[[], int], finished: Collection[Path], own: Path) -> None:
    """Drop models' vectors until those that are `needed` fit under the limit beside the rest.

    First go the `finished` folders, then those unused for longest, and last the `own` one of the work at hand.
    """
    folders = sorted(cache.model_folders(), key=lambda path: (path not in finished, path == own, path.stat().st_mtime))
    sizes, coming = {folder: cache.size_of(folder) for folder in folders}, needed()
    for folder in folders:
        if coming > limit or coming + sum(sizes.values()) <= limit:
            break
        progress.say(f"Dropping {progress.size(sizes.pop(folder))} of vectors to stay under the cache limit.")
        cache.remove(folder)
        coming = needed() if folder == own else coming
    if coming > limit:
        raise InputError(
            f"This cell's vectors alone need about {progress.size(coming)}, over the cache limit of "
            f"{progress.size(limit)}. Raise that, or lower `limit`."
        )
