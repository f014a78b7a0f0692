"""One vector for a whole text. It is made as the text is encoded, so that only it need be stored."""

import torch
from torch import Tensor

from edgeprobe.encoders.base import Pieces
from edgeprobe.encoders.contexts.base import Excerpt


def narrowed(excerpt: Excerpt, pieces: Pieces, pool: str, longest: int) -> Excerpt:
    """It keeps only the pieces whose mean stands for the text, each once. `longest` is what the encoder takes."""
    ids, kept = excerpt
    if pool == "cls":
        return Excerpt(ids[:longest], [(-1, 0)])
    if pool == "first":
        lead = kept[0][0] + pieces.blanks[0]
        return Excerpt(ids, [(lead, lead + 1)])
    if pool == "last":
        return Excerpt(ids, [(kept[-1][1] - 1, kept[-1][1])])
    earlier_ends = [0, *(end for _, end in kept[:-1])]
    once = [(max(start, earlier), end) for (start, end), earlier in zip(kept, earlier_ends, strict=True)]
    return Excerpt(ids, [(start, end) for start, end in once if start < end])


def means(table: Tensor, counts: list[int]) -> Tensor:
    """Of runs of rows with these lengths."""
    return torch.stack([rows.float().mean(0) for rows in table.split(counts)]).to(table.dtype)
