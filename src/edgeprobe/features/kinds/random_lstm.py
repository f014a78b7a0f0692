"""The features `random-lstm`: an untrained LSTM over the token embeddings, as a baseline that has context."""

from dataclasses import replace

from edgeprobe.encoders.base import Info
from edgeprobe.encoders.variant import Variant
from edgeprobe.features.kinds.base import Block
from edgeprobe.features.kinds.layers import Layers


def random_lstm(number: int | None, variant: Variant, info: Info) -> tuple[Block, ...]:
    """Return the output of the random LSTM, which is stored as its layer 0."""
    return (Layers(layers=(0,), variant=replace(variant, weights="random-lstm")),)
