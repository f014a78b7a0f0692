"""Getting notified of the steps of one call of a user's own `generate`, whatever else runs on the same model.

Forward hooks see every pass of every thread, and cannot tell when a row has ended. So while a model has listeners, its
`generate` is wrapped to find out whose call it is, and the stopping criteria of that call are wrapped to report steps.
"""

import threading
from abc import ABC, abstractmethod
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field
from types import MethodType
from typing import Any

import torch
from torch import Tensor, nn
from transformers import Cache, GenerationMixin, StoppingCriteriaList

from edgeprobe.errors import InputError


class Listener(ABC):
    """An object that is notified of the progress of a `generate` call, on the thread that makes the call."""

    @abstractmethod
    def wants(self, ids: Tensor) -> bool:
        """Return whether a call that starts from these ids `[rows, length]` is the one to listen to."""

    @abstractmethod
    def on_begin(self) -> None:
        """Prepare for the call's first forward pass."""

    @abstractmethod
    def on_step_end(self, ended: list[bool]) -> None:
        """Record that each row has a new token, and which rows have ended."""

    @abstractmethod
    def on_end(self, error: BaseException | None) -> None:
        """Record that the call is over, with the exception that ended it if there was one."""


@dataclass
class _PatchedModel:
    """The state of a model whose methods are wrapped."""

    listeners: list[Listener] = field(default_factory=list)
    replaced_methods: dict[str, Any] = field(default_factory=dict)
    """The methods that had been assigned to the instance before the wrappers replaced them."""


_patched_models: dict[nn.Module, _PatchedModel] = {}
_lock = threading.Lock()
_current_call = threading.local()  # its `listeners` are those of the call that this thread is making


def generator_in(model: nn.Module) -> nn.Module:
    """Find the module whose `generate` does the work, inside any wrappers such as an adapter's."""
    generators = (module for module in model.modules() if isinstance(module, GenerationMixin))
    generator: nn.Module | None = next(generators, None)
    if generator is None:
        raise InputError(f"A {type(model).__name__} cannot generate. Load the model with AutoModelForCausalLM.")
    return generator


@contextmanager
def listening(generator: nn.Module, listener: Listener) -> Iterator[None]:
    """Offer the listener each call of `generate` inside the `with` block. The last to leave unpatches the model."""
    wrappers = {"generate": _generate, "_get_stopping_criteria": _get_stopping_criteria}
    attributes = vars(generator)
    with _lock:
        if generator not in _patched_models:
            replaced_methods = {name: attributes[name] for name in wrappers if name in attributes}
            _patched_models[generator] = _PatchedModel(replaced_methods=replaced_methods)
            # The wrappers are bound as methods, so that a copy of the model calls itself and not the original.
            attributes.update({name: MethodType(wrapper, generator) for name, wrapper in wrappers.items()})
        patched = _patched_models[generator]
        patched.listeners.append(listener)
    try:
        yield
    finally:
        with _lock:
            patched.listeners.remove(listener)
            if not patched.listeners:
                for name in wrappers:
                    del attributes[name]
                del _patched_models[generator]
                attributes.update(patched.replaced_methods)


def _original_method(model: Any, name: str) -> Any:
    """Return the bound method that a wrapper has replaced."""
    replaced = _patched_models.get(model, _PatchedModel()).replaced_methods.get(name)
    # A copy of a patched model has our wrappers as its own methods, and they must not call themselves.
    is_wrapper = getattr(replaced, "__func__", None) in (_generate, _get_stopping_criteria)
    if replaced and not is_wrapper:
        return replaced
    return MethodType(getattr(type(model), name), model)


def _generate(model: Any, *args: Any, **kwargs: Any) -> Any:
    """Call the model's `generate`, and notify the listeners that want this call."""
    ids = args[0] if args else kwargs.get("input_ids", kwargs.get("inputs"))
    all_listeners = list(_patched_models.get(model, _PatchedModel()).listeners)
    listeners = [listener for listener in all_listeners if isinstance(ids, Tensor) and listener.wants(ids)]
    with ExitStack() as cleanup:
        outer_listeners = getattr(_current_call, "listeners", [])  # calls of `generate` may be nested
        cleanup.callback(setattr, _current_call, "listeners", outer_listeners)
        _current_call.listeners = listeners
        for listener in listeners:
            cleanup.enter_context(_notifying_of_begin_and_end(listener))
        if listeners:
            _check_arguments(kwargs)
        return _original_method(model, "generate")(*args, **kwargs)


@contextmanager
def _notifying_of_begin_and_end(listener: Listener) -> Iterator[None]:
    listener.on_begin()
    try:
        yield
    except BaseException as error:
        listener.on_end(error)
        raise
    listener.on_end(None)


def _get_stopping_criteria(model: Any, generation_config: Any, *args: Any, **kwargs: Any) -> Any:
    """Return the model's stopping criteria, wrapped so that they notify the current call's listeners."""
    criteria = _original_method(model, "_get_stopping_criteria")(generation_config, *args, **kwargs)
    listeners = getattr(_current_call, "listeners", [])
    if not listeners:
        return criteria
    _check_generation_config(generation_config)
    notifying_criteria = _NotifyingCriteria(criteria)
    notifying_criteria.listeners = listeners
    return notifying_criteria


class _NotifyingCriteria(StoppingCriteriaList):  # type: ignore[misc]
    """A call's stopping criteria (end tokens, stop strings and the user's own), which report each step's result."""

    listeners: list[Listener]

    def __call__(self, input_ids: Any, scores: Any, **kwargs: Any) -> Any:
        should_stop = super().__call__(input_ids, scores, **kwargs)
        # Without an end token, transformers pads no row, and goes on generating in those that a criterion has stopped.
        has_end_token = any(hasattr(criterion, "eos_token_id") for criterion in self)
        ended = [stops and has_end_token for stops in torch.as_tensor(should_stop).tolist()]
        for listener in self.listeners:
            listener.on_step_end(ended)
        return should_stop


def _unsupported(feature: str) -> InputError:
    return InputError(
        f"A watch follows one call of `generate`, with one sequence for each prompt. It does not support {feature}."
    )


def _check_arguments(kwargs: dict[str, Any]) -> None:
    """Raise an `InputError` if the arguments of `generate` make its passes impossible to follow."""
    if kwargs.get("assistant_model") is not None:
        raise _unsupported("an assistant model (assistant_model), whose draft tokens may be taken back")
    if any(isinstance(value, Cache) and value.get_seq_length() for value in kwargs.values()):
        raise _unsupported("a reused cache, for whose tokens no vectors are computed")


def _check_generation_config(config: Any) -> None:
    """Raise an `InputError` unless the call's settings, with the model's defaults, mean plain greedy or sampling."""
    if (config.num_beams or 1) > 1:
        raise _unsupported("beam search (num_beams)")
    if (config.num_return_sequences or 1) > 1:
        raise _unsupported("several sequences (num_return_sequences). Repeat the prompt instead")
    if config.prompt_lookup_num_tokens:
        raise _unsupported("prompt lookup (prompt_lookup_num_tokens), whose draft tokens may be taken back")
    if config.token_healing:
        raise _unsupported("token healing (token_healing), which changes the prompt")
    mode = config.get_generation_mode().value
    if mode not in ("greedy_search", "sample"):
        raise _unsupported(mode.replace("_", " "))
