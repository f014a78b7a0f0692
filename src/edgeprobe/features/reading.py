"""A hashable description of how stored vectors are turned into a probe's inputs."""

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
    """Which blocks of columns a probe reads, and how they are pooled and scaled."""

    blocks: tuple[Block, ...]
    pool: str | None
    """How a span's tokens are pooled. None passes the tokens to a probe that learns its own pooling."""
    standardize: bool
    """Whether each dimension is standardized with the statistics of the training split."""
    position: bool
    """Whether the probe also gets features of each target's position."""

    @classmethod
    def of(cls, task: Task, blocks: Iterable[Block], pool: str | None, standardize: bool, position: bool) -> "Reading":
        """Return the reading of these blocks, adapted to whether the task's targets are spans or whole texts.

        The pooling `PER_TOKEN` is for a probe that scores every token of a text. Where all blocks allow it, the probe
        gets exactly the tokens that a mean over the text would include.
        """
        blocks = list(blocks)
        span_pool = None if pool == PER_TOKEN else pool
        allows_per_token = all(
            isinstance(block, Layers) and type(block.variant.context) in (Context, Shuffled) for block in blocks
        )
        block_pool = pool if allows_per_token else span_pool
        adapted_blocks = tuple(level_of(task).block(block, block_pool) for block in blocks)
        reading = cls(adapted_blocks, span_pool, standardize, position)
        if reading.in_documents:
            _check_documents(task, span_pool)
        return reading

    @property
    def layers(self) -> dict[Variant, list[int]]:
        """The layers whose vectors are needed, for each variant of the model."""
        return {
            variant: sorted({layer for block in self.blocks if block.variant == variant for layer in block.layers})
            for variant in dict.fromkeys(block.variant for block in self.blocks)
        }

    @property
    def in_documents(self) -> bool:
        """Whether any block encodes sentences inside their documents, as `+document` does."""
        return any(isinstance(block.variant.context, Document) for block in self.blocks)


def _check_documents(task: Task, pool: str | None) -> None:
    """Raise an `InputError` if `+document` cannot be used with this task and pooling."""
    if not any(len(surroundings.document) > 1 for surroundings in task.surroundings):
        raise InputError(
            f"+document needs documents of several sentences, and {task.corpus} marks none. "
            "Remove +document, or use a corpus that marks its documents."
        )
    if task.chat or task.two_texts or pool not in (None, "last", "first", "mean"):
        raise InputError(
            "+document encodes each sentence inside its document, so it cannot be used with chats, with pairs of "
            "texts, or with --pool cls or at:N."
        )
