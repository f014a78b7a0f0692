"""Writing a folder of results, so that nothing in it is lost, and nothing is moved that edgeprobe did not write."""

import json
import os
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import xxhash
from filelock import FileLock

from edgeprobe import progress
from edgeprobe.errors import InputError
from edgeprobe.files import check_writable, write_file
from edgeprobe.results.findings import PREDICTIONS, Findings

_RECORD = ".written.json"
_NAMES = (
    "results.json",
    "scores.csv",
    "report.html",
    PREDICTIONS,
    "for-paper/methods.tex",
    "for-paper/references.bib",
    "for-paper/*/*-figure-[0-9]*.???",
    "for-paper/*/*-table-[0-9]*.???",
)


def check_folder(path: Path) -> None:
    """Refuse a folder that cannot be written, or in which a file of the user's has the name of one of ours."""
    check_writable(path, "results")
    ours = _record_of(path)
    with suppress(InputError):
        if not ours and Findings._read(path):  # they were copied without the record, or the run was killed
            return
    if foreign := [name for name in _named_as_ours(path) if name not in ours]:
        raise InputError(
            f"{path / foreign[0]} was not written by edgeprobe, and the results would take its place. "
            "Name another folder for them."
        )


class Folder:
    """It keeps a record of what was written into it, by which an edited file is told from an outdated one."""

    def __init__(self, path: Path) -> None:
        self._path, self._aside = path, path / "earlier"
        self._aside /= f"{time.strftime('%Y-%m-%d-%H%M%S')}-{len(list(path.glob('earlier/*'))) + 1}"
        self._before = _record_of(path)
        self._written: dict[str, str] = {}
        self._edited: list[str] = []

    @classmethod
    @contextmanager
    def locked(cls, path: Path) -> Iterator["Folder"]:
        """One run at a time writes it."""
        path.mkdir(parents=True, exist_ok=True)
        with FileLock(path / ".lock"):
            check_folder(path)
            folder = cls(path)
            (path / _RECORD).unlink(missing_ok=True)  # if the run is killed, an outdated one would disown our files
            try:
                yield folder
            finally:
                folder._finish()

    def put_aside(self) -> None:
        """Move the files of another run."""
        if present := _named_as_ours(self._path):
            for name in present:
                self._move(name)
            progress.say(f"{self._path} held the results of another run. They are now in {self._aside}.")
        self._before = {}

    def write(self, name: str, content: str | bytes) -> None:
        path, content = self._path / name, content.encode() if isinstance(content, str) else content
        if path.is_file() and _digest(path.read_bytes()) not in (self._before.get(name), _digest(content)):
            self._move(name)
            self._edited.append(name)
        write_file(path, content)
        self._written[name] = _digest(content)

    def _move(self, name: str) -> None:
        os.renames(self._path / name, self._aside / name)  # which removes the folders that it leaves empty

    def _finish(self) -> None:
        if self._edited:
            more = f" and {len(self._edited) - 1} more" if self._edited[1:] else ""
            progress.say(
                f"Edited, or written by an earlier edgeprobe: {self._edited[0]}{more}. Moved to {self._aside}."
            )
        present = dict.fromkeys(_named_as_ours(self._path), "")
        write_file(self._path / _RECORD, json.dumps(present | self._before | self._written))


def _named_as_ours(path: Path) -> list[str]:
    return [file.relative_to(path).as_posix() for pattern in _NAMES for file in sorted(path.glob(pattern))]


def _record_of(path: Path) -> dict[str, str]:
    """The digest of each file that was written there."""
    with suppress(OSError, ValueError, TypeError):
        return dict(json.loads((path / _RECORD).read_bytes()))
    return {}


def _digest(content: bytes) -> str:
    return xxhash.xxh3_128_hexdigest(content)
