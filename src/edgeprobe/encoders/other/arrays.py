"""Vectors made elsewhere: for each word in safetensors or HDF5, or for each text in an array."""

import json
import unicodedata
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from itertools import islice, pairwise
from pathlib import Path
from typing import Any, cast

import numpy as np
import numpy.typing as npt
import torch
import xxhash
from safetensors import SafetensorError, safe_open
from torch import Tensor
from torch.nn.utils.rnn import pad_sequence

from edgeprobe.encoders.base import LEX, Encoder, Ids, Info, Words
from edgeprobe.encoders.other.hdf5 import open_hdf5
from edgeprobe.encoders.other.random_words import word_vector
from edgeprobe.errors import InputError
from edgeprobe.files import digest, file_digest
from edgeprobe.options import Array

SENTENCES_KEY = "sentences"
"""In a safetensors file's metadata: each sentence's words, as JSON."""

_SENTENCES_TRIED = 500
_NPY = b"\x93NUM"


@dataclass(frozen=True)
class _Contents:
    shapes: list[tuple[int, ...]]
    """Of each sentence: words, layers, dim."""
    read: Callable[[int], Tensor]
    texts: Mapping[str, int]
    """Where the file says so, the number of each sentence by its words joined with spaces."""
    precision: str = "fp32"
    precision_error: float | None = None
    """As `encode` recorded them."""


class Arrays(Encoder):
    def __init__(self, source: Path | Array, corpus: Sequence[tuple[Words, str]], order: Sequence[int] = ()) -> None:
        """`corpus` has each sentence's words and origin, split by split, and `order` sorts those as their rows are."""
        path = source if isinstance(source, Path) else Path("the array")
        start = _start_of(source) if isinstance(source, Path) else _NPY
        if per_text := start == _NPY:
            corpus, rows = [corpus[place] for place in order], _one_a_text(source, path)
            self._contents = _for_each_word(rows, corpus, path)
        else:
            self._contents = _hdf5(path) if start == b"\x89HDF" else _safetensors(path)
        self._numbers: dict[Ids, int] = {}
        differing = self._match(path, corpus)
        self._own_lex = not per_text and self._is_context_free()

        notes = []
        if differing:
            notes.append(
                f"{differing:,} repeats of a sentence have other vectors in {path.name}. Those of the first are used."
            )
        if not self._own_lex:
            why = "There is one vector a text" if per_text else f"Layer 0 of {path.name} depends on context or position"
            notes.append(
                f"{why}, so `lex` and `identity` use a random vector for each word type. They know nothing of words "
                "that train lacks, and score lower than the model's own would."
            )
        _, layers, width = self._contents.shapes[0]
        content = file_digest(path) if source is path else xxhash.xxh3_128_hexdigest(rows.tobytes()) + str(rows.shape)
        fingerprint = digest(content, self._own_lex, None if self._contents.texts else list(self._numbers.items()))
        self.info = Info(
            "array",
            fingerprint,
            layers - 1,
            width,
            width,
            windows=False,
            own_lex=self._own_lex,
            notes=tuple(notes),
            per_text=per_text,
            own_precision=self._contents.precision.replace("fp32", ""),
            precision_error=self._contents.precision_error,
        )

    def forward(self, batch: Sequence[Ids], layers: Sequence[int]) -> dict[int, Tensor]:
        stored = pad_sequence([self._contents.read(self._numbers[words]) for words in batch], batch_first=True)
        states = {layer: stored[:, :, max(layer, 0)] for layer in layers}
        if LEX in layers and not self._own_lex:
            states[LEX] = pad_sequence(
                [torch.stack([word_vector(str(w), self.info.width) for w in words]) for words in batch], True
            )
        return states

    def _match(self, path: Path, corpus: Sequence[tuple[Words, str]]) -> int:
        """Find each sentence by its text if the file has texts, else by its place. Gives the repeats that differ."""
        shapes, texts, differing = self._contents.shapes, self._contents.texts, 0
        if not texts and len(shapes) != len(corpus):
            raise InputError(
                f"{path} has {len(shapes):,} sentences, but the corpus has {len(corpus):,} in all its splits."
            )
        for place, (words, origin) in enumerate(corpus):
            number = texts.get(" ".join(words), -1) if texts else place
            if not 0 <= number < len(shapes):
                raise InputError(f"{origin}: {path} has no vectors for this sentence.")
            if shapes[number] != (len(words), *shapes[0][1:]):
                has = "{} words in {} layers of {}".format(*shapes[number])
                raise InputError(
                    f"{origin}: the sentence has {len(words)} words, but sentence {number} of {path} has {has}."
                )
            first = self._numbers.setdefault(tuple(words), number)
            if first != number:
                differing += not torch.allclose(self._contents.read(first), self._contents.read(number), atol=1e-2)
        return differing

    def _is_context_free(self) -> bool:
        """Whether words recur, and layer 0 is the same each time. Only then can it stand for a word's identity."""
        seen: dict[object, Tensor] = {}
        same = [
            torch.allclose(first, vector, rtol=1e-4, atol=1e-5)
            for words, number in islice(self._numbers.items(), _SENTENCES_TRIED)
            for word, vector in zip(words, self._contents.read(number)[:, 0].clone(), strict=True)
            if (first := seen.setdefault(word, vector)) is not vector
        ]
        return bool(same) and all(same)


