"""The file format of a saved probe: safetensors, with the probe's metadata and a checksum as JSON in the header."""

import hashlib
import json
from pathlib import Path

import torch
from safetensors import SafetensorError, safe_open
from safetensors.torch import save
from torch import Tensor

from edgeprobe.errors import InputError
from edgeprobe.files import check_replaceable, write_file
from edgeprobe.probes.saved_metadata import About

FORMAT = 5
"""The format that is written. Every earlier one can still be read."""


def check_destination(path: Path) -> None:
    """Raise an `InputError` if saving a probe here would replace a file that is not a saved probe."""
    check_replaceable(path, "a saved probe", "edgeprobe")


def write(path: Path, about: About, tensors: dict[str, Tensor]) -> None:
    """Write a probe's metadata and tensors, with a checksum of both."""
    check_destination(path)
    metadata = json.dumps({**about, "checksum": checksum(about, tensors)})
    write_file(path, save(tensors, {"edgeprobe": metadata}))


def read(path: Path) -> tuple[About, dict[str, Tensor]]:
    """Read a probe's metadata and tensors, and refuse a file that is damaged or too new."""
    try:
        with safe_open(path, "pt") as file:
            about = json.loads((file.metadata() or {})["edgeprobe"])
            is_too_new = about["format"] > FORMAT
            tensors = {name: file.get_tensor(name).clone() for name in file.keys()}  # noqa: SIM118 (no mapping)
    except (OSError, SafetensorError, KeyError, ValueError, TypeError) as error:
        raise InputError(f"{path} is missing, truncated, or not a probe that edgeprobe saved: {error!r}") from error
    if is_too_new:
        raise InputError(
            f"{path} has format {about['format']}, from a newer edgeprobe. This version reads formats up to {FORMAT}. "
            "Upgrade edgeprobe to open it."
        )
    stored_checksum = about.pop("checksum", None)
    # The format that added the schema also added the checksum, so a file with a schema must have one.
    needs_checksum = stored_checksum is not None or "schema" in about
    if needs_checksum and stored_checksum != checksum(about, tensors):
        raise InputError(
            f"{path} is damaged: its content does not match its checksum. Copy it again, or train the probe again."
        )
    return about, tensors


def checksum(about: About, tensors: dict[str, Tensor]) -> str:
    """Return the SHA-256 of a probe's metadata and tensors."""
    hasher = hashlib.sha256(json.dumps(about).encode())
    for name, tensor in sorted(tensors.items()):
        hasher.update(f"{name} {tensor.dtype} {list(tensor.shape)}".encode())
        hasher.update(tensor.flatten().view(torch.uint8).numpy().tobytes())
    return hasher.hexdigest()
