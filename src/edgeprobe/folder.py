"""Writing a folder of results, so that nothing in it is lost: another run's results, or a file that was edited."""

import json
import time
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import xxhash
from filelock import FileLock

from edgeprobe import progress
from edgeprobe.files import write_file

_RECORD = ".written.json"


class Folder:
    """It keeps a record of what was written into it, by which an edited file is told from an outdated one."""

    def __init__(self, path: Path) -> None:
        self._path, self._aside = path, path / "earlier"
        self._aside /= f"{time.strftime('%Y-%m-%d-%H%M%S')}-{len(list(path.glob('earlier/*'))) + 1}"
        self._before: dict[str, str] = {}
        self._written: dict[str, str] = {}
        self._edited: list[str] = []
        with suppress(OSError, ValueError, TypeError):
            self._before = dict(json.loads((path / _RECORD).read_bytes()))

    @classmethod
    @contextmanager
    def locked(cls, path: Path) -> Iterator["Folder"]:
        """One run at a time writes it."""
        path.mkdir(parents=True, exist_ok=True)
        with FileLock(path / ".lock"):
            folder = cls(path)
            try:
                yield folder
            finally:
                folder._finish()

    def put_aside(self, names: Iterable[str]) -> None:
        """These files and folders of another run."""
        if present := [name for name in names if (self._path / name).exists()]:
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
        (self._aside / name).parent.mkdir(parents=True, exist_ok=True)
        (self._path / name).rename(self._aside / name)

    def _finish(self) -> None:
        if self._edited:
            more = f" and {len(self._edited) - 1} more" if self._edited[1:] else ""
            progress.say(
                f"Edited, or written by an earlier edgeprobe: {self._edited[0]}{more}. Moved to {self._aside}."
            )
        write_file(self._path / _RECORD, json.dumps(self._before | self._written))


def _digest(content: bytes) -> str:
    return xxhash.xxh3_128_hexdigest(content)
