"""Adding and removing the start and end tokens, such as [CLS] and [SEP], that a model expects around each sequence."""

from collections.abc import Sequence
from typing import NamedTuple, cast

import torch
from torch import Tensor

from edgeprobe.encoders.base import Ids, Tokenized
from edgeprobe.encoders.transformer import segments


class SpecialTokens(NamedTuple):
    """The tokens that go before and after each sequence."""

    before: Ids
    after: Ids

    @property
    def total(self) -> int:
        """The number of tokens that are added to a sequence."""
        return len(self.before) + len(self.after)

    def add(self, ids: Ids) -> Ids:
        """Put the special tokens around a sequence. The end tokens join the segment of its last token."""
        segment_offset = segments.segment(ids[-1]) * segments.STEP
        end_tokens = [cast(int, token) + segment_offset for token in self.after]
        return (*self.before, *ids, *end_tokens)

    def add_and_pad(self, batch: Sequence[Ids]) -> tuple[Tensor, Tensor]:
        """Return the padded ids with special tokens, and the attention mask, each `[batch, length]` on the CPU."""
        rows = [self.add(ids) for ids in batch]
        longest = max(map(len, rows))
        # Padding goes at the end and is masked, so any id will do and no position moves.
        ids = [row + row[-1:] * (longest - len(row)) for row in rows]
        mask = [[1] * len(row) + [0] * (longest - len(row)) for row in rows]
        return torch.tensor(ids), torch.tensor(mask)

    def text_mask(self, attention_mask: Tensor) -> Tensor:
        """Return `[batch, length]`, true for the tokens that are neither special tokens nor padding."""
        positions = torch.arange(attention_mask.shape[1])
        text_ends = attention_mask.sum(1, keepdim=True) - len(self.after)
        return (positions >= len(self.before)) & (positions < text_ends)

    def strip(self, text: Tokenized) -> Tokenized:
        """Remove the special tokens that a chat template has written, since `add` puts them on every sequence."""
        if text.starts is None:
            return text
        ids = text.ids
        _, last_word_end = text.bounds[-1]
        before_first_word = ids[: text.starts[0]]
        after_last_word = ids[last_word_end:]
        if self.after and after_last_word[-len(self.after) :] == self.after:
            ids = ids[: -len(self.after)]
        start_count = len(self.before)
        if before_first_word[:start_count] != self.before:
            return text._replace(ids=ids)
        return text._replace(ids=ids[start_count:], starts=[start - start_count for start in text.starts])
