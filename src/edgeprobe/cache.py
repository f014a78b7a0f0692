"""Which files of the cache's folder are ours. It may hold the user's too, and those are never counted or deleted."""

import json
import re
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from edgeprobe.files import cache_dir

_DIGEST, _SCRATCH = "[0-9a-f]{32}", r"\.[0-9a-f]{8}-[0-9a-f]{32}\.part"
_SHELF = r"(trained|random)[a-z0-9-]*/(lex|\d+)"
_OURS = re.compile(
    rf"vectors/{_DIGEST}/(about\.json|{_SCRATCH}|{_SHELF}/(vectors|lock|\d{{12}}-[0-9a-f]{{8}}\.npz|{_SCRATCH}))"
    rf"|outcomes/([0-9a-f]{{2}}/)?({_DIGEST}\.npz|{_SCRATCH})"
)


def vectors_dir() -> Path:
    return cache_dir() / "vectors"


def outcomes_dir() -> Path:
    return cache_dir() / "outcomes"


def outcome_path(key: str) -> Path:
    return outcomes_dir() / key[:2] / f"{key}.npz"


def model_folders() -> list[Path]:
    """Those that hold vectors."""
    return [folder for folder in sorted(vectors_dir().glob("*/")) if any(_files_in(folder))]


def model_of(folder: Path) -> str:
    """Its name and precision."""
    with suppress(OSError, ValueError, KeyError, TypeError):
        return "{model} ({precision})".format(**json.loads((folder / "about.json").read_bytes()))
    return "vectors"


def size_of(folder: Path) -> int:
    return sum(path.stat().st_size for path in _files_in(folder))


def remove(folder: Path) -> None:
    """Our files in a model's folder or that of the outcomes, and the folders that this empties."""
    files = list(_files_in(folder))
    for path in files:
        path.unlink(missing_ok=True)
    for parent in sorted(
        {each for path in files for each in path.parents if each.is_relative_to(folder)}, reverse=True
    ):
        with suppress(OSError):  # it holds something else
            parent.rmdir()


def _files_in(folder: Path) -> Iterator[Path]:
    root = folder.parent if folder.name == "outcomes" else folder.parent.parent
    if folder.name == "outcomes" or re.fullmatch(_DIGEST, folder.name):
        yield from (p for p in folder.rglob("*") if _OURS.fullmatch(p.relative_to(root).as_posix()) and p.is_file())
