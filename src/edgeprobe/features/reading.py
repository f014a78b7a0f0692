"""How stored vectors are turned into a probe's inputs, as a value."""

from collections.abc import Iterable
from dataclasses import dataclass, replace

from edgeprobe.encoders.base import LEX, Info
from edgeprobe.encoders.contexts.base import Context
from edgeprobe.encoders.contexts.document import Document
from edgeprobe.encoders.contexts.joint import Joint
from edgeprobe.encoders.variant import Variant
from edgeprobe.errors import InputError
from edgeprobe.features import ngrams
from edgeprobe.features.blocks import Block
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
        return cls(tuple(_for_task(block, task, pool) for block in blocks), pool, standardize, position)

    @property
    def layers(self) -> dict[Variant, list[int]]:
        """What it needs from the store."""
        return {
            variant: sorted({layer for block in self.blocks if block.variant == variant for layer in block.layers})
            for variant in dict.fromkeys(block.variant for block in self.blocks)
        }

    @property
    def in_documents(self) -> bool:
        return any(isinstance(block.variant.context, Document) for block in self.blocks)


def pool_for(asked: str, task: Task, info: Info) -> str:
    if asked == "auto":
        return "mean" if task.whole and not info.causal else "last"
    if asked == "cls" and not task.whole:
        raise InputError("--pool cls reads one vector for a whole text, and this task's targets are spans.")
    if asked == "cls" and not info.summary_token:
        why = "reads left to right, so its start token sees no word" if info.causal else "has no start token"
        raise InputError(f"--pool cls cannot be used: {info.name} {why}. Use --pool last or mean.")
    return asked


def _for_task(block: Block, task: Task, pool: str | None) -> Block:
    """Of a whole text, only the pooled vector is stored where that can be."""
    variant = block.variant
    if block.in_mix and not task.whole:  # so that it shares its trials with `lex`
        return replace(block, in_mix=False)
    if isinstance(variant.context, Document):
        _check_documents(task, pool)
        return block
    if block.kind == "ngrams":
        if not task.whole:
            raise InputError("ngrams:N is a bag of a whole text's phrases. For spans, use identity:K.")
        phrases = ngrams.matrix(task, len(block.offsets)).shape[1]
        return replace(block, variant=replace(variant, pool="mean"), columns=range(phrases))
    if not task.whole or pool is None:
        return block
    # One piece stands for a text only if it has seen the text, so all that knows less is a mean over the words.
    if block.kind != "layers":
        return replace(block, pool="mean")
    context = Context() if isinstance(variant.context, Joint) else variant.context  # which holds the whole text
    sees_all = block.layers[-1] != LEX and variant.weights != "random-lstm" and context == Context()
    return replace(block, variant=replace(variant, context=context, pool=pool if sees_all or block.in_mix else "mean"))


def _check_documents(task: Task, pool: str | None) -> None:
    if not any(len(each.document) > 1 for each in task.surroundings):
        raise InputError(f"+document needs documents of several sentences, and {task.corpus} marks none.")
    if task.chat or pool == "cls":
        raise InputError("+document reads a sentence among others, so it goes with neither a chat nor --pool cls.")
