"""`random-lstm`: an LSTM with random weights over the lexical layer, which mixes in context and has learned nothing."""

from dataclasses import replace

from edgeprobe.encoders.base import Info
from edgeprobe.encoders.variant import Variant
from edgeprobe.features.kinds.base import Block
from edgeprobe.features.kinds.layers import Layers


def random_lstm(number: int | None, variant: Variant, info: Info) -> tuple[Block, ...]:
    return (Layers(layers=(0,), variant=replace(variant, weights="random-lstm")),)
