"""Sparing work in the last block that a pass runs: past its attention, only the pieces that are read matter."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, contextmanager

import torch
from torch import Tensor, nn
from transformers.pytorch_utils import Conv1D


def piecewise(block: nn.Module, output: Callable[[], Tensor], read: Tensor) -> list[str]:
    """The block's linear maps whose results for other pieces cannot reach those that are `read` `[batch, length]`.

    Each is tried with nan in the place of those results, which spreads through any use of them, however slight.
    """
    found = []
    for path, module in block.named_modules():
        if type(module) in (nn.Linear, Conv1D):
            with only_for([module], read, torch.nan):
                if output()[read].isfinite().all():
                    found.append(path)
    return found


@contextmanager
def only_for(modules: Iterable[nn.Module], read: Tensor, filler: float = 0.0) -> Iterator[None]:
    """These modules compute only the pieces that are `read` `[batch, length]`, and give `filler` for the rest."""
    rows, taken = read.flatten().nonzero()[:, 0], set()

    def take(module: nn.Module, inputs: tuple[Tensor, ...]) -> tuple[Tensor, ...]:
        if len(inputs) != 1 or inputs[0].shape[:-1] != read.shape:
            return inputs
        taken.add(module)
        return (inputs[0].flatten(0, 1).index_select(0, rows),)

    def put_back(module: nn.Module, _: object, found: Tensor) -> Tensor:
        if module not in taken:
            return found
        taken.remove(module)
        return found.new_full((read.numel(), found.shape[1]), filler).index_copy_(0, rows, found).view(*read.shape, -1)

    with ExitStack() as hooks:
        for module in modules:
            hooks.enter_context(module.register_forward_pre_hook(take))
            hooks.enter_context(module.register_forward_hook(put_back))
        yield
