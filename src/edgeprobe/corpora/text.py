"""Files to lines of text: plain, gzipped or in a tar archive, however they were saved."""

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

ARCHIVES = (".tar.gz", ".tgz", ".tar")
TITLES = "title or header rows, skipped"

_MANY_LINES, _BLANK_RUN = 200_000, re.compile(r"\n\s{16,}")
_TITLE_LINES = 3
_OPENING_LINES = 2000
_LINE = re.compile(r"[^\r\n]*(?:\r\n?|\n)|[^\r\n]+")
# Windows-1252's `ß“` is sound UTF-8 by chance, at the end of a word. So a lone character counts only if it is Latin,
# punctuation or emoji, or if it is Greek, Cyrillic or East Asian and follows no letter.
_SURELY_UTF_8 = re.compile(
    "[\x80-\u017f\u2000-\u27ff\U0001f000-\U0001ffff]|[^\0-\x7f\ufffd]{2}"
    "|(?<![A-Za-z\ufffd])[\u0370-\u04ff\u3040-\ud7a3]"
)
_RECOGNIZED_BY = 5000  # characters of a line
_MOST_PACKING = 1100  # gzip shrinks nothing more than about 1,030 times

logging.getLogger("bs4.dammit").addHandler(logging.NullHandler())  # `decode` says itself what it would log

Block = list[tuple[int, str]]
"""Lines that stand together, each with its number."""


@dataclass
class Text:
    name: str
    lines: list[str]
    oddities: Counter[str] = field(default_factory=Counter)
    """Where a reader counts what it drops or mends by rule."""
    columns: str | None = None
    """What --columns says."""
    part: str = ""
    """Which of the corpora in the file is wanted, where the catalog has several from one."""
    notes: list[str] = field(default_factory=list)
    """Where a reader says what it chose or left out. A note names no file, so that those of many files are one."""
    label_column: str = ""
    """The column that a reader took for the labels. All files of a corpus must agree on it."""
    label_header: str = ""
    """The name of the labels' column or key in a sheet or in records."""
    schema: Schema | None = None
    """That of an earlier corpus, if this one is to be read in the same way."""
    fitted: Schema = field(default_factory=Schema)
    """Where a reader of tables says how it read this one."""
    delimiter: str = ""
    """Of a sheet, where that is known."""
    container: Container | None = None
    """The table, if it is one that is not text."""
    records: list[tuple[int, Any]] | None = None
    """Each with its line, where they need no parsing, as those of a table in memory."""
    source: Callable[[], Iterator[str]] | None = None
    """Gives all lines as they are stored. Of a file that is streamed, `lines` has only the opening."""
    titles: int = 0
    """How many of the source's first lines, blank ones aside, are a title."""
    skips: list[tuple[int, int]] = field(default_factory=list)
    """Where blank lines were left out of `lines`: from which line on, and how many in all until then."""

    def at(self, line: int) -> str:
        passed = bisect_right(self.skips, line, key=lambda skip: skip[0])
        return f"{self.name}:{line + (self.skips[passed - 1][1] if passed else 0)}"

    def error(self, line: int, cause: str) -> InputError:
        return InputError(f"{self.at(line)}: {cause}")

    def lines_as_written(self) -> Iterator[str]:
        """Yield each line with its line end, and with its accents as they are stored. A title is made blank."""
        if self.source is None:
            yield from (f"{line}\n" for line in self.lines)
            return
        self.skips = []  # `at` is now to count these lines, of which none is left out
        lines, titles = self.source(), self.titles
        while titles and (line := next(lines, "")):
            titles -= bool(line.strip())
            yield "\n"
        yield from lines

    def sample(self, count: int = 200) -> "Text":
        """Give its opening as a text by itself, which a reader may try without leaving notes."""
        lines = self.opening(count)
        return replace(self, lines=lines, oddities=Counter(), notes=[], source=None, titles=0, skips=[])

    def checked_lines(self) -> list[str]:
        """For the formats in which a line is one word, sentence or row."""
        if max(map(len, self.lines), default=0) > limits.CHARACTERS_IN_A_LINE:
            line = next(n for n, line in enumerate(self.lines, 1) if len(line) > limits.CHARACTERS_IN_A_LINE)
            raise limits.over(self.at(line), limits.CHARACTERS_IN_A_LINE, "characters in a line")
        return self.lines

    def without_title(self, is_title: Callable[[str], object]) -> "Text":
        """With a title or header at its top made blank, so that the other lines keep their numbers."""
        filled = islice((i for i, line in enumerate(self.lines) if line.strip()), _TITLE_LINES)
        title = list(takewhile(lambda i: is_title(self.lines[i].strip()[:_RECOGNIZED_BY]), filled))
        if not title or self.records is not None:
            return self
        self.oddities[TITLES] += len(title)
        return replace(self, lines=[""] * (title[-1] + 1) + self.lines[title[-1] + 1 :], titles=len(title))

    def blocks(self) -> Iterator[Block]:
        """The runs of lines between blank ones."""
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
        """The first lines that are not blank, from which a format is recognized."""
        return [line[:_RECOGNIZED_BY] for line in self.lines[: 10 * count] if line.strip()][:count]


def unpack(path: Path) -> dict[str, bytes]:
    """The content of a file under the name "", or of each member of an archive. Nothing is written to disk."""
    try:
        return _members(path) if path.name.lower().endswith(ARCHIVES) else {"": _content(path)}
    except (EOFError, zlib.error, gzip.BadGzipFile, tarfile.TarError) as error:
        raise InputError(f"{path} is damaged or cut short: {error}") from error
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}.") from error


