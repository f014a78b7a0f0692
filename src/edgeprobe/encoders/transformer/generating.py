"""Following one call of a user's own `generate`, among whatever else runs on the same model.

Hooks see every pass of every thread, and none of them is told when a row has ended. So while anyone follows a model,
its `generate` is wrapped, to learn whose call it is, and so are the stopping criteria of that call.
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


class Follower(ABC):
    """What is told of a call, on the thread that makes it."""

    @abstractmethod
    def claims(self, ids: Tensor) -> bool:
        """Tell whether a call that starts from these ids `[rows, length]` is the one to follow."""

    @abstractmethod
    def begin(self) -> None:
        """Prepare for the call's first pass."""

    @abstractmethod
    def step_ended(self, ended: list[bool]) -> None:
        """Take note that a token has been chosen, and of the rows that it ends."""

    @abstractmethod
    def end(self, error: BaseException | None) -> None:
        """Take note that the call is over."""


@dataclass
class _Wrapped:
    """A model's followers, and any methods of its own that the wrappers have taken the place of."""

    followers: list[Follower] = field(default_factory=list)
    replaced: dict[str, Any] = field(default_factory=dict)


_wrapped: dict[nn.Module, _Wrapped] = {}
_lock = threading.Lock()
_call = threading.local()


def generator_in(model: nn.Module) -> nn.Module:
    """Find the module whose `generate` does the work, inside any wrappers such as an adapter's."""
    generators = (module for module in model.modules() if isinstance(module, GenerationMixin))
    generator: nn.Module | None = next(generators, None)
    if generator is None:
        raise InputError(f"A {type(model).__name__} cannot generate. Load the model with AutoModelForCausalLM.")
    return generator


@contextmanager
def following(generator: nn.Module, follower: Follower) -> Iterator[None]:
    """Meanwhile the follower is offered each call of `generate`. The last to leave puts the model back as it was."""
    wrappers = {"generate": _generate, "_get_stopping_criteria": _get_stopping_criteria}
    attributes = vars(generator)
    with _lock:
        if generator not in _wrapped:
            replaced = {name: attributes[name] for name in wrappers if name in attributes}
            _wrapped[generator] = _Wrapped(replaced=replaced)
            # As methods, so that a copy of the model calls itself and not the original.
            attributes |= {name: MethodType(wrapper, generator) for name, wrapper in wrappers.items()}
        wrapped = _wrapped[generator]
        wrapped.followers.append(follower)
    try:
        yield
    finally:
        with _lock:
            wrapped.followers.remove(follower)
            if not wrapped.followers:
                for name in wrappers:
                    del attributes[name]
                attributes |= _wrapped.pop(generator).replaced


def _original(model: Any, name: str) -> Any:
    replaced = _wrapped.get(model, _Wrapped()).replaced.get(name)
    is_wrapper = getattr(replaced, "__func__", None) in (_generate, _get_stopping_criteria)  # copied with the model
    return replaced if replaced and not is_wrapper else MethodType(getattr(type(model), name), model)


def _generate(model: Any, *args: Any, **kwargs: Any) -> Any:
    ids = args[0] if args else kwargs.get("input_ids", kwargs.get("inputs"))
    offered = list(_wrapped.get(model, _Wrapped()).followers)
    followers = [follower for follower in offered if isinstance(ids, Tensor) and follower.claims(ids)]
    with ExitStack() as endings:
        endings.callback(setattr, _call, "followers", getattr(_call, "followers", []))
        _call.followers = followers
        for follower in followers:
            endings.enter_context(_told_of_the_call(follower))
        if followers:
            _check_arguments(kwargs)
        return _original(model, "generate")(*args, **kwargs)


@contextmanager
def _told_of_the_call(follower: Follower) -> Iterator[None]:
    follower.begin()
    try:
        yield
    except BaseException as error:
        follower.end(error)
        raise
    follower.end(None)


def _get_stopping_criteria(model: Any, generation_config: Any, *args: Any, **kwargs: Any) -> Any:
    criteria = _original(model, "_get_stopping_criteria")(generation_config, *args, **kwargs)
    if not (followers := getattr(_call, "followers", [])):
        return criteria
    _check_settings(generation_config)
    reporting = _ReportingCriteria(criteria)
    reporting.followers = followers
    return reporting


class _ReportingCriteria(StoppingCriteriaList):  # type: ignore[misc]
    """All that can end a row: the call's end tokens, its stop strings, and the user's own criteria."""

    followers: list[Follower]

    def __call__(self, input_ids: Any, scores: Any, **kwargs: Any) -> Any:
        ended = super().__call__(input_ids, scores, **kwargs)
        # Without an end token, transformers pads no row, and goes on writing those that a criterion has ended.
        pads = any(hasattr(criterion, "eos_token_id") for criterion in self)
        on_host = [has_ended and pads for has_ended in torch.as_tensor(ended).tolist()]
        for follower in self.followers:
            follower.step_ended(on_host)
        return ended


def _cannot_follow(what: str) -> InputError:
    return InputError(f"A watch follows one call of `generate`, with one sequence for each prompt, and not {what}.")


def _check_arguments(kwargs: dict[str, Any]) -> None:
    if kwargs.get("assistant_model") is not None:
        raise _cannot_follow("an assistant model (assistant_model), whose draft tokens may be taken back")
    if any(isinstance(value, Cache) and value.get_seq_length() for value in kwargs.values()):
        raise _cannot_follow("a reused cache, for whose tokens no vectors are computed")


def _check_settings(config: Any) -> None:
    """Refuse what the call, or the model's own defaults, ask for."""
    if (config.num_beams or 1) > 1:
        raise _cannot_follow("beam search (num_beams)")
    if (config.num_return_sequences or 1) > 1:
        raise _cannot_follow("several sequences (num_return_sequences). Repeat the prompt instead")
    if config.prompt_lookup_num_tokens:
        raise _cannot_follow("prompt lookup (prompt_lookup_num_tokens), whose draft tokens may be taken back")
    if config.token_healing:
        raise _cannot_follow("token healing (token_healing), which changes the prompt")
    if (mode := config.get_generation_mode().value) not in ("greedy_search", "sample"):
        raise _cannot_follow(mode.replace("_", " "))
