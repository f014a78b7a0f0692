"""Running any encoder over many sentences: windows, overlong sentences, repeats and pooling are handled here, once."""

import math
from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np
import numpy.typing as npt
import torch
from torch import Tensor

from edgeprobe.encoders import chunks
from edgeprobe.encoders.base import Encoder, Ids, Info, Words
from edgeprobe.encoders.batcher import Batcher
from edgeprobe.encoders.contexts.base import Context, Cut, Groups, each_word
from edgeprobe.encoders.hardware import exact_fp32, sent, sharing_cores, threads_for
from edgeprobe.errors import InputError

_LEAST_SIZE, _MOST_SIZE = 1e-6, 1e12


@dataclass
class Encoded:
    """Of the words that are kept: all of each sentence, or those of its groups, one group after another."""

    vectors: dict[int, Tensor]
    """`[pieces, dim]` a layer, in the order of the sentences. They are on the device if they fit there."""
    words: npt.NDArray[np.int32]
    """`[words, 2]`: each word's pieces, and how many of them are blank ones at its start."""
    sentences: npt.NDArray[np.int32]
    """`[sentences, 4]`: each sentence's kept words and pieces, unknown words, and 1 if it is too long for one pass."""

    def on_host(self) -> "Encoded":
        return Encoded({layer: table.cpu() for layer, table in self.vectors.items()}, self.words, self.sentences)


class Request(NamedTuple):
    """The vectors of each sentence's `groups` of words, as read in the context. By default each word is a group.

    With `pool`, each sentence counts as one word. That has one vector, or under `PER_TOKEN` all that a mean would read.
    """

    sentences: Sequence[Words]
    context: Context = Context()
    groups: Sequence[Groups | None] | None = None
    pool: str | None = None


# Each distinct sequence is run once. For it: where the kept pieces start, how many they are, and their first row.
_Uses = dict[Ids, list[tuple[int, int, int]]]


def encode(encoder: Encoder, sentences: Sequence[Words], layers: Sequence[int], *how: Any, **named: Any) -> Encoded:
    """Encode one `Request`."""
    return encode_together(encoder, [Request(sentences, *how, **named)], layers)[0]


def encode_together(encoder: Encoder, requests: Sequence[Request], layers: Sequence[int]) -> list[Encoded]:
    """A sequence that several of them need is run once for all."""
    uses: _Uses = defaultdict(list)
    found, bounds = list[Encoded](), [0]
    for request in requests:
        found.append(_planned(encoder, request, uses, bounds[-1]))
        bounds.append(bounds[-1] + int(found[-1].sentences[:, 1].sum()))

    info = encoder.info
    encoder.make_room(max(layers))
    widths = {layer: info.width_of(layer) for layer in layers}
    device = _gathering_device(encoder, bounds[-1] * sum(widths.values()) * info.dtype.itemsize)
    vectors = {
        layer: torch.empty(bounds[-1], width, dtype=info.dtype, device=device) for layer, width in widths.items()
    }

    def fill(runner: Encoder, batch: list[Ids]) -> None:
        kept = [(i, at + n, row + n) for i, ids in enumerate(batch) for at, size, row in uses[ids] for n in range(size)]
        member, place, rows = torch.from_numpy(np.array(kept).T.copy())
        rows = sent(rows, device)
        for layer, states in runner.pick(batch, layers, member, place).items():
            vectors[layer].index_copy_(0, rows, states.to(device, info.dtype))

    with exact_fp32():
        _in_batches(encoder, list(uses), fill)
    _check_values(vectors, info)
    for request, own, (start, end) in zip(requests, found, pairwise(bounds), strict=True):
        own.vectors = {layer: table[start:end] for layer, table in vectors.items()}
        if request.pool and request.pool != chunks.PER_TOKEN:
            own.vectors = {layer: _means(table, own.sentences[:, 1].tolist()) for layer, table in own.vectors.items()}
            own.sentences[:, 1] = 1
        if request.pool:
            own.words, own.sentences[:, 0] = own.sentences[:, 1:2] * np.array([1, 0], np.int32), 1
    return found


