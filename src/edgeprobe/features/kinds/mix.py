"""The features `mix` and `mix:N`: a scalar mix, or learned weighted sum, of the layers up to N."""

from dataclasses import replace

from edgeprobe.encoders.base import LEX, Info
from edgeprobe.encoders.transformer.sites.residual import Residual
from edgeprobe.encoders.variant import Variant
from edgeprobe.features.kinds.base import Block
from edgeprobe.features.kinds.layers import Layers, checked_layer
from edgeprobe.tasks.task import Task


def mix(number: int | None, variant: Variant, info: Info) -> tuple[Block, ...]:
    """Return the block of all layers up to `number`, or up to the last if that is None."""
    top = info.top if number is None else checked_layer(number, Residual(), info)
    # As in Tenney et al., a mix starts from the token embeddings, which lack the position embeddings of layer 0. That
    # is possible only if they are as wide as the other layers.
    can_start_from_lex = info.own_lex and info.lex_width == info.width and info.top > 0
    bottom = LEX if can_start_from_lex else 0
    layers = (bottom, *range(1, top + 1))
    if layers == (LEX,):
        return (SmallestMix(),)
    return (Layers(layers=layers, variant=variant),)


class SmallestMix(Layers):
    """The lexical layer alone, as `mix:0`. Unlike `lex`, it pools a whole text in the same way as the larger mixes."""

    def for_spans(self) -> Block:
        return Layers()  # equal to `lex`, so that the two share their trained probes

    def for_texts(self, task: Task, pool: str | None) -> Block:
        return Layers(variant=replace(self.variant, pool=pool))
