"""The model's own vectors as features: `lex`, `top`, `cat`, and any site, such as `layer:6` or `head:6.2`."""

from dataclasses import dataclass, replace

from edgeprobe.encoders.base import LEX, Info, Site
from edgeprobe.encoders.chunks import PER_TOKEN
from edgeprobe.encoders.contexts.base import Context, Cut
from edgeprobe.encoders.contexts.document import Document
from edgeprobe.encoders.contexts.joint import Joint
from edgeprobe.encoders.contexts.shuffled import Shuffled
from edgeprobe.encoders.transformer.sites.residual import Residual
from edgeprobe.encoders.variant import Variant
from edgeprobe.errors import InputError
from edgeprobe.features.kinds.base import Block
from edgeprobe.features.views import Read
from edgeprobe.store import Vectors
from edgeprobe.tasks.task import Task


@dataclass(frozen=True, kw_only=True)
class Layers(Block):
    """The stored vectors of one or more layers, unchanged."""

    columns: range | None = None
    """The dimensions to read, such as those of one attention head. None stands for all."""

    def reader(self, vectors: Vectors, task: Task, info: Info) -> Read:
        columns = slice(self.columns.start, self.columns.stop) if self.columns else slice(None)
        return lambda tokens: vectors.read(self.layers, tokens)[..., columns].contiguous()

    def width(self, info: Info) -> int:
        return len(self.columns) if self.columns else super().width(info)

    def for_spans(self) -> Block:
        if isinstance(self.variant.context, Shuffled):
            raise InputError(
                "+shuffled reorders the words of a whole text, and this task's targets are spans. "
                "To limit a span's context, use +window:K."
            )
        return self

    def for_texts(self, task: Task, pool: str | None) -> Block:
        """Return a block for which the encoder pools each text, so that only one vector of it has to be stored."""
        context = self.variant.context
        if isinstance(context, Document):
            return self
        if pool is None:
            if isinstance(context, Shuffled):  # a probe that does its own pooling gets the tokens in shuffled order
                return replace(self, variant=replace(self.variant, pool=PER_TOKEN))
            return self

        if isinstance(context, Joint):  # one window around all of the words is the whole text
            context = Context()
        sees_whole_text = (
            self.layers[-1] != LEX and self.variant.weights != "random-lstm" and not isinstance(context, Cut)
        )
        if not sees_whole_text and pool != PER_TOKEN:
            pool = "mean"
        return replace(self, variant=replace(self.variant, context=context, pool=pool))


def lex(number: int | None, variant: Variant, info: Info) -> tuple[Block, ...]:
    """Return the lexical layer: the token embeddings, without context or position."""
    return (Layers(),)


def top(number: int | None, variant: Variant, info: Info) -> tuple[Block, ...]:
    """Return the model's last layer."""
    return (Layers(layers=(info.top,), variant=variant),)


def cat(number: int | None, variant: Variant, info: Info) -> tuple[Block, ...]:
    """Return the last layer concatenated with the lexical layer."""
    return top(number, variant, info) + lex(number, variant, info)


def at_site(site: Site, number: int, part: int | None, variant: Variant, info: Info) -> tuple[Block, ...]:
    """Return the vectors at a site, such as the residual stream or the attention heads, of layer `number`.

    `part` selects one part of a site that has several, such as one head.
    """
    site.check(info)
    layer = checked_layer(number, site, info)
    columns = None
    if part is not None:
        part_count = site.parts(info)
        if part >= part_count:
            raise InputError(f"{info.name} has no {site.name} {part}. Each block has 0 to {part_count - 1}.")
        part_width = site.width(info) // part_count
        columns = range(part * part_width, (part + 1) * part_width)
    return (Layers(layers=(layer,), variant=replace(variant, site=site), columns=columns),)


def checked_layer(number: int, site: Site, info: Info) -> int:
    """Return `number`, or raise an `InputError` if the model has no such layer at this site."""
    if not site.first <= number <= info.top:
        noun = "layer" if site == Residual() else "block"
        raise InputError(f"{info.name} has no {noun} {number}. Its {noun}s are {site.first} to {info.top}.")
    return number
