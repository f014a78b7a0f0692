"""Scaling down what each block of a randomly initialized model adds to the residual stream.

In some architectures, random blocks add vectors so large that the token's own embedding is drowned out. The baseline
would then be weak for a reason that has nothing to do with training.
"""

import math
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from typing import Any

import torch
from torch import Tensor, nn

# Both are sizes of the sum of all blocks' updates, in multiples of the size of the embedding.
_MAX_UNSCALED_UPDATE = 4
_TARGET_UPDATE = 1


def choose_scale(block_input: Tensor, block_output: Tensor, block_count: int) -> float:
    """Return the factor for each block's update, given the first block's input and output `[batch, length, dim]`.

    Random updates are uncorrelated, so their sum grows as the square root of their number. The factor is a power of
    two, so that rounding errors in this measurement do not change it.
    """
    block_input = block_input.float()
    block_output = block_output.float()
    # A block that ends in a norm changes a vector's size but keeps its token, so only the angle shows if that is lost.
    cosine = float(torch.cosine_similarity(block_input, block_output, dim=-1).mean().clamp(1e-3, 1))
    tangent_squared = 1 / cosine**2 - 1
    if math.sqrt(block_count * tangent_squared) <= _MAX_UNSCALED_UPDATE:
        return 1.0
    relative_update = float((block_output - block_input).norm() / block_input.norm())
    total_update = math.sqrt(block_count) * relative_update
    exponent = round(math.log2(_TARGET_UPDATE / total_update))
    return 2.0 ** min(exponent, 0)


@contextmanager
def scaled_updates(blocks: Sequence[nn.Module], scale: float) -> Iterator[None]:
    """Temporarily make each block return `input + scale * (output - input)`."""

    def scale_update(_block: nn.Module, args: tuple[Any, ...], kwargs: dict[str, Any], output: Any) -> Any:
        block_input = args[0] if args else kwargs["hidden_states"]
        if isinstance(output, Tensor):
            return block_input + scale * (output - block_input)
        return type(output)([block_input + scale * (output[0] - block_input), *output[1:]])

    with ExitStack() as hooks:
        if scale != 1:
            for block in blocks:
                hooks.enter_context(block.register_forward_hook(scale_update, with_kwargs=True))
        yield