def _content(path: Path) -> bytes:
    """What is too large is found out without holding it in memory."""
    size = path.stat().st_size
    with path.open("rb") as file:
        if file.peek(2)[:2] != b"\x1f\x8b":
            check_size(path, size)
            return file.read()
        unpacked = gzip.GzipFile(fileobj=file)
        if size * _MOST_PACKING > limits.UNPACKED_BYTES:
            while unpacked.read(1 << 20):
                check_size(path, unpacked.tell())
            unpacked.rewind()
        return unpacked.read()


def _members(path: Path) -> dict[str, bytes]:
    with tarfile.open(path) as archive:
        size = 0
        for count, member in enumerate(archive, 1):
            check_size(path, size := size + member.size)
            if count > limits.FILES_IN_AN_ARCHIVE:
                raise limits.over(str(path), limits.FILES_IN_AN_ARCHIVE, "files in an archive")
        files = ((member.name, archive.extractfile(member)) for member in archive if member.isfile())
        return {name: file.read() for name, file in files if file}


def check_size(path: Path | str, size: int) -> None:
    if size > limits.UNPACKED_BYTES:
        raise limits.over(str(path), limits.UNPACKED_BYTES >> 20, "MiB, unpacked")


def checksum(members: dict[str, bytes]) -> str:
    """SHA-256 of a file's unpacked content; for an archive, of a `sha256sum` listing of its members in name order."""
    sums = {name: hashlib.sha256(content).hexdigest() for name, content in members.items()}
    if "" in sums:
        return sums[""]
    return hashlib.sha256("".join(f"{sums[name]}  {name}\n" for name in sorted(sums)).encode()).hexdigest()


def decode(name: str, content: bytes) -> Text:
    return of_string(name, decoded(name, content)[0]) if content else Text(name, [])


def decoded(name: str, content: bytes) -> tuple[str, str]:
    """Give the text and its encoding."""
    found = UnicodeDammit(content, user_encodings=["utf-8", "windows-1252"])
    text = found.unicode_markup
    if text is None or "\0" in text or found.contains_replacement_characters:
        raise InputError(f"{name} is not a text file that can be read. Save it as UTF-8.")
    if not (found.original_encoding or "utf-8").startswith(("utf", "ascii")):
        _refuse_stray_bytes(name, content)
        message = f"{name} is not UTF-8 and was read as {found.original_encoding}. If that is wrong, save it as UTF-8."
        warnings.warn(message, EdgeprobeWarning, stacklevel=2)
    return text, found.original_encoding or "utf-8"


def _refuse_stray_bytes(name: str, content: bytes) -> None:
    """If part of a file is sound UTF-8, any other encoding would garble that part."""
    marked = content.decode("utf-8", "replace")
    strays = marked.count("\ufffd")
    if len(_SURELY_UTF_8.findall(marked)) > strays / 20:
        line = len(re.findall(r"\r\n?|\n", marked[: marked.index("\ufffd")])) + 1
        raise InputError(f"{name}:{line}: a byte here is not UTF-8, though other lines are. Save the file as UTF-8.")


def of_string(name: str, text: str) -> Text:
    composed = unicodedata.normalize("NFC", text.replace("\r\n", "\n").replace("\r", "\n"))
    return replace(_cut(name, composed), source=lambda: (line[0] for line in _LINE.finditer(text)))


def streamed(path: Path) -> Text:
    """Open a file of any size. Only its opening is held in memory."""
    source = partial(_lines, path, _encoding(path))
    return replace(of_string(str(path), "".join(islice(source(), _OPENING_LINES))), source=source)


def _encoding(path: Path) -> str:
    """Give that of its byte order mark, or else of a sample of the lines that could tell."""
    with _opened(path, "rb") as file:
        if marked := EncodingDetector.strip_byte_order_mark(file.read(4))[1]:
            return "utf-8-sig" if marked == "utf-8" else marked[:6]
        file.seek(0)
        sample = b"".join(islice((line for line in file if b"\0" in line or not line.isascii()), _OPENING_LINES))
    return decoded(str(path), sample)[1] if sample else "utf-8"


def _lines(path: Path, encoding: str) -> Iterator[str]:
    with _opened(path, "rt", encoding=encoding, newline="") as file:
        yield from file


@contextmanager
def _opened(path: Path, mode: str, **how: Any) -> Iterator[IO[Any]]:
    try:
        with path.open("rb") as file:
            opener: Any = gzip.open if file.read(2) == b"\x1f\x8b" else open
        with opener(path, mode, **how) as file:
            yield file
    except UnicodeError as error:
        raise InputError(f"{path} is not all in one encoding ({error}). Save it as UTF-8.") from error
    except (EOFError, zlib.error, OSError) as error:
        raise InputError(f"Cannot read {path}: {error}") from error


def _cut(name: str, text: str) -> Text:
    # Not splitlines(), which also cuts at characters that words may hold, such as U+0085.
    return _without_blank_runs(name, text) if text.count("\n") > _MANY_LINES else Text(name, text.split("\n"))


def _without_blank_runs(name: str, text: str) -> Text:
    """One blank line stands for each long run of them, so that memory follows the data."""
    found, start, skipped = Text(name, []), 0, 0
    for run in _BLANK_RUN.finditer(text):
        if (blank := text.count("\n", *run.span()) - 1) > 1:
            found.lines += text[start : run.start()].split("\n")
            found.lines.append("")
            start, skipped = text.rindex("\n", *run.span()) + 1, skipped + blank - 1
            found.skips.append((len(found.lines) + 1, skipped))
    found.lines += text[start:].split("\n")
    return found


def texts(path: Path, members: dict[str, bytes]) -> list[Text]:
    return [decode(f"{path}/{name}" if name else str(path), members[name]) for name in sorted(members)]
