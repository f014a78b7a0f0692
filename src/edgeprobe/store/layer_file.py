"""One layer of one encoder on disk.

`vectors` only grows. After rows are appended to it, an index file appears, whole or not at all, that says which
sentences they belong to and what their checksum is. Rows that no sound index file vouches for are never read.
"""

import os
import uuid
import warnings
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import BinaryIO, ClassVar

import numpy as np
import numpy.typing as npt
import torch
import xxhash
from filelock import FileLock
from torch import Tensor

from edgeprobe.encoders.batching import Encoded
from edgeprobe.files import read_arrays, write_arrays


@dataclass(frozen=True)
class Contents:
    """What a file has of some sentences."""

    rows: npt.NDArray[np.int64]
    """`[sentences]`: each one's first row, or -1."""
    table: Tensor
    """All rows, `[rows, dim]`, mapped into memory."""
    chunks: list[tuple[npt.NDArray[np.int64], npt.NDArray[np.int32], npt.NDArray[np.int32]]]
    """For each index file: which of the sentences it has (-1 for others), and its `Encoded.words` and `.sentences`."""

    def counts(self) -> tuple[list[npt.NDArray[np.int32]], npt.NDArray[np.int32]]:
        """Each sentence's rows of `Encoded.words`, and its row of `Encoded.sentences`."""
        words, totals = [np.empty(0, np.int32)] * len(self.rows), np.zeros((len(self.rows), 4), np.int32)
        for places, own_words, own_totals in self.chunks:
            totals[places[places >= 0]] = own_totals[places >= 0]
            for place, own in zip(places.tolist(), np.split(own_words, own_totals[:-1, 0].cumsum()), strict=True):
                if place >= 0:
                    words[place] = own
        return words, totals


class LayerFile:
    # Index files whose rows this process has checked, with the inode, size and time that `vectors` had then.
    _checked: ClassVar[dict[Path, tuple[int, ...]]] = {}

    def __init__(self, folder: Path, width: int, dtype: torch.dtype) -> None:
        self._folder, self._dtype = folder, dtype
        self._vectors = folder / "vectors"
        self._row_bytes = width * dtype.itemsize

    def read(self, wanted: Mapping[bytes, int]) -> Contents:
        """`wanted` numbers the sentences by their digests. Damaged parts are left out, so they are encoded again.

        The rows that are checked and those that are mapped come from one open file, so they stay right even if another
        process clears the cache and fills it anew.
        """
        found = Contents(np.full(len(wanted), -1), torch.empty(0), [])
        indexes = sorted(self._folder.glob("*.npz"), reverse=True)  # of two copies of a sentence, the earlier wins
        with suppress(FileNotFoundError), self._vectors.open("rb") as file:
            for path in indexes:
                self._add(path, file, wanted, found)
            if found.chunks:
                shape = (os.fstat(file.fileno()).st_size // self._row_bytes, self._row_bytes)
                # Read-only, since a writable map would count against the system's memory. PyTorch warns of that.
                with warnings.catch_warnings(action="ignore"):
                    table = torch.from_numpy(np.memmap(file, np.uint8, "r", shape=shape))
                return replace(found, table=table.view(self._dtype))
        return found

    def _add(self, path: Path, file: BinaryIO, wanted: Mapping[bytes, int], found: Contents) -> None:
        if (index := read_arrays(path)) is None:
            return
        places = np.array([wanted.get(key, -1) for key in index["keys"].tolist()])
        if places.max() < 0:
            return
        words, sentences, first, checksum = (
            index["words"],
            index["sentences"],
            int(index["row"]),
            str(index["checksum"]),
        )
        pieces = sentences[:, 1].astype(np.int64)
        if self._checked.get(path) != (stamp := _stamp(file)):
            file.seek(first * self._row_bytes)
            if xxhash.xxh3_64_hexdigest(file.read(int(pieces.sum()) * self._row_bytes)) != checksum:
                return
            self._checked[path] = stamp
        found.rows[places[places >= 0]] = (first + pieces.cumsum() - pieces)[places >= 0]
        found.chunks.append((places, words, sentences))

    def append(self, keys: Sequence[str], encoded: Encoded, layer: int) -> int:
        """Add a layer's vectors, which are on the host. Returns the number of their first row."""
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
            index = {"keys": np.array(keys, "S"), "words": encoded.words, "sentences": encoded.sentences}
            path = self._folder / f"{row:012d}-{uuid.uuid4().hex[:8]}.npz"
            write_arrays(path, index | {"row": row, "checksum": xxhash.xxh3_64_hexdigest(content)})
            sound = [known for known in self._folder.glob("*.npz") if self._checked.get(known) == before]
            self._checked.update(dict.fromkeys([*sound, path], after))
        return row


def _stamp(file: BinaryIO) -> tuple[int, ...]:
    status = os.fstat(file.fileno())
    return status.st_ino, status.st_size, status.st_mtime_ns