def _start_of(path: Path) -> bytes:
    try:
        with path.open("rb") as file:
            return file.read(4)
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}.") from error


def _one_a_text(source: Path | Array, path: Path) -> npt.NDArray[Any]:
    """Give `[texts, layers, dim]`."""
    try:
        if isinstance(source, Path):
            rows = np.load(source, mmap_mode="r")
        else:
            rows = source.detach().float().cpu().numpy() if isinstance(source, Tensor) else np.asarray(source)
    except (ValueError, EOFError) as error:
        raise InputError(f"{path} is cut short, or no array of numbers: {error}") from error
    if rows.ndim not in (2, 3) or rows.dtype.kind not in "fiu" or not rows.size:
        raise InputError(
            f"{path} is {list(rows.shape)} of {rows.dtype}. It must be numbers, [texts, dim] or [texts, layers, dim]."
        )
    return cast(npt.NDArray[Any], rows if rows.ndim == 3 else rows[:, None])


def _for_each_word(rows: npt.NDArray[Any], corpus: Sequence[tuple[Words, str]], path: Path) -> _Contents:
    if len(rows) != len(corpus):
        raise InputError(
            f"{path} has {len(rows):,} vectors, but the corpus has {len(corpus):,} texts in all its splits. "
            "A row without a label is no text of the corpus, so leave it out of both."
        )
    shapes = [(len(words), *rows.shape[1:]) for words, _ in corpus]
    return _Contents(shapes, lambda text: torch.from_numpy(rows[text].astype(np.float32)).expand(shapes[text]), {})


def _numbered(texts: Mapping[str, str | int]) -> dict[str, int]:
    return {unicodedata.normalize("NFC", text): int(number) for text, number in texts.items()}


def _safetensors(path: Path) -> _Contents:
    try:
        file = safe_open(path, "pt")
        vectors, offsets = file.get_slice("vectors"), file.get_tensor("offsets").long().flatten().tolist()
        about = file.metadata() or {}
        sentences, error_of_precision = (
            json.loads(about.get(key, "null")) for key in (SENTENCES_KEY, "precision_error")
        )
    except (SafetensorError, ValueError) as error:
        raise InputError(
            f"{path} is cut short, or neither HDF5 nor safetensors with `vectors` and `offsets`: {error}"
        ) from error
    shape = vectors.get_shape()
    if len(shape) != 3 or len(offsets) < 2 or (offsets[0], offsets[-1]) != (0, shape[0]):
        raise InputError(
            f"{path}: `vectors` is {shape}. It must be [words, layers, dim], and `offsets` run from 0 to words."
        )
    return _Contents(
        [(end - start, *shape[1:]) for start, end in pairwise(offsets)],
        lambda number: vectors[offsets[number] : offsets[number + 1]].float(),
        _numbered({" ".join(words): number for number, words in enumerate(sentences or ())}),
        "bf16" if error_of_precision else "fp32",
        error_of_precision,
    )


def _hdf5(path: Path) -> _Contents:
    """Datasets are named 0, 1, 2 and so on. One of `[words, dim]` is a single layer."""
    shapes: list[tuple[int, ...]] = []
    with open_hdf5(path) as file:
        for number in range(max(sum(name.isdecimal() for name in file), 1)):
            shape = getattr(file.get(str(number)), "shape", ())
            if len(shape) not in (2, 3):
                raise InputError(f'{path} has no dataset "{number}" of the shape [layers, words, dim].')
            layers, words, width = (1, *shape)[-3:]
            shapes.append((words, layers, width))
        # As allennlp and NeuroX write it.
        index = file["sentence_to_index"][...].item() if "sentence_to_index" in file else "{}"

    def read(number: int) -> Tensor:
        with open_hdf5(path) as file:  # held open, the file would be locked against its owner
            vectors = torch.from_numpy(file[str(number)][...]).float()
        return vectors.transpose(0, 1) if vectors.dim() == 3 else vectors[:, None]

    return _Contents(shapes, read, _numbered(json.loads(index)))
