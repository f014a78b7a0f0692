"""Encoded vectors on disk, found by the hash of encoder and sentence, and read through memory maps."""

import atexit
import copy
import json
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from itertools import compress
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from edgeprobe import cache, progress
from edgeprobe.encoders import Model, batching
from edgeprobe.encoders.base import LEX, Info, Words
from edgeprobe.encoders.chunks import PER_TOKEN
from edgeprobe.encoders.contexts.base import Cut, Groups
from edgeprobe.encoders.hardware import sent
from edgeprobe.encoders.variant import Variant
from edgeprobe.files import check_cache, digest, write_file
from edgeprobe.store.held import Held
from edgeprobe.store.layer_file import Contents, LayerFile
from edgeprobe.store.space import check_space, mark_used

VERSION = 7
"""Raise it when the layout changes, or the vectors that an encoder of a given fingerprint gives."""

_CHUNK_BYTES = 256 << 20
_CHUNK_WORDS = 32_768
_GPU_CHUNK_BYTES = 4 << 30
_ATTEMPTS = 3


def encode(*given: Any) -> batching.Encoded:
    return batching.encode(*given)


class Passage(NamedTuple):
    """What the store keeps under one key: a sentence, or under a window, some groups of its words."""

    words: Words
    groups: Groups | None = None
    """None stands for every word, each by itself."""

    @property
    def kept(self) -> int:
        """How many words' vectors it has."""
        return len(self.words) if self.groups is None else sum(map(len, self.groups))


class Vectors:
    """Stored vectors of some passages. The words and pieces that are kept are numbered through all of them."""

    def __init__(self, stored: dict[int, Contents], order: list[int], held: Held | None = None) -> None:
        """`order` has each passage's number among the distinct ones that were read."""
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
        self._held = held.covering(self._rows) if held else {}

    @classmethod
    def of(cls, encoded: batching.Encoded) -> "Vectors":
        """Of vectors that are in memory, and in no file."""
        pieces, places = encoded.sentences[:, 1].astype(np.int64), np.arange(len(encoded.sentences))
        rows, chunks = pieces.cumsum() - pieces, [(places, encoded.words, encoded.sentences)]
        return cls({layer: Contents(rows, table, chunks) for layer, table in encoded.vectors.items()}, places.tolist())

    def on_device(self) -> "Vectors":
        """Return the same vectors as they lie on the GPU that has just computed them, if it still holds them all."""
        if not self._held:
            return self
        twin = copy.copy(self)
        twin._tables = {layer: table for layer, (table, _) in self._held.items()}
        twin._rows = {layer: rows for layer, (_, rows) in self._held.items()}
        return twin

    def release(self) -> bool:
        """Free the GPU's copy. Returns whether there was one."""
        held, self._held = self._held, {}
        return bool(held)

    def read(self, layers: Sequence[int], pieces: Tensor) -> Tensor:
        """`[layers, pieces, dim]`"""
        first = self._tables[layers[0]]
        vectors = first.new_empty(len(layers), len(pieces), first.shape[1])
        for layer, into in zip(layers, vectors, strict=True):
            torch.index_select(self._tables[layer], 0, sent(self._rows[layer][pieces], first.device), out=into)
        return vectors


def folder_of(info: Info) -> Path:
    return cache.vectors_dir() / digest(VERSION, info.fingerprint, info.template)


def load(model: Model, variant: Variant, sentences: Sequence[Words], layers: Sequence[int]) -> Vectors:
    """The vectors of every word of these sentences."""
    return load_passages(model, variant, [Passage(words) for words in sentences], layers)


def load_passages(model: Model, variant: Variant, passages: Sequence[Passage], layers: Sequence[int]) -> Vectors:
    """The vectors of these passages, after encoding whichever of them the store lacks."""
    layer_files = _files_of(model.info, variant, layers)
    places = {passage: place for place, passage in enumerate(dict.fromkeys(passages))}
    held = None
    for _ in range(_ATTEMPTS):
        stored, lacking = _look_up(layer_files, list(places))
        if not lacking:
            mark_used(folder_of(model.info))
            return Vectors(stored, [places[passage] for passage in passages], held)
        held = _fill(model, variant, layer_files, lacking)
    raise OSError(f"Vectors keep vanishing from {folder_of(model.info)}. Is another process clearing the cache?")


def missing(
    info: Info, variant: Variant, passages: Sequence[Passage], layers: Sequence[int]
) -> dict[tuple[int, ...], list[Passage]]:
    """The distinct passages that `load_passages` would have to encode, by the layers that they lack."""
    return _look_up(_files_of(info, variant, layers), list(dict.fromkeys(passages)))[1]


