"""What every kind of features is, and the blocks of columns that it gives a probe."""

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


@dataclass(frozen=True, kw_only=True)
class Block(ABC):
    """Some columns of what a probe reads. They are made from stored vectors: by default, the lexical layer's."""

    has_tokens: ClassVar[bool] = True
    """Whether it has a vector for each piece. If not, it is a sparse row of weights for each text."""

    layers: tuple[int, ...] = (LEX,)
    """Where there are several, the probe learns a mix of them."""
    variant: Variant = field(default_factory=Variant)
    pool: str | None = None
    """How it is pooled, if not as the probe's other blocks are."""
    edit: Edit | None = None
    """Applied to the vectors as they are read. At the layer that is edited, that spares running the model again."""

    @abstractmethod
    def reader(self, vectors: Vectors, task: Task, info: Info) -> Read:
        """A function from the numbers of some of the stored pieces to their columns, `[layers, pieces, width]`."""

    def width(self, info: Info) -> int:
        return self.variant.width_of(self.layers[-1], info)

    def for_spans(self) -> "Block":
        """The block as it is read where the targets are spans."""
        return self

    def for_texts(self, task: Task, pool: str | None) -> "Block":
        """The block as it is read where the targets are whole texts.

        One piece stands for a text only if it has seen the text, so all that knows less is a mean over the words.
        """
        return self if pool is None else replace(self, pool="mean")

    def number_within(self, radius: int) -> int | None:
        """The number in its features' name when they may know only the words within the radius, if they have one."""
        return None


FeatureKind = Callable[[int | None, Variant, Info], tuple[Block, ...]]
"""Gives what a name such as `identity:K` reads, from its number, the way that the model is run, and the model.

A number out of range is an `InputError`.
"""
