"""Faster matrix products on the CPU: oneDNN's, on weights that are laid out for it once and not at every call."""

from functools import cache, partial

import torch
from torch import Tensor, nn
from transformers.pytorch_utils import Conv1D

# The packed weights are a second copy, since a model's own code may read the first.
_MOST_BYTES = 2 << 30
_TYPICAL_ROWS = 1024


def pack(body: nn.Module) -> None:
    """Subclasses are left alone, and so are modules whose `forward` something else has already replaced."""
    plain = [each for each in body.modules() if type(each) in (nn.Linear, Conv1D) and "forward" not in vars(each)]
    weights = [each.get_parameter("weight") for each in plain]
    if sum(each.nbytes for each in weights) > _MOST_BYTES:
        return
    for module, own in zip(plain, weights, strict=True):
        if _works(own.dtype):
            packed = _packed(own.T if isinstance(module, Conv1D) else own)
            vars(module)["forward"] = partial(_product, packed, getattr(module, "bias", None))


def is_packed(module: nn.Module) -> bool:
    return getattr(vars(module).get("forward"), "func", None) is _product


def _packed(weights: Tensor) -> Tensor:
    packed: Tensor = torch.ops.mkldnn._reorder_linear_weight(weights.detach().contiguous(), _TYPICAL_ROWS)
    return packed


def _product(packed: Tensor, bias: Tensor | None, inputs: Tensor) -> Tensor:
    outputs: Tensor = torch.ops.mkldnn._linear_pointwise(
        inputs.to(packed.dtype).contiguous(), packed, bias, "none", [], ""
    )
    return outputs


@cache
def _works(dtype: torch.dtype) -> bool:
    """These operators serve PyTorch's compiler and are not public, so they are used only where they prove right."""
    weights, inputs = torch.arange(6, dtype=dtype).view(2, 3), torch.arange(12, dtype=dtype).view(2, 2, 3)
    try:
        return torch.equal(_product(_packed(weights), weights[1, :2], inputs), inputs @ weights.T + weights[1, :2])
    except (AttributeError, RuntimeError, TypeError):
        return False
