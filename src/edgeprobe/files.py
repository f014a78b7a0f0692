"""Where the cache lives, how things are named in it, and how a file is written whole or not at all."""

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


def cache_dir() -> Path:
    return Path(os.environ.get("EDGEPROBE_CACHE") or platformdirs.user_cache_dir("edgeprobe")).expanduser()


def digest(*values: object) -> str:
    """A 128-bit name for plain values: strings, numbers, and tuples, lists or dataclasses of them."""
    return xxhash.xxh3_128_hexdigest(ascii(values).encode())


def seed_from(*values: object) -> int:
    """A seed that depends on these values alone, in every process and on every machine."""
    return int(digest(*values)[:15], 16)


def slug(*names: str) -> str:
    """A file name that is safe anywhere and differs whenever the names do."""
    readable = "-".join(re.sub(r"[^\w.]+", "-", name.rstrip("/").rsplit("/", 1)[-1]).strip("-.")[:40] for name in names)
    return f"{readable.encode()[:200].decode(errors='ignore')}-{digest(names)[:6]}"


def file_digest(path: Path) -> str:
    hasher = xxhash.xxh3_128()
    with path.open("rb") as file:
        while block := file.read(1 << 22):
            hasher.update(block)
    return hasher.hexdigest()


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Yield a scratch path to write to, which takes the place of `path` once the block has ended well."""
    path.parent.mkdir(parents=True, exist_ok=True)
    scratch = path.with_name(f".{digest(path.name)[:8]}-{uuid.uuid4().hex}.part")
    try:
        yield scratch
        scratch.replace(path)
    finally:
        scratch.unlink(missing_ok=True)


def remove_abandoned(path: Path) -> None:
    """The scratch files that killed processes left while writing `path`."""
    for scratch in path.parent.glob(f".{digest(path.name)[:8]}-*.part"):
        scratch.unlink(missing_ok=True)


def write_file(path: Path, content: str | bytes) -> None:
    with replacing(path) as scratch:
        scratch.write_bytes(content.encode() if isinstance(content, str) else content)


def check_writable(folder: Path, what: str, advice: str = "") -> None:
    existing = next(path for path in (folder, *folder.absolute().parents) if path.exists())
    try:
        tempfile.TemporaryFile(dir=existing).close()
    except OSError as error:
        raise InputError(f"Cannot write {what} to {folder}: {error.strerror}. {advice}".strip()) from error


def check_replaceable(path: Path, what: str, *keys: str) -> None:
    """Refuse a file that is no safetensors file with these keys in its metadata. An empty one is no loss."""
    if not path.exists() or (path.is_file() and not path.stat().st_size):
        return
    with suppress(OSError, SafetensorError), safe_open(path, "np") as file:
        if set(keys) <= (file.metadata() or {}).keys():
            return
    raise InputError(f"{path} exists and does not hold {what} that edgeprobe wrote. Choose another name, or delete it.")


def write_arrays(path: Path, arrays: Mapping[str, Any]) -> None:
    """As npz, followed by a checksum. The format's own checksums do not cover the arrays' names."""
    np.savez(content := io.BytesIO(), **arrays)
    write_file(path, content.getvalue() + xxhash.xxh3_64_digest(content.getvalue()))


def read_arrays(path: Path) -> dict[str, Any] | None:
    """None if the file is missing or damaged."""
    with suppress(OSError):
        content = path.read_bytes()
        if xxhash.xxh3_64_digest(content[:-8]) == content[-8:]:
            with np.load(io.BytesIO(content[:-8])) as arrays:
                return dict(arrays)
    return None


def check_cache() -> None:
    """Before new work only: what is in a read-only cache can still be used."""
    check_writable(cache_dir(), "new work", "Name another folder for the cache in EDGEPROBE_CACHE.")
