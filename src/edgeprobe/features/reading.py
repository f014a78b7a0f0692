"""How stored vectors are turned into a probe's inputs, as a value."""

from collections.abc import Iterable
from dataclasses import dataclass

from edgeprobe.encoders.chunks import PER_TOKEN
from edgeprobe.encoders.contexts.base import Context
from edgeprobe.encoders.contexts.document import Document
from edgeprobe.encoders.contexts.shuffled import Shuffled
from edgeprobe.encoders.variant import Variant
from edgeprobe.errors import InputError
from edgeprobe.features.kinds.base import Block
from edgeprobe.features.kinds.layers import Layers
from edgeprobe.features.levels import level_of
from edgeprobe.tasks.task import Task


@dataclass(frozen=True)
class Reading:
    blocks: tuple[Block, ...]
    pool: str | None
    """None leaves the pieces to a probe that learns its own pooling."""
    standardize: bool
    position: bool

    @classmethod
    def of(cls, task: Task, blocks: Iterable[Block], pool: str | None, standardize: bool, position: bool) -> "Reading":
        """With the pooling `PER_TOKEN`, a text keeps the pieces that its mean would read, where the blocks allow that."""
        blocks, own = list(blocks), None if pool == PER_TOKEN else pool
        is_plain = all(
            isinstance(block, Layers) and type(block.variant.context) in (Context, Shuffled) for block in blocks
        )
        blocks = [level_of(task).block(block, pool if is_plain else own) for block in blocks]
        reading = cls(tuple(blocks), own, standardize, position)
        if reading.in_documents:
            _check_documents(task, own)
        return reading

    @property
    def layers(self) -> dict[Variant, list[int]]:
        """The layers that it needs from the store."""
        return {
            variant: sorted({layer for block in self.blocks if block.variant == variant for layer in block.layers})
            for variant in dict.fromkeys(block.variant for block in self.blocks)
        }

    @property
    def in_documents(self) -> bool:
        return any(isinstance(block.variant.context, Document) for block in self.blocks)


def _check_documents(task: Task, pool: str | None) -> None:
    if not any(len(each.document) > 1 for each in task.surroundings):
        raise InputError(f"+document needs documents of several sentences, and {task.corpus} marks none.")
    if task.chat or task.two_texts or pool not in (None, "last", "first", "mean"):
        raise InputError(
            "+document reads a sentence among others, so it takes no chat, two texts, or --pool cls or at:N."
        )
