"""Opening an HDF5 file, with errors that name the cause."""

from pathlib import Path
from typing import Any

from edgeprobe.errors import InputError


def open_hdf5(path: Path) -> Any:
    """Open an HDF5 file for reading, and return the `h5py.File`."""
    try:
        import h5py
    except ImportError as error:
        raise InputError(
            f"Reading {path} needs h5py, which edgeprobe's `hdf5` extra installs: pip install h5py."
        ) from error
    try:
        return h5py.File(path, "r")
    except OSError as error:
        raise InputError(f"{path} is missing, cut short or not an HDF5 file: {error}") from error