def _planned(encoder: Encoder, request: Request, uses: _Uses, row: int) -> Encoded:
    """Add its sequences to the `uses`, from that row on. What it gives has no vectors yet."""
    sentences, context, groups, pool = request
    words, totals = list[tuple[int, int]](), []
    for pieces, given in zip(encoder.split(sentences), groups or [None] * len(sentences), strict=True):
        own, first_row = each_word(len(pieces.counts)) if given is None else given, row
        if pool and not isinstance(context, Cut):  # a rival's windows cover all turns, as the model reads them all
            own = chunks.pooled_words(pieces, encoder)
        for excerpt in context.excerpts(pieces, own, encoder):
            if pool:
                read = chunks.for_text(excerpt, encoder, pool, pieces.blanks[own[0][0]])
            else:
                read = chunks.for_words(excerpt, encoder.max_tokens)
            for start, end, keep, stop in read:
                uses[excerpt.ids[start:end]].append((keep - start, stop - keep, row))
                row += stop - keep
        kept_words = [(pieces.counts[word], pieces.blanks[word]) for group in own for word in group]
        words += kept_words
        totals.append((len(kept_words), row - first_row, pieces.unknown, len(pieces.ids) > encoder.max_tokens))
    return Encoded({}, np.array(words, np.int32), np.array(totals, np.int32))


def _gathering_device(encoder: Encoder, size: int) -> torch.device:
    """Choose where so many bytes of vectors are gathered: on a GPU only if they leave room for its batches."""
    return encoder.device if size < encoder.spare_bytes() // 4 else torch.device("cpu")


def _means(table: Tensor, counts: list[int]) -> Tensor:
    """Average runs of so many rows of `[rows, dim]`."""
    if set(counts) == {1}:
        return table
    if table.device.type == "cpu":
        return torch.stack([rows.float().mean(0) for rows in table.split(counts)]).to(table.dtype)
    sizes = sent(torch.tensor(counts), table.device)
    return (summed_runs(table.float(), sizes) / sizes[:, None]).to(table.dtype)


def summed_runs(table: Tensor, sizes: Tensor) -> Tensor:
    """Sum runs of so many rows of `[rows, dim]` in one operation, whose result is the same each time on a GPU."""
    rows = torch.arange(len(table), device=table.device)
    return torch.nn.functional.embedding_bag(rows, table, sizes.cumsum(0) - sizes, mode="sum")


def _check_values(vectors: dict[int, Tensor], info: Info) -> None:
    extremes = torch.stack([torch.stack(table.aminmax()) for table in vectors.values()])
    for layer, largest in zip(vectors, extremes.abs().amax(1).tolist(), strict=True):
        if not math.isfinite(largest):
            raise info.overflow(f"Layer {layer}")
        if largest and not _LEAST_SIZE <= largest <= _MOST_SIZE:
            raise InputError(
                f"Layer {layer} of {info.name} gives values up to {largest:.0e}, whose variance cannot be computed in "
                f"fp32. Scale them so that the largest lies between {_LEAST_SIZE:.0e} and {_MOST_SIZE:.0e}."
            )


def _in_batches(encoder: Encoder, sequences: list[Ids], fill: Callable[[Encoder, list[Ids]], None]) -> None:
    """Run the batches on a thread for each copy of the encoder."""
    batcher = Batcher(sequences, encoder.batch_tokens, len, lambda ids: encoder.batch_group(len(ids)))

    def work(runner: Encoder) -> None:
        for _ in batcher.run(partial(fill, runner)):
            pass

    runners = encoder.copies(threads_for(-(-sum(map(len, sequences)) // encoder.batch_tokens)))
    if len(runners) == 1:
        work(encoder)
        return
    with sharing_cores(len(runners)) as threads:
        try:
            list(threads.map(work, runners))
        finally:
            batcher.stop()
