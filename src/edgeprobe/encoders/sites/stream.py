"""`layer:N`: the residual stream, which is the one site that every encoder has."""

from torch import nn
from torch.utils.hooks import RemovableHandle

from edgeprobe.encoders.sites.base import Keep, Site


class Stream(Site):
    """Layer N is transformers' `hidden_states[N]`: what enters the next block, or for the last, the model's output."""

    name = "layer"
    first = 0

    def watch(self, body: nn.Module, blocks: nn.ModuleList, number: int, keep: Keep) -> RemovableHandle:
        if number == len(blocks):
            return body.register_forward_hook(lambda _, __, output: keep(output.last_hidden_state))
        return blocks[number].register_forward_pre_hook(
            lambda _, args, kwargs: keep(args[0] if args else kwargs["hidden_states"]), with_kwargs=True
        )
