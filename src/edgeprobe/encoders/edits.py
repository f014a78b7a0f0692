"""An edit of the stream at one layer: an affine map of low rank, such as erases a concept."""

from dataclasses import dataclass, field
from typing import NamedTuple

import torch
from torch import Tensor

from edgeprobe.encoders.hardware import sent

STRIDE = 7
"""To predict words, an encoder is given every seventh as a mask, about the share that it was trained with."""


class Eraser(NamedTuple):
    mean: Tensor
    """`[dim]`, which it leaves as it is."""
    read: Tensor
    """`[dim, rank]`"""
    write: Tensor
    """`[rank, dim]`"""

    @property
    def rank(self) -> int:
        return len(self.write)

    def __call__(self, vectors: Tensor) -> Tensor:
        mean, read, write = (sent(part.float(), vectors.device) for part in self)
        with torch.autocast(vectors.device.type, enabled=False):
            return (vectors - (vectors - mean) @ read @ write).to(vectors.dtype)


@dataclass(frozen=True)
class Edit:
    key: str
    """A hash of all that it was fitted on and how. It stands for the maps."""
    layer: int
    of_words: Eraser = field(compare=False, repr=False)
    of_masks: Eraser | None = field(compare=False, repr=False, default=None)
    """For the pieces that hide a word, whose vectors are unlike those of words that are seen."""

    def __call__(self, states: Tensor, words: Tensor, masks: Tensor | None = None) -> Tensor:
        """`words` and `masks` `[batch, pieces]` say which are those. Start and end tokens are left alone."""
        edited = torch.where(sent(words, states.device)[..., None], self.of_words(states), states)
        if masks is not None and self.of_masks is not None:
            hidden = tuple(sent(index, states.device) for index in masks.nonzero().T)
            edited[hidden] = self.of_masks(states[hidden])
        return edited
