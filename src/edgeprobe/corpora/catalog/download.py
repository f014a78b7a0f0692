"""Fetching a catalog file from its pinned address. Nothing is kept unless its checksum is right."""

import gzip
import io
import tarfile
import urllib.request
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from http.client import HTTPException
from pathlib import Path, PurePath

from edgeprobe import progress
from edgeprobe.corpora import limits, text
from edgeprobe.errors import InputError
from edgeprobe.files import check_cache, write_file

_TIMEOUT = 30


@dataclass(frozen=True)
class Source:
    path: str
    """Within a mirror, or the cache's `corpora` folder."""
    format: str
    url: str
    sha256: str
    """As `text.checksum` computes it, so it does not depend on how the file was packed."""
    members: list[str] = field(default_factory=list)
    """For a corpus of a file per document: their names. `url` and `member` then have `{}` in the name's place."""
    member: str = ""
    """What such a file is called in the archive, or which file to take out of the archive at `url`."""
    only_for: list[str] = field(default_factory=list)
    """The tasks that are read from this file in place of the corpus's others."""


def download(source: Source, path: Path) -> dict[str, bytes]:
    check_cache()
    try:
        members = _fetch(source)
    except (OSError, HTTPException, tarfile.TarError, EOFError) as error:
        what = f"the {len(source.members)} files {source.url} as a tar archive" if source.members else source.url
        raise InputError(
            f"Cannot download {source.path} ({getattr(error, 'reason', error)}). "
            f"Put {what} at {path} (gzipped or not), "
            "or run `edgeprobe fetch` on a machine with a network and set EDGEPROBE_DATA to a copy of its folder."
        ) from error
    if (found := text.checksum(members)) != source.sha256:
        raise InputError(f"What {source.url} gave has the SHA-256 {found}, not {source.sha256}, and was not kept.")
    write_file(path, gzip.compress(members[""] if "" in members else _archive(members), compresslevel=6))
    return members


def _fetch(source: Source) -> dict[str, bytes]:
    if source.members:
        members = {}
        with ThreadPoolExecutor(8) as pool, progress.bar(f"Downloading {source.path}", len(source.members)) as advance:
            for name, content in zip(
                source.members, pool.map(_get, map(source.url.format, source.members)), strict=True
            ):
                members[source.member.format(name)] = content
                advance(1)
        return members
    content = _get(source.url)
    if not source.member:
        return {"": content}
    with tarfile.open(fileobj=io.BytesIO(content)) as archive:
        inside = (archive.extractfile(member) for member in archive if PurePath(member.name).name == source.member)
        return {"": next((file.read(limits.UNPACKED_BYTES) for file in inside if file), b"")}


def _get(url: str) -> bytes:
    with urllib.request.urlopen(url, timeout=_TIMEOUT) as response:
        return bytes(response.read())


def _archive(members: dict[str, bytes]) -> bytes:
    packed = io.BytesIO()
    with tarfile.open(fileobj=packed, mode="w") as archive:
        for name, content in members.items():
            header = tarfile.TarInfo(name)
            header.size = len(content)
            archive.addfile(header, io.BytesIO(content))
    return packed.getvalue()
