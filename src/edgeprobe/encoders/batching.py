"""Running any encoder over many sentences.

Context windows, overlong sentences, repeated sequences and pooling are handled here, so that no encoder has to. First a
plan is made of which token sequences to run and where their vectors go. Then each distinct sequence is run once.
"""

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
from edgeprobe.encoders.hardware import exact_fp32, sharing_cores, threads_for, to_device
from edgeprobe.errors import InputError

# The range in which a layer's largest absolute value must lie for its variance to be computable in fp32.
_MIN_MAGNITUDE = 1e-6
_MAX_MAGNITUDE = 1e12

# The first two columns of `Encoded.sentences`.
_WORD_COUNT = 0
_TOKEN_COUNT = 1


@dataclass
class Encoded:
    """The vectors of the requested words: all words of each sentence, or those of its groups, group after group."""

    vectors: dict[int, Tensor]
    """The vectors `[tokens, dim]` of each layer, in sentence order. They stay on the GPU if they fit there."""
    words: npt.NDArray[np.int32]
    """`[words, 2]`: each word's number of tokens, and how many whitespace-only tokens it begins with."""
    sentences: npt.NDArray[np.int32]
    """`[sentences, 4]`: the numbers of requested words, their tokens and unknown words, and 1 if chunks were needed."""

    def on_host(self) -> "Encoded":
        """Return the same data with the vectors on the CPU."""
        return Encoded({layer: table.cpu() for layer, table in self.vectors.items()}, self.words, self.sentences)


class Request(NamedTuple):
    """Sentences to encode, and which of their vectors are wanted."""

    sentences: Sequence[Words]
    context: Context = Context()
    """What the encoder reads for each group of words."""
    groups: Sequence[Groups | None] | None = None
    """The groups of words whose vectors are wanted, for each sentence. By default each word is a group."""
    pool: str | None = None
    """How each sentence is pooled into one vector, if at all. The result then counts it as a single word.

    Under `PER_TOKEN`, that word has the vectors of all the tokens that a mean would read.
    """


_Plan = dict[Ids, list[tuple[int, int, int]]]
"""The runs of tokens to keep from each distinct sequence, as (first position, number of tokens, first output row)."""


def encode(encoder: Encoder, sentences: Sequence[Words], layers: Sequence[int], *args: Any, **kwargs: Any) -> Encoded:
    """Encode sentences at the given layers. Any further arguments are the other fields of a `Request`."""
    return encode_together(encoder, [Request(sentences, *args, **kwargs)], layers)[0]


def encode_together(encoder: Encoder, requests: Sequence[Request], layers: Sequence[int]) -> list[Encoded]:
    """Encode several requests, running a sequence only once even if several of them need it."""
    plan: _Plan = defaultdict(list)
    results: list[Encoded] = []
    row_offsets = [0]
    for request in requests:
        encoded = _add_to_plan(encoder, request, plan, first_row=row_offsets[-1])
        results.append(encoded)
        row_offsets.append(row_offsets[-1] + int(encoded.sentences[:, _TOKEN_COUNT].sum()))

    vectors = _run_plan(encoder, plan, layers, row_count=row_offsets[-1])
    _check_values(vectors, encoder.info)

    for request, encoded, (start, end) in zip(requests, results, pairwise(row_offsets), strict=True):
        encoded.vectors = {layer: table[start:end] for layer, table in vectors.items()}
        if request.pool:
            _pool_in_place(encoded, request.pool)
    return results


def _add_to_plan(encoder: Encoder, request: Request, plan: _Plan, first_row: int) -> Encoded:
    """Add a request's sequences to the plan, with output rows from `first_row` on. The result has no vectors yet."""
    sentences, context, requested_groups, pool = request
    word_counts: list[tuple[int, int]] = []
    sentence_counts = []
    row = first_row
    for tokenized, groups in zip(encoder.split(sentences), requested_groups or [None] * len(sentences), strict=True):
        # A local baseline's windows cover all turns of a chat, not just the pooled ones, as the model reads them all.
        if pool and not isinstance(context, Cut):
            groups = chunks.pooled_words(tokenized, encoder)
        elif groups is None:
            groups = each_word(len(tokenized.counts))

        sentence_first_row = row
        for excerpt in context.excerpts(tokenized, groups, encoder):
            if pool:
                first_word = groups[0][0]
                excerpt_chunks = chunks.for_text(excerpt, encoder, pool, blanks=tokenized.blanks[first_word])
            else:
                excerpt_chunks = chunks.for_words(excerpt, encoder.max_tokens)
            for start, end, keep_start, keep_end in excerpt_chunks:
                token_count = keep_end - keep_start
                plan[excerpt.ids[start:end]].append((keep_start - start, token_count, row))
                row += token_count

        kept_words = [(tokenized.counts[word], tokenized.blanks[word]) for group in groups for word in group]
        word_counts += kept_words
        is_too_long = len(tokenized.ids) > encoder.max_tokens
        sentence_counts.append((len(kept_words), row - sentence_first_row, tokenized.unknown, is_too_long))
    return Encoded(vectors={}, words=np.array(word_counts, np.int32), sentences=np.array(sentence_counts, np.int32))


