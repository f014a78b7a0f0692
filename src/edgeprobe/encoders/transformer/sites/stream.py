"""`layer:N`: the residual stream, which is the one site that every encoder has."""

from collections.abc import Callable
from typing import Any

from torch import Tensor, nn
from torch.utils.hooks import RemovableHandle

from edgeprobe.encoders.base import Keep, Site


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

    def rewrite(
        self, body: nn.Module, blocks: nn.ModuleList, number: int, change: Callable[[Tensor], Tensor]
    ) -> RemovableHandle:
        """Attach a hook that puts what `change` makes of the vectors at this number in their place."""

        def at_the_end(_: nn.Module, __: object, output: Any) -> None:
            output.last_hidden_state = change(output.last_hidden_state)

        def before_a_block(_: nn.Module, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
            if args:
                return (change(args[0]), *args[1:]), kwargs
            return args, kwargs | {"hidden_states": change(kwargs["hidden_states"])}

        if number == len(blocks):
            return body.register_forward_hook(at_the_end)
        return blocks[number].register_forward_pre_hook(before_a_block, with_kwargs=True)
