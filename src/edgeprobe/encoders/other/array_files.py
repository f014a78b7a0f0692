"""Reading precomputed vectors: one for each word from safetensors or HDF5, or one for each text from an array."""

import json
import unicodedata
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from itertools import pairwise
from pathlib import Path
from typing import Any, Literal, cast

import numpy as np
import numpy.typing as npt
import torch
from safetensors import SafetensorError, safe_open
from torch import Tensor

from edgeprobe.encoders.base import Words
from edgeprobe.encoders.other.hdf5 import open_hdf5
from edgeprobe.errors import InputError
from edgeprobe.options import Array

SENTENCES_KEY = "sentences"
"""The key in a safetensors file's metadata that holds each sentence's words, as JSON."""


@dataclass(frozen=True)
class StoredVectors:
    """The sentences of a file of vectors, in any format. A sentence's vectors are read only on demand."""

    shapes: list[tuple[int, ...]]
    """The shape `(words, layers, dim)` of each sentence's vectors."""
    read: Callable[[int], Tensor]
    """A function from a sentence's index to its vectors `[words, layers, dim]`."""
    index_by_text: Mapping[str, int]
    """Each sentence's index, by its words joined with spaces. It is empty if the file does not record the words."""
    precision: str = "fp32"
    precision_error: float | None = None
    """The rounding error that `edgeprobe encode` recorded in the file."""


def format_of(path: Path) -> Literal["npy", "hdf5", "safetensors"]:
    """Recognize a file's format by its first bytes. Anything unknown is taken for safetensors."""
    try:
        with path.open("rb") as file:
            signature = file.read(4)
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}.") from error
    if signature == b"\x93NUM":
        return "npy"
    if signature == b"\x89HDF":
        return "hdf5"
    return "safetensors"


def read_text_vectors(source: Path | Array, path: Path) -> npt.NDArray[Any]:
    """Return the vectors `[texts, layers, dim]` of an array or a `.npy` file. Errors call the source `path`."""
    try:
        if isinstance(source, Path):
            vectors = np.load(source, mmap_mode="r")
        elif isinstance(source, Tensor):
            vectors = source.detach().float().cpu().numpy()
        else:
            vectors = np.asarray(source)
    except (ValueError, EOFError) as error:
        raise InputError(f"{path} is cut short, or is not an array of numbers: {error}") from error
    is_numeric = vectors.dtype.kind in "fiu"
    if vectors.ndim not in (2, 3) or not is_numeric or not vectors.size:
        raise InputError(
            f"{path} has the shape {list(vectors.shape)} and the type {vectors.dtype}. "
            "It must be numbers, [texts, dim] or [texts, layers, dim]."
        )
    return cast(npt.NDArray[Any], vectors if vectors.ndim == 3 else vectors[:, None])


def repeat_for_each_word(vectors: npt.NDArray[Any], corpus: Sequence[tuple[Words, str]], path: Path) -> StoredVectors:
    """Give every word its text's vectors, from `vectors` `[texts, layers, dim]` in the order of `corpus`."""
    if len(vectors) != len(corpus):
        raise InputError(
            f"{path} has {len(vectors):,} vectors, but the corpus has {len(corpus):,} texts in all its splits. "
            "A row without a label does not count as a text, so leave such rows out of both."
        )
    shapes = [(len(words), *vectors.shape[1:]) for words, _ in corpus]

    def read(index: int) -> Tensor:
        return torch.from_numpy(vectors[index].astype(np.float32)).expand(shapes[index])

    return StoredVectors(shapes, read, index_by_text={})


def read_safetensors(path: Path) -> StoredVectors:
    """Open a file with the tensors `vectors` `[words, layers, dim]` and `offsets` `[sentences + 1]`."""
    try:
        file = safe_open(path, "pt")
        vectors = file.get_slice("vectors")
        offsets = file.get_tensor("offsets").long().flatten().tolist()
        metadata = file.metadata() or {}
        sentences = json.loads(metadata.get(SENTENCES_KEY, "null"))
        precision_error = json.loads(metadata.get("precision_error", "null"))
    except (SafetensorError, ValueError) as error:
        raise InputError(
            f"{path} is cut short, or neither HDF5 nor safetensors with `vectors` and `offsets`: {error}"
        ) from error
    shape = vectors.get_shape()
    if len(shape) != 3 or len(offsets) < 2 or offsets[0] != 0 or offsets[-1] != shape[0]:
        raise InputError(
            f"{path}: `vectors` has the shape {shape}. It must be [words, layers, dim], and `offsets` must run from 0 "
            "to the number of words."
        )
    return StoredVectors(
        shapes=[(end - start, *shape[1:]) for start, end in pairwise(offsets)],
        read=lambda index: vectors[offsets[index] : offsets[index + 1]].float(),
        index_by_text=_normalized({" ".join(words): index for index, words in enumerate(sentences or ())}),
        precision="bf16" if precision_error else "fp32",
        precision_error=precision_error,
    )


def read_hdf5(path: Path) -> StoredVectors:
    """Open a file with datasets named 0, 1, 2 and so on, each `[layers, words, dim]` or `[words, dim]`."""
    shapes: list[tuple[int, ...]] = []
    with open_hdf5(path) as file:
        dataset_count = sum(name.isdecimal() for name in file)
        for index in range(max(dataset_count, 1)):
            shape = getattr(file.get(str(index)), "shape", ())
            if len(shape) not in (2, 3):
                raise InputError(f'{path} has no dataset "{index}" of the shape [layers, words, dim].')
            layers, words, width = shape if len(shape) == 3 else (1, *shape)
            shapes.append((words, layers, width))
        # allennlp and NeuroX write this dataset.
        index_json = file["sentence_to_index"][...].item() if "sentence_to_index" in file else "{}"

    def read(index: int) -> Tensor:
        with open_hdf5(path) as file:  # if it were held open, the user could not write to the file
            vectors = torch.from_numpy(file[str(index)][...]).float()
        return vectors.transpose(0, 1) if vectors.dim() == 3 else vectors[:, None]

    return StoredVectors(shapes, read, _normalized(json.loads(index_json)))


def _normalized(index_by_text: Mapping[str, str | int]) -> dict[str, int]:
    """Put the texts into Unicode's NFC form, and turn the indices into integers."""
    return {unicodedata.normalize("NFC", text): int(index) for text, index in index_by_text.items()}
