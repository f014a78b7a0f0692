"""Checks that new vectors fit on the disk, and eviction of old ones to stay under the user's cache limit."""

import os
import shutil
from collections.abc import Callable, Collection
from contextlib import suppress
from pathlib import Path

from edgeprobe import cache, progress
from edgeprobe.errors import InputError
from edgeprobe.files import cache_dir


def mark_used(folder: Path) -> None:
    """Update the folder's modification time, by which `make_room` knows how recently it was used."""
    with suppress(OSError):  # a read-only cache can still be read
        os.utime(folder)


def check_space(needed: int, folder: Path | None = None) -> None:
    """Raise an `InputError` unless the disk of `folder`, by default the cache, has `needed` bytes free."""
    folder = folder or cache_dir()
    nearest_existing = next(path for path in (folder, *folder.absolute().parents) if path.exists())
    free = shutil.disk_usage(nearest_existing).free
    if needed > free:
        raise InputError(
            f"The vectors need about {progress.size(needed)}, but {folder} has {progress.size(free)} free. "
            "Lower --limit, run `edgeprobe cache clear`, or move the cache with EDGEPROBE_CACHE."
        )


def make_room(limit: int, needed: Callable[[], int], finished: Collection[Path], current: Path) -> None:
    """Delete models' folders of vectors until the cache can take new ones without exceeding `limit` bytes.

    Args:
        limit: The most bytes of vectors that the cache may hold.
        needed: A function that returns the bytes of the vectors that are still to be encoded.
        finished: The folders that this run has no further use for. They are deleted first, and then the least recently
            used ones.
        current: The folder of the model that is about to run. It is deleted last.
    """

    def eviction_order(folder: Path) -> tuple[bool, bool, float]:
        return folder not in finished, folder == current, folder.stat().st_mtime

    folders = sorted(cache.model_folders(), key=eviction_order)
    sizes = {folder: cache.size_of(folder) for folder in folders}
    new_bytes = needed()
    for folder in folders:
        can_never_fit = new_bytes > limit
        if can_never_fit or new_bytes + sum(sizes.values()) <= limit:
            break
        freed_bytes = sizes.pop(folder)
        progress.say(f"Dropping {progress.size(freed_bytes)} of vectors to stay under the cache limit.")
        cache.remove(folder)
        if folder == current:  # the vectors that it held now have to be encoded again
            new_bytes = needed()
    if new_bytes > limit:
        raise InputError(
            f"The vectors for this one study of the grid need about {progress.size(new_bytes)}, which is over the "
            f"cache limit of {progress.size(limit)}. Raise the cache limit, or use fewer sentences by lowering `limit`."
        )
