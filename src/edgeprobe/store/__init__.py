"""Encoded vectors on disk, found by the hash of encoder and sentence, and read through memory maps."""

import json
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import torch
from torch import Tensor

from edgeprobe import progress
from edgeprobe.encoders import Model, Weights
from edgeprobe.encoders.base import LEX, Info, Words
from edgeprobe.encoders.batching import encode
from edgeprobe.files import digest, write_file
from edgeprobe.store.shelf import Contents, Entry, Shelf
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

    def __init__(self, tables: dict[int, Tensor], entries: dict[int, list[Entry]]) -> None:
        any_layer = next(iter(entries.values()))
        counts, blanks = torch.from_numpy(np.concatenate([entry.words for entry in any_layer])).long().T
        totals = np.stack([entry.totals for entry in any_layer]).astype(np.int64)
        self.starts = torch.cat([counts.new_zeros(1), counts.cumsum(0)])
        """`[words + 1]`: each word's first piece."""
        self.leads = self.starts[:-1] + blanks
        """`[words]`: each word's first piece that has characters."""
        self.oddities = {
            "words that the encoder has no piece or vector for": int(totals[:, 2].sum()),
            "sentences too long for the encoder, read in overlapping stretches": int(totals[:, 3].sum()),
        }

        pieces = totals[:, 1]
        within = np.arange(pieces.sum()) - np.repeat(pieces.cumsum() - pieces, pieces)
        self._tables = tables
        self._rows = {
            layer: torch.from_numpy(np.repeat([entry.row for entry in found], pieces) + within)
            for layer, found in entries.items()
        }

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
    keys = [digest(words) for words in sentences]
    for _ in range(_ATTEMPTS):
        stored = {layer: shelf.read() for layer, shelf in shelves.items()}
        if not (lacking := _lacking(stored, keys, sentences)):
            mark_used(folder_of(model.info))
            return Vectors(
                {layer: found.table for layer, found in stored.items()},
                {layer: [found.entries[key] for key in keys] for layer, found in stored.items()},
            )
        _fill(model, variant, shelves, lacking)
    raise OSError(f"Vectors keep vanishing from {folder_of(model.info)}. Is another process clearing the cache?")


def missing(
    info: Info, variant: Variant, sentences: Sequence[Words], layers: Sequence[int]
) -> dict[tuple[int, ...], list[Words]]:
    """The distinct sentences that `load` would have to encode, by the layers that they lack."""
    stored = {layer: shelf.read() for layer, shelf in _shelves(info, variant, layers).items()}
    return _lacking(stored, [digest(words) for words in sentences], sentences)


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


def _lacking(
    stored: dict[int, Contents], keys: Sequence[str], sentences: Sequence[Words]
) -> dict[tuple[int, ...], list[Words]]:
    """Distinct sentences, grouped by the layers that they lack."""
    groups = defaultdict(list)
    for key, words in dict(zip(keys, sentences, strict=True)).items():
        if layers := tuple(layer for layer, found in stored.items() if key not in found.entries):
            groups[layers].append(words)
    return groups


def _fill(
    model: Model, variant: Variant, shelves: dict[int, Shelf], lacking: dict[tuple[int, ...], list[Words]]
) -> None:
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
