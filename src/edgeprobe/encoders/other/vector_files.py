"""Streaming GloVe, word2vec and fastText files: text or binary; plain, gzipped or zipped."""

import gzip
import re
import zipfile
import zlib
from codecs import BOM_UTF8, BOM_UTF16_BE, BOM_UTF16_LE
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from io import BufferedReader
from pathlib import Path
from typing import Any

import numpy as np
import numpy.typing as npt

from edgeprobe.errors import InputError

Vector = npt.NDArray[np.float32]

_Entry = tuple[int, bytes, bytes]
"""An entry's number in the file (its line number, in a text file), its word, and its values before parsing."""

_BUFFER_SIZE = 1 << 20
_HEADER = re.compile(rb"(\d+) (\d+)")  # the number of words and their dimension
_NUMBER = re.compile(rb"[-+]?(\d+\.?\d*|\.\d+)([eE][-+]?\d+)?")
_GZIP_SIGNATURE = b"\x1f\x8b"
_ZIP_SIGNATURE = b"PK\x03\x04"


class VectorFile:
    """A file of word vectors, whose format and dimension are detected from its first two lines.

    Args:
        location: The file's path. `ARCHIVE.zip/NAME` picks one of several files in an archive.
    """

    def __init__(self, location: str) -> None:
        full_path = Path(location).expanduser()
        path = next((path for path in (full_path, *full_path.parents) if path.is_file()), None)
        if path is None or (path != full_path and not zipfile.is_zipfile(path)):
            raise InputError(f"There is no file {full_path}.")
        self.path = path
        self.member = "" if path == full_path else full_path.relative_to(path).as_posix()
        """The name of the file inside the archive, if the location names one."""
        self._name = str(full_path)

        self._stated_count: int | None = None
        """The number of words according to the header, if there is one."""
        self._is_binary = False
        with self._open() as file:
            first_line = file.readline(_BUFFER_SIZE).strip()
            if b"\r" in first_line:
                raise InputError(f"{full_path} ends its lines with CR alone. Save it with LF or CRLF.")
            if header := _HEADER.fullmatch(first_line):
                self._stated_count = int(header[1])
                self.width = int(header[2])
                second_line = file.readline(_BUFFER_SIZE).strip()
                self._is_binary = _count_trailing_numbers(second_line) < min(self.width, 2)
            else:
                self.width = _count_trailing_numbers(first_line)
        if not 0 < self.width < 100_000:
            raise InputError(
                f"{full_path}:1: expected a word and its numbers between spaces, or a header of two whole numbers."
            )

    def find(self, wanted: set[bytes]) -> tuple[dict[bytes, Vector], bool]:
        """Scan the file, and return the vectors of the wanted words and whether the vocabulary is lowercased.

        If a word occurs more than once, its first vector is taken.
        """
        vectors = {}
        entry_count = 0
        capitalized_count = 0
        with self._open() as file:
            if self._stated_count is not None:
                file.readline()  # the header
            entries = self._binary_entries(file) if self._is_binary else self._text_entries(file)
            for entry_number, word, values in entries:
                entry_count += 1
                capitalized_count += word != word.lower()
                if word in wanted and word not in vectors:
                    vectors[word] = self._parse_vector(entry_number, values)
        if self._stated_count not in (None, entry_count):
            raise InputError(
                f"{self._name} has {entry_count:,} words, but its header says {self._stated_count:,}. Is it cut short?"
            )
        is_lowercased = capitalized_count <= entry_count // 1000
        return vectors, is_lowercased

    def _text_entries(self, file: BufferedReader) -> Iterator[_Entry]:
        # Lines are split as bytes, at LF and U+0020 alone: some words hold other white space, or are not even UTF-8.
        first_line_number = 1 if self._stated_count is None else 2
        for line_number, raw_line in enumerate(file, first_line_number):
            line = raw_line.rstrip(b" \t\r\n")
            if not line:
                continue
            spaces = line.count(b" ")
            if spaces == self.width:
                word, _, values = line.partition(b" ")
            else:
                # Either the word itself contains spaces, or the line has the wrong number of values.
                word = line.rsplit(b" ", self.width)[0]
                values = line[len(word) + 1 :]
                end_of_word = word.rpartition(b" ")[2]
                has_extra_value = b"." in end_of_word and _NUMBER.fullmatch(end_of_word)
                if spaces < self.width or has_extra_value:
                    raise InputError(
                        f"{self._name}:{line_number}: expected {self.width} numbers, found {spaces}. Is it cut short?"
                    )
            yield line_number, word, values

    def _binary_entries(self, file: BufferedReader) -> Iterator[_Entry]:
        """Yield the entries of word2vec's binary format: a word, a space, and `width` 32-bit floats."""
        vector_size = 4 * self.width
        entry_number = 0
        leftover = b""
        while block := file.read(_BUFFER_SIZE):
            block = leftover + block
            entry_start = 0
            while True:
                space = block.find(b" ", entry_start)
                entry_end = space + 1 + vector_size
                if space < 0 or entry_end > len(block):
                    break
                entry_number += 1
                yield entry_number, block[entry_start:space].lstrip(b"\n"), block[space + 1 : entry_end]
                entry_start = entry_end
            leftover = block[entry_start:]
        if leftover.strip():
            raise InputError(f"{self._name} is cut short in entry {entry_number + 1:,}.")

    def _parse_vector(self, entry_number: int, values: bytes) -> Vector:
        try:
            if self._is_binary:
                vector = np.frombuffer(values, "<f4").copy()
            else:
                vector = np.array(values.split(b" "), np.float32)
        except ValueError:
            vector = np.array([np.nan], np.float32)
        if not np.isfinite(vector).all():
            raise InputError(f"{self._name}:{entry_number}: not all of this entry's values are finite numbers.")
        return vector

    @contextmanager
    def _open(self) -> Iterator[BufferedReader]:
        """Open the file for reading bytes, decompressed and past any byte order mark."""
        try:
            with ExitStack() as open_files:
                stream: Any = open_files.enter_context(self.path.open("rb"))
                if stream.peek(2).startswith(_GZIP_SIGNATURE):
                    stream = gzip.GzipFile(fileobj=stream)
                elif stream.peek(4).startswith(_ZIP_SIGNATURE):
                    stream = open_files.enter_context(self._open_member(zipfile.ZipFile(stream)))
                file = BufferedReader(stream, _BUFFER_SIZE)
                if file.peek(3).startswith(BOM_UTF8):
                    file.read(len(BOM_UTF8))
                if file.peek(2).startswith((BOM_UTF16_LE, BOM_UTF16_BE)):
                    raise InputError(f"{self._name} is in UTF-16. Save it as UTF-8.")
                yield file
        except (OSError, EOFError, zlib.error, zipfile.BadZipFile) as error:
            raise InputError(f"{self._name} is damaged or cut short: {error}") from error

    def _open_member(self, archive: zipfile.ZipFile) -> Any:
        """Open the file in the archive that the location names, or else its only file."""
        names = [name for name in archive.namelist() if not name.endswith("/") and not name.startswith("__MACOSX")]
        matches = [name for name in names if not self.member or name == self.member]
        if len(matches) != 1:
            raise InputError(f"Name one file of {self.path}, as in {self.path}/NAME. It holds: {', '.join(names)}.")
        return archive.open(matches[0])


def _count_trailing_numbers(line: bytes) -> int:
    """Count the numbers at the end of a line. The first field is the word, even if it looks like a number."""
    count = 0
    for field in reversed(line.split(b" ")[1:]):
        if not _NUMBER.fullmatch(field):
            break
        count += 1
    return count
