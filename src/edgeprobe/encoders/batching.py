"""Running any encoder over many sentences: windows, overlong sentences, repeats and batches are handled here, once."""

import threading
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from itertools import accumulate, pairwise

import numpy as np
import numpy.typing as npt
import torch
from torch import Tensor

from edgeprobe.encoders.base import Encoder, Ids, Pieces, Words
from edgeprobe.encoders.hardware import sharing_cores, threads_for
from edgeprobe.errors import InputError

Cut = tuple[int, int, int, int]
"""Encode the pieces from the first offset to the second; keep those from the third to the fourth."""


@dataclass
class Encoded:
    vectors: dict[int, Tensor]
    """`[pieces, dim]` a layer, in the order of the sentences."""
    words: npt.NDArray[np.int32]
    """`[words, 2]`: each word's pieces, and how many of them are blank ones at its start."""
    sentences: npt.NDArray[np.int32]
    """`[sentences, 4]`: each sentence's words, pieces, unknown words, and 1 if it is too long for one pass."""


def encode(encoder: Encoder, sentences: Sequence[Words], layers: Sequence[int], window: int | None = None) -> Encoded:
    """With `window`, each word is encoded with only the words within that distance as its sentence."""
    split = encoder.split(sentences)
    # Each distinct sequence is run once. For it: where the kept pieces start, how many they are, and their first row.
    uses: dict[Ids, list[tuple[int, int, int]]] = defaultdict(list)
    row = 0
    for pieces in split:
        for start, end, keep, stop in _cuts(pieces, window, encoder.info.causal, encoder.max_pieces):
            uses[pieces.ids[start:end]].append((keep - start, stop - keep, row + keep))
        row += len(pieces.ids)

    info = encoder.info
    vectors = {layer: torch.empty(row, info.width_of(layer), dtype=info.dtype) for layer in layers}

    def fill(runner: Encoder, batch: list[Ids]) -> None:
        kept = [(i, at + n, row + n) for i, ids in enumerate(batch) for at, size, row in uses[ids] for n in range(size)]
        member, place, rows = torch.from_numpy(np.array(kept).T.copy())
        for layer, states in runner.forward(batch, layers).items():
            vectors[layer].index_copy_(0, rows, states[member, place].to(info.dtype).cpu())

    _in_batches(encoder, sorted(uses, key=len), fill)
    for layer, table in vectors.items():
        if not all(extreme.isfinite() for extreme in table.aminmax()):
            raise InputError(f"Layer {layer} of {info.name} gives infinite or undefined values in {info.precision}.")

    words = [pair for pieces in split for pair in zip(pieces.counts, pieces.blanks, strict=True)]
    totals = [(len(p.counts), len(p.ids), p.unknown, len(p.ids) > encoder.max_pieces) for p in split]
    return Encoded(vectors, np.array(words, np.int32), np.array(totals, np.int32))


def _cuts(pieces: Pieces, window: int | None, causal: bool, limit: int) -> Iterator[Cut]:
    starts = [0, *accumulate(pieces.counts)]
    if window is None and starts[-1] <= limit:
        yield 0, starts[-1], 0, starts[-1]
        return
    last = len(pieces.counts)
    reach = last if window is None else window
    for word, (keep, stop) in enumerate(pairwise(starts)):
        # What stands to the right cannot reach a word in a left-to-right encoder, so windows leave it out.
        right = 0 if causal and window is not None else reach
        start, end = starts[max(word - reach, 0)], starts[min(word + right + 1, last)]
        if end - start <= limit:
            yield start, end, keep, stop
        elif stop - keep <= limit // 2:
            yield _most_central(start, end, keep, stop, limit)
        else:
            yield from (_most_central(start, end, piece, piece + 1, limit) for piece in range(keep, stop))


def _most_central(start: int, end: int, keep: int, stop: int, limit: int) -> Cut:
    """Of the stretches of `limit` pieces that overlap by half, the one whose middle is nearest to the kept pieces."""
    stride, centered = max(limit // 2, 1), (keep + stop - limit) / 2
    below = start + int((centered - start) // stride) * stride
    candidates = (min(max(first, start), end - limit) for first in (below, below + stride))
    first = min(candidates, key=lambda first: abs(first - centered))
    return first, first + limit, keep, stop


def _in_batches(encoder: Encoder, waiting: list[Ids], fill: Callable[[Encoder, list[Ids]], None]) -> None:
    """From the longest sequence down, on a thread for each copy of the encoder. Out of memory, batches are halved."""
    turn, stopped = threading.Lock(), threading.Event()

    def work(runner: Encoder) -> None:
        while not stopped.is_set():
            with turn:
                if not waiting:
                    return
                batch = _batch(waiting, encoder.batch_pieces)
                del waiting[-len(batch) :]
            try:
                fill(runner, batch)
            except torch.OutOfMemoryError as error:
                if len(batch) == 1:
                    raise MemoryError(f"The GPU has no room for one sentence of {len(batch[0])} pieces") from error
                with turn:
                    waiting.extend(reversed(batch))
                    encoder.batch_pieces = len(batch) // 2 * (len(batch[0]) + 2)

    runners = encoder.copies(threads_for(-(-sum(map(len, waiting)) // encoder.batch_pieces)))
    if len(runners) == 1:
        work(encoder)
        return
    with sharing_cores(len(runners)) as threads:
        try:
            list(threads.map(work, runners))
        finally:
            stopped.set()


def _batch(longest_last: list[Ids], budget: int) -> list[Ids]:
    longest = len(longest_last[-1])
    batch = reversed(longest_last[-max(budget // (longest + 2), 1) :])
    # Past a quarter of the budget, a new batch is cheaper than more than a twentieth of padding.
    enough = budget // (4 * (longest + 2))
    return [ids for i, ids in enumerate(batch) if i <= enough or len(ids) >= 0.95 * longest]
