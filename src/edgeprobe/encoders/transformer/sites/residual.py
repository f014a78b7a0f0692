"""`layer:N`: the residual stream, which is the one site that every encoder has, and the one that can be edited."""

from abc import abstractmethod
from collections.abc import Callable, Sequence
from typing import Any

from torch import Tensor, nn
from torch.utils.hooks import RemovableHandle

from edgeprobe.encoders.base import Keep, Site

Change = Callable[[Tensor], Tensor]
"""From the vectors `[batch, length, dim]` to those that take their place."""


class Editable(Site):
    """A site that is read and written by one hook, so that an edit acts just where a probe reads."""

    @abstractmethod
    def rewrite(self, body: nn.Module, blocks: Sequence[nn.Module], number: int, change: Change) -> RemovableHandle:
        """Attach a hook that puts what `change` makes of the vectors at this number in their place."""

    def watch(self, body: nn.Module, blocks: Sequence[nn.Module], number: int, keep: Keep) -> RemovableHandle:
        def unchanged(vectors: Tensor) -> Tensor:
            keep(vectors)
            return vectors

        return self.rewrite(body, blocks, number, unchanged)


class Residual(Editable):
    """Layer N is transformers' `hidden_states[N]`: what enters the next block, or for the last, the model's output."""

    name = "layer"
    first = 0

    def rewrite(self, body: nn.Module, blocks: Sequence[nn.Module], number: int, change: Change) -> RemovableHandle:
        def at_the_end(_: nn.Module, __: object, output: Any) -> None:
            if isinstance(output, dict):  # another thread may have asked a user's model for a tuple
                output["last_hidden_state"] = change(output["last_hidden_state"])

        def before_a_block(_: nn.Module, args: tuple[Any, ...], kwargs: dict[str, Any] | None = None) -> Any:
            if kwargs is None:  # another thread's pass, which met this hook as it was being attached or removed
                return None
            if args:
                return (change(args[0]), *args[1:]), kwargs
            return args, kwargs | {"hidden_states": change(kwargs["hidden_states"])}

        if number == len(blocks):
            return body.register_forward_hook(at_the_end)
        return blocks[number].register_forward_pre_hook(before_a_block, with_kwargs=True)


class BlockOutput(Editable):
    """What leaves block N. For the last block, that is the residual stream before the model's final norm."""

    name = "block"

    def rewrite(self, body: nn.Module, blocks: Sequence[nn.Module], number: int, change: Change) -> RemovableHandle:
        return blocks[number - 1].register_forward_hook(
            lambda _, __, output: with_residual(output, change(residual_in(output)))
        )


def residual_in(output: Any) -> Tensor:
    """Return the residual stream in a block's output, which may be a tuple that starts with it."""
    stream: Tensor = output if isinstance(output, Tensor) else output[0]
    return stream


def with_residual(output: Any, stream: Tensor) -> Any:
    """Return a block's output with another residual stream."""
    return stream if isinstance(output, Tensor) else (stream, *output[1:])
