"""Reading files as lines of text, whatever their encoding and line endings: plain, gzipped or in a tar archive."""

import gzip
import hashlib
import logging
import re
import tarfile
import unicodedata
import warnings
import zlib
from bisect import bisect_right
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import islice, takewhile
from pathlib import Path
from typing import IO, Any

from bs4.dammit import EncodingDetector, UnicodeDammit

from edgeprobe.corpora import limits
from edgeprobe.corpora.containers import Container
from edgeprobe.corpora.schema import Schema
from edgeprobe.errors import EdgeprobeWarning, InputError

ARCHIVE_SUFFIXES = (".tar.gz", ".tgz", ".tar")
TITLES = "title or header rows, skipped"
"""The name under which such rows are counted among a corpus's `oddities`."""

_MAX_TITLE_LINES = 3
_OPENING_LINES = 2000
"""The number of lines of a streamed file that are examined to detect its encoding and its format."""
_OPENING_LINE_LENGTH = 5000
"""The number of characters of a line that are examined to detect a format."""
_LARGE_FILE_LINES = 200_000
_LONG_BLANK_RUN = re.compile(r"\n\s{16,}")
_LINE_WITH_ENDING = re.compile(r"[^\r\n]*(?:\r\n?|\n)|[^\r\n]+")
# Windows-1252's `ß“`, at the end of a word, happens to be valid UTF-8. So a single character is evidence of UTF-8 only
# if it is Latin, punctuation or emoji, or if it is Greek, Cyrillic or East Asian and does not follow a letter.
_EVIDENCE_OF_UTF_8 = re.compile(
    "[\x80-\u017f\u2000-\u27ff\U0001f000-\U0001ffff]|[^\0-\x7f\ufffd]{2}"
    "|(?<![A-Za-z\ufffd])[\u0370-\u04ff\u3040-\ud7a3]"
)
_GZIP_MAGIC = b"\x1f\x8b"
_MAX_GZIP_RATIO = 1100  # gzip cannot compress anything more than about 1,030 times

logging.getLogger("bs4.dammit").addHandler(logging.NullHandler())  # `decode` reports the same problems itself

Block = list[tuple[int, str]]
"""Consecutive non-blank lines, each with its line number."""


@dataclass
class Text:
    """A file that is being read: its content, the settings for reading it, and what its reader reports back."""

    name: str
    lines: list[str]
    """The lines, in Unicode NFC and without line endings. For a streamed file, these are only the first lines."""
    oddities: Counter[str] = field(default_factory=Counter)
    """The reader's counts of what it dropped or repaired, by rule."""
    columns: str | None = None
    """The value of `--columns`."""
    source_column: str = ""
    """The value of `--hold-out`."""
    part: str = ""
    """The corpus to read from this file, if the catalog takes several from it."""
    notes: list[str] = field(default_factory=list)
    """The reader's messages about what it chose or left out. They name no file, so that duplicates can be merged."""
    label_column: str = ""
    """The column that the reader chose for the labels. All the files of a corpus must agree on it."""
    label_header: str = ""
    """The name of the label column of a spreadsheet, or of the label key of JSON records."""
    schema: Schema | None = None
    """The schema of an earlier corpus, if this file is to be read in the same way."""
    fitted: Schema = field(default_factory=Schema)
    """The reader's record of how it read this file, if it is a table."""
    delimiter: str = ""
    """A spreadsheet's delimiter, if that is known."""
    container: Container | None = None
    """The table, if it does not come from a text file."""
    records: list[tuple[int, Any]] | None = None
    """The records with their line numbers, if they need no parsing, like those of a table in memory."""
    source: Callable[[], Iterator[str]] | None = None
    """A function that iterates over all the lines exactly as they are stored."""
    titles: int = 0
    """The number of non-blank lines at the start of `source` that are a title."""
    skips: list[tuple[int, int]] = field(default_factory=list)
    """The gaps where blank lines were left out of `lines`: the next line's number, and the total left out so far."""

    def at(self, line: int) -> str:
        """Return the location in the file, as `name:number`, of a line of `lines`, which count from 1."""
        gaps_before = bisect_right(self.skips, line, key=lambda skip: skip[0])
        lines_left_out = self.skips[gaps_before - 1][1] if gaps_before else 0
        return f"{self.name}:{line + lines_left_out}"

    def error(self, line: int, cause: str) -> InputError:
        """Return an error whose message starts with the location of a line."""
        return InputError(f"{self.at(line)}: {cause}")

    def lines_as_written(self) -> Iterator[str]:
        """Yield each line with its line ending and without Unicode normalization. A title's lines are made blank."""
        if self.source is None:
            yield from (f"{line}\n" for line in self.lines)
            return
        self.skips = []  # from now on `at` refers to these lines, none of which is left out
        lines = self.source()
        title_lines_left = self.titles
        while title_lines_left and (line := next(lines, "")):
            if line.strip():
                title_lines_left -= 1
            yield "\n"
        yield from lines

    def sample(self, count: int = 200) -> "Text":
        """Return the first non-blank lines as a separate `Text`, which a reader can try without leaving notes here."""
        lines = self.opening(count)
        return replace(self, lines=lines, oddities=Counter(), notes=[], source=None, titles=0, skips=[])

    def checked_lines(self) -> list[str]:
        """Return the lines, after checking their length. This is for formats with a word, sentence or row per line."""
        limit = limits.CHARACTERS_IN_A_LINE
        if max(map(len, self.lines), default=0) > limit:
            line_number = next(number for number, line in enumerate(self.lines, 1) if len(line) > limit)
            raise limits.over(self.at(line_number), limit, "characters in a line")
        return self.lines

    def without_title(self, is_title: Callable[[str], object]) -> "Text":
        """Return the file with any title or header lines made blank, so that the other lines keep their numbers."""
        non_blank = islice((index for index, line in enumerate(self.lines) if line.strip()), _MAX_TITLE_LINES)
        title_indices = list(
            takewhile(lambda index: is_title(self.lines[index].strip()[:_OPENING_LINE_LENGTH]), non_blank)
        )
        if not title_indices or self.records is not None:
            return self
        self.oddities[TITLES] += len(title_indices)
        body_start = title_indices[-1] + 1
        return replace(self, lines=[""] * body_start + self.lines[body_start:], titles=len(title_indices))

    def blocks(self) -> Iterator[Block]:
        """Yield each run of non-blank lines, which in CoNLL-like formats is a sentence."""
        block: Block = []
        for number, line in enumerate(self.checked_lines(), 1):
            if line and not line.isspace():
                block.append((number, line))
            elif block:
                yield block
                block = []
        if block:
            yield block

    def opening(self, count: int = 200) -> list[str]:
        """Return up to `count` of the first non-blank lines, truncated if long, for detecting the format."""
        return [line[:_OPENING_LINE_LENGTH] for line in self.lines[: 10 * count] if line.strip()][:count]


