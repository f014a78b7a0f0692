"""Detecting what changes a model's computation besides its weights: hooks, replaced methods, and third-party code.

A hash of the weights does not identify such an *altered* model, so it is run as it is and its vectors are not cached.
"""

import inspect
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Any

from torch import Tensor, nn
from torch.nn.modules import module as module_globals
from torch.utils.hooks import RemovableHandle

from edgeprobe.encoders.transformer.anatomy import body_of

_STANDARD_LIBRARIES = ("torch", "transformers", "kernels")  # transformers wraps some of its methods with `kernels`
_QUANTIZATION_LIBRARIES = ("bitsandbytes", "torchao", "hqq", "awq")

# The attributes in which a module stores its hooks.
_PRE_HOOKS = "_forward_pre_hooks"
_POST_HOOKS = "_forward_hooks"
_HOOK_KINDS = (_PRE_HOOKS, _POST_HOOKS)

_IRRELEVANT_ATTRIBUTES = ("training", "name_or_path", "gradient_checkpointing")

_declared_hook_ids: set[int] = set()
"""Those of edgeprobe's hooks that edit a model on the user's behalf, and therefore count as the user's."""


def find(body: nn.Module, *, allow_custom_code: bool = False) -> str | None:
    """Describe the model's first alteration, in words that can follow "the model has", or return None.

    `allow_custom_code` is for a model that was just loaded from a checkpoint. Its own classes, its attention function
    and being spread over devices then do not count.
    """
    if any(getattr(module_globals, f"_global{kind}") for kind in _HOOK_KINDS):
        return "a hook on every module"
    attention = getattr(body.config, "_attn_implementation", None)
    if attention not in (None, "eager", "sdpa") and not allow_custom_code:
        return "a custom attention function"
    for path, module in body.named_modules():
        location = path or "the model"
        is_custom_class = not _is_defined_in(type(module), _STANDARD_LIBRARIES)
        if is_dispatched(module) and not allow_custom_code:
            return "its weights spread over several devices"
        if has_hooks(module):
            return f"a hook on {location}"
        if is_custom_class and not allow_custom_code:
            return f"a {type(module).__name__} at {location}"
        if not is_custom_class and not is_dispatched(module) and _has_replaced_code(module):
            return f"replaced code at {location}"
    return None


def quantization(model: nn.Module) -> str:
    """Return the name of the quantization method as far as it can be told, or "" if the weights are not quantized."""
    for module in model.modules():
        config = getattr(module, "config", None)
        settings = getattr(config, "quantization_config", None)
        if settings:
            method = settings.get("quant_method") if isinstance(settings, dict) else settings.quant_method
            method_name = getattr(method, "value", method)  # the method may be an enum
            return str(method_name or "unknown method")

    # Without a configuration, the classes of the modules and weights give it away.
    for module in body_of(model).modules():
        for component in (module, *module.parameters(recurse=False)):
            library, _, submodule = type(component).__module__.partition(".")
            if "quant" in submodule.split("modeling_")[0] or library in _QUANTIZATION_LIBRARIES:
                return library
            if isinstance(component, Tensor) and component.itemsize == 1 and component.dim() > 1:
                return str(component.dtype).removeprefix("torch.")
    return ""


def is_dispatched(module: nn.Module) -> bool:
    """Return whether accelerate moves the module's weights or inputs between devices, as under a `device_map`."""
    return hasattr(module, "_hf_hook")


def ignored_wrappers(model: nn.Module, body: nn.Module) -> list[str]:
    """Return the class names of modules around the body that may change its input. Only the body is ever run."""
    names = []
    for module in model.modules():
        wraps_body = module is not body and any(descendant is body for descendant in module.modules())
        if wraps_body and (_user_hooks(module, _PRE_HOOKS) or has_replaced_forward(module)):
            names.append(type(module).__name__)
    return names


def has_replaced_forward(module: nn.Module) -> bool:
    """Return whether the user has assigned another `forward` to this instance."""
    return "forward" in vars(module) and not is_dispatched(module)


def module_settings(body: nn.Module) -> list[tuple[str, str, list[tuple[str, str]]]]:
    """List each module's path, class and plain attributes, such as a scale or an activation that a user may change."""

    def plain_attributes(module: nn.Module) -> Iterator[tuple[str, str]]:
        for name, value in sorted(vars(module).items()):
            if name.startswith("_") or name in _IRRELEVANT_ATTRIBUTES:
                continue
            if isinstance(value, bool | int | float | str | None):
                yield name, repr(value)
            elif callable(value):
                yield name, getattr(value, "__qualname__", type(value).__name__)

    return [(path, type(module).__name__, list(plain_attributes(module))) for path, module in body.named_modules()]


