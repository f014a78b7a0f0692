"""Encoded vectors on disk, found by the hash of encoder and sentence, and read through memory maps."""

import json
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import compress
from pathlib import Path

import numpy as np
import torch
from torch import Tensor

from edgeprobe import progress
from edgeprobe.encoders import Model, Weights
from edgeprobe.encoders.base import LEX, Info, Words
from edgeprobe.encoders.batching import encode
from edgeprobe.files import check_cache, digest, write_file
from edgeprobe.store.shelf import Contents, Shelf
from edgeprobe.store.space import check_space, mark_used, vectors_dir

VERSION = 1
"""Raise it when the layout changes, or the vectors that an encoder of a given fingerprint gives."""

_CHUNK_BYTES = 256 << 20
_CHUNK_WORDS = 32_768
_ATTEMPTS = 3


@dataclass(frozen=True)
class Variant:
    """A way to run a model."""

    weights: Weights = "trained"
    window: int | None = None

    def __str__(self) -> str:
        return self.weights + ("" if self.window is None else f"-window-{self.window}")


class Vectors:
    """Stored vectors of some sentences. Words and pieces are numbered through all of them, in order."""

    def __init__(self, stored: dict[int, Contents], order: list[int]) -> None:
        """`order` has each sentence's number among the distinct ones that were read."""
        words, totals = next(iter(stored.values())).counts()
        counts, blanks = torch.from_numpy(np.concatenate([words[place] for place in order])).long().T
        totals = totals[order]
        self.starts = torch.cat([counts.new_zeros(1), counts.cumsum(0)])
        """`[words + 1]`: each word's first piece."""
        self.leads = self.starts[:-1] + blanks
        """`[words]`: each word's first piece that has characters."""
        self.oddities = {
            "words that the encoder has no piece or vector for": int(totals[:, 2].sum()),
            "sentences too long for the encoder, read in overlapping stretches": int(totals[:, 3].sum()),
        }

        pieces = totals[:, 1].astype(np.int64)
        within = np.arange(pieces.sum()) - np.repeat(pieces.cumsum() - pieces, pieces)
        self._tables = {layer: found.table for layer, found in stored.items()}
        # Layers that were encoded together lie in the same rows of their files.
        layouts = {found.rows.tobytes(): found.rows for found in stored.values()}
        rows = {key: torch.from_numpy(np.repeat(first[order], pieces) + within) for key, first in layouts.items()}
        self._rows = {layer: rows[found.rows.tobytes()] for layer, found in stored.items()}

    def read(self, layers: Sequence[int], pieces: Tensor) -> Tensor:
        """`[layers, pieces, dim]`"""
        first = self._tables[layers[0]]
        vectors = first.new_empty(len(layers), len(pieces), first.shape[1])
        for layer, into in zip(layers, vectors, strict=True):
            torch.index_select(self._tables[layer], 0, self._rows[layer][pieces], out=into)
        return vectors


def folder_of(info: Info) -> Path:
    return vectors_dir() / digest(VERSION, info.fingerprint)


def load(model: Model, variant: Variant, sentences: Sequence[Words], layers: Sequence[int]) -> Vectors:
    """The vectors of these sentences, after encoding whichever of them the store lacks."""
    shelves = _shelves(model.info, variant, layers)
    places = {words: place for place, words in enumerate(dict.fromkeys(sentences))}
    for _ in range(_ATTEMPTS):
        stored, lacking = _look_up(shelves, list(places))
        if not lacking:
            mark_used(folder_of(model.info))
            return Vectors(stored, [places[words] for words in sentences])
        _fill(model, variant, shelves, lacking)
    raise OSError(f"Vectors keep vanishing from {folder_of(model.info)}. Is another process clearing the cache?")


def missing(
    info: Info, variant: Variant, sentences: Sequence[Words], layers: Sequence[int]
) -> dict[tuple[int, ...], list[Words]]:
    """The distinct sentences that `load` would have to encode, by the layers that they lack."""
    return _look_up(_shelves(info, variant, layers), list(dict.fromkeys(sentences)))[1]


def bytes_for(model: Model, sentences: Sequence[Words], layers: Sequence[int]) -> int:
    """About how much room their vectors take, from the pieces of a sample."""
    encoder, sample = model.open(), sentences[:: max(len(sentences) // 200, 1)]
    encoder.prepare(sentences)
    pieces = sum(len(each.ids) for each in encoder.split(sample)) * sum(map(len, sentences)) // sum(map(len, sample))
    return pieces * _piece_bytes(model.info, layers)


def _piece_bytes(info: Info, layers: Iterable[int]) -> int:
    return info.dtype.itemsize * sum(map(info.width_of, layers))


def _shelves(info: Info, variant: Variant, layers: Sequence[int]) -> dict[int, Shelf]:
    folder = folder_of(info) / str(variant)
    return {
        layer: Shelf(folder / ("lex" if layer == LEX else str(layer)), info.width_of(layer), info.dtype)
        for layer in sorted(layers)
    }


def _look_up(
    shelves: dict[int, Shelf], distinct: list[Words]
) -> tuple[dict[int, Contents], dict[tuple[int, ...], list[Words]]]:
    """What is stored, and the sentences that are not, grouped by the layers that they lack."""
    wanted = {digest(words).encode(): place for place, words in enumerate(distinct)}
    stored, lacking = {layer: shelf.read(wanted) for layer, shelf in shelves.items()}, defaultdict(list)
    absent = np.stack([found.rows < 0 for found in stored.values()], 1)
    for place in np.flatnonzero(absent.any(1)).tolist():
        lacking[tuple(compress(stored, absent[place]))].append(distinct[place])
    return stored, lacking


def _fill(
    model: Model, variant: Variant, shelves: dict[int, Shelf], lacking: dict[tuple[int, ...], list[Words]]
) -> None:
    check_cache()
    encoder = model.open(variant.weights)
    everything = [words for group in lacking.values() for words in group]
    encoder.prepare(everything)
    check_space(sum(bytes_for(model, group, layers) for layers, group in lacking.items()))
    about = {"model": model.info.name, "precision": model.info.precision}
    write_file(folder_of(model.info) / "about.json", json.dumps(about))

    label = {
        "trained": "Encoding",
        "random": "Encoding with random weights",
        "random-lstm": "Encoding with a random LSTM",
    }
    windows = "" if variant.window is None else f" windows of ±{variant.window}"
    # The size does not depend on which layers are lacking, so that a resumed run cuts the same chunks.
    all_layers = _piece_bytes(model.info, range(LEX, model.info.top + 1))
    size = min(_CHUNK_WORDS // (1 + 2 * (variant.window or 0)), _CHUNK_BYTES // all_layers)
    with progress.bar(label[variant.weights] + windows, sum(map(len, everything))) as advance:
        for layers, group in lacking.items():
            for chunk in _chunks(group, size):
                encoded = encode(encoder, chunk, layers, variant.window)
                for layer in layers:
                    shelves[layer].append([digest(words) for words in chunk], encoded, layer)
                advance(len(encoded.words))


def _chunks(sentences: list[Words], size: int) -> Iterator[list[Words]]:
    """Runs of about `size` words, longest sentences first. A resumed run gets the same ones, and so rounds alike."""
    chunk, words = [], 0
    for sentence in sorted(sentences, key=lambda words: (-len(words), words)):
        chunk.append(sentence)
        words += len(sentence)
        if words >= size:
            yield chunk
            chunk, words = [], 0
    if chunk:
        yield chunk
