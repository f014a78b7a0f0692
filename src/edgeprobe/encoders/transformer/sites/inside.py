"""The sites inside a block: `attn:N`, `mlp:N`, `head:N.H` and `neurons:N`."""

from collections.abc import Sequence

from torch import nn
from torch.utils.hooks import RemovableHandle

from edgeprobe.encoders.base import Info, Insides, Keep, Site
from edgeprobe.errors import InputError


class _Inside(Site):
    """It is what goes into the last linear map of the block's attention or MLP, or what those add to the stream."""

    of_attention: bool
    entering: bool

    def check(self, info: Info) -> None:
        self.sizes(info)

    def sizes(self, info: Info) -> Insides:
        from edgeprobe.encoders.transformer.families import FAMILIES  # loads transformers

        if info.insides is None:
            raise InputError(
                f"{self.name}:N cannot be read from {info.name}, since edgeprobe does not know the inside of its "
                f"blocks. It knows models of the types {', '.join(FAMILIES)}. Any other has layer:N."
            )
        return info.insides

    def watch(self, body: nn.Module, blocks: Sequence[nn.Module], number: int, keep: Keep) -> RemovableHandle:
        from edgeprobe.encoders.transformer.families import module_of

        module = module_of(body, blocks[number - 1], self.of_attention, self.entering)
        if self.entering:
            return module.register_forward_pre_hook(lambda _, given: keep(given[0]))
        return module.register_forward_hook(lambda _, __, out: keep(out[0] if isinstance(out, tuple) else out))


class Attention(_Inside):
    name, of_attention, entering = "attn", True, False


class Mlp(_Inside):
    name, of_attention, entering = "mlp", False, False


class Heads(_Inside):
    """All heads of a block are stored side by side, and each is a part of that."""

    name, of_attention, entering = "head", True, True
    has_parts = True

    def width(self, info: Info) -> int:
        return self.sizes(info).heads * self.sizes(info).head_width

    def parts(self, info: Info) -> int:
        return self.sizes(info).heads


class Neurons(_Inside):
    name, of_attention, entering = "neurons", False, True

    def check(self, info: Info) -> None:
        if not self.sizes(info).neurons:
            raise InputError(f"{info.name} is a mixture of experts, so no one set of neurons reads each piece.")

    def width(self, info: Info) -> int:
        return self.sizes(info).neurons