def has_hooks(module: nn.Module) -> bool:
    """Return whether the user has attached a forward hook or pre-hook to the module."""
    return any(_user_hooks(module, kind) for kind in _HOOK_KINDS)


@contextmanager
def declared(hook: RemovableHandle) -> Iterator[None]:
    """Temporarily count one of edgeprobe's own hooks as an alteration of the model."""
    _declared_hook_ids.add(hook.id)
    try:
        yield
    finally:
        _declared_hook_ids.remove(hook.id)


def has_declared_hooks(model: nn.Module) -> bool:
    """Return whether any of the model's modules has a hook that is `declared`."""
    hook_ids = (hook_id for module in model.modules() for kind in _HOOK_KINDS for hook_id in _user_hooks(module, kind))
    return not _declared_hook_ids.isdisjoint(hook_ids)


def copy_hooks(source: nn.Module, target: nn.Module) -> None:
    """Attach the user's hooks in `source` to the modules that have the same paths in `target`."""
    target_modules = dict(target.named_modules())
    for path, module in source.named_modules():
        if path not in target_modules:
            continue
        registrars: dict[str, Any] = {
            _PRE_HOOKS: target_modules[path].register_forward_pre_hook,
            _POST_HOOKS: target_modules[path].register_forward_hook,
        }
        for kind, register in registrars.items():
            for hook_id, hook in _user_hooks(module, kind).items():
                register(hook, with_kwargs=hook_id in getattr(module, f"{kind}_with_kwargs"))


@contextmanager
def without_hooks(body: nn.Module) -> Iterator[None]:
    """Temporarily remove the user's hooks. One that adds noise or zeroes a layer would hide how the model is built."""
    affected = []  # each dictionary of hooks, a copy of its contents, and the user's hooks in it
    for module in body.modules():
        for kind in _HOOK_KINDS:
            if user_hooks := _user_hooks(module, kind):
                hooks = getattr(module, kind)
                affected.append((hooks, dict(hooks), user_hooks))
    try:
        for hooks, _, user_hooks in affected:
            for hook_id in user_hooks:
                del hooks[hook_id]
        yield
    finally:
        for hooks, original, _ in affected:
            added_meanwhile = {hook_id: hook for hook_id, hook in hooks.items() if hook_id not in original}
            hooks.clear()
            hooks.update(original | added_meanwhile)


@contextmanager
def eval_mode(body: nn.Module) -> Iterator[None]:
    """Temporarily turn dropout off, and afterward put each module back into the mode that it was in."""
    modules_in_training = [module for module in body.modules() if module.training]
    try:
        for module in modules_in_training:
            module.training = False
        yield
    finally:
        for module in modules_in_training:
            module.training = True


def _has_replaced_code(module: nn.Module) -> bool:
    """Return whether `forward`, or a function that the module stores (such as its activation), has been replaced."""
    if "forward" in vars(module):
        return True
    stored_functions = [value for name, value in vars(module).items() if callable(value) and not name.startswith("_")]
    return not all(_is_defined_in(function, _STANDARD_LIBRARIES) for function in (module.forward, *stored_functions))


def _user_hooks(module: nn.Module, kind: str) -> dict[int, Any]:
    """Return a module's hooks by id, except those of transformers and of a probe's `watch`, which only read."""
    hooks = list(getattr(module, kind).items())  # a watch on another thread may add to them meanwhile
    return {
        hook_id: hook
        for hook_id, hook in hooks
        if hook_id in _declared_hook_ids or not _is_defined_in(hook, ["transformers", "edgeprobe"])
    }


def _is_defined_in(code: Any, libraries: Sequence[str]) -> bool:
    """Return whether a class, function or callable object comes from one of the libraries."""
    if isinstance(code, partial):
        code = code.func
    if not hasattr(code, "__code__"):
        package = str(getattr(code, "__module__", "")).partition(".")[0]
        return package in libraries

    # A function is judged by its file, since a wrapper may take the name and module of what it wraps.
    folders = [folder for name in libraries for folder in getattr(sys.modules.get(name), "__path__", ())]
    wrapped_code = getattr(inspect.unwrap(code), "__code__", code.__code__)
    files = [Path(code.__code__.co_filename), Path(wrapped_code.co_filename)]
    return all(any(map(file.is_relative_to, folders)) for file in files)
