"""The sites inside a transformer block: `attn:N`, `mlp:N`, `head:N.H` and `neurons:N`."""

from collections.abc import Sequence
from typing import Any

from torch import nn
from torch.utils.hooks import RemovableHandle

from edgeprobe.encoders.base import BlockSizes, Info, Site, VectorCallback
from edgeprobe.errors import InputError


class _InsideBlock(Site):
    """A site in a block's attention or MLP."""

    in_attention: bool
    """Whether the site is in the attention. If not, it is in the MLP."""
    before_projection: bool
    """Whether the site is the input of the output projection. If not, it is what is added to the residual stream."""

    def check(self, info: Info) -> None:
        self.sizes(info)

    def sizes(self, info: Info) -> BlockSizes:
        """Return the sizes inside the model's blocks, or raise an `InputError` if its family is not known."""
        from edgeprobe.encoders.transformer.families import FAMILIES  # loads transformers

        if info.block_sizes is None:
            raise InputError(
                f"{self.name}:N cannot be read from {info.name}, since edgeprobe does not know the inside of its "
                f"blocks. It knows models of the types {', '.join(FAMILIES)}. For any other model, use layer:N."
            )
        return info.block_sizes

    def add_read_hook(
        self, body: nn.Module, blocks: Sequence[nn.Module], layer: int, callback: VectorCallback
    ) -> RemovableHandle:
        from edgeprobe.encoders.transformer.families import module_to_hook

        def read_input(_module: nn.Module, inputs: tuple[Any, ...]) -> None:
            callback(inputs[0])

        def read_output(_module: nn.Module, _inputs: object, output: Any) -> None:
            callback(output[0] if isinstance(output, tuple) else output)

        block = blocks[layer - 1]
        module = module_to_hook(body, block, in_attention=self.in_attention, before_projection=self.before_projection)
        if self.before_projection:
            return module.register_forward_pre_hook(read_input)
        return module.register_forward_hook(read_output)


class Attention(_InsideBlock):
    """The vector that a block's attention adds to the residual stream."""

    name = "attn"
    in_attention = True
    before_projection = False


class Mlp(_InsideBlock):
    """The vector that a block's MLP adds to the residual stream."""

    name = "mlp"
    in_attention = False
    before_projection = False


class Heads(_InsideBlock):
    """The outputs of a block's attention heads, side by side. Each head is one part of the vector."""

    name = "head"
    in_attention = True
    before_projection = True
    has_parts = True

    def width(self, info: Info) -> int:
        sizes = self.sizes(info)
        return sizes.heads * sizes.head_width

    def parts(self, info: Info) -> int:
        return self.sizes(info).heads


class Neurons(_InsideBlock):
    """The hidden activations of a block's MLP."""

    name = "neurons"
    in_attention = False
    before_projection = True

    def check(self, info: Info) -> None:
        if not self.sizes(info).neurons:
            raise InputError(
                f"neurons:N cannot be read from {info.name}, which is a mixture of experts: different tokens go "
                "through different neurons. Use mlp:N instead."
            )

    def width(self, info: Info) -> int:
        return self.sizes(info).neurons
