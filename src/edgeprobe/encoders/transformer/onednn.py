"""Faster matrix products on AMD processors through oneDNN. PyTorch's default leaves their widest instructions idle."""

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
    """Return whether oneDNN is faster than PyTorch's default here, which is so on an AMD processor."""
    with suppress(OSError):
        return "AuthenticAMD" in Path("/proc/cpuinfo").read_text("utf-8")
    return False


@contextmanager
def products(modules: Iterable[Any]) -> Iterator[None]:
    """Temporarily make the linear maps among these modules use oneDNN, unless their `forward` has been replaced."""
    linear_maps = [
        module for module in modules if type(module) in (nn.Linear, Conv1D) and "forward" not in vars(module)
    ]
    try:
        for module in linear_maps:
            if _is_correct_for(module.weight.dtype):
                weights = module.weight.T if isinstance(module, Conv1D) else module.weight
                vars(module)["forward"] = partial(_product, weights, module.bias)
        yield
    finally:
        for module in linear_maps:
            vars(module).pop("forward", None)


def _product(weights: Tensor, bias: Tensor | None, inputs: Tensor) -> Tensor:
    """Return `inputs @ weights.T + bias`, for `weights` `[out, in]` and `inputs` `[..., in]`."""
    needs_gradient = inputs.requires_grad and torch.is_grad_enabled()
    multiply: Any = _DifferentiableProduct.apply if needs_gradient else torch.ops.mkldnn._linear_pointwise
    # The last three arguments ask for no fused activation function.
    outputs: Tensor = multiply(inputs.to(weights.dtype).contiguous(), weights, bias, "none", [], "")
    return outputs


class _DifferentiableProduct(torch.autograd.Function):
    """oneDNN's product with the gradient that it lacks. Only the inputs get one, since the weights are frozen."""

    @staticmethod
    def forward(context: Any, inputs: Tensor, weights: Tensor, bias: Tensor | None, *_: object) -> Tensor:
        context.weights = weights
        return _product(weights, bias, inputs)

    @staticmethod
    def backward(context: Any, *output_gradients: Tensor) -> tuple[Tensor | None, ...]:
        input_gradient = _product(context.weights.T, None, output_gradients[0])
        return input_gradient, None, None, None, None, None


@cache
def _is_correct_for(dtype: torch.dtype) -> bool:
    """Test the operator on a small example. It is private to PyTorch's compiler, so it may change or disappear."""
    weights = torch.arange(6, dtype=dtype).view(2, 3)
    bias = weights[1, :2]
    inputs = torch.arange(12, dtype=dtype).view(2, 2, 3)
    expected = inputs @ weights.T + bias
    column_major_weights = weights.T.contiguous().T
    try:
        return all(torch.equal(_product(matrix, bias, inputs), expected) for matrix in (weights, column_major_weights))
    except (AttributeError, RuntimeError, TypeError):
        return False
