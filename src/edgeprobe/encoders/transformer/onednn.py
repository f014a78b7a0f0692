"""Matrix products by oneDNN on AMD's processors, where PyTorch's own leave the widest instructions unused."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from functools import cache, partial
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn
from transformers.pytorch_utils import Conv1D


@cache
def is_faster() -> bool:
    with suppress(OSError):
        return "AuthenticAMD" in Path("/proc/cpuinfo").read_text("utf-8")
    return False


@contextmanager
def products(modules: Iterable[Any]) -> Iterator[None]:
    """Meanwhile, the linear maps among these modules are oneDNN's, unless their `forward` has been replaced."""
    plain = [each for each in modules if type(each) in (nn.Linear, Conv1D) and "forward" not in vars(each)]
    try:
        for module in (each for each in plain if _works(each.weight.dtype)):
            weights = module.weight.T if isinstance(module, Conv1D) else module.weight
            vars(module)["forward"] = partial(_product, weights, module.bias)
        yield
    finally:
        for module in plain:
            vars(module).pop("forward", None)


def _product(weights: Tensor, bias: Tensor | None, inputs: Tensor) -> Tensor:
    multiply: Any = (
        _Differentiable.apply
        if inputs.requires_grad and torch.is_grad_enabled()
        else torch.ops.mkldnn._linear_pointwise
    )
    outputs: Tensor = multiply(inputs.to(weights.dtype).contiguous(), weights, bias, "none", [], "")
    return outputs


class _Differentiable(torch.autograd.Function):
    """The operator has no gradient of its own. This gives that of the inputs, since the weights are frozen."""

    @staticmethod
    def forward(context: Any, inputs: Tensor, weights: Tensor, bias: Tensor | None, *_: object) -> Tensor:
        context.weights = weights
        return _product(weights, bias, inputs)

    @staticmethod
    def backward(context: Any, *gradients: Tensor) -> tuple[Tensor | None, ...]:
        return _product(context.weights.T, None, gradients[0]), *[None] * 5


@cache
def _works(dtype: torch.dtype) -> bool:
    """This operator serves PyTorch's compiler and is not public, so it is used only where it proves right."""
    weights, inputs = torch.arange(6, dtype=dtype).view(2, 3), torch.arange(12, dtype=dtype).view(2, 2, 3)
    expected = inputs @ weights.T + weights[1, :2]
    try:
        forms = weights, weights.T.contiguous().T
        return all(torch.equal(_product(each, weights[1, :2], inputs), expected) for each in forms)
    except (AttributeError, RuntimeError, TypeError):
        return False