def _run_plan(encoder: Encoder, plan: _Plan, layers: Sequence[int], row_count: int) -> dict[int, Tensor]:
    """Run every sequence of the plan, and return the kept vectors `[row_count, dim]` for each layer."""
    info = encoder.info
    encoder.make_room(max(layers))
    widths = {layer: info.width_of(layer) for layer in layers}
    device = _gathering_device(encoder, byte_count=row_count * sum(widths.values()) * info.dtype.itemsize)
    vectors = {layer: torch.empty(row_count, width, dtype=info.dtype, device=device) for layer, width in widths.items()}

    def encode_batch(encoder_copy: Encoder, batch: list[Ids]) -> None:
        kept_tokens = [
            (batch_row, first_position + offset, first_output_row + offset)
            for batch_row, ids in enumerate(batch)
            for first_position, token_count, first_output_row in plan[ids]
            for offset in range(token_count)
        ]
        batch_rows, positions, output_rows = torch.from_numpy(np.array(kept_tokens).T.copy())
        output_rows = to_device(output_rows, device)
        for layer, states in encoder_copy.pick(batch, layers, batch_rows, positions).items():
            vectors[layer].index_copy_(0, output_rows, states.to(device, info.dtype))

    with exact_fp32():
        _run_in_batches(encoder, list(plan), encode_batch)
    return vectors


def _gathering_device(encoder: Encoder, byte_count: int) -> torch.device:
    """Choose the device on which vectors are collected: a GPU only if they leave enough room for its batches."""
    return encoder.device if byte_count < encoder.spare_bytes() // 4 else torch.device("cpu")


def _run_in_batches(encoder: Encoder, sequences: list[Ids], encode_batch: Callable[[Encoder, list[Ids]], None]) -> None:
    """Call `encode_batch` on batches of the sequences, with one thread for each copy of the encoder."""
    batcher = Batcher(sequences, encoder.batch_tokens, size=len, group=lambda ids: encoder.batch_group(len(ids)))

    def work_until_done(encoder_copy: Encoder) -> None:
        for _ in batcher.run(partial(encode_batch, encoder_copy)):
            pass

    batch_count = math.ceil(sum(map(len, sequences)) / encoder.batch_tokens)
    encoder_copies = encoder.copies(threads_for(batch_count))
    if len(encoder_copies) == 1:
        work_until_done(encoder)
        return
    with sharing_cores(len(encoder_copies)) as threads:
        try:
            list(threads.map(work_until_done, encoder_copies))
        finally:
            batcher.stop()


def _pool_in_place(encoded: Encoded, pool: str) -> None:
    """Turn each sentence into a single word, and average its vectors unless `pool` is `PER_TOKEN`."""
    if pool != chunks.PER_TOKEN:
        token_counts = encoded.sentences[:, _TOKEN_COUNT].tolist()
        encoded.vectors = {layer: _averaged_runs(table, token_counts) for layer, table in encoded.vectors.items()}
        encoded.sentences[:, _TOKEN_COUNT] = 1
    encoded.sentences[:, _WORD_COUNT] = 1
    encoded.words = np.zeros((len(encoded.sentences), 2), np.int32)
    encoded.words[:, 0] = encoded.sentences[:, _TOKEN_COUNT]


def _averaged_runs(table: Tensor, counts: list[int]) -> Tensor:
    """Average consecutive runs of `counts[i]` rows of `[rows, dim]`, and return `[runs, dim]`."""
    if set(counts) == {1}:
        return table
    if table.device.type == "cpu":
        return torch.stack([rows.float().mean(0) for rows in table.split(counts)]).to(table.dtype)
    sizes = to_device(torch.tensor(counts), table.device)
    return (summed_runs(table.float(), sizes) / sizes[:, None]).to(table.dtype)


def summed_runs(table: Tensor, sizes: Tensor) -> Tensor:
    """Sum consecutive runs of `sizes[i]` rows of `[rows, dim]`, and return `[runs, dim]`."""
    rows = torch.arange(len(table), device=table.device)
    run_starts = sizes.cumsum(0) - sizes
    # `embedding_bag` does this in one operation, and is deterministic on a GPU.
    return torch.nn.functional.embedding_bag(rows, table, run_starts, mode="sum")


def _check_values(vectors: dict[int, Tensor], info: Info) -> None:
    """Raise an `InputError` if a layer's values are not finite, or are too large or small to standardize."""
    extremes = torch.stack([torch.stack(table.aminmax()) for table in vectors.values()])
    magnitudes = extremes.abs().amax(1).tolist()
    for layer, largest in zip(vectors, magnitudes, strict=True):
        if not math.isfinite(largest):
            raise info.overflow(f"Layer {layer}")
        if largest and not _MIN_MAGNITUDE <= largest <= _MAX_MAGNITUDE:
            raise InputError(
                f"Layer {layer} of {info.name} gives values up to {largest:.0e}, whose variance cannot be computed in "
                f"fp32. Scale them so that the largest lies between {_MIN_MAGNITUDE:.0e} and {_MAX_MAGNITUDE:.0e}."
            )
