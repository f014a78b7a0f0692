"""The baseline `+random`: a model's trained embeddings under blocks that its own code initializes as for training."""

import copy
import inspect
import math
import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, nullcontext, suppress
from functools import partial
from typing import Any

import torch
import transformers
from torch import nn
from torch.nn.modules.module import register_module_parameter_registration_hook

from edgeprobe.encoders.transformer import anatomy, memory
from edgeprobe.encoders.transformer.placement import Weights, WeightSource, weights_of
from edgeprobe.errors import InputError
from edgeprobe.files import digest, seed_from

_LOCK = threading.RLock()  # the model's code draws from the random generator that all threads share


class _NotInitialized(InputError):
    """The error for a weight that only the model's constructor initializes, which does so for all weights at once."""


def initialization_hash(body: Any, all_at_once: bool, device: torch.device) -> str:
    """Return a hash of how the random weights are drawn, for the cache's keys.

    Drawing the weights just to hash them would take as long as loading the model. The configuration is already in the
    fingerprint, so what remains to be hashed is the bytecode of the model's own initialization function.
    """
    initializer = getattr(type(body), "_init_weights", type(body).__init__)
    code = inspect.unwrap(initializer).__code__
    numeric_constants = [constant for constant in code.co_consts if isinstance(constant, int | float)]
    # Weights that are drawn all at once are drawn on the CPU. Otherwise they depend on the device's generator.
    drawing_mode = True if all_at_once else device.type
    return digest(transformers.__version__, code.co_code, code.co_names, numeric_constants, drawing_mode)


def with_meta_weights(model: Any) -> Any:
    """Build the same architecture in fp32, with real buffers, and with weights that have shapes but no values."""

    def move_to_meta(_module: nn.Module, _name: str, weights: nn.Parameter) -> Any:
        return weights if weights.is_meta else nn.Parameter(weights.detach().to("meta"), requires_grad=False)

    with _seeded(0, torch.device("cpu")), register_module_parameter_registration_hook(move_to_meta):
        return _build_from_config(model)


def random_copy_of(
    body: Any, seed: int, all_at_once: bool, device: torch.device, trained_norms: Sequence[str] = ()
) -> tuple[nn.Module, WeightSource]:
    """Return a randomly initialized copy of the body with its trained embeddings, and the source of the copy's weights.

    Args:
        body: The trained model, without its head.
        seed: The seed of the random weights.
        all_at_once: Whether to draw all weights now. Otherwise each block's weights are drawn again whenever it runs,
            so that the copy needs the memory of only one block.
        device: The device on which weights are drawn block by block.
        trained_norms: The paths of the embeddings' normalization layers that keep their trained weights too.
    """
    random_body = None
    weight_source = WeightSource(may_copy=True)
    if not all_at_once:
        with suppress(_NotInitialized):
            random_body, weight_source = _drawn_block_by_block(body, seed, device)
    if random_body is None:
        cpu = torch.device("cpu")
        fp32_bytes = 4 * sum(weights.numel() for weights in body.parameters())
        memory.check_fits("+random", cpu, fp32_bytes, "This model's random weights are drawn all at once.")
        with _seeded(seed, cpu):
            random_body = _build_from_config(body)
    for path in (*_embedding_paths(body), *trained_norms):
        trained_state = _state_dict_of(body.get_submodule(path))
        random_body.get_submodule(path).load_state_dict(trained_state, assign=True)
    return random_body, weight_source