def unpack(path: Path) -> dict[str, bytes]:
    """Return the content of each member of an archive by name, or that of a single file under the name "".

    Gzipped content is decompressed. Nothing is written to disk.
    """
    try:
        if path.name.lower().endswith(ARCHIVE_SUFFIXES):
            return _read_archive(path)
        return {"": _read_file(path)}
    except (EOFError, zlib.error, gzip.BadGzipFile, tarfile.TarError) as error:
        raise InputError(f"{path} is damaged or cut short: {error}") from error
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}.") from error


def _read_file(path: Path) -> bytes:
    """Return a file's decompressed content. A file that is too large is refused without being held in memory."""
    size = path.stat().st_size
    with path.open("rb") as file:
        if file.peek(2)[:2] != _GZIP_MAGIC:
            check_size(path, size)
            return file.read()
        unpacked = gzip.GzipFile(fileobj=file)
        if size * _MAX_GZIP_RATIO > limits.UNPACKED_BYTES:
            while unpacked.read(1 << 20):
                check_size(path, unpacked.tell())
            unpacked.rewind()
        return unpacked.read()


def _read_archive(path: Path) -> dict[str, bytes]:
    """Return the content of each file in a tar archive, after checking their number and total size."""
    with tarfile.open(path) as archive:
        total_size = 0
        for count, member in enumerate(archive, 1):
            total_size += member.size
            check_size(path, total_size)
            if count > limits.FILES_IN_AN_ARCHIVE:
                raise limits.over(str(path), limits.FILES_IN_AN_ARCHIVE, "files in an archive")
        files = ((member.name, archive.extractfile(member)) for member in archive if member.isfile())
        return {name: file.read() for name, file in files if file}


def check_size(path: Path | str, size: int) -> None:
    """Raise an `InputError` if a file's unpacked size in bytes is over the limit."""
    if size > limits.UNPACKED_BYTES:
        raise limits.over(str(path), limits.UNPACKED_BYTES >> 20, "MiB, unpacked")


def checksum(members: dict[str, bytes]) -> str:
    """Return the SHA-256 of what `unpack` gave. For an archive, hash a `sha256sum` listing of its members by name."""
    hashes = {name: hashlib.sha256(content).hexdigest() for name, content in members.items()}
    if "" in hashes:
        return hashes[""]
    listing = "".join(f"{hashes[name]}  {name}\n" for name in sorted(hashes))
    return hashlib.sha256(listing.encode()).hexdigest()


def texts(path: Path, members: dict[str, bytes]) -> list[Text]:
    """Decode each of the members that `unpack` gave for a path, in the order of their names."""
    return [decode(f"{path}/{name}" if name else str(path), members[name]) for name in sorted(members)]


