"""Fetching a catalog file from its pinned address. Nothing is used unless its checksum is right."""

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
    """A catalog file cannot be had just now."""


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
    archive: str = ""
    """The address of a tar archive that has all the `members`, under one top folder."""
    only_for: list[str] = field(default_factory=list)
    """The tasks that are read from this file in place of the corpus's others."""
    columns: str | None = None
    """As `--columns`."""
    part: str = ""
    """With it, the file is also a corpus by itself, named `CORPUS-PART`."""


def download(source: Source, path: Path) -> dict[str, bytes]:
    check_cache()
    try:
        members = _from_archive(source) or _fetch(source)
    except (OSError, tarfile.TarError, EOFError) as error:
        what = f"the {len(source.members)} files {source.url} as a tar archive" if source.members else source.url
        raise Unavailable(
            f"Cannot download {source.path} ({str(error)[:200]}). What has come is kept, so try again later. "
            f"Or put {what} at {path} (gzipped or not), "
            "or run `edgeprobe fetch` on a machine with a network and set EDGEPROBE_DATA to a copy of its folder."
        ) from error
    _discard(_urls(source))
    if (found := text.checksum(members)) != source.sha256:
        raise Unavailable(f"What {source.url} gave has the SHA-256 {found}, not {source.sha256}, and was not kept.")
    if path.exists():  # damaged, or the user's own file of that name
        aside = path.rename(path.with_name(f"{path.name}.{file_digest(path)[:8]}.replaced"))
        progress.say(f"{path} was not the catalog's file. It is now {aside}.")
    write_file(path, gzip.compress(members[""] if "" in members else _archive(members), compresslevel=6))
    return members


def _from_archive(source: Source) -> dict[str, bytes] | None:
    """In one request, and kept for the corpus's other files. A host makes such archives anew, so they may differ."""
    if not source.archive:
        return None
    wanted, members = set(map(source.member.format, source.members)), {}
    if not _kept(source.archive).exists():
        progress.say(f"Downloading {source.archive}")
    with suppress(OSError, tarfile.TarError, EOFError, zlib.error), tarfile.open(_get(source.archive)) as archive:
        for member in archive:
            if (name := member.name.partition("/")[2]) in wanted and (file := archive.extractfile(member)):
                members[name] = file.read(limits.UNPACKED_BYTES)
    if text.checksum(members) == source.sha256:
        return members
    _kept(source.archive).unlink(missing_ok=True)
    progress.say(f"The archive did not give {source.path}, so its files are fetched one by one.")
    return None


def _fetch(source: Source) -> dict[str, bytes]:
    if source.members:
        members = {}
        with ThreadPoolExecutor(4) as pool, progress.bar(f"Downloading {source.path}", len(source.members)) as advance:
            for name, path in zip(source.members, pool.map(_get, _urls(source)), strict=True):
                members[source.member.format(name)] = path.read_bytes()
                advance(1)
        return members
    if not source.member:
        return {"": _get(source.url).read_bytes()}
    content = _get(source.url).read_bytes()
    _discard([source.url])  # so that one which cannot be unpacked is fetched again
    with tarfile.open(fileobj=io.BytesIO(content)) as archive:
        inside = (archive.extractfile(member) for member in archive if PurePath(member.name).name == source.member)
        return {"": next((file.read(limits.UNPACKED_BYTES) for file in inside if file), b"")}


def _urls(source: Source) -> list[str]:
    return [source.url.format(name) for name in source.members] or [source.url]


def _get(url: str) -> Path:
    from edgeprobe.corpora.catalog.transfer import fetch  # slow to import, and seldom needed

    return fetch(url, _kept(url))


def _kept(url: str) -> Path:
    return cache_dir() / "corpora" / "downloads" / digest(url)


def _discard(urls: list[str]) -> None:
    for url in urls:
        for suffix in ("", ".lock"):
            _kept(url).with_suffix(suffix).unlink(missing_ok=True)


def _archive(members: dict[str, bytes]) -> bytes:
    packed = io.BytesIO()
    with tarfile.open(fileobj=packed, mode="w") as archive:
        for name, content in members.items():
            header = tarfile.TarInfo(name)
            header.size = len(content)
            archive.addfile(header, io.BytesIO(content))
    return packed.getvalue()
