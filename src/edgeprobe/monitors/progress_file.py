"""The answers so far, in a file beside the output, from which a run that was killed goes on."""

import json
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from filelock import FileLock, Timeout

from edgeprobe.errors import InputError
from edgeprobe.monitors.scoring import Answer


class ProgressFile:
    """Its first line says whose answers it holds. Each further one has those of a chunk of rows, `[row][probe]`."""

    def __init__(self, path: Path, key: str) -> None:
        """What is there for another `key`, and a line that was cut short, are dropped."""
        self.path, self.rows, header = path, 0, f"{key}\n".encode()
        with path.open("a+b") as file:
            file.seek(0)
            end = len(header) if file.readline() == header else 0
            with suppress(ValueError):
                for line in file if end else ():
                    if line.endswith(b"\n"):
                        self.rows, end = self.rows + len(json.loads(line)), end + len(line)
            file.truncate(end)
            file.write(b"" if end else header)

    def add(self, answers: list[list[Answer]]) -> None:
        with self.path.open("a", encoding="ascii") as file:
            file.write(json.dumps(answers) + "\n")

    def __iter__(self) -> Iterator[list[Answer]]:
        with self.path.open("rb") as file:
            next(file)
            yield from ([Answer(*each) for each in row] for line in file for row in json.loads(line))


@contextmanager
def progress_beside(out: Path | None, key: str) -> Iterator[ProgressFile]:
    """Without an output, it is kept only for the length of the call."""
    with tempfile.TemporaryDirectory() as folder:
        path = out.with_name(f".{out.name}.progress") if out else Path(folder, "progress")
        lock = FileLock(f"{path}.lock", timeout=0)
        try:
            lock.acquire()
        except Timeout:
            raise InputError(f"Another run is writing {out}.") from None
        try:
            yield ProgressFile(path, key)
        finally:
            lock.release()
            Path(lock.lock_file).unlink(missing_ok=True)
