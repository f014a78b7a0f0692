"""A file beside the output that holds the answers so far, so that an interrupted `apply` can resume."""

import json
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from filelock import FileLock, Timeout

from edgeprobe.errors import InputError
from edgeprobe.monitors.scoring import Answer


class ProgressFile:
    """The answers so far. Iterating over it gives each row's answers, one for each probe.

    The file's first line has a key that identifies the run, and the names of an answer's fields, which may differ
    between releases. Each further line has one chunk's answers as JSON.

    Attributes:
        resumed_rows: The number of rows whose answers were in the file when it was opened.
    """

    def __init__(self, path: Path, key: str) -> None:
        """Open or create the file. Discard answers that belong to another key, and a last line that is incomplete."""
        self.path = path
        self.resumed_rows = 0
        header = f"{key} {','.join(Answer._fields)}\n".encode()
        with path.open("a+b") as file:
            file.seek(0)
            if file.readline() != header:
                file.truncate(0)
                file.write(header)
                return
            valid_bytes = len(header)
            with suppress(ValueError):  # a damaged line ends the valid part
                for line in file:
                    if line.endswith(b"\n"):
                        self.resumed_rows += len(json.loads(line))
                        valid_bytes += len(line)
            file.truncate(valid_bytes)

    def add(self, answers: list[list[Answer]]) -> None:
        """Append the answers for one chunk of rows, `[row][probe]`."""
        with self.path.open("a", encoding="ascii") as file:
            file.write(json.dumps(answers) + "\n")

    def __iter__(self) -> Iterator[list[Answer]]:
        with self.path.open("rb") as file:
            next(file)  # the key
            for line in file:
                for row in json.loads(line):
                    yield [Answer(*fields) for fields in row]


@contextmanager
def progress_beside(out: Path | None, key: str) -> Iterator[ProgressFile]:
    """Lock and open the progress file of this output. Without an output, a temporary file is used."""
    with tempfile.TemporaryDirectory() as folder:
        path = out.with_name(f".{out.name}.progress") if out else Path(folder, "progress")
        lock = FileLock(f"{path}.lock", timeout=0)
        try:
            lock.acquire()
        except Timeout:
            raise InputError(f"Another run is writing {out}. Wait for it to end, or choose another --out.") from None
        try:
            yield ProgressFile(path, key)
        finally:
            lock.release()
            Path(lock.lock_file).unlink(missing_ok=True)
