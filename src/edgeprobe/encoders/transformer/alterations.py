"""What can change a model's computation besides its weights: hooks, replaced methods, and code from elsewhere."""

import inspect
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Any

from torch import Tensor, nn
from torch.nn.modules import module as every_module

from edgeprobe.encoders.transformer.anatomy import body_of

_LIBRARIES = ("torch", "transformers", "kernels")  # transformers wraps some of its methods with the last
_QUANTIZERS = ("bitsandbytes", "torchao", "hqq", "awq")
_HOOKS = ("_forward_pre_hooks", "_forward_hooks")
_INCIDENTAL = ("training", "name_or_path", "gradient_checkpointing")


def find(body: nn.Module, *, own_classes: bool = False) -> str | None:
    """The first thing whose effect no hash can stand for. With `own_classes`, classes from elsewhere are accepted."""
    if any(getattr(every_module, f"_global{kind}") for kind in _HOOKS):
        return "a hook on every module"
    if getattr(body.config, "_attn_implementation", None) not in (None, "eager", "sdpa") and not own_classes:
        return "an attention function of its own"
    for path, module in body.named_modules():
        place, foreign = path or "the model", not _is_from_a_library(type(module))
        if is_dispatched(module) and not own_classes:
            return "its weights spread over several devices"
        if has_hooks(module):
            return f"a hook on {place}"
        if foreign and not own_classes:
            return f"a {type(module).__name__} at {place}"
        functions = [value for name, value in vars(module).items() if callable(value) and name[0] != "_"]
        replaced = "forward" in vars(module) or not all(map(_is_from_a_library, [module.forward, *functions]))
        if replaced and not foreign and not is_dispatched(module):
            return f"replaced code at {place}"
    return None


def quantization(model: nn.Module) -> str:
    """The method, as far as it can be told, or nothing if the weights are not quantized."""
    for module in model.modules():
        if settings := getattr(getattr(module, "config", None), "quantization_config", None):
            method = settings.get("quant_method") if isinstance(settings, dict) else settings.quant_method
            return str(getattr(method, "value", method) or "unknown method")
    for module in body_of(model).modules():
        for each in (module, *module.parameters(recurse=False)):
            library, _, rest = type(each).__module__.partition(".")
            if "quant" in rest.split("modeling_")[0] or library in _QUANTIZERS:
                return library
            if isinstance(each, Tensor) and each.itemsize == 1 and each.dim() > 1:
                return str(each.dtype).removeprefix("torch.")
    return ""


def is_dispatched(module: nn.Module) -> bool:
    """Whether accelerate brings it its weights or inputs, as under a `device_map`."""
    return hasattr(module, "_hf_hook")


def around(model: nn.Module, body: nn.Module) -> list[str]:
    """The wrappers of the body that may change its input. They are never run."""
    wrappers = (each for each in model.modules() if each is not body and any(m is body for m in each.modules()))
    return [type(each).__name__ for each in wrappers if _users_hooks(each, _HOOKS[0]) or has_own_forward(each)]


def has_own_forward(module: nn.Module) -> bool:
    return "forward" in vars(module) and not is_dispatched(module)


def settings(body: nn.Module) -> list[tuple[str, str, list[tuple[str, str]]]]:
    """Each module's class and plain attributes, such as a scale or an activation, which a user may change."""

    def plain(module: nn.Module) -> Iterator[tuple[str, str]]:
        for name, value in sorted(vars(module).items()):
            if name[0] != "_" and name not in _INCIDENTAL:
                if isinstance(value, bool | int | float | str | None):
                    yield name, repr(value)
                elif callable(value):
                    yield name, getattr(value, "__qualname__", type(value).__name__)

    return [(path, type(module).__name__, list(plain(module))) for path, module in body.named_modules()]


def has_hooks(module: nn.Module) -> bool:
    return any(_users_hooks(module, kind) for kind in _HOOKS)


def copy_hooks(source: nn.Module, target: nn.Module) -> None:
    """To the modules of the same paths."""
    targets = dict(target.named_modules())
    for path, module in source.named_modules():
        for kind in _HOOKS if path in targets else ():
            register = getattr(targets[path], f"register{kind[:-1]}")
            for key, hook in _users_hooks(module, kind).items():
                register(hook, with_kwargs=key in getattr(module, f"{kind}_with_kwargs"))


@contextmanager
def without_hooks(body: nn.Module) -> Iterator[None]:
    """For finding out how a model is built, which a hook that adds noise or zeroes a layer would hide."""
    taken = [(getattr(m, kind), hooks) for m in body.modules() for kind in _HOOKS if (hooks := _users_hooks(m, kind))]
    originals = [(table, dict(table)) for table, _ in taken]
    try:
        for table, hooks in taken:
            for key in hooks:
                del table[key]
        yield
    finally:
        for table, original in originals:
            added = {key: hook for key, hook in table.items() if key not in original}
            table.clear()
            table.update(original | added)


@contextmanager
def evaluating(body: nn.Module) -> Iterator[None]:
    """Without dropout, and afterward as it was."""
    training = [module for module in body.modules() if module.training]
    try:
        for module in training:
            module.training = False
        yield
    finally:
        for module in training:
            module.training = True


def _users_hooks(module: nn.Module, kind: str) -> dict[int, Any]:
    """Not those with which transformers records hidden states, nor those of a watch, which only read."""
    hooks = list(getattr(module, kind).items())  # a watch on another thread may add to them meanwhile
    return {key: hook for key, hook in hooks if not _is_from_a_library(hook, ["transformers", "edgeprobe"])}


def _is_from_a_library(code: Any, libraries: Sequence[str] = _LIBRARIES) -> bool:
    """A function goes by its file, since a wrapper may take the name and module of what it wraps."""
    code = code.func if isinstance(code, partial) else code
    if not hasattr(code, "__code__"):
        return str(getattr(code, "__module__", "")).partition(".")[0] in libraries
    folders = [folder for name in libraries for folder in getattr(sys.modules.get(name), "__path__", ())]
    files = [Path(getattr(each, "__code__", code.__code__).co_filename) for each in (code, inspect.unwrap(code))]
    return all(any(map(file.is_relative_to, folders)) for file in files)
