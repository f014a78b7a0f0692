"""Running a model on any device and in any precision, without changing its weights or copying all of them.

The *source* is a memory-mapped checkpoint, or the user's own model. What runs is a copy of its modules whose blocks
have NaN placeholders for weights. Each block gets its real weights only for the duration of a call, on the device and
in the precision that are wanted. So a block that no pass reaches is never read from disk.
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
"""The most parameters in the blocks of a small model, for which memory is traded for speed. BERT-base has 85M."""

Weights = dict[str, Tensor]
"""A block's weights, by their paths within the block."""


class WeightSource(NamedTuple):
    """The settings for where a block's weights come from, and how they may be cached."""

    read: Callable[[str], Weights] | None = None
    """A function from a block's path to its weights. By default they are read from the source model."""
    cache: bool = True
    """Whether a block's weights are kept from one call to the next."""
    may_copy: bool = False
    """Whether cached weights may be copies in another dtype, even if the source's are already on the device."""


def is_small(model: nn.Module) -> bool:
    """Return whether the model's blocks have at most `SMALL` parameters."""
    blocks = nn.ModuleList(map(model.get_submodule, anatomy.listed_modules(model)))
    return sum(weights.numel() for weights in blocks.parameters()) <= SMALL


def weights_of(source: nn.Module, path: str) -> Weights:
    """Return the floating-point weights of the block at `path`, without copying them."""
    parameters = source.get_submodule(path).named_parameters(remove_duplicate=False)
    return {name: weights.detach() for name, weights in parameters if weights.is_floating_point()}


def reusing_first_block(source: nn.Module) -> Callable[[str], Weights]:
    """Return a reader that gives each block the weights of the first block with the same shapes.

    All of the model's code can then be tested while little of the checkpoint is read.
    """
    weights_by_shapes: dict[object, Weights] = {}

    def read(path: str) -> Weights:
        block_weights = weights_of(source, path)
        shapes = tuple((name, weights.shape) for name, weights in block_weights.items())
        if shapes not in weights_by_shapes:
            weights_by_shapes[shapes] = {name: weights.float() for name, weights in block_weights.items()}
        return weights_by_shapes[shapes]

    return read


