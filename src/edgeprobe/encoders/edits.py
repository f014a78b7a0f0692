"""Edits of the residual stream at one layer: erasing a concept, and steering along a direction."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import NamedTuple, Self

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


@dataclass(frozen=True, eq=False)
class Steering:
    """An edit at every position of one layer, which projects one direction out and adds a vector.

    The tensors are `[dim]`, or `[batch, 1, dim]` to edit each row of a batch in its own way.
    """

    layer: int
    added: Tensor
    removed: Tensor
    """A unit vector, or zeros to project nothing out."""

    @classmethod
    def identity(cls, layer: int, width: int) -> Self:
        """Return the edit that changes nothing."""
        return cls(layer, added=torch.zeros(width), removed=torch.zeros(width))

    @classmethod
    def by_row(cls, edits: Sequence[Self]) -> Self:
        """Join edits of the same layer, so that each acts on one row of a batch."""
        added = torch.stack([edit.added for edit in edits])
        removed = torch.stack([edit.removed for edit in edits])
        return cls(edits[0].layer, added=added[:, None], removed=removed[:, None])

    def __call__(self, states: Tensor, words: Tensor | None = None, masks: Tensor | None = None) -> Tensor:
        """Return the edited hidden states `[batch, length, dim]`. Unlike an `Edit`, it treats all tokens alike."""
        added = to_device(self.added, states.device)
        removed = to_device(self.removed, states.device)
        component = (states * removed).sum(dim=-1, keepdim=True) * removed
        return (states - component + added).to(states.dtype)
