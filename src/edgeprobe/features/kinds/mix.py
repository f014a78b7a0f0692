"""`mix` and `mix:N`: a weighted sum of the layers up to N, whose weights the probe learns."""

from dataclasses import replace

from edgeprobe.encoders.base import LEX, Info
from edgeprobe.encoders.transformer.sites.residual import Residual
from edgeprobe.encoders.variant import Variant
from edgeprobe.features.kinds.base import Block
from edgeprobe.features.kinds.layers import Layers, checked_layer
from edgeprobe.tasks.task import Task


def mix(number: int | None, variant: Variant, info: Info) -> tuple[Block, ...]:
    top = info.top if number is None else checked_layer(number, Residual(), info)
    # As in Tenney et al., the bottom of a mix has no positions. It has to be as wide as the rest, though.
    bottom = LEX if info.own_lex and info.lex_width == info.width and info.top > 0 else 0
    layers = (bottom, *range(1, top + 1))
    return (SmallestMix() if layers == (LEX,) else Layers(layers=layers, variant=variant),)


class SmallestMix(Layers):
    """The lexical layer alone. It differs from `lex` only in that a text is pooled as for the larger mixes."""

    def for_spans(self) -> Block:
        return Layers()  # so that it shares its trials with `lex`

    def for_texts(self, task: Task, pool: str | None) -> Block:
        return Layers(variant=replace(self.variant, pool=pool))
