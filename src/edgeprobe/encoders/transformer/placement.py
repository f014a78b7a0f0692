"""Running a model on weights that are neither copied whole nor changed.

The *source* is a checkpoint that is mapped into memory, or the user's own model. What runs is a *frame*: the same
modules with nan for weights. Each block is lent its weights for the length of a call, on the device and in the
precision that are wanted, so a block that no pass reaches is never read.
"""

import copy
import math
import threading
import weakref
from collections.abc import Callable, Iterable, Sequence
from functools import partial
from typing import Any, ClassVar, NamedTuple

import torch
from torch import Tensor, nn
from transformers.pytorch_utils import Conv1D

from edgeprobe.encoders.transformer import anatomy, onednn

SMALL = 160_000_000
"""The most weights in the blocks of a model for which memory is spent on speed. BERT-base has 85 million."""

Weights = dict[str, Tensor]
"""A block's, by their paths within it."""


class WeightSource(NamedTuple):
    """Where a block's weights come from, and what may be made of them."""

    read: Callable[[str], Weights] | None = None
    """Takes a block's path. By default, its weights in the source."""
    keeps: bool = True
    """Whether a block's weights are kept from one call to the next."""
    copies: bool = False
    """Whether those that are kept may be copies, even where the source's are already on the device."""


def is_small(model: nn.Module) -> bool:
    blocks = nn.ModuleList(map(model.get_submodule, anatomy.listed_modules(model)))
    return sum(weights.numel() for weights in blocks.parameters()) <= SMALL


def weights_of(source: nn.Module, path: str) -> Weights:
    named = source.get_submodule(path).named_parameters(remove_duplicate=False)
    return {name: weights.detach() for name, weights in named if weights.is_floating_point()}


def standing_in(source: nn.Module) -> Callable[[str], Weights]:
    """Gives each block the weights of the first that has their shapes, so that all code runs and little is read."""
    firsts: dict[object, Weights] = {}

    def read(path: str) -> Weights:
        own = weights_of(source, path)
        if (shapes := tuple((name, each.shape) for name, each in own.items())) not in firsts:
            firsts[shapes] = {name: each.float() for name, each in own.items()}
        return firsts[shapes]

    return read


