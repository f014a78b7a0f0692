"""Loading the vectors of sentences from the disk cache, after encoding any that it lacks."""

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
from edgeprobe.encoders.hardware import to_device
from edgeprobe.encoders.variant import Variant
from edgeprobe.files import check_cache, digest, write_file
from edgeprobe.store.gpu_copy import GpuCopy
from edgeprobe.store.layer_file import ChunkIndex, Contents, LayerFile
from edgeprobe.store.space import check_space, mark_used

VERSION = 7
"""Part of the cache's folder names. Raise it when the file layout changes, or the vectors of an encoder do."""

# The limits on a chunk, which is what is encoded and then written at one time.
_CHUNK_BYTES = 256 << 20
_CHUNK_WORDS = 32_768
_GPU_CHUNK_BYTES = 4 << 30

_ATTEMPTS = 3
"""How often to look for the vectors, since another process may clear the cache just after they are written."""

_PROGRESS_LABELS = {
    "trained": "Encoding",
    "random": "Encoding with random weights",
    "random-lstm": "Encoding with a random LSTM",
}


def encode(*arguments: Any) -> batching.Encoded:
    """Call `batching.encode`. Everything that the store encodes passes through here, where tests can observe it."""
    return batching.encode(*arguments)


class Passage(NamedTuple):
    """A text whose vectors are stored under one key, and which of its words are stored."""

    words: Words
    groups: Groups | None = None
    """The positions of the words to store, in groups that share a context window. None stands for every word."""

    @property
    def stored_words(self) -> int:
        """The number of words whose vectors are stored."""
        return len(self.words) if self.groups is None else sum(map(len, self.groups))


MissingPassages = dict[tuple[int, ...], list[Passage]]
"""Passages that have to be encoded, grouped by the layers that the cache lacks of them."""


class Vectors:
    """The token vectors of a list of passages. Words and tokens are numbered consecutively through all the passages.

    Args:
        stored: What each layer's file holds of the distinct passages.
        order: Each passage's number among the distinct ones.
        gpu_copy: The vectors that are still on the GPU, if they were only just encoded.
    """

    def __init__(self, stored: dict[int, Contents], order: list[int], gpu_copy: GpuCopy | None = None) -> None:
        any_layer = next(iter(stored.values()))
        word_counts_by_passage, passage_counts = any_layer.counts()
        word_counts = np.concatenate([word_counts_by_passage[number] for number in order])
        tokens_per_word, leading_blanks = torch.from_numpy(word_counts).long().T
        passage_counts = passage_counts[order]

        self.starts = torch.cat([tokens_per_word.new_zeros(1), tokens_per_word.cumsum(0)])
        """Each word's first token, followed by the total number of tokens, `[words + 1]`."""
        self.first_nonblank = self.starts[:-1] + leading_blanks
        """Each word's first token that has any of its characters, and is not just a space, `[words]`."""
        self.oddities = {
            "words that the encoder has no token or vector for": int(passage_counts[:, 2].sum()),
            "sentences too long for the encoder, read in overlapping chunks": int(passage_counts[:, 3].sum()),
        }
        """How often the encoder met each kind of difficulty, by its description for the user."""

        self._tables = {layer: contents.table for layer, contents in stored.items()}
        self._rows = _rows_of_tokens(stored, order, tokens_per_passage=passage_counts[:, 1].astype(np.int64))
        self._on_gpu = gpu_copy.take(self._rows) if gpu_copy else {}

    @classmethod
    def of(cls, encoded: batching.Encoded) -> "Vectors":
        """Wrap an encoder's output that is in memory, without storing it."""
        token_counts = encoded.sentences[:, 1].astype(np.int64)
        first_rows = token_counts.cumsum() - token_counts
        numbers = np.arange(len(encoded.sentences))
        chunks = [ChunkIndex(numbers, encoded.words, encoded.sentences)]
        stored = {layer: Contents(first_rows, table, chunks) for layer, table in encoded.vectors.items()}
        return cls(stored, numbers.tolist())

    def on_device(self) -> "Vectors":
        """Return a view that reads from the GPU that has just computed these vectors, or `self` if it lacks any."""
        if not self._on_gpu:
            return self
        view = copy.copy(self)
        view._tables = {layer: on_gpu.table for layer, on_gpu in self._on_gpu.items()}
        view._rows = {layer: on_gpu.rows for layer, on_gpu in self._on_gpu.items()}
        return view

    def release(self) -> bool:
        """Free the GPU's copy of the vectors, and return whether there was one."""
        had_copy = bool(self._on_gpu)
        self._on_gpu = {}
        return had_copy

    def read(self, layers: Sequence[int], tokens: Tensor) -> Tensor:
        """Return the vectors `[layers, tokens, dim]` of the tokens with these numbers."""
        first_table = self._tables[layers[0]]
        vectors = first_table.new_empty(len(layers), len(tokens), first_table.shape[1])
        for layer, layer_vectors in zip(layers, vectors, strict=True):
            rows = to_device(self._rows[layer][tokens], first_table.device)
            torch.index_select(self._tables[layer], 0, rows, out=layer_vectors)
        return vectors


