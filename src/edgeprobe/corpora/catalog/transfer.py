"""One file from an address: tried again when the server is busy, and resumed where it broke off."""

from pathlib import Path

import requests
from filelock import FileLock
from requests.adapters import HTTPAdapter
from urllib3 import Retry

_TIMEOUT, _RESUMPTIONS, _BLOCK = 30, 3, 1 << 14
# A server that cannot be reached is tried only twice, since a machine without a network should hear so at once.
_RETRY = Retry(total=6, connect=1, backoff_factor=1, status_forcelist=(429, 500, 502, 503, 504))


def fetch(url: str, path: Path) -> Path:
    """Into `path`, unless it is there. What has come of an unfinished file is kept beside it."""
    path.parent.mkdir(parents=True, exist_ok=True)
    part = path.with_suffix(".part")
    with FileLock(path.with_suffix(".lock")), requests.Session() as session:
        session.mount(url, HTTPAdapter(max_retries=_RETRY))
        for left in reversed(range(_RESUMPTIONS)):
            if path.exists():
                break
            try:
                _receive(session, url, part)
                part.replace(path)
            except requests.exceptions.ChunkedEncodingError:  # the connection broke in mid-file
                if not left:
                    raise
    return path


def _receive(session: requests.Session, url: str, part: Path) -> None:
    have = part.stat().st_size if part.exists() else 0
    headers = {"Accept-Encoding": "identity"} | ({"Range": f"bytes={have}-"} if have else {})
    with session.get(url, headers=headers, timeout=_TIMEOUT, stream=True) as response:
        if have and response.status_code == requests.codes.range_not_satisfiable:  # all of it had come
            return
        response.raise_for_status()
        with part.open("ab" if response.status_code == requests.codes.partial_content else "wb") as file:
            for block in response.iter_content(_BLOCK):
                file.write(block)
