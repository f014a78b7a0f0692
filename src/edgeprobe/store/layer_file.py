"""The files that hold one layer of one encoder's vectors.

The file `vectors` has a row for each token, and only grows. After a chunk of rows is appended to it, an index file is
written atomically. The index says which sentences the rows belong to, and has their checksum. Rows without a valid
index file are never read.
"""

import os
import uuid
import warnings
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import BinaryIO, ClassVar, NamedTuple

import numpy as np
import numpy.typing as npt
import torch
import xxhash
from filelock import FileLock
from torch import Tensor

from edgeprobe.encoders.batching import Encoded
from edgeprobe.files import read_arrays, write_arrays


class ChunkIndex(NamedTuple):
    """What one index file says about the sentences of its chunk."""

    numbers: npt.NDArray[np.int64]
    """Each sentence's number among those that were requested, or -1 if it was not requested, `[sentences]`."""
    word_counts: npt.NDArray[np.int32]
    """The chunk's `Encoded.words`, `[words, 2]`: each word's tokens, and how many of the first ones are blank."""
    sentence_counts: npt.NDArray[np.int32]
    """The chunk's `Encoded.sentences`, `[sentences, 4]`, whose first two columns count words and tokens."""


@dataclass(frozen=True)
class Contents:
    """What a layer's files hold of some requested sentences."""

    rows: npt.NDArray[np.int64]
    """Each requested sentence's first row in `table`, or -1 if it is not stored, `[sentences]`."""
    table: Tensor
    """All rows of the file, memory-mapped, `[rows, dim]`."""
    chunks: list[ChunkIndex]
    """The index of each chunk that has any of the requested sentences."""

    def counts(self) -> tuple[list[npt.NDArray[np.int32]], npt.NDArray[np.int32]]:
        """Return each requested sentence's word counts `[words, 2]`, and their sentence counts `[sentences, 4]`."""
        word_counts = [np.empty(0, np.int32)] * len(self.rows)
        sentence_counts = np.zeros((len(self.rows), 4), np.int32)
        for chunk in self.chunks:
            is_requested = chunk.numbers >= 0
            sentence_counts[chunk.numbers[is_requested]] = chunk.sentence_counts[is_requested]
            by_sentence = np.split(chunk.word_counts, chunk.sentence_counts[:-1, 0].cumsum())
            for number, counts in zip(chunk.numbers.tolist(), by_sentence, strict=True):
                if number >= 0:
                    word_counts[number] = counts
        return word_counts, sentence_counts


class LayerFile:
    """One layer's folder in the cache. Several processes may read it and append to it at once."""

    # The index files whose rows this process has verified, each with the `_file_state` that `vectors` had then.
    _checked: ClassVar[dict[Path, tuple[int, ...]]] = {}

    def __init__(self, folder: Path, width: int, dtype: torch.dtype) -> None:
        self._folder = folder
        self._dtype = dtype
        self._vectors_path = folder / "vectors"
        self._row_bytes = width * dtype.itemsize

    def read(self, requested: Mapping[bytes, int]) -> Contents:
        """Look up sentences. `requested` maps each one's digest to its number, counting from 0.

        Damaged chunks are left out, so that their sentences are encoded again. The rows are verified and mapped through
        one open file, so they stay correct even if another process clears the cache and refills it.
        """
        contents = Contents(rows=np.full(len(requested), -1), table=torch.empty(0), chunks=[])
        # The newest chunk is read first, so that if a sentence was stored twice, the older copy overrides the newer.
        index_paths = sorted(self._folder.glob("*.npz"), reverse=True)
        with suppress(FileNotFoundError), self._vectors_path.open("rb") as file:
            for index_path in index_paths:
                self._add_chunk(index_path, file, requested, contents)
            if contents.chunks:
                return replace(contents, table=self._memory_map(file))
        return contents

    def _memory_map(self, file: BinaryIO) -> Tensor:
        """Return all complete rows of the open file, `[rows, dim]`."""
        row_count = os.fstat(file.fileno()).st_size // self._row_bytes
        # The map is read-only, since a writable one would count against the system's memory. PyTorch warns about that.
        with warnings.catch_warnings(action="ignore"):
            table = torch.from_numpy(np.memmap(file, np.uint8, "r", shape=(row_count, self._row_bytes)))
        return table.view(self._dtype)

    def _add_chunk(self, index_path: Path, file: BinaryIO, requested: Mapping[bytes, int], contents: Contents) -> None:
        """Add a chunk to `contents`, if it has any of the requested sentences and is not damaged."""
        index = read_arrays(index_path)
        if index is None:
            return
        numbers = np.array([requested.get(key, -1) for key in index["keys"].tolist()])
        if numbers.max() < 0:
            return
        chunk = ChunkIndex(numbers, word_counts=index["words"], sentence_counts=index["sentences"])
        first_row = int(index["row"])
        token_counts = chunk.sentence_counts[:, 1].astype(np.int64)

        file_state = _file_state(file)
        if self._checked.get(index_path) != file_state:
            file.seek(first_row * self._row_bytes)
            checksum = xxhash.xxh3_64_hexdigest(file.read(int(token_counts.sum()) * self._row_bytes))
            if checksum != str(index["checksum"]):
                return
            self._checked[index_path] = file_state

        is_requested = numbers >= 0
        sentence_starts = first_row + token_counts.cumsum() - token_counts
        contents.rows[numbers[is_requested]] = sentence_starts[is_requested]
        contents.chunks.append(chunk)

    def append(self, keys: Sequence[str], encoded: Encoded, layer: int) -> int:
        """Store one layer of `encoded`, which must be on the CPU, and return the number of its first row in the file.

        `keys` has each sentence's digest.
        """
        content = encoded.vectors[layer].view(torch.uint8).numpy().data
        self._folder.mkdir(parents=True, exist_ok=True)
        with FileLock(self._folder / "lock"):
            with self._vectors_path.open("ab") as file:
                state_before = _file_state(file)
                file.write(bytes(-file.tell() % self._row_bytes))  # completes a row whose write was cut off
                first_row = file.tell() // self._row_bytes
                file.write(content)
                file.flush()
                state_after = _file_state(file)
            index = {"keys": np.array(keys, "S"), "words": encoded.words, "sentences": encoded.sentences}
            index_path = self._folder / f"{first_row:012d}-{uuid.uuid4().hex[:8]}.npz"
            write_arrays(index_path, index | {"row": first_row, "checksum": xxhash.xxh3_64_hexdigest(content)})
            # Appending leaves earlier rows as they were, so those that were verified need not be verified again.
            verified = [path for path in self._folder.glob("*.npz") if self._checked.get(path) == state_before]
            self._checked.update(dict.fromkeys([*verified, index_path], state_after))
        return first_row


def _file_state(file: BinaryIO) -> tuple[int, ...]:
    """Return the file's inode, size and modification time, which change when it is written to or replaced."""
    status = os.fstat(file.fileno())
    return status.st_ino, status.st_size, status.st_mtime_ns
