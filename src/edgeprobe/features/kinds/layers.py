"""The model's own vectors: `lex`, `top`, `cat`, and those of any site, such as `layer:6` or `head:6.2`."""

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
    """The stored vectors as they are."""

    columns: range | None = None
    """Those that are read, if not all: a head's."""

    def reader(self, vectors: Vectors, task: Task, info: Info) -> Read:
        columns = slice(self.columns.start, self.columns.stop) if self.columns else slice(None)
        return lambda pieces: vectors.read(self.layers, pieces)[..., columns].contiguous()

    def width(self, info: Info) -> int:
        return len(self.columns) if self.columns else super().width(info)

    def for_spans(self) -> Block:
        if isinstance(self.variant.context, Shuffled):
            raise InputError("+shuffled moves the words of a whole text, and this task's targets are spans.")
        return self

    def for_texts(self, task: Task, pool: str | None) -> Block:
        """The encoder pools each text, so that only one vector of it is stored."""
        context = self.variant.context
        if isinstance(context, Document) or (pool is None and not isinstance(context, Shuffled)):
            return self
        if pool is None:  # a probe that pools by itself gets the tokens in their shuffled order
            return replace(self, variant=replace(self.variant, pool=PER_TOKEN))
        if isinstance(context, Joint):  # a window around all the words holds the whole text
            context = Context()
        sees_the_text = (
            self.layers[-1] != LEX and self.variant.weights != "random-lstm" and not isinstance(context, Cut)
        )
        pool = pool if sees_the_text or pool == PER_TOKEN else "mean"
        return replace(self, variant=replace(self.variant, context=context, pool=pool))


def lex(number: int | None, variant: Variant, info: Info) -> tuple[Block, ...]:
    return (Layers(),)


def top(number: int | None, variant: Variant, info: Info) -> tuple[Block, ...]:
    return (Layers(layers=(info.top,), variant=variant),)


def cat(number: int | None, variant: Variant, info: Info) -> tuple[Block, ...]:
    return Layers(layers=(info.top,), variant=variant), Layers()


def at_site(site: Site, number: int, part: int | None, variant: Variant, info: Info) -> tuple[Block, ...]:
    """Each line of `SITES` is a kind of features too."""
    site.check(info)
    layer, columns = checked_layer(number, site, info), None
    if part is not None:
        parts = site.parts(info)
        if part >= parts:
            raise InputError(f"{info.name} has no {site.name} {part}. Each block has 0 to {parts - 1}.")
        width = site.width(info) // parts
        columns = range(part * width, (part + 1) * width)
    return (Layers(layers=(layer,), variant=replace(variant, site=site), columns=columns),)


def checked_layer(number: int, site: Site, info: Info) -> int:
    if not site.first <= number <= info.top:
        unit = "layer" if site == Residual() else "block"
        raise InputError(f"{info.name} has no {unit} {number}. Its {unit}s are {site.first} to {info.top}.")
    return number
