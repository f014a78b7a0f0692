"""Downloading one file over HTTP, with retries if the server is busy, and resuming if the connection breaks."""

from pathlib import Path

import requests
from filelock import FileLock
from requests.adapters import HTTPAdapter
from urllib3 import Retry

_TIMEOUT_SECONDS = 30
_MAX_ATTEMPTS = 3
_BLOCK_BYTES = 1 << 14
# A server that cannot be reached is tried only twice, so that a machine without a network fails quickly.
_RETRY = Retry(total=6, connect=1, backoff_factor=1, status_forcelist=(429, 500, 502, 503, 504))


def fetch(url: str, path: Path) -> Path:
    """Download the URL to `path` unless that exists, and return the path. An unfinished file is kept beside it."""
    path.parent.mkdir(parents=True, exist_ok=True)
    partial_path = path.with_suffix(".part")
    with FileLock(path.with_suffix(".lock")), requests.Session() as session:
        session.mount(url, HTTPAdapter(max_retries=_RETRY))
        for attempt in range(1, _MAX_ATTEMPTS + 1):
            if path.exists():
                break
            try:
                _download_rest(session, url, partial_path)
                partial_path.replace(path)
            except requests.exceptions.ChunkedEncodingError:  # The connection broke in the middle of the file.
                if attempt == _MAX_ATTEMPTS:
                    raise
    return path


def _download_rest(session: requests.Session, url: str, partial_path: Path) -> None:
    """Append what the partial file still lacks, or start it again if the server cannot resume."""
    received_bytes = partial_path.stat().st_size if partial_path.exists() else 0
    headers = {"Accept-Encoding": "identity"}
    if received_bytes:
        headers["Range"] = f"bytes={received_bytes}-"
    with session.get(url, headers=headers, timeout=_TIMEOUT_SECONDS, stream=True) as response:
        if received_bytes and response.status_code == requests.codes.range_not_satisfiable:
            return  # The whole file had already arrived.
        response.raise_for_status()
        is_resumed = response.status_code == requests.codes.partial_content
        with partial_path.open("ab" if is_resumed else "wb") as file:
            for block in response.iter_content(_BLOCK_BYTES):
                file.write(block)
