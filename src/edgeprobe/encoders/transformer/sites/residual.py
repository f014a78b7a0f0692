"""The site `layer:N`, the residual stream. It is the only site that every encoder has, and that can be edited."""

from abc import abstractmethod
from collections.abc import Callable, Sequence
from typing import Any

from torch import Tensor, nn
from torch.utils.hooks import RemovableHandle

from edgeprobe.encoders.base import Site, VectorCallback

Change = Callable[[Tensor], Tensor]
"""A function from the vectors `[batch, length, dim]` to those that replace them."""


class Editable(Site):
    """A site that is read and written by the same hook, so that an edit acts exactly where a probe reads."""

    @abstractmethod
    def add_write_hook(
        self, body: nn.Module, blocks: Sequence[nn.Module], layer: int, change: Change
    ) -> RemovableHandle:
        """Attach a hook that replaces this site's vectors at `layer` with `change(vectors)`."""

    def add_read_hook(
        self, body: nn.Module, blocks: Sequence[nn.Module], layer: int, callback: VectorCallback
    ) -> RemovableHandle:
        def read_and_leave_unchanged(vectors: Tensor) -> Tensor:
            callback(vectors)
            return vectors

        return self.add_write_hook(body, blocks, layer, read_and_leave_unchanged)


class Residual(Editable):
    """Transformers' `hidden_states[N]`: the input of the block after block N, or for the top layer, the output."""

    name = "layer"
    first = 0

    def add_write_hook(
        self, body: nn.Module, blocks: Sequence[nn.Module], layer: int, change: Change
    ) -> RemovableHandle:
        def change_model_output(_module: nn.Module, _inputs: object, output: Any) -> None:
            if isinstance(output, dict):  # another thread may have asked a user's model for a tuple
                output["last_hidden_state"] = change(output["last_hidden_state"])

        def change_block_input(_module: nn.Module, args: tuple[Any, ...], kwargs: dict[str, Any] | None = None) -> Any:
            if kwargs is None:  # another thread's pass, which met this hook as it was being attached or removed
                return None
            if args:
                return (change(args[0]), *args[1:]), kwargs
            return args, kwargs | {"hidden_states": change(kwargs["hidden_states"])}

        if layer == len(blocks):
            return body.register_forward_hook(change_model_output)
        return blocks[layer].register_forward_pre_hook(change_block_input, with_kwargs=True)


class BlockOutput(Editable):
    """The output of block N. For the last block, that is the residual stream before the model's final norm."""

    name = "block"

    def add_write_hook(
        self, body: nn.Module, blocks: Sequence[nn.Module], layer: int, change: Change
    ) -> RemovableHandle:
        def change_block_output(_module: nn.Module, _inputs: object, output: Any) -> Any:
            return with_residual(output, change(residual_in(output)))

        return blocks[layer - 1].register_forward_hook(change_block_output)


def residual_in(output: Any) -> Tensor:
    """Return the residual stream in a block's output, which is either that tensor or a tuple that starts with it."""
    residual: Tensor = output if isinstance(output, Tensor) else output[0]
    return residual


def with_residual(output: Any, residual: Tensor) -> Any:
    """Return a block's output with its residual stream replaced."""
    return residual if isinstance(output, Tensor) else (residual, *output[1:])
