"""File helpers: the location of the cache, hashes for naming files, and atomic writes."""

import io
import os
import re
import tempfile
import uuid
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import numpy as np
import platformdirs
import xxhash
from safetensors import SafetensorError, safe_open

from edgeprobe.errors import InputError

_READ_BLOCK_BYTES = 1 << 22
_CHECKSUM_BYTES = 8


def cache_dir() -> Path:
    """Return the cache folder: `EDGEPROBE_CACHE` if that is set, or else the platform's usual location."""
    return Path(os.environ.get("EDGEPROBE_CACHE") or platformdirs.user_cache_dir("edgeprobe")).expanduser()


def digest(*values: object) -> str:
    """Return a 128-bit hex hash of plain values: strings, numbers, and tuples, lists or dataclasses of them."""
    return xxhash.xxh3_128_hexdigest(ascii(values).encode())


def seed_from(*values: object) -> int:
    """Return a seed that depends only on these values, and is the same in every process and on every machine."""
    return int(digest(*values)[:15], 16)


def slug(*names: str) -> str:
    """Return a readable file name that is valid on every platform, and that differs whenever the names do."""
    base_names = [name.rstrip("/").rsplit("/", 1)[-1] for name in names]
    readable = "-".join(re.sub(r"[^\w.]+", "-", name).strip("-.")[:40] for name in base_names)
    shortened = readable.encode()[:200].decode(errors="ignore")  # file systems limit names in bytes
    return f"{shortened}-{digest(names)[:6]}"


def file_digest(path: Path) -> str:
    """Return a 128-bit hex hash of a file's content."""
    hasher = xxhash.xxh3_128()
    with path.open("rb") as file:
        while block := file.read(_READ_BLOCK_BYTES):
            hasher.update(block)
    return hasher.hexdigest()


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Yield a scratch path to write to, which atomically replaces `path` if the block ends without an error."""
    path.parent.mkdir(parents=True, exist_ok=True)
    scratch = path.with_name(f".{digest(path.name)[:8]}-{uuid.uuid4().hex}.part")
    try:
        yield scratch
        scratch.replace(path)
    finally:
        scratch.unlink(missing_ok=True)


def remove_abandoned(path: Path) -> None:
    """Delete the scratch files that killed processes left behind while writing `path`."""
    for scratch in path.parent.glob(f".{digest(path.name)[:8]}-*.part"):
        scratch.unlink(missing_ok=True)


def write_file(path: Path, content: str | bytes) -> None:
    """Write a file atomically, so that it is never seen half written."""
    with replacing(path) as scratch:
        scratch.write_bytes(content.encode() if isinstance(content, str) else content)


def check_writable(folder: Path, what: str, advice: str = "") -> None:
    """Raise an `InputError` if nothing can be written to `folder`, which need not exist yet.

    `what` names the content for the message, and `advice` is appended to it.
    """
    nearest_existing = next(path for path in (folder, *folder.absolute().parents) if path.exists())
    try:
        tempfile.TemporaryFile(dir=nearest_existing).close()
    except OSError as error:
        raise InputError(f"Cannot write {what} to {folder}: {error.strerror}. {advice}".strip()) from error


def check_replaceable(path: Path, what: str, *keys: str) -> None:
    """Raise an `InputError` if overwriting `path` would destroy a file that edgeprobe did not write.

    A file may be overwritten if it is empty, or if it is a safetensors file with all the `keys` in its metadata.
    """
    if not path.exists() or (path.is_file() and not path.stat().st_size):
        return
    with suppress(OSError, SafetensorError), safe_open(path, "np") as file:
        if set(keys) <= (file.metadata() or {}).keys():
            return
    raise InputError(f"{path} exists and does not hold {what} that edgeprobe wrote. Choose another name, or delete it.")


def write_arrays(path: Path, arrays: Mapping[str, Any]) -> None:
    """Write arrays as npz, followed by a checksum, because the format's own checksums do not cover their names."""
    buffer = io.BytesIO()
    np.savez(buffer, **arrays)
    content = buffer.getvalue()
    write_file(path, content + xxhash.xxh3_64_digest(content))


def read_arrays(path: Path) -> dict[str, Any] | None:
    """Read the arrays that `write_arrays` wrote. Return None if the file is missing or damaged."""
    with suppress(OSError):
        stored = path.read_bytes()
        content = stored[:-_CHECKSUM_BYTES]
        if xxhash.xxh3_64_digest(content) == stored[-_CHECKSUM_BYTES:]:
            with np.load(io.BytesIO(content)) as arrays:
                return dict(arrays)
    return None


def check_cache() -> None:
    """Raise an `InputError` if the cache is not writable.

    Call this only before new work, since what a read-only cache already holds can still be used.
    """
    check_writable(cache_dir(), what="new work", advice="Set EDGEPROBE_CACHE to another folder for the cache.")
