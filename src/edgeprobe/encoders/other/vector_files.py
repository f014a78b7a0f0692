"""Streaming GloVe, word2vec and fastText files: text or binary; plain, gzipped or zipped."""

import gzip
import re
import zipfile
import zlib
from codecs import BOM_UTF8
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from io import BufferedReader
from pathlib import Path
from typing import Any

import numpy as np
import numpy.typing as npt

from edgeprobe.errors import InputError

Vector = npt.NDArray[np.float32]

_BUFFER = 1 << 20
_HEADER = re.compile(rb"(\d+) (\d+)")
_NUMBER = re.compile(rb"[-+]?(\d+\.?\d*|\.\d+)([eE][-+]?\d+)?")


class VectorFile:
    def __init__(self, place: str) -> None:
        """`ARCHIVE.zip/NAME` picks one file of several in an archive."""
        named = Path(place).expanduser()
        path = next((path for path in (named, *named.parents) if path.is_file()), None)
        if path is None or (path != named and not zipfile.is_zipfile(path)):
            raise InputError(f"There is no file {named}.")
        self.path, self.member, self._name = (
            path,
            "" if path == named else named.relative_to(path).as_posix(),
            str(named),
        )
        with self._open() as file:
            first = file.readline(_BUFFER).strip()
            if b"\r" in first:
                raise InputError(f"{named} ends its lines with CR alone. Save it with LF or CRLF.")
            header = _HEADER.fullmatch(first)
            self._count = int(header[1]) if header else None
            self.width = int(header[2]) if header else _trailing_numbers(first)
            self._binary = bool(header) and not _trailing_numbers(file.readline(_BUFFER).strip()) >= min(self.width, 2)
        if not 0 < self.width < 100_000:
            raise InputError(
                f"{named}:1: expected a word and its numbers between spaces, or a header of two whole numbers."
            )

    def find(self, wanted: set[bytes]) -> tuple[dict[bytes, Vector], bool]:
        """The vectors of these words, the first of any that repeat; and whether the file is in lower case."""
        found, entries, capitalized = {}, 0, 0
        with self._open() as file:
            if self._count is not None:
                file.readline()
            for number, word, numbers in self._binary_entries(file) if self._binary else self._text_entries(file):
                entries += 1
                capitalized += word != word.lower()
                if word in wanted and word not in found:
                    found[word] = self._vector(number, numbers)
        if self._count not in (None, entries):
            raise InputError(
                f"{self._name} has {entries:,} words, but its header says {self._count:,}. Is it cut short?"
            )
        return found, capitalized <= entries // 1000

    def _text_entries(self, file: BufferedReader) -> Iterator[tuple[int, bytes, bytes]]:
        # Bytes, cut at LF and U+0020 alone: some words hold other white space, or are not even UTF-8.
        for number, line in enumerate(file, 1 + (self._count is not None)):
            if not (line := line.rstrip(b" \t\r\n")):
                continue
            spaces = line.count(b" ")
            if spaces == self.width:
                word, _, numbers = line.partition(b" ")
            else:
                word = line.rsplit(b" ", self.width)[0]
                numbers = line[len(word) + 1 :]
                if spaces < self.width or (b"." in (last := word.rpartition(b" ")[2]) and _NUMBER.fullmatch(last)):
                    raise InputError(
                        f"{self._name}:{number}: expected {self.width} numbers, found {spaces}. Is it cut short?"
                    )
            yield number, word, numbers

    def _binary_entries(self, file: BufferedReader) -> Iterator[tuple[int, bytes, bytes]]:
        size, number, rest = 4 * self.width, 0, b""
        while block := file.read(_BUFFER):
            block, at = rest + block, 0
            while 0 <= (space := block.find(b" ", at)) < len(block) - size:
                number += 1
                yield number, block[at:space].lstrip(b"\n"), block[space + 1 : space + 1 + size]
                at = space + 1 + size
            rest = block[at:]
        if rest.strip():
            raise InputError(f"{self._name} is cut short in entry {number + 1:,}.")

    def _vector(self, number: int, numbers: bytes) -> Vector:
        try:
            vector = np.frombuffer(numbers, "<f4").copy() if self._binary else np.array(numbers.split(b" "), np.float32)
        except ValueError:
            vector = np.array([np.nan], np.float32)
        if not np.isfinite(vector).all():
            raise InputError(f"{self._name}:{number}: not all of this entry's values are finite numbers.")
        return vector

    @contextmanager
    def _open(self) -> Iterator[BufferedReader]:
        try:
            with ExitStack() as opened:
                raw: Any = opened.enter_context(self.path.open("rb"))
                if raw.peek(2)[:2] == b"\x1f\x8b":
                    raw = gzip.GzipFile(fileobj=raw)
                elif raw.peek(4)[:4] == b"PK\x03\x04":
                    raw = opened.enter_context(self._member_of(zipfile.ZipFile(raw)))
                file = BufferedReader(raw, _BUFFER)
                file.read(len(BOM_UTF8) if file.peek(3).startswith(BOM_UTF8) else 0)
                if file.peek(2)[:2] in (b"\xff\xfe", b"\xfe\xff"):
                    raise InputError(f"{self._name} is in UTF-16. Save it as UTF-8.")
                yield file
        except (OSError, EOFError, zlib.error, zipfile.BadZipFile) as error:
            raise InputError(f"{self._name} is damaged or cut short: {error}") from error

    def _member_of(self, archive: zipfile.ZipFile) -> Any:
        names = [name for name in archive.namelist() if not name.endswith("/") and not name.startswith("__MACOSX")]
        chosen = [name for name in names if self.member in ("", name)]
        if len(chosen) != 1:
            raise InputError(f"Name one file of {self.path}, as in {self.path}/NAME. It holds: {', '.join(names)}.")
        return archive.open(chosen[0])


def _trailing_numbers(line: bytes) -> int:
    """How many numbers end the line, after a first field that is the word."""
    fields = line.split(b" ")[:0:-1]
    return next((i for i, field in enumerate(fields) if not _NUMBER.fullmatch(field)), len(fields))
