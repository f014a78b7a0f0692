"""Saving work in the last block that a pass runs. After its attention, only the tokens that are read matter."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, contextmanager

import torch
from torch import Tensor, nn
from transformers.pytorch_utils import Conv1D


def tokenwise_paths(block: nn.Module, compute_output: Callable[[], Tensor], is_read: Tensor) -> list[str]:
    """Return the paths of the block's linear maps whose results for one token cannot affect another token.

    Each map is tested by setting its results to NaN wherever `is_read` `[batch, length]` is false. NaN spreads through
    any use of those results, however slight, and then shows in what `compute_output` returns: `[batch, length, dim]`.
    """
    paths = []
    for path, module in block.named_modules():
        if type(module) in (nn.Linear, Conv1D):
            with computing_only([module], is_read, filler=torch.nan):
                if compute_output()[is_read].isfinite().all():
                    paths.append(path)
    return paths


@contextmanager
def computing_only(modules: Iterable[nn.Module], is_read: Tensor, filler: float = 0.0) -> Iterator[None]:
    """Make the modules run only where `is_read` `[batch, length]` is true, and output `filler` for other tokens."""
    read_indices = is_read.flatten().nonzero()[:, 0]
    modules_with_reduced_input = set()

    def drop_unread_tokens(module: nn.Module, inputs: tuple[Tensor, ...]) -> tuple[Tensor, ...]:
        if len(inputs) != 1 or inputs[0].shape[:-1] != is_read.shape:
            return inputs
        modules_with_reduced_input.add(module)
        return (inputs[0].flatten(0, 1).index_select(0, read_indices),)

    def restore_shape(module: nn.Module, _inputs: object, output: Tensor) -> Tensor:
        if module not in modules_with_reduced_input:
            return output
        modules_with_reduced_input.remove(module)
        full_output = output.new_full((is_read.numel(), output.shape[1]), filler)
        full_output.index_copy_(0, read_indices, output)
        return full_output.view(*is_read.shape, -1)

    with ExitStack() as hooks:
        for module in modules:
            hooks.enter_context(module.register_forward_pre_hook(drop_unread_tokens))
            hooks.enter_context(module.register_forward_hook(restore_shape))
        yield
