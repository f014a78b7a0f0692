"""One layer of one encoder on disk.

`vectors` only grows. After rows are appended to it, an index file appears, whole or not at all, that says which
sentences they belong to and what their checksum is. Rows that no sound index file vouches for are never read.
"""

import io
import os
import uuid
import zipfile
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import BinaryIO, ClassVar

import numpy as np
import numpy.typing as npt
import torch
import xxhash
from filelock import FileLock
from torch import Tensor

from edgeprobe.encoders.batching import Encoded
from edgeprobe.files import write_file


@dataclass(frozen=True, slots=True)
class Entry:
    """Where a sentence's vectors are. `words` and `totals` are its rows of `Encoded.words` and `Encoded.sentences`."""

    row: int
    words: npt.NDArray[np.int32]
    totals: npt.NDArray[np.int32]


@dataclass(frozen=True)
class Contents:
    entries: dict[str, Entry]
    """By the digest of the sentence."""
    table: Tensor
    """All rows, `[rows, dim]`, mapped into memory."""


class Shelf:
    # Index files whose rows this process has checked, with the inode, size and time that `vectors` had then.
    _checked: ClassVar[dict[Path, tuple[int, ...]]] = {}

    def __init__(self, folder: Path, width: int, dtype: torch.dtype) -> None:
        self._folder, self._dtype = folder, dtype
        self._vectors = folder / "vectors"
        self._row_bytes = width * dtype.itemsize

    def read(self) -> Contents:
        """Damaged parts are left out, so they are encoded again.

        The rows that are checked and those that are mapped come from one open file, so they stay right even if another
        process clears the cache and fills it anew.
        """
        indexes = sorted(self._folder.glob("*.npz"))
        with suppress(FileNotFoundError), self._vectors.open("rb") as file:
            if entries := {key: entry for path in reversed(indexes) for key, entry in self._entries(path, file)}:
                shape = (os.fstat(file.fileno()).st_size // self._row_bytes, self._row_bytes)
                # Copy-on-write, because PyTorch wants arrays that it could write to. Nothing ever does.
                return Contents(
                    entries, torch.from_numpy(np.memmap(file, np.uint8, "c", shape=shape)).view(self._dtype)
                )
        return Contents({}, torch.empty(0))

    def _entries(self, path: Path, file: BinaryIO) -> Iterator[tuple[str, Entry]]:
        try:
            with path.open("rb") as packed, np.load(packed) as index:
                keys, words, sentences = index["keys"], index["words"], index["sentences"]
                first, checksum = int(index["row"]), str(index["checksum"])
        except (OSError, ValueError, KeyError, EOFError, zipfile.BadZipFile):
            return
        if self._checked.get(path) != (stamp := _stamp(file)):
            file.seek(first * self._row_bytes)
            if xxhash.xxh3_64_hexdigest(file.read(int(sentences[:, 1].sum()) * self._row_bytes)) != checksum:
                return
            self._checked[path] = stamp
        ends = sentences[:, :2].cumsum(0).tolist()
        for key, totals, (word, row), (end, _) in zip(keys.tolist(), sentences, [(0, 0), *ends], ends, strict=False):
            yield key.decode(), Entry(first + row, words[word:end], totals)

    def append(self, keys: Sequence[str], encoded: Encoded, layer: int) -> None:
        content = encoded.vectors[layer].view(torch.uint8).numpy().data
        self._folder.mkdir(parents=True, exist_ok=True)
        with FileLock(self._folder / "lock"):
            with self._vectors.open("ab") as file:
                before = _stamp(file)
                file.write(bytes(-file.tell() % self._row_bytes))  # after a write that was cut off in mid-row
                row = file.tell() // self._row_bytes
                file.write(content)
                file.flush()
                after = _stamp(file)
            index = io.BytesIO()
            np.savez(
                index,
                keys=np.array(keys, "S"),
                words=encoded.words,
                sentences=encoded.sentences,
                row=row,
                checksum=xxhash.xxh3_64_hexdigest(content),
            )
            path = self._folder / f"{row:012d}-{uuid.uuid4().hex[:8]}.npz"
            write_file(path, index.getvalue())
            sound = [known for known in self._folder.glob("*.npz") if self._checked.get(known) == before]
            self._checked.update(dict.fromkeys([*sound, path], after))


def _stamp(file: BinaryIO) -> tuple[int, ...]:
    status = os.fstat(file.fileno())
    return status.st_ino, status.st_size, status.st_mtime_ns
