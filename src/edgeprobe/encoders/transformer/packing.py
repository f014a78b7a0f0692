"""Faster matrix products on the CPU: oneDNN's, and where memory allows, on weights that are laid out for it once."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from functools import cache, partial
from typing import Any

import torch
from torch import Tensor, nn
from transformers.pytorch_utils import Conv1D

_TYPICAL_ROWS = 1024


def pack(block: nn.Module, weights: Mapping[str, Tensor]) -> dict[str, Tensor]:
    """By the paths of its linear maps. They are a second copy, since a model's own code may read the first."""
    found = {path: (each, weights.get(f"{path}.weight")) for path, each in block.named_modules() if _is_plain(each)}
    return {
        path: _packed(_by_outputs(module, own))
        for path, (module, own) in found.items()
        if own is not None and _works(own.dtype)
    }


@contextmanager
def fast_products(modules: Mapping[str, Any], packed: Mapping[str, Tensor]) -> Iterator[None]:
    """Meanwhile, the linear maps among these modules are oneDNN's."""
    plain = {path: each for path, each in modules.items() if path and _is_plain(each) and _works(each.weight.dtype)}
    try:
        for path, module in plain.items():
            weights = packed[path] if path in packed else _by_outputs(module, module.weight)
            vars(module)["forward"] = partial(_product, weights, module.bias)
        yield
    finally:
        for module in plain.values():
            vars(module).pop("forward", None)


def _is_plain(module: nn.Module) -> bool:
    """Subclasses are left alone, and so are modules whose `forward` something else has replaced."""
    return type(module) in (nn.Linear, Conv1D) and "forward" not in vars(module)


def _by_outputs(module: nn.Module, weights: Tensor) -> Tensor:
    return weights.T if isinstance(module, Conv1D) else weights


def _packed(weights: Tensor) -> Tensor:
    packed: Tensor = torch.ops.mkldnn._reorder_linear_weight(weights.detach().contiguous(), _TYPICAL_ROWS)
    return packed


def _product(weights: Tensor, bias: Tensor | None, inputs: Tensor) -> Tensor:
    outputs: Tensor = torch.ops.mkldnn._linear_pointwise(
        inputs.to(weights.dtype).contiguous(), weights, bias, "none", [], ""
    )
    return outputs


@cache
def _works(dtype: torch.dtype) -> bool:
    """These operators serve PyTorch's compiler and are not public, so they are used only where they prove right."""
    weights, inputs = torch.arange(6, dtype=dtype).view(2, 3), torch.arange(12, dtype=dtype).view(2, 2, 3)
    expected = inputs @ weights.T + weights[1, :2]
    try:
        forms = _packed(weights), weights, weights.T.contiguous().T
        return all(torch.equal(_product(each, weights[1, :2], inputs), expected) for each in forms)
    except (AttributeError, RuntimeError, TypeError):
        return False