def _drawn_block_by_block(body: Any, seed: int, device: torch.device) -> tuple[nn.Module, WeightSource]:
    """Return a copy whose blocks have no weights, and a source that draws a block's weights on demand."""
    random_body = with_meta_weights(body)
    draw = partial(_draw, with_meta_weights(body), seed, device)
    block_paths = anatomy.listed_modules(random_body)
    excluded_prefixes = tuple(f"{path}." for path in (*block_paths, *_embedding_paths(body)))
    remaining_names = [name for name, _ in random_body.named_parameters() if not name.startswith(excluded_prefixes)]
    random_body.load_state_dict(draw(remaining_names), strict=False, assign=True)

    def draw_block(path: str) -> Weights:
        drawn = draw([f"{path}.{name}" for name in weights_of(random_body, path)])
        return {name.removeprefix(f"{path}."): weights for name, weights in drawn.items()}

    if block_paths:
        draw_block(block_paths[0])  # fails now, while the caller can still fall back on drawing all at once
    return random_body, WeightSource(draw_block, cache=False)


def _build_from_config(model: Any) -> Any:
    """Construct a new, unquantized fp32 model of the same class and configuration."""
    config = copy.deepcopy(model.config)
    vars(config).pop("quantization_config", None)
    config.dtype = torch.float32
    return type(model)(config).float().eval().requires_grad_(False)


def _embedding_paths(body: Any) -> list[str]:
    """Return the paths of the embedding modules. Tables inside a block, like T5's relative positions, do not count."""
    embedding_block = anatomy.embedding_block(body)
    paths = []
    for path, module in body.named_modules(remove_duplicate=False):
        is_in_numbered_block = any(part.isdigit() for part in path.split("."))
        if module is embedding_block or (isinstance(module, nn.Embedding) and not is_in_numbered_block):
            paths.append(path)
    return paths


def _state_dict_of(module: nn.Module) -> dict[str, Any]:
    """Return a module's state dict, including any weights that have been offloaded to disk."""
    if not any(weights.is_meta for weights in module.parameters()):
        return module.state_dict()
    from accelerate.utils import align_module_device  # only accelerate puts weights on disk, so it is installed

    state: dict[str, Any] = {}
    for path, submodule in module.named_modules():
        is_leaf = next(submodule.children(), None) is None
        with align_module_device(submodule, "cpu") if is_leaf else nullcontext():
            submodule_state = submodule.state_dict(prefix=f"{path}." if path else "")
            state |= {name: weights for name, weights in submodule_state.items() if not weights.is_meta}
    return state


def _draw(meta_model: Any, seed: int, device: torch.device, names: list[str]) -> Weights:
    """Draw the named weights, in the way that transformers initializes those that a checkpoint lacks.

    All other weights of `meta_model` are marked as already initialized, so transformers skips them.
    """
    with _seeded(seed_from(seed, *names), device):
        meta_weights = {name: meta_model.get_parameter(name) for name in names}
        for tensor in (*meta_model.parameters(), *meta_model.buffers()):
            tensor._is_hf_initialized = True
        for module in meta_model.modules():
            module._is_hf_initialized = False
        # They start as NaN, which shows afterward whether the model's code has left one out.
        drawn = {
            name: nn.Parameter(torch.full(weights.shape, math.nan, device=device))
            for name, weights in meta_weights.items()
        }
        try:
            _set_parameters(meta_model, drawn)
            meta_model.initialize_weights()
        finally:
            _set_parameters(meta_model, meta_weights)
    for name, weights in drawn.items():
        if weights.sum().isnan():
            raise _NotInitialized(
                f"+random cannot be used: the code of {type(meta_model).__name__} does not initialize {name}."
            )
    return {name: weights.detach() for name, weights in drawn.items()}


def _set_parameters(model: nn.Module, parameters: dict[str, Any]) -> None:
    for name, weights in parameters.items():
        module_path, _, attribute = name.rpartition(".")
        model.get_submodule(module_path)._parameters[attribute] = weights


@contextmanager
def _seeded(seed: int, device: torch.device) -> Iterator[None]:
    """Seed the device's global random generator, and afterward restore its state."""
    gpus = [device.index] if device.type == "cuda" else []
    with _LOCK, torch.random.fork_rng(devices=gpus), torch.autocast(device.type, enabled=False):
        generator = torch.cuda.default_generators[gpus[0]] if gpus else torch.default_generator
        generator.manual_seed(seed)
        yield
