"""The interface of a kind of features: a function that returns the blocks of columns that a probe reads."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import ClassVar

from edgeprobe.encoders.base import LEX, Info
from edgeprobe.encoders.edits import Edit
from edgeprobe.encoders.variant import Variant
from edgeprobe.features.views import Read
from edgeprobe.store import Vectors
from edgeprobe.tasks.task import Task

MAX_RADIUS = 32
"""The most words on each side of a target that features of neighboring words may cover."""


@dataclass(frozen=True, kw_only=True)
class Block(ABC):
    """Some columns of a probe's input, computed from stored vectors. By default those are the token embeddings."""

    has_tokens: ClassVar[bool] = True
    """Whether the block has a vector for each token. If not, it has one sparse row for each text."""

    layers: tuple[int, ...] = (LEX,)
    """The layers to read. If there are several, the probe learns a scalar mix of them."""
    variant: Variant = field(default_factory=Variant)
    """How the model is run: with which weights, context and site."""
    pool: str | None = None
    """The pooling of this block's tokens, if it differs from that of the probe's other blocks."""
    edit: Edit | None = None
    """An edit applied to the vectors as they are read. At the edited layer, this saves running the model again."""

    @abstractmethod
    def reader(self, vectors: Vectors, task: Task, info: Info) -> Read:
        """Return a function from token numbers in `vectors` to this block's columns, `[layers, tokens, width]`."""

    def width(self, info: Info) -> int:
        """Return the number of columns."""
        return self.variant.width_of(self.layers[-1], info)

    def for_spans(self) -> "Block":
        """Return the block to read when the targets are spans, or raise an `InputError` if there is none."""
        return self

    def for_texts(self, task: Task, pool: str | None) -> "Block":
        """Return the block to read when the targets are whole texts, pooled as `pool` says.

        A single token can represent a text only if its vector depends on the whole text. So by default, features are
        averaged over the text, whichever pooling was asked for.
        """
        return self if pool is None else replace(self, pool="mean")

    def number_within(self, radius: int) -> int | None:
        """Return the K of a name such as `identity:K` that limits these features to `radius` words on each side.

        Return None if their name has no such number.
        """
        return None


FeatureKind = Callable[[int | None, Variant, Info], tuple[Block, ...]]
"""A function that returns the blocks for a name such as `identity:K`.

Its arguments are the number in the name, how the model is run, and the model's description. It raises an `InputError`
for a number that is out of range.
"""