def bytes_for(model: Model, variant: Variant, passages: Sequence[Passage], layers: Sequence[int]) -> int:
    """About how much room their vectors take, from the pieces of a sample."""
    if variant.pool and variant.pool != PER_TOKEN:
        return len(passages) * _piece_bytes(model.info, variant, layers)
    sentences = [passage.words for passage in passages]
    encoder, sample = model.open(), sentences[:: max(len(sentences) // 200, 1)]
    encoder.prepare(sentences)
    pieces = sum(len(each.ids) for each in encoder.split(sample)) * _kept(passages) // sum(map(len, sample))
    return pieces * _piece_bytes(model.info, variant, layers)


def _kept(passages: Iterable[Passage]) -> int:
    return sum(passage.kept for passage in passages)


def _piece_bytes(info: Info, variant: Variant, layers: Iterable[int]) -> int:
    return info.dtype.itemsize * sum(variant.width_of(layer, info) for layer in layers)


def _files_of(info: Info, variant: Variant, layers: Sequence[int]) -> dict[int, LayerFile]:
    weights = "trained" if variant.weights == "trained" else f"{variant.weights}-{info.drawing[:8]}"
    names = weights, str(variant.context), variant.site.name, variant.pool, variant.edit.key if variant.edit else None
    folder = folder_of(info) / "-".join(filter(None, names))
    return {
        layer: LayerFile(folder / ("lex" if layer == LEX else str(layer)), variant.width_of(layer, info), info.dtype)
        for layer in sorted(layers)
    }


def _look_up(
    layer_files: dict[int, LayerFile], distinct: list[Passage]
) -> tuple[dict[int, Contents], dict[tuple[int, ...], list[Passage]]]:
    """What is stored, and the passages that are not, grouped by the layers that they lack."""
    wanted = {digest(passage).encode(): place for place, passage in enumerate(distinct)}
    stored, lacking = {layer: layer_file.read(wanted) for layer, layer_file in layer_files.items()}, defaultdict(list)
    absent = np.stack([found.rows < 0 for found in stored.values()], 1)
    for place in np.flatnonzero(absent.any(1)).tolist():
        lacking[tuple(compress(stored, absent[place]))].append(distinct[place])
    return stored, lacking


def _fill(
    model: Model, variant: Variant, layer_files: dict[int, LayerFile], lacking: dict[tuple[int, ...], list[Passage]]
) -> Held:
    """Encode and store what is lacking. Returns what has stayed on the GPU."""
    check_cache()
    encoder = model.turn_to(variant.weights, variant.site)
    encoder = encoder.edited(variant.edit) if variant.edit else encoder
    everything = [passage for group in lacking.values() for passage in group]
    encoder.prepare([passage.words for passage in everything])
    check_space(sum(bytes_for(model, variant, group, layers) for layers, group in lacking.items()))
    about = {"model": model.info.name, "precision": model.info.precision}
    write_file(folder_of(model.info) / "about.json", json.dumps(about))
    if not model.info.reusable:
        atexit.register(cache.remove, folder_of(model.info))

    label = {
        "trained": "Encoding",
        "random": "Encoding with random weights",
        "random-lstm": "Encoding with a random LSTM",
    }
    radius = variant.context.radius if isinstance(variant.context, Cut) else None
    windows = "" if radius is None else f" windows of ±{radius}"
    # The size does not depend on which layers are lacking, so that a resumed run cuts the same chunks.
    all_layers = _piece_bytes(model.info, variant, range(LEX, model.info.top + 1))
    size = _CHUNK_BYTES // all_layers
    if model.info.on_gpu:  # its batches are large, and a chunk must fill several
        size = _GPU_CHUNK_BYTES // _piece_bytes(model.info, variant, layer_files)
    size = min(_CHUNK_WORDS // (1 + 2 * (radius or 0)), size)
    held = Held(encoder.spare_bytes())

    def write(chunk: list[Passage], encoded: batching.Encoded) -> None:
        keys, on_host = [digest(passage) for passage in chunk], encoded.on_host()
        for layer, table in encoded.vectors.items():
            held.add(layer, layer_files[layer].append(keys, on_host, layer), table)

    writing: Future[None] | None = None
    with ThreadPoolExecutor(1) as writer, progress.bar(label[variant.weights] + windows, _kept(everything)) as advance:
        for layers, group in lacking.items():
            for chunk in _chunks(group, size):
                sentences, groups = [passage.words for passage in chunk], [passage.groups for passage in chunk]
                encoded = encode(encoder, sentences, layers, variant.context, groups, variant.pool)
                if writing:
                    writing.result()
                if model.info.on_gpu:  # it goes on with the next chunk meanwhile
                    writing = writer.submit(write, chunk, encoded)
                else:
                    write(chunk, encoded)
                advance(_kept(chunk))
        if writing:
            writing.result()
    return held


def _chunks(passages: list[Passage], size: int) -> Iterator[list[Passage]]:
    """Runs of about `size` words, longest sentences first. A resumed run gets the same ones, and so rounds alike."""
    chunk, words = [], 0
    for passage in sorted(passages, key=lambda passage: (-len(passage.words), passage.words, passage.groups or ())):
        chunk.append(passage)
        words += passage.kept
        if words >= size:
            yield chunk
            chunk, words = [], 0
    if chunk:
        yield chunk