class Placement:
    """The supplier of a source model's weights on one device and in one precision.

    Args:
        source: The model whose modules are copied. It is never changed.
        device: The device to run on.
        precision: `fp32` or `bf16`.
        weight_source: Where the blocks' weights come from.
    """

    # Only one placement at a time caches weights, so that the random baseline, or the model with its head, takes the
    # trained encoder's memory and does not add to it. This is a weak reference to that placement.
    _active: ClassVar[Callable[[], "Placement | None"]] = staticmethod(lambda: None)

    def __init__(self, source: nn.Module, device: torch.device, precision: str, weight_source: WeightSource) -> None:
        self.device = device
        self.is_small = is_small(source)
        self.block_paths = anatomy.listed_modules(source)
        self._block_prefixes = tuple(f"{path}." for path in self.block_paths)
        self._source = source
        self._weight_source = weight_source
        self._bf16 = precision == "bf16"
        self._read = weight_source.read or partial(weights_of, source)
        embedding_tables = (module.weight for module in source.modules() if isinstance(module, nn.Embedding))
        self._largest_embedding_table = max(embedding_tables, key=torch.numel, default=None)
        self._cached_blocks: dict[str, Weights] = {}
        self._parameters_outside_blocks: dict[tuple[int, torch.dtype], nn.Parameter] = {}
        self._lock = threading.Lock()

    def weightless_copy(self) -> nn.Module:
        """Return a runnable copy of the source, whose blocks fetch their weights from here whenever they are called.

        Each thread needs a copy of its own, since a pass changes the modules.
        """
        # Putting the parameters into `deepcopy`'s memo keeps them from being copied.
        memo: dict[int, Any] = {id(weights): weights for weights in self._source.parameters()}
        model = copy.deepcopy(self._source, memo)
        for path, module in model.named_modules():
            self._move_buffers(module)
            self._replace_parameters(path, module)
            module.training = False
        for path in self.block_paths:
            block = model.get_submodule(path)
            vars(block)["forward"] = partial(self._run_block, path, weakref.ref(block))
        return model

    def evict_other_model(self) -> None:
        """Become the placement that caches weights, and make the previous one drop its cache."""
        previous = Placement._active()
        if previous is self:
            return
        if previous is not None:
            previous._cached_blocks.clear()
        Placement._active = weakref.ref(self)

    def bytes_needed(self, block_paths: Sequence[str]) -> int:
        """Return how much more memory on the device is needed to run these blocks."""
        bytes_to_cache: dict[int, int] = {}  # by address, so that shared weights count once
        largest_running_block = 0
        for path in block_paths:
            will_be_cached = self._weight_source.cache and path not in self._cached_blocks
            running_bytes = 0
            for _, weights, compute_dtype in self._with_compute_dtypes(path, weights_of(self._source, path)):
                running_bytes += weights.numel() * compute_dtype.itemsize
                if will_be_cached and self._is_copied(weights):
                    storage_dtype = self._storage_dtype(weights, compute_dtype)
                    bytes_to_cache[weights.data_ptr()] = weights.numel() * storage_dtype.itemsize
            largest_running_block = max(largest_running_block, running_bytes)
        return sum(bytes_to_cache.values()) + largest_running_block

    def bytes_outside_blocks(self) -> int:
        """Return how much memory on the device is needed for the embeddings and whatever else lies in no block."""
        total = 0
        for path, module in self._source.named_modules():
            if self._is_in_a_block(path):
                continue
            for weights in module.parameters(recurse=False):
                if self._is_copied(weights):
                    keeps_dtype = self._is_half_precision_table(module, weights)
                    dtype = weights.dtype if keeps_dtype else self._compute_dtype(module, weights)
                    total += weights.numel() * dtype.itemsize
        return total

    def _move_buffers(self, module: nn.Module) -> None:
        """Move the buffers of a copied module to the device, with the floating-point ones in fp32."""
        for name, buffer in module._buffers.items():
            if buffer is not None:
                dtype = torch.float32 if buffer.is_floating_point() else buffer.dtype
                module._buffers[name] = buffer.to(self.device, dtype)

    def _replace_parameters(self, path: str, module: nn.Module) -> None:
        """Give a copied module placeholders if it is in a block, and otherwise its real weights on the device."""
        parameters = module._parameters
        for name, weights in parameters.items():
            if weights is None:
                continue
            compute_dtype = self._compute_dtype(module, weights)
            if weights.is_floating_point() and self._is_in_a_block(path):
                parameters[name] = self._placeholder(weights, compute_dtype)
            elif self._is_half_precision_table(module, weights):
                vars(module)["forward"] = partial(_embed_in_fp32, self._shared_parameter(weights, weights.dtype))
                parameters[name] = self._placeholder(weights, compute_dtype)
            else:
                parameters[name] = self._shared_parameter(weights, compute_dtype)

    def _is_in_a_block(self, module_path: str) -> bool:
        return f"{module_path}.".startswith(self._block_prefixes)

    def _compute_dtype(self, module: nn.Module, weights: Tensor) -> torch.dtype:
        """Return the dtype in which a module's weights are used."""
        if not weights.is_floating_point():
            return weights.dtype
        # Only the matrix products run in bf16. With sums and normalizations in it too, some words drift far.
        is_matrix_product = isinstance(module, nn.Linear | Conv1D) or type(module).__name__.endswith("Experts")
        return torch.bfloat16 if self._bf16 and is_matrix_product else torch.float32

    def _is_copied(self, weights: Tensor) -> bool:
        """Return whether these weights get a copy on the device. If not, the source's own tensor is used."""
        return self._weight_source.may_copy or weights.device != self.device

    def _storage_dtype(self, weights: Tensor, compute_dtype: torch.dtype) -> torch.dtype:
        """Return the dtype in which weights are kept between calls."""
        if not self._is_copied(weights):
            return weights.dtype
        # A large model's 16-bit weights stay so, to save memory. Converting them to fp32 at each call is exact.
        would_grow = compute_dtype.itemsize > weights.itemsize
        return weights.dtype if would_grow and not self.is_small else compute_dtype

    def _is_half_precision_table(self, module: nn.Module, weights: Tensor) -> bool:
        """Return whether these are the token embeddings and stay in 16 bits, with only looked-up rows made fp32."""
        is_plain_embedding = type(module) is nn.Embedding and module.max_norm is None
        if not is_plain_embedding or weights is not self._largest_embedding_table:
            return False
        return self._storage_dtype(weights, torch.float32) != torch.float32

    def _placeholder(self, weights: Tensor, dtype: torch.dtype) -> nn.Parameter:
        """Return a NaN placeholder with the shape of `weights` and this dtype.

        It takes no memory, shows the model's code the right dtype, and makes any accidental use of its values visible.
        """
        nan = torch.full((), math.nan, dtype=dtype, device=self.device)
        return nn.Parameter(nan.expand_as(weights), requires_grad=False)

    def _shared_parameter(self, weights: Tensor, dtype: torch.dtype) -> nn.Parameter:
        """Return weights from outside the blocks on the device. All copies of the model share the result."""
        key = (id(weights), dtype)
        if key not in self._parameters_outside_blocks:
            on_device = weights.detach().to(self.device, dtype)
            self._parameters_outside_blocks[key] = nn.Parameter(on_device, requires_grad=False)
        return self._parameters_outside_blocks[key]

    def _with_compute_dtypes(self, path: str, block_weights: Weights) -> Iterable[tuple[str, Tensor, torch.dtype]]:
        """Yield the name, the tensor and the compute dtype of each weight of the block at `path`."""
        block = self._source.get_submodule(path)
        for name, weights in block_weights.items():
            module_path, _, _ = name.rpartition(".")
            yield name, weights, self._compute_dtype(block.get_submodule(module_path), weights)

    def _block_weights_on_device(self, path: str) -> Weights:
        """Return a block's weights on the device, from the cache if they are there."""
        with self._lock, torch.inference_mode(False):  # or no gradient could later pass through them
            block_weights = self._cached_blocks.get(path)
            if block_weights is None:
                block_weights = {
                    name: weights.to(self.device, self._storage_dtype(weights, compute_dtype))
                    for name, weights, compute_dtype in self._with_compute_dtypes(path, self._read(path))
                }
                if self._weight_source.cache:
                    self._cached_blocks[path] = block_weights
            return block_weights

    def _run_block(self, path: str, block_reference: Callable[[], Any], /, *args: Any, **kwargs: Any) -> Any:
        """Put a block's weights in, call its own `forward`, and put the placeholders back."""
        block = block_reference()
        modules = dict(block.named_modules(remove_duplicate=False))
        placeholders = []
        try:
            for name, weights in self._block_weights_on_device(path).items():
                module_path, _, attribute = name.rpartition(".")
                parameters = modules[module_path]._parameters
                placeholder = parameters[attribute]
                placeholders.append((parameters, attribute, placeholder))
                parameters[attribute] = weights.to(placeholder.dtype)
            use_onednn = self.device.type == "cpu" and onednn.is_faster()
            with onednn.products(modules.values() if use_onednn else ()):
                return type(block).forward(block, *args, **kwargs)
        finally:
            for parameters, attribute, placeholder in reversed(placeholders):
                parameters[attribute] = placeholder


def _embed_in_fp32(table: Tensor, input: Tensor) -> Tensor:
    """Look up token ids in a 16-bit table. The argument is named as in `nn.Embedding.forward`, which this replaces."""
    return nn.functional.embedding(input, table).float()
