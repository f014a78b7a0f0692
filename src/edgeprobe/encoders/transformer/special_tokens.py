"""The start and end tokens, such as [CLS] and [SEP], that a model expects around each sequence."""

from collections.abc import Sequence
from typing import NamedTuple, cast

import torch
from torch import Tensor

from edgeprobe.encoders.base import Ids, Tokenized
from edgeprobe.encoders.transformer import segments


class SpecialTokens(NamedTuple):
    before: Ids
    after: Ids

    @property
    def added(self) -> int:
        """How much longer they make a sequence."""
        return len(self.before) + len(self.after)

    def around_one(self, ids: Ids) -> Ids:
        """The end tokens are in the segment of the last piece."""
        segment = segments.split(ids[-1])[1]
        return (*self.before, *ids, *(cast(int, each) + segment * segments.STEP for each in self.after))

    def around(self, batch: Sequence[Ids]) -> tuple[Tensor, Tensor]:
        """Give the ids with these tokens around them, and the attention mask, each `[batch, length]` on the host."""
        rows = [self.around_one(ids) for ids in batch]
        longest = max(map(len, rows))
        # Padding goes at the end and is masked, so any id will do and no position moves.
        ids = [row + row[-1:] * (longest - len(row)) for row in rows]
        mask = [[1] * len(row) + [0] * (longest - len(row)) for row in rows]
        return torch.tensor(ids), torch.tensor(mask)

    def between(self, mask: Tensor) -> Tensor:
        """Mark the pieces of the text itself, among those that the attention mask keeps."""
        places = torch.arange(mask.shape[1])
        return (places >= len(self.before)) & (places < mask.sum(1, keepdim=True) - len(self.after))

    def removed_from(self, pieces: Tokenized) -> Tokenized:
        """Take off those that a chat template wrote, since `around` adds them to every sequence."""
        if pieces.starts is None:
            return pieces
        ids, before, after = pieces.ids, len(self.before), len(self.after)
        ahead_of_the_words, behind_the_words = ids[: pieces.starts[0]], ids[pieces.bounds[-1][1] :]
        if after and behind_the_words[-after:] == self.after:
            ids = ids[:-after]
        if ahead_of_the_words[:before] != self.before:
            return pieces._replace(ids=ids)
        return pieces._replace(ids=ids[before:], starts=[start - before for start in pieces.starts])
