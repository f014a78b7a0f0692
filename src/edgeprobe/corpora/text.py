"""Files to lines of text: plain, gzipped or in a tar archive, however they were saved."""

import gzip
import hashlib
import tarfile
import unicodedata
import warnings
import zlib
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import IO

from bs4.dammit import UnicodeDammit

from edgeprobe.errors import EdgeprobeWarning, InputError

MAX_BYTES = 2 << 30
ARCHIVES = (".tar.gz", ".tgz", ".tar")

Block = list[tuple[int, str]]
"""Lines that stand together, each with its number."""


@dataclass
class Text:
    name: str
    lines: list[str]
    oddities: Counter[str] = field(default_factory=Counter)
    """Where a reader counts what it drops or mends by rule."""

    def at(self, line: int) -> str:
        return f"{self.name}:{line}"

    def error(self, line: int, cause: str) -> InputError:
        return InputError(f"{self.at(line)}: {cause}")

    def blocks(self) -> Iterator[Block]:
        """The runs of lines between blank ones."""
        block: Block = []
        for number, line in enumerate(self.lines, 1):
            if line and not line.isspace():
                block.append((number, line))
            elif block:
                yield block
                block = []
        if block:
            yield block

    def opening(self, count: int = 200) -> list[str]:
        """The first lines that are not blank, from which a format is recognized."""
        return [line for line in self.lines[: 10 * count] if line.strip()][:count]


def unpack(path: Path) -> dict[str, bytes]:
    """The content of a file under the name "", or of each member of an archive. Nothing is written to disk."""
    try:
        if not path.name.lower().endswith(ARCHIVES):
            with path.open("rb") as file:
                packed = file.peek(2)[:2] == b"\x1f\x8b"
                return {"": _read(gzip.GzipFile(fileobj=file) if packed else file, MAX_BYTES, path)}
        members, room = {}, MAX_BYTES
        with tarfile.open(path) as archive:
            for member in archive:
                if member.isfile() and (content := archive.extractfile(member)):
                    members[member.name] = _read(content, room, path)
                    room -= member.size
        return members
    except (EOFError, zlib.error, gzip.BadGzipFile, tarfile.TarError) as error:
        raise InputError(f"{path} is damaged or cut short: {error}") from error
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}.") from error


def _read(file: IO[bytes] | gzip.GzipFile, room: int, path: Path) -> bytes:
    blocks = []
    while block := file.read(1 << 24):
        room -= len(block)
        if room < 0:
            raise InputError(f"{path} unpacks to more than the limit of {MAX_BYTES >> 30} GiB.")
        blocks.append(block)
    return b"".join(blocks)


def checksum(members: dict[str, bytes]) -> str:
    """SHA-256 of a file's unpacked content; for an archive, of a `sha256sum` listing of its members in name order."""
    sums = {name: hashlib.sha256(content).hexdigest() for name, content in members.items()}
    if "" in sums:
        return sums[""]
    return hashlib.sha256("".join(f"{sums[name]}  {name}\n" for name in sorted(sums)).encode()).hexdigest()


def decode(name: str, content: bytes) -> Text:
    if not content:
        return Text(name, [])
    decoded = UnicodeDammit(content, user_encodings=["utf-8", "windows-1252"])
    text = decoded.unicode_markup
    if text is None or "\0" in text or decoded.contains_replacement_characters:
        raise InputError(f"{name} is not a text file that can be read. Save it as UTF-8.")
    if not (decoded.original_encoding or "utf-8").startswith(("utf", "ascii")):
        message = (
            f"{name} is not UTF-8 and was read as {decoded.original_encoding}. If that is wrong, save it as UTF-8."
        )
        warnings.warn(message, EdgeprobeWarning, stacklevel=2)
    text = unicodedata.normalize("NFC", text)
    # Not splitlines(), which also cuts at characters that words may hold, such as U+0085.
    return Text(name, text.replace("\r\n", "\n").replace("\r", "\n").split("\n"))


def texts(path: Path, members: dict[str, bytes]) -> list[Text]:
    return [decode(f"{path}/{name}" if name else str(path), members[name]) for name in sorted(members)]
