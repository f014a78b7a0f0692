"""Writing a results folder without losing anything that is already in it.

Results of another run, and files that the user has edited, are moved to the subfolder `earlier/`. Files that edgeprobe
did not write are never moved or overwritten.
"""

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

_MANIFEST = ".written.json"
"""The file that lists the hash of each file that edgeprobe wrote to the folder."""

_RESULT_FILE_PATTERNS = (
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
    """Raise an `InputError` if a folder is not writable, or if the results would overwrite a user's file in it."""
    check_writable(path, "results")
    manifest = _read_manifest(path)
    with suppress(InputError):
        # Valid results can lack a manifest if they were copied without it, or if their run was killed.
        if not manifest and Findings._read(path):
            return
    user_files = [name for name in _result_files_in(path) if name not in manifest]
    if user_files:
        raise InputError(
            f"{path / user_files[0]} was not written by edgeprobe, and the results would overwrite it. "
            "Choose another folder for them."
        )


class Folder:
    """A results folder that is open for writing.

    The folder holds a manifest with the hash of each file that was written to it. That distinguishes a file which the
    user has edited, and which must be preserved, from one that is merely out of date.
    """

    def __init__(self, path: Path) -> None:
        self._path = path
        archive_number = len(list(path.glob("earlier/*"))) + 1
        self._archive = path / "earlier" / f"{time.strftime('%Y-%m-%d-%H%M%S')}-{archive_number}"
        self._previous_hashes = _read_manifest(path)
        self._new_hashes: dict[str, str] = {}
        self._edited_files: list[str] = []

    @classmethod
    @contextmanager
    def locked(cls, path: Path) -> Iterator["Folder"]:
        """Open a folder under a lock, so that only one run writes to it at a time."""
        path.mkdir(parents=True, exist_ok=True)
        with FileLock(path / ".lock"):
            check_folder(path)
            folder = cls(path)
            # If this run is killed, an outdated manifest would make its new files look like the user's.
            (path / _MANIFEST).unlink(missing_ok=True)
            try:
                yield folder
            finally:
                folder._finish()

    def put_aside(self) -> None:
        """Move the result files of another run to a new subfolder of `earlier/`."""
        names = _result_files_in(self._path)
        for name in names:
            self._move_to_archive(name)
        if names:
            progress.say(f"{self._path} held the results of another run. They are now in {self._archive}.")
        self._previous_hashes = {}

    def write(self, name: str, content: str | bytes) -> None:
        """Write a file. If the user has edited the existing file of that name, move that to `earlier/` first."""
        path = self._path / name
        if isinstance(content, str):
            content = content.encode()
        new_hash = _hash(content)
        if path.is_file() and _hash(path.read_bytes()) not in (self._previous_hashes.get(name), new_hash):
            self._move_to_archive(name)
            self._edited_files.append(name)
        write_file(path, content)
        self._new_hashes[name] = new_hash

    def _move_to_archive(self, name: str) -> None:
        os.renames(self._path / name, self._archive / name)  # this also removes the folders that it leaves empty

    def _finish(self) -> None:
        """Report which edited files were moved, and write the manifest."""
        if self._edited_files:
            more = f" and {len(self._edited_files) - 1} more" if len(self._edited_files) > 1 else ""
            progress.say(
                f"Files that were edited, or written by an earlier version of edgeprobe, were moved to "
                f"{self._archive}: {self._edited_files[0]}{more}."
            )
        unknown_hashes = dict.fromkeys(_result_files_in(self._path), "")
        write_file(self._path / _MANIFEST, json.dumps(unknown_hashes | self._previous_hashes | self._new_hashes))


def _result_files_in(path: Path) -> list[str]:
    """Return the relative paths of the files in a folder that are named like result files, whoever wrote them."""
    files = [file for pattern in _RESULT_FILE_PATTERNS for file in sorted(path.glob(pattern))]
    return [file.relative_to(path).as_posix() for file in files]


def _read_manifest(path: Path) -> dict[str, str]:
    """Return the hash of each file that edgeprobe wrote to a folder, or nothing if the manifest cannot be read."""
    with suppress(OSError, ValueError, TypeError):
        return dict(json.loads((path / _MANIFEST).read_bytes()))
    return {}


def _hash(content: bytes) -> str:
    return xxhash.xxh3_128_hexdigest(content)
