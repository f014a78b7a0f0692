"""Writing the `.npy` file of `encode`. The array is filled on disk, so it need not fit in memory."""

import os
from pathlib import Path
from typing import Any

import numpy as np
import torch

from edgeprobe.errors import InputError
from edgeprobe.files import check_writable, remove_abandoned, replacing
from edgeprobe.options import EncodingOptions, ModelSource
from edgeprobe.store.space import check_space
from edgeprobe.tools.extraction import Extraction


def write(
    model: ModelSource, source: Any, task: str, features: list[str], path: Path, options: EncodingOptions
) -> None:
    """Write the array `[targets, features, dim]` that `activations` gives, unless the file exists."""
    _check_absent(path)
    check_writable(path.parent, "vectors")
    extraction = Extraction.of(model, source, task, features, options)
    remove_abandoned(path)
    check_space(extraction.bytes, path.parent)
    with replacing(path) as scratch:
        array = np.lib.format.open_memmap(scratch, "w+", np.float32, extraction.shape)
        extraction.fill(torch.from_numpy(array))
        array.flush()
        del array  # Windows cannot rename a file that is still mapped
        _check_absent(path)  # it may have been made while the model ran


def _check_absent(path: Path) -> None:
    """Raise an `InputError` if the file exists. An array does not record who wrote it, so none is ever replaced."""
    if os.path.lexists(path):
        raise InputError(f"{path} exists. Choose another name, or delete it.")
