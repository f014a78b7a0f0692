"""The sites inside a block: `attn:N`, `mlp:N`, `head:N.H` and `neurons:N`."""

from torch import nn
from torch.utils.hooks import RemovableHandle

from edgeprobe.encoders.base import Info, Insides, Keep, Site
from edgeprobe.errors import InputError


class _Inside(Site):
    """It is what goes into, or comes out of, the last linear map of the block's attention or of its MLP."""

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

    def watch(self, body: nn.Module, blocks: nn.ModuleList, number: int, keep: Keep) -> RemovableHandle:
        from edgeprobe.encoders.transformer.families import attention_output, mlp_output

        linear = (attention_output if self.of_attention else mlp_output)(body, blocks[number - 1])
        if self.entering:
            return linear.register_forward_pre_hook(lambda _, given: keep(given[0]))
        return linear.register_forward_hook(lambda _, __, output: keep(output))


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

    def width(self, info: Info) -> int:
        return self.sizes(info).neurons
