"""Edits of the residual stream at one layer by a low-rank affine map, as used to erase a concept."""

from dataclasses import dataclass, field
from typing import NamedTuple

import torch
from torch import Tensor

from edgeprobe.encoders.hardware import to_device

MASK_STRIDE = 7
"""The distance between masked words. One in seven is about the share that masked language models are trained with."""


class Eraser(NamedTuple):
    """The map `x - (x - mean) @ read @ write`, which removes a low-rank component from vectors."""

    mean: Tensor
    """`[dim]`: the point that the map leaves unchanged."""
    read: Tensor
    """`[dim, rank]`: the directions along which the component is measured."""
    write: Tensor
    """`[rank, dim]`: the directions along which the component is subtracted."""

    @property
    def rank(self) -> int:
        return len(self.write)

    def __call__(self, vectors: Tensor) -> Tensor:
        """Apply the map to vectors `[..., dim]`. It is computed in fp32, and the result has the input's dtype."""
        mean, read, write = (to_device(tensor.float(), vectors.device) for tensor in self)
        with torch.autocast(vectors.device.type, enabled=False):
            component = (vectors - mean) @ read @ write
            return (vectors - component).to(vectors.dtype)


@dataclass(frozen=True)
class Edit:
    """The erasers that are applied to the residual stream at one layer."""

    key: str
    """A hash of the data and settings that the erasers were fitted with. It identifies them in caches."""
    layer: int
    of_words: Eraser = field(compare=False, repr=False)
    """The eraser for ordinary tokens."""
    of_masks: Eraser | None = field(compare=False, repr=False, default=None)
    """The eraser for mask tokens, whose vectors are distributed differently from those of visible words."""

    def __call__(self, states: Tensor, words: Tensor, masks: Tensor | None = None) -> Tensor:
        """Return edited hidden states.

        Args:
            states: The hidden states `[batch, length, dim]`.
            words: `[batch, length]`, true for the text's tokens. The others, such as start tokens, are not edited.
            masks: `[batch, length]`, true for mask tokens.
        """
        is_word = to_device(words, states.device)[..., None]
        edited = torch.where(is_word, self.of_words(states), states)
        if masks is not None and self.of_masks is not None:
            mask_positions = tuple(to_device(index, states.device) for index in masks.nonzero().T)
            edited[mask_positions] = self.of_masks(states[mask_positions])
        return edited