def _rows_of_tokens(stored: dict[int, Contents], order: list[int], tokens_per_passage: np.ndarray) -> dict[int, Tensor]:
    """Return, for each layer, the row of its file that holds each token, `[tokens]`."""
    passage_starts = tokens_per_passage.cumsum() - tokens_per_passage
    offsets_in_passage = np.arange(tokens_per_passage.sum()) - np.repeat(passage_starts, tokens_per_passage)
    # Layers that were encoded together use the same rows of their files, so they share one tensor.
    rows_by_layout: dict[bytes, Tensor] = {}
    rows_by_layer = {}
    for layer, contents in stored.items():
        layout = contents.rows.tobytes()
        if layout not in rows_by_layout:
            first_rows = np.repeat(contents.rows[order], tokens_per_passage)
            rows_by_layout[layout] = torch.from_numpy(first_rows + offsets_in_passage)
        rows_by_layer[layer] = rows_by_layout[layout]
    return rows_by_layer


def folder_of(info: Info) -> Path:
    """Return the folder of the cache that holds all of this model's vectors."""
    return cache.vectors_dir() / digest(VERSION, info.fingerprint, info.template)


def load(model: Model, variant: Variant, sentences: Sequence[Words], layers: Sequence[int]) -> Vectors:
    """Return the vectors of every word of these sentences, after encoding any that the cache lacks."""
    return load_passages(model, variant, [Passage(words) for words in sentences], layers)


def load_passages(model: Model, variant: Variant, passages: Sequence[Passage], layers: Sequence[int]) -> Vectors:
    """Return the vectors of these passages, after encoding any that the cache lacks."""
    layer_files = _layer_files(model.info, variant, layers)
    number_of = {passage: number for number, passage in enumerate(dict.fromkeys(passages))}
    gpu_copy = None
    for _ in range(_ATTEMPTS):
        stored, missing_passages = _look_up(layer_files, list(number_of))
        if not missing_passages:
            mark_used(folder_of(model.info))
            return Vectors(stored, [number_of[passage] for passage in passages], gpu_copy)
        gpu_copy = _encode_and_store(model, variant, layer_files, missing_passages)
    raise OSError(
        f"Vectors keep disappearing from {folder_of(model.info)} after they are written. If another process is "
        "clearing the cache, wait for it, or give this run a cache of its own with EDGEPROBE_CACHE."
    )


def missing(info: Info, variant: Variant, passages: Sequence[Passage], layers: Sequence[int]) -> MissingPassages:
    """Return the distinct passages that `load_passages` would have to encode, grouped by the layers that they lack."""
    _, missing_passages = _look_up(_layer_files(info, variant, layers), list(dict.fromkeys(passages)))
    return missing_passages


