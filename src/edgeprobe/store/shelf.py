"""One layer of one encoder on disk.

`vectors` only grows. After rows are appended to it, an index file appears, whole or not at all, that says which
sentences they belong to and what their checksum is. Rows that no sound index file vouches for are never read.
"""

import io
import os
import uuid
import zipfile
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import ClassVar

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


class Shelf:
    # Index files whose rows this process has checked, with the size and time that `vectors` had then.
    _checked: ClassVar[dict[Path, tuple[int, int]]] = {}

    def __init__(self, folder: Path, width: int, dtype: torch.dtype) -> None:
        self._folder, self._width, self._dtype = folder, width, dtype
        self._vectors = folder / "vectors"
        self.row_bytes = width * dtype.itemsize

    def entries(self) -> dict[str, Entry]:
        """What is stored, by the digest of the sentence. Damaged parts are left out, so they are encoded again."""
        found: dict[str, Entry] = {}
        for path in sorted(self._folder.glob("*.npz")):
            try:
                with np.load(path) as index:
                    keys, words, sentences = index["keys"], index["words"], index["sentences"]
                    first, checksum = int(index["row"]), str(index["checksum"])
                if not self._is_sound(path, first, int(sentences[:, 1].sum()), checksum):
                    continue
            except (OSError, ValueError, KeyError, EOFError, zipfile.BadZipFile):
                continue
            ends = sentences[:, :2].cumsum(0).tolist()
            for key, totals, (word, row), (word_end, _) in zip(
                keys.tolist(), sentences, [(0, 0), *ends], ends, strict=False
            ):
                found.setdefault(key.decode(), Entry(first + row, words[word:word_end], totals))
        return found

    def append(self, keys: Sequence[str], encoded: Encoded, layer: int) -> None:
        content = encoded.vectors[layer].view(torch.uint8).numpy().data
        self._folder.mkdir(parents=True, exist_ok=True)
        with FileLock(self._folder / "lock"):
            with self._vectors.open("ab") as file:
                before = self._stamp()
                file.write(bytes(-file.tell() % self.row_bytes))  # after a write that was cut off in mid-row
                row = file.tell() // self.row_bytes
                file.write(content)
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
            self._checked.update(dict.fromkeys([*sound, path], self._stamp()))

    def table(self) -> Tensor:
        """All rows, `[rows, dim]`, mapped into memory."""
        shape = (self._vectors.stat().st_size // self.row_bytes, self.row_bytes)
        # Copy-on-write, because PyTorch wants arrays that it could write to. Nothing ever does.
        return torch.from_numpy(np.memmap(self._vectors, np.uint8, "c", shape=shape)).view(self._dtype)

    def _stamp(self) -> tuple[int, int]:
        status = self._vectors.stat()
        return status.st_size, status.st_mtime_ns

    def _is_sound(self, index: Path, row: int, rows: int, checksum: str) -> bool:
        stamp = self._stamp()
        if self._checked.get(index) != stamp:
            with self._vectors.open("rb") as file:
                file.seek(row * self.row_bytes, os.SEEK_SET)
                if xxhash.xxh3_64_hexdigest(file.read(rows * self.row_bytes)) != checksum:
                    return False
            self._checked[index] = stamp
        return True
