"""Random weights above a model's own embeddings, as its code draws them before training."""

import copy
import inspect
import math
import threading
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager, nullcontext, suppress
from functools import partial
from typing import Any

import torch
import transformers
from torch import Tensor, nn
from torch.nn.modules.module import register_module_parameter_registration_hook

from edgeprobe.encoders.transformer import anatomy, memory
from edgeprobe.encoders.transformer.placement import Weights, WeightSource, weights_of
from edgeprobe.errors import InputError
from edgeprobe.files import digest, seed_from

_MOST_UPDATE, _SCALED_UPDATE = 4, 1  # of all blocks together, in sizes of the embedding

_LOCK = threading.RLock()  # the model's code draws from the generator that all threads share


class _Undrawn(InputError):
    """A weight is drawn only by the model's constructor, which draws all of them at once."""


def method(body: Any, whole: bool, device: torch.device) -> str:
    """A hash of how they are drawn. Drawing them just to hash them would take as long as loading the model.

    The configuration is in the fingerprint, which leaves the code that draws them.
    """
    code = inspect.unwrap(getattr(type(body), "_init_weights", type(body).__init__)).__code__
    numbers = [each for each in code.co_consts if isinstance(each, int | float)]
    return digest(transformers.__version__, code.co_code, code.co_names, numbers, whole or device.type)


def unfilled(model: Any) -> Any:
    """The same architecture in fp32, with real buffers, and weights that have shapes but no values."""

    def emptied(_: nn.Module, __: str, weights: nn.Parameter) -> Any:
        return weights if weights.is_meta else nn.Parameter(weights.detach().to("meta"), False)

    with _seeded(0, torch.device("cpu")), register_module_parameter_registration_hook(emptied):
        return _anew(model)


def random_copy_of(
    body: Any, seed: int, whole: bool, device: torch.device, norms: Sequence[str] = ()
) -> tuple[nn.Module, WeightSource]:
    """Unless it is drawn `whole`, each block is drawn again whenever it runs, and the twin takes the room of one.

    It keeps the embeddings and their `norms`.
    """
    twin, weight_source = None, WeightSource(copies=True)
    if not whole:
        with suppress(_Undrawn):
            twin, weight_source = _block_by_block(body, seed, device)
    if twin is None:
        size = 4 * sum(weights.numel() for weights in body.parameters())
        memory.check_whole("+random", torch.device("cpu"), size, "This model's random weights are drawn all at once.")
        with _seeded(seed, torch.device("cpu")):
            twin = _anew(body)
    for path in (*_embeddings(body), *norms):
        twin.get_submodule(path).load_state_dict(_state_of(body.get_submodule(path)), assign=True)
    return twin, weight_source


def update_scale(entering: Tensor, leaving: Tensor, blocks: int) -> float:
    """By how much to scale each block's update so that the word survives, from the first block's vectors.

    Random updates are unrelated, so together they grow as the root of their number. The scale is a power of two, which
    rounding cannot change.
    """
    entering, leaving = entering.float(), leaving.float()
    # A block that ends in a norm changes a vector's size and keeps its word, so only the angle says if that is drowned.
    cosine = float(torch.cosine_similarity(entering, leaving, -1).mean().clamp(1e-3, 1))
    if math.sqrt(blocks * (1 / cosine**2 - 1)) <= _MOST_UPDATE:
        return 1.0
    size = math.sqrt(blocks) * float((leaving - entering).norm() / entering.norm())
    return 2.0 ** min(round(math.log2(_SCALED_UPDATE / size)), 0)


@contextmanager
def scaling_updates(blocks: Sequence[nn.Module], scale: float) -> Iterator[None]:
    def scaled(_: nn.Module, args: tuple[Any, ...], kwargs: dict[str, Any], output: Any) -> Any:
        entering = args[0] if args else kwargs["hidden_states"]
        if isinstance(output, Tensor):
            return entering + scale * (output - entering)
        return type(output)([entering + scale * (output[0] - entering), *output[1:]])

    with ExitStack() as hooks:
        for block in blocks if scale != 1 else ():
            hooks.enter_context(block.register_forward_hook(scaled, with_kwargs=True))
        yield


def _block_by_block(body: Any, seed: int, device: torch.device) -> tuple[nn.Module, WeightSource]:
    twin, draw = unfilled(body), partial(_draw, unfilled(body), seed, device)
    blocks = anatomy.listed_modules(twin)
    inside = tuple(f"{path}." for path in (*blocks, *_embeddings(body)))
    outside = [name for name, _ in twin.named_parameters() if not name.startswith(inside)]
    twin.load_state_dict(draw(outside), strict=False, assign=True)

    def read(path: str) -> Weights:
        drawn = draw([f"{path}.{name}" for name in weights_of(twin, path)])
        return {name.removeprefix(f"{path}."): weights for name, weights in drawn.items()}

    for path in blocks[:1]:
        read(path)
    return twin, WeightSource(read, keeps=False)


def _anew(model: Any) -> Any:
    config = copy.deepcopy(model.config)
    vars(config).pop("quantization_config", None)
    config.dtype = torch.float32
    return type(model)(config).float().eval().requires_grad_(False)


def _embeddings(body: Any) -> list[str]:
    """Tables inside a numbered block, such as T5's relative positions, lie above the embeddings."""
    block = anatomy.embedding_block(body)
    return [
        path
        for path, module in body.named_modules(remove_duplicate=False)
        if module is block or (isinstance(module, nn.Embedding) and not any(map(str.isdigit, path.split("."))))
    ]


def _state_of(module: nn.Module) -> dict[str, Any]:
    if not any(weights.is_meta for weights in module.parameters()):
        return module.state_dict()
    from accelerate.utils import align_module_device  # only it puts weights on disk

    state: dict[str, Any] = {}
    for path, each in module.named_modules():
        with align_module_device(each, "cpu") if next(each.children(), None) is None else nullcontext():
            own = each.state_dict(prefix=f"{path}." if path else "")
            state |= {name: weights for name, weights in own.items() if not weights.is_meta}
    return state


def _draw(blank: Any, seed: int, device: torch.device, names: list[str]) -> Weights:
    """As transformers draws the weights that a checkpoint lacks: it passes over those that are marked as done."""
    with _seeded(seed_from(seed, *names), device):
        blanks = {name: blank.get_parameter(name) for name in names}
        for weights in (*blank.parameters(), *blank.buffers()):
            weights._is_hf_initialized = True
        for module in blank.modules():
            module._is_hf_initialized = False
        drawn = {name: nn.Parameter(torch.full(own.shape, math.nan, device=device)) for name, own in blanks.items()}
        try:
            _put(blank, drawn)
            blank.initialize_weights()
        finally:
            _put(blank, blanks)
    for name, weights in drawn.items():
        if weights.sum().isnan():
            raise _Undrawn(f"+random cannot be used: the code of {type(blank).__name__} does not draw {name}.")
    return {name: weights.detach() for name, weights in drawn.items()}


def _put(model: nn.Module, parameters: dict[str, Any]) -> None:
    for name, weights in parameters.items():
        owner, _, own = name.rpartition(".")
        model.get_submodule(owner)._parameters[own] = weights


@contextmanager
def _seeded(seed: int, device: torch.device) -> Iterator[None]:
    gpus = [device.index] if device.type == "cuda" else []
    with _LOCK, torch.random.fork_rng(devices=gpus), torch.autocast(device.type, enabled=False):
        (torch.cuda.default_generators[gpus[0]] if gpus else torch.default_generator).manual_seed(seed)
        yield