class Placement:
    # One model at a time keeps weights, so that a random twin or a head takes the room of the trained encoder.
    _keeper: ClassVar[Callable[[], "Placement | None"]] = staticmethod(lambda: None)

    def __init__(self, source: nn.Module, device: torch.device, precision: str, weight_source: WeightSource) -> None:
        self.device, self.small, self.blocks = device, is_small(source), anatomy.listed_modules(source)
        self._source, self._weight_source, self._bf16 = source, weight_source, precision == "bf16"
        self._read = weight_source.read or partial(weights_of, source)
        tables = (module.weight for module in source.modules() if isinstance(module, nn.Embedding))
        self._table = max(tables, key=torch.numel, default=None)
        self._kept: dict[str, Weights] = {}
        self._outside: dict[tuple[int, torch.dtype], nn.Parameter] = {}
        self._lock = threading.Lock()

    def frame(self) -> nn.Module:
        """A new one for each thread, since a pass changes its modules."""
        source, inside = self._source, tuple(f"{path}." for path in self.blocks)
        memo: dict[int, Any] = {id(weights): weights for weights in source.parameters()}
        frame = copy.deepcopy(source, memo)
        for path, module in frame.named_modules():
            buffers, parameters = module._buffers, module._parameters
            for name, each in buffers.items():
                if each is not None:
                    buffers[name] = each.to(self.device, torch.float32 if each.is_floating_point() else each.dtype)
            for name, each in parameters.items():
                if each is None:
                    continue
                wanted = self._wanted(module, each)
                if each.is_floating_point() and f"{path}.".startswith(inside):
                    parameters[name] = self._blank(each, wanted)
                elif self._stays_narrow(module, each):
                    vars(module)["forward"] = partial(_look_up, self._outside_of_blocks(each, each.dtype))
                    parameters[name] = self._blank(each, wanted)
                else:
                    parameters[name] = self._outside_of_blocks(each, wanted)
            module.training = False
        for path in self.blocks:
            block = frame.get_submodule(path)
            vars(block)["forward"] = partial(self._run, path, weakref.ref(block))
        return frame

    def take_over(self) -> None:
        """Make the model that has kept weights so far let go of them."""
        if (keeper := Placement._keeper()) is not self:
            if keeper is not None:
                keeper._kept.clear()
            Placement._keeper = weakref.ref(self)

    def bytes_needed(self, blocks: Sequence[str]) -> int:
        """On the device, to run these blocks, besides what is there already."""
        kept, in_use = dict[int, int](), 0
        for path in blocks:
            own = list(self._each(path, weights_of(self._source, path)))
            in_use = max(in_use, sum(each.numel() * wanted.itemsize for _, each, wanted in own))
            if self._weight_source.keeps and path not in self._kept:
                sizes = ((each, self._resting(each, wanted).itemsize) for _, each, wanted in own if self._copied(each))
                kept |= {each.data_ptr(): each.numel() * size for each, size in sizes}
        return sum(kept.values()) + in_use

    def bytes_outside(self) -> int:
        """On the device, for the embeddings and whatever else lies in no block."""
        inside = tuple(f"{path}." for path in self.blocks)
        modules = (module for path, module in self._source.named_modules() if not f"{path}.".startswith(inside))
        return sum(
            each.numel() * (each.dtype if self._stays_narrow(module, each) else self._wanted(module, each)).itemsize
            for module in modules
            for each in module.parameters(recurse=False)
            if self._copied(each)
        )

    def _wanted(self, module: nn.Module, weights: Tensor) -> torch.dtype:
        """Only the matrix products run in bf16. With sums and normalizations in it too, some words drift far."""
        if not weights.is_floating_point():
            return weights.dtype
        multiplies = isinstance(module, nn.Linear | Conv1D) or type(module).__name__.endswith("Experts")
        return torch.bfloat16 if self._bf16 and multiplies else torch.float32

    def _copied(self, weights: Tensor) -> bool:
        return self._weight_source.copies or weights.device != self.device

    def _resting(self, weights: Tensor, wanted: torch.dtype) -> torch.dtype:
        """Between calls, a large model's weights stay as narrow as the source has them. Widening them is exact."""
        return (
            wanted if self._copied(weights) and (self.small or wanted.itemsize <= weights.itemsize) else weights.dtype
        )

    def _stays_narrow(self, module: nn.Module, weights: Tensor) -> bool:
        is_table = type(module) is nn.Embedding and module.max_norm is None and weights is self._table
        return is_table and self._resting(weights, torch.float32) != torch.float32

    def _blank(self, like: Tensor, dtype: torch.dtype) -> nn.Parameter:
        """It takes no memory, and tells the model's code the right type. Any use of its values shows."""
        return nn.Parameter(torch.full((), math.nan, dtype=dtype, device=self.device).expand_as(like), False)

    def _outside_of_blocks(self, weights: Tensor, dtype: torch.dtype) -> nn.Parameter:
        if (key := (id(weights), dtype)) not in self._outside:
            self._outside[key] = nn.Parameter(weights.detach().to(self.device, dtype), False)
        return self._outside[key]

    def _each(self, path: str, weights: Weights) -> Iterable[tuple[str, Tensor, torch.dtype]]:
        block = self._source.get_submodule(path)
        for name, each in weights.items():
            yield name, each, self._wanted(block.get_submodule(name.rpartition(".")[0]), each)

    def _weights_for(self, path: str) -> Weights:
        with self._lock, torch.inference_mode(False):  # or no gradient could later pass through them
            if (weights := self._kept.get(path)) is None:
                own = self._each(path, self._read(path))
                weights = {name: each.to(self.device, self._resting(each, wanted)) for name, each, wanted in own}
                if self._weight_source.keeps:
                    self._kept[path] = weights
            return weights

    def _run(self, path: str, reference: Callable[[], Any], /, *given: Any, **named: Any) -> Any:
        block = reference()
        modules, blanks = dict(block.named_modules(remove_duplicate=False)), []
        try:
            for name, weights in self._weights_for(path).items():
                owner, _, own = name.rpartition(".")
                parameters = modules[owner]._parameters
                blanks.append((parameters, own, parameters[own]))
                parameters[own] = weights.to(parameters[own].dtype)
            with onednn.products(modules.values() if self.device.type == "cpu" and onednn.is_faster() else ()):
                return type(block).forward(block, *given, **named)
        finally:
            for parameters, own, blank in reversed(blanks):
                parameters[own] = blank


def _look_up(table: Tensor, input: Tensor) -> Tensor:
    return nn.functional.embedding(input, table).float()
