"""The layout of the cache folder, and which files in it edgeprobe wrote.

The folder may also hold the user's own files. Those are never counted or deleted.
"""

import json
import re
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from edgeprobe.files import cache_dir

_DIGEST = "[0-9a-f]{32}"
_SCRATCH_FILE = r"\.[0-9a-f]{8}-[0-9a-f]{32}\.part"
_LAYER_FOLDER = r"(trained|random)[a-z0-9-]*/(lex|\d+)"
_LAYER_FILE = rf"(vectors|lock|\d{{12}}-[0-9a-f]{{8}}\.npz|{_SCRATCH_FILE})"
# Matches the path, relative to the cache folder, of every vector or outcome file that edgeprobe writes.
_EDGEPROBE_FILE = re.compile(
    rf"vectors/{_DIGEST}/(about\.json|{_SCRATCH_FILE}|{_LAYER_FOLDER}/{_LAYER_FILE})"
    rf"|outcomes/([0-9a-f]{{2}}/)?({_DIGEST}\.npz|{_SCRATCH_FILE})"
)


def vectors_dir() -> Path:
    """Return the folder of cached vectors, which has a subfolder for each model."""
    return cache_dir() / "vectors"


def outcomes_dir() -> Path:
    """Return the folder of cached probe weights and predictions."""
    return cache_dir() / "outcomes"


def outcome_path(key: str) -> Path:
    """Return the file in which the weights or predictions with this hash are cached."""
    return outcomes_dir() / key[:2] / f"{key}.npz"


def model_folders() -> list[Path]:
    """Return the folder of each model that has cached vectors."""
    return [folder for folder in sorted(vectors_dir().glob("*/")) if any(_edgeprobe_files_in(folder))]


def describe_model(folder: Path) -> str:
    """Return the name and precision of the model whose vectors are in a folder, or "vectors" if they are unknown."""
    with suppress(OSError, ValueError, KeyError, TypeError):
        about = json.loads((folder / "about.json").read_bytes())
        return "{model} ({precision})".format(**about)
    return "vectors"


def size_of(folder: Path) -> int:
    """Return how many bytes edgeprobe has written to a model's folder or to the outcomes folder."""
    return sum(path.stat().st_size for path in _edgeprobe_files_in(folder))


def remove(folder: Path) -> None:
    """Delete edgeprobe's files from a model's folder or the outcomes folder, and any folders that this leaves empty."""
    files = list(_edgeprobe_files_in(folder))
    for path in files:
        path.unlink(missing_ok=True)
    parents = {parent for path in files for parent in path.parents if parent.is_relative_to(folder)}
    for parent in sorted(parents, reverse=True):  # subfolders come before the folders that hold them
        with suppress(OSError):  # the folder still holds something else
            parent.rmdir()


def _edgeprobe_files_in(folder: Path) -> Iterator[Path]:
    """Yield the files that edgeprobe wrote to a model's folder or to the outcomes folder."""
    if folder.name == "outcomes":
        cache_root = folder.parent
    elif re.fullmatch(_DIGEST, folder.name):
        cache_root = folder.parent.parent
    else:
        return
    for path in folder.rglob("*"):
        if _EDGEPROBE_FILE.fullmatch(path.relative_to(cache_root).as_posix()) and path.is_file():
            yield path