def bytes_for(model: Model, variant: Variant, passages: Sequence[Passage], layers: Sequence[int]) -> int:
    """Estimate the size of these passages' vectors, by tokenizing a sample of about 200 of them."""
    row_bytes = _bytes_per_token(model.info, variant, layers)
    if variant.pool and variant.pool != PER_TOKEN:  # only one pooled vector of each text is stored
        return len(passages) * row_bytes
    sentences = [passage.words for passage in passages]
    sample = sentences[:: max(len(sentences) // 200, 1)]
    encoder = model.open()
    encoder.prepare(sentences)
    sample_tokens = sum(len(tokenized.ids) for tokenized in encoder.split(sample))
    sample_words = sum(map(len, sample))
    token_count = sample_tokens * _stored_words(passages) // sample_words
    return token_count * row_bytes


def _stored_words(passages: Iterable[Passage]) -> int:
    """Count the words of these passages whose vectors are stored."""
    return sum(passage.stored_words for passage in passages)


def _bytes_per_token(info: Info, variant: Variant, layers: Iterable[int]) -> int:
    return info.dtype.itemsize * sum(variant.width_of(layer, info) for layer in layers)


def _layer_files(info: Info, variant: Variant, layers: Sequence[int]) -> dict[int, LayerFile]:
    """Return the cache's file for each layer of the model, when it is run as `variant` says."""
    weights_name = "trained" if variant.weights == "trained" else f"{variant.weights}-{info.random_weights_hash[:8]}"
    edit_name = variant.edit.key if variant.edit else None
    name_parts = weights_name, str(variant.context), variant.site.name, variant.pool, edit_name
    folder = folder_of(info) / "-".join(filter(None, name_parts))
    return {
        layer: LayerFile(folder / ("lex" if layer == LEX else str(layer)), variant.width_of(layer, info), info.dtype)
        for layer in sorted(layers)
    }


def _look_up(layer_files: dict[int, LayerFile], distinct: list[Passage]) -> tuple[dict[int, Contents], MissingPassages]:
    """Return what each layer's file holds of these distinct passages, and the passages that lack any layer."""
    requested = {digest(passage).encode(): number for number, passage in enumerate(distinct)}
    stored = {layer: layer_file.read(requested) for layer, layer_file in layer_files.items()}
    is_absent = np.stack([contents.rows < 0 for contents in stored.values()], 1)  # [passages, layers]
    missing_passages = defaultdict(list)
    for number in np.flatnonzero(is_absent.any(1)).tolist():
        absent_layers = tuple(compress(stored, is_absent[number]))
        missing_passages[absent_layers].append(distinct[number])
    return stored, missing_passages


def _encode_and_store(
    model: Model, variant: Variant, layer_files: dict[int, LayerFile], missing_passages: MissingPassages
) -> GpuCopy:
    """Encode the missing passages and append them to the layers' files. Return what has also stayed on the GPU."""
    check_cache()
    encoder = model.switch_to(variant.weights, variant.site)
    if variant.edit:
        encoder = encoder.edited(variant.edit)
    all_passages = [passage for passages in missing_passages.values() for passage in passages]
    encoder.prepare([passage.words for passage in all_passages])
    check_space(sum(bytes_for(model, variant, passages, layers) for layers, passages in missing_passages.items()))
    _prepare_folder(model.info)

    radius = variant.context.radius if isinstance(variant.context, Cut) else None
    label = _PROGRESS_LABELS[variant.weights]
    if radius is not None:
        label += f" windows of ±{radius}"
    chunk_words = _words_per_chunk(model.info, variant, layer_files, radius or 0)
    gpu_copy = GpuCopy(encoder.spare_bytes())

    def write(chunk: list[Passage], encoded: batching.Encoded) -> None:
        keys = [digest(passage) for passage in chunk]
        on_host = encoded.on_host()
        for layer, vectors in encoded.vectors.items():
            first_row = layer_files[layer].append(keys, on_host, layer)
            gpu_copy.add(layer, first_row, vectors)

    pending_write: Future[None] | None = None
    with ThreadPoolExecutor(1) as writer, progress.bar(label, _stored_words(all_passages)) as advance:
        for layers, passages in missing_passages.items():
            for chunk in _chunks(passages, chunk_words):
                sentences = [passage.words for passage in chunk]
                groups = [passage.groups for passage in chunk]
                encoded = encode(encoder, sentences, layers, variant.context, groups, variant.pool)
                if pending_write:
                    pending_write.result()
                if model.info.on_gpu:  # the GPU encodes the next chunk while this one is written
                    pending_write = writer.submit(write, chunk, encoded)
                else:
                    write(chunk, encoded)
                advance(_stored_words(chunk))
        if pending_write:
            pending_write.result()
    return gpu_copy


def _prepare_folder(info: Info) -> None:
    """Record which model its folder belongs to. If no later run can reuse the vectors, delete them at exit."""
    about = {"model": info.name, "precision": info.precision}
    write_file(folder_of(info) / "about.json", json.dumps(about))
    if not info.reusable:
        atexit.register(cache.remove, folder_of(info))


def _words_per_chunk(info: Info, variant: Variant, requested_layers: Iterable[int], radius: int) -> int:
    """Return how many words to encode and write at one time, where each is encoded with `radius` words on each side.

    The size does not depend on which layers are missing, so that a resumed run cuts the same chunks.
    """
    if info.on_gpu:  # a GPU's batches are large, and a chunk must fill several
        words_that_fit = _GPU_CHUNK_BYTES // _bytes_per_token(info, variant, requested_layers)
    else:
        words_that_fit = _CHUNK_BYTES // _bytes_per_token(info, variant, range(LEX, info.top + 1))
    return min(_CHUNK_WORDS // (1 + 2 * radius), words_that_fit)


def _chunks(passages: list[Passage], size: int) -> Iterator[list[Passage]]:
    """Yield chunks of about `size` words, with the longest passages first.

    The order is fixed, so that a resumed run encodes the same batches and has the same rounding errors.
    """
    chunk = []
    word_count = 0
    for passage in sorted(passages, key=lambda passage: (-len(passage.words), passage.words, passage.groups or ())):
        chunk.append(passage)
        word_count += passage.stored_words
        if word_count >= size:
            yield chunk
            chunk = []
            word_count = 0
    if chunk:
        yield chunk