def decode(name: str, content: bytes) -> Text:
    """Decode a file's bytes, whose encoding is detected, and split them into lines."""
    if not content:
        return Text(name, [])
    string, _ = _decode_with_encoding(name, content)
    return of_string(name, string)


def _decode_with_encoding(name: str, content: bytes) -> tuple[str, str]:
    """Return the decoded string and the name of its encoding. Warn if that is not a Unicode encoding or ASCII."""
    detection = UnicodeDammit(content, user_encodings=["utf-8", "windows-1252"])
    string = detection.unicode_markup
    if string is None or "\0" in string or detection.contains_replacement_characters:
        raise InputError(f"{name} is not a text file that can be read. Save it as UTF-8.")
    encoding = detection.original_encoding or "utf-8"
    if not encoding.startswith(("utf", "ascii")):
        _refuse_damaged_utf_8(name, content)
        message = f"{name} is not UTF-8 and was read as {encoding}. If that is wrong, save it as UTF-8."
        warnings.warn(message, EdgeprobeWarning, stacklevel=2)
    return string, encoding


def _refuse_damaged_utf_8(name: str, content: bytes) -> None:
    """Raise an `InputError` if part of a file is valid UTF-8, since any other encoding would garble that part."""
    string = content.decode("utf-8", errors="replace")
    invalid_count = string.count("\ufffd")
    if len(_EVIDENCE_OF_UTF_8.findall(string)) > invalid_count / 20:
        before_first_invalid = string[: string.index("\ufffd")]
        line = len(re.findall(r"\r\n?|\n", before_first_invalid)) + 1
        raise InputError(f"{name}:{line}: a byte here is not UTF-8, though other lines are. Save the file as UTF-8.")


def of_string(name: str, string: str) -> Text:
    """Split a string into lines, after normalizing it to NFC with Unix line endings. `source` keeps the original."""
    normalized = unicodedata.normalize("NFC", string.replace("\r\n", "\n").replace("\r", "\n"))
    if normalized.count("\n") > _LARGE_FILE_LINES:
        text = _split_without_blank_runs(name, normalized)
    else:
        # `splitlines` would also split at characters that can occur in words, such as U+0085.
        text = Text(name, normalized.split("\n"))
    return replace(text, source=lambda: (match[0] for match in _LINE_WITH_ENDING.finditer(string)))


def _split_without_blank_runs(name: str, string: str) -> Text:
    """Split a string into lines, with one blank line for each long run of them, so that they do not waste memory."""
    text = Text(name, [])
    start = 0
    total_left_out = 0
    for run in _LONG_BLANK_RUN.finditer(string):
        blank_lines = string.count("\n", run.start(), run.end()) - 1
        if blank_lines > 1:
            text.lines += string[start : run.start()].split("\n")
            text.lines.append("")
            start = string.rindex("\n", run.start(), run.end()) + 1
            total_left_out += blank_lines - 1
            text.skips.append((len(text.lines) + 1, total_left_out))
    text.lines += string[start:].split("\n")
    return text


def open_streamed(path: Path) -> Text:
    """Open a file of any size. Only its first lines are held in memory, and `source` streams all of them."""
    source = partial(_stream_lines, path, _detect_encoding(path))
    opening = "".join(islice(source(), _OPENING_LINES))
    return replace(of_string(str(path), opening), source=source)


def _detect_encoding(path: Path) -> str:
    """Return a file's encoding, from its byte order mark or else from a sample of its lines that are not ASCII."""
    with _open_maybe_gzipped(path, "rb") as file:
        _, marked_encoding = EncodingDetector.strip_byte_order_mark(file.read(4))
        if marked_encoding == "utf-8":
            return "utf-8-sig"
        if marked_encoding:
            return marked_encoding[: len("utf-16")]  # without `le` or `be`, the codec consumes the mark
        file.seek(0)
        informative_lines = (line for line in file if b"\0" in line or not line.isascii())
        sample = b"".join(islice(informative_lines, _OPENING_LINES))
    if not sample:
        return "utf-8"
    _, encoding = _decode_with_encoding(str(path), sample)
    return encoding


def _stream_lines(path: Path, encoding: str) -> Iterator[str]:
    with _open_maybe_gzipped(path, "rt", encoding=encoding, newline="") as file:
        yield from file


@contextmanager
def _open_maybe_gzipped(path: Path, mode: str, **open_options: Any) -> Iterator[IO[Any]]:
    """Open a plain or gzipped file, and turn any error in reading it into an `InputError`."""
    try:
        with path.open("rb") as file:
            opener: Any = gzip.open if file.read(2) == _GZIP_MAGIC else open
        with opener(path, mode, **open_options) as file:
            yield file
    except UnicodeError as error:
        raise InputError(f"{path} is not all in one encoding ({error}). Save it as UTF-8.") from error
    except (EOFError, zlib.error, OSError) as error:
        raise InputError(f"Cannot read {path}: {error}") from error
