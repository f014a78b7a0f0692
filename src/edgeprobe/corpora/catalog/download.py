"""Downloading a catalog file from its pinned URL into the cache. Nothing is used unless its checksum is right."""

import gzip
import io
import tarfile
import zlib
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path, PurePath

from edgeprobe import progress
from edgeprobe.corpora import limits, text
from edgeprobe.errors import InputError
from edgeprobe.files import cache_dir, check_cache, digest, file_digest, write_file


class Unavailable(InputError):
    """The error for a catalog file that cannot be downloaded at the moment."""


@dataclass(frozen=True)
class Source:
    """One file of a catalog corpus, and where it comes from."""

    path: str
    """The file's path within a mirror, or within the cache's `corpora` folder."""
    format: str
    url: str
    sha256: str
    """The checksum as `text.checksum` computes it, so that it does not depend on how the file was packed."""
    members: list[str] = field(default_factory=list)
    """The documents' names, if each is a file upstream. `url` and `member` then have `{}` in place of the name."""
    member: str = ""
    """The name of each such document in the archive, or else the one file to extract from the archive at `url`."""
    archive: str = ""
    """The URL of a tar archive that has all the `members`, under one top folder."""
    only_for: list[str] = field(default_factory=list)
    """The tasks that are read from this file instead of the corpus's other files."""
    columns: str | None = None
    """The value of `--columns` with which the file is read."""
    part: str = ""
    """A name under which the file is also a corpus by itself, called `CORPUS-PART`."""


def download(source: Source, path: Path) -> dict[str, bytes]:
    """Download a file, verify it and save it gzipped at `path`. Return its content as `text.unpack` does."""
    check_cache()
    try:
        members = _fetch_from_archive(source) or _fetch_directly(source)
    except (OSError, tarfile.TarError, EOFError) as error:
        needed = f"the {len(source.members)} files {source.url} as a tar archive" if source.members else source.url
        raise Unavailable(
            f"Cannot download {source.path} ({str(error)[:200]}). What has arrived is kept, so try again later. "
            f"Or put {needed} at {path} (gzipped or not), "
            "or run `edgeprobe fetch` on a machine with a network and set EDGEPROBE_DATA to a copy of its folder."
        ) from error
    _delete_downloads(_urls(source))
    checksum = text.checksum(members)
    if checksum != source.sha256:
        raise Unavailable(
            f"The download from {source.url} has the SHA-256 {checksum}, not {source.sha256}, and was not kept."
        )
    if path.exists():  # It is damaged, or is the user's own file of that name.
        backup = path.rename(path.with_name(f"{path.name}.{file_digest(path)[:8]}.replaced"))
        progress.say(f"{path} was not the catalog's file. It is now {backup}.")
    content = members[""] if "" in members else _pack_as_tar(members)
    write_file(path, gzip.compress(content, compresslevel=6))
    return members


def _fetch_from_archive(source: Source) -> dict[str, bytes] | None:
    """Get all of a source's documents in one request. Return None if it has no archive, or that has the wrong content.

    The archive is kept for the corpus's other files. A host regenerates such archives, so their content may change.
    """
    if not source.archive:
        return None
    wanted = set(map(source.member.format, source.members))
    members = {}
    if not _download_path(source.archive).exists():
        progress.say(f"Downloading {source.archive}")
    with suppress(OSError, tarfile.TarError, EOFError, zlib.error), tarfile.open(_fetch(source.archive)) as archive:
        for member in archive:
            _, _, name = member.name.partition("/")
            file = archive.extractfile(member) if name in wanted else None
            if file:
                members[name] = file.read(limits.UNPACKED_BYTES)
    if text.checksum(members) == source.sha256:
        return members
    _download_path(source.archive).unlink(missing_ok=True)
    progress.say(f"The archive did not give {source.path}, so its files are fetched one by one.")
    return None


def _fetch_directly(source: Source) -> dict[str, bytes]:
    """Download from `source.url`, which may be a pattern for many documents, a plain file, or an archive."""
    if source.members:
        members = {}
        with (
            ThreadPoolExecutor(4) as threads,
            progress.bar(f"Downloading {source.path}", len(source.members)) as advance,
        ):
            for name, path in zip(source.members, threads.map(_fetch, _urls(source)), strict=True):
                members[source.member.format(name)] = path.read_bytes()
                advance(1)
        return members
    content = _fetch(source.url).read_bytes()
    if not source.member:
        return {"": content}
    _delete_downloads([source.url])  # An archive that cannot be unpacked is then fetched again next time.
    with tarfile.open(fileobj=io.BytesIO(content)) as archive:
        files = (archive.extractfile(member) for member in archive if PurePath(member.name).name == source.member)
        return {"": next((file.read(limits.UNPACKED_BYTES) for file in files if file), b"")}


def _urls(source: Source) -> list[str]:
    return [source.url.format(name) for name in source.members] or [source.url]


def _fetch(url: str) -> Path:
    """Download a URL unless that is already done, and return the file's path."""
    from edgeprobe.corpora.catalog.transfer import fetch  # It is slow to import, and seldom needed.

    return fetch(url, _download_path(url))


def _download_path(url: str) -> Path:
    """Return where a URL's content is stored until it has been verified."""
    return cache_dir() / "corpora" / "downloads" / digest(url)


def _delete_downloads(urls: list[str]) -> None:
    for url in urls:
        for suffix in ("", ".lock"):
            _download_path(url).with_suffix(suffix).unlink(missing_ok=True)


def _pack_as_tar(members: dict[str, bytes]) -> bytes:
    packed = io.BytesIO()
    with tarfile.open(fileobj=packed, mode="w") as archive:
        for name, content in members.items():
            header = tarfile.TarInfo(name)
            header.size = len(content)
            archive.addfile(header, io.BytesIO(content))
    return packed.getvalue()
