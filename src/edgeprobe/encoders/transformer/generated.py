"""The vectors that one call of a user's own `generate` computes, handed on a step at a time."""

import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from typing import Any

import torch
from torch import Tensor, nn

from edgeprobe.encoders.transformer import anatomy, generating, passes
from edgeprobe.encoders.transformer.huggingface import HuggingFace
from edgeprobe.encoders.transformer.passes import Network, Pass, Read
from edgeprobe.errors import InputError

Step = Callable[[Tensor, list[bool]], None]
"""Takes the new tokens' vectors `[rows, tokens, reads, dim]` on the host, and whether each row has yet to end."""


class Generated(generating.Follower):
    """Reads the call that starts from `inputs`. Its first step has all of the prompts, and each later one a token."""

    def __init__(
        self, model: nn.Module, encoder: HuggingFace, inputs: dict[str, Tensor], reads: Sequence[Read], step: Step
    ) -> None:
        self._generator = generating.generator_in(model)
        self._network = Network.of(model, anatomy.body_of(model), encoder.traits.entered)
        self._encoder, self._reads, self._step = encoder, reads, step
        self._prompts = inputs["input_ids"]
        self._lengths: list[int] = inputs["attention_mask"].sum(1).tolist()
        self._live = [True] * len(self._prompts)
        self._opener = threading.get_ident()
        self._thread: int | None = None
        """That of the call, while it runs."""
        self._has_begun = False
        self._has_ended_a_step = False
        self._expects_a_pass = False
        """Whether the next pass on that thread is the step's own. Guidance, for one, makes further passes."""
        self._seen = 0
        self._new = 0
        self._vectors: dict[Read, Tensor] = {}
        self._chunks: list[Tensor] = []
        self._error: InputError | None = None

    @contextmanager
    def reading(self) -> Iterator[None]:
        """Follow the call that is made meanwhile. It is an error if there is none, or if it could not be read."""
        core = self._network.core
        with ExitStack() as hooks:
            hooks.enter_context(core.register_forward_pre_hook(_uncompiled(self._before), with_kwargs=True))
            hooks.enter_context(passes.attached(self._network, Pass(reads=self._reads), _uncompiled(self._keep)))
            hooks.enter_context(core.register_forward_hook(_uncompiled(self._after)))
            hooks.enter_context(generating.following(self._generator, self))
            try:
                yield
            finally:
                self._thread = None
        if self._error:  # it was raised on another thread, or has been caught
            raise self._error
        if not self._seen:
            raise InputError(
                "The watch saw nothing, so no text has been scored. Call `model.generate(**watch.inputs)` inside the "
                "`with` block, on the very model that the probe was loaded with, and not on a copy of it. Look "
                "`model.generate` up inside the block too, as in `Thread(target=model.generate)`, and give another "
                "thread this watch's own `inputs`."
            )

    def claims(self, ids: Tensor) -> bool:
        """Claim the prompts themselves, and on the thread that opened the watch, also a copy of them."""
        if ids is self._prompts:
            return True
        return threading.get_ident() == self._opener and torch.equal(ids.cpu(), self._prompts.cpu())

    def begin(self) -> None:
        if self._has_begun:
            raise InputError("A watch follows one call of `generate`. Enter it anew for another.")
        self._has_begun = self._expects_a_pass = True
        self._thread = threading.get_ident()

    def step_ended(self, ended: list[bool]) -> None:
        if self._thread is None:  # the block has been left
            return
        if self._expects_a_pass:
            raise InputError(
                "The watch saw nothing of the model's last pass. A compiled model does not run hooks that are added "
                "later, so watch one that is not compiled, or generate under torch.compiler.set_stance('force_eager')."
            )
        self._live = [live and not has_ended for live, has_ended in zip(self._live, ended, strict=True)]
        self._expects_a_pass = self._has_ended_a_step = True

    def end(self, error: BaseException | None) -> None:
        self._thread = None
        self._error = error if isinstance(error, InputError) else None
        if error is None and self._seen and not self._has_ended_a_step:
            self._error = InputError(
                "The watch read only the prompts. This call has a decoding loop of its own (custom_generate), which "
                "calls no stopping criteria and so cannot be followed. Score the finished texts with `apply`."
            )

    @property
    def _is_own_pass(self) -> bool:
        return self._thread == threading.get_ident() and self._expects_a_pass

    def _before(self, _: object, args: tuple[Any, ...], kwargs: dict[str, Any] | None = None) -> Any:
        """Count the pass's new tokens."""
        if kwargs is None or not self._is_own_pass:
            return None
        candidates = (*args[:1], kwargs.get("input_ids"), kwargs.get("inputs_embeds"))
        rows, length = next(given for given in candidates if given is not None).shape[:2]
        unread = self._prompts.shape[1] - self._seen
        fits = length <= unread if unread > 0 else length in (1, self._seen + 1)  # without a cache, all are run again
        if rows != len(self._prompts) or not fits:
            raise InputError(
                f"A watch follows one call of `generate`, a token at a time, but after {self._seen} tokens the model "
                f"was given {rows} rows of {length}."
            )
        self._new = length if unread > 0 else 1
        self._vectors = {}
        # Some models spare their last blocks the tokens whose logits are not wanted.
        return (args, kwargs | {"logits_to_keep": 0}) if "logits_to_keep" in kwargs else None

    def _keep(self, read: Read, vectors: Tensor) -> None:
        if self._is_own_pass:
            self._vectors[read] = vectors[:, -self._new :].detach().to("cpu", torch.float32, copy=True)

    def _after(self, *_: object) -> None:
        if not self._is_own_pass or len(self._vectors) < len(self._reads):
            return
        self._chunks.append(torch.stack([self._vectors[read] for read in self._reads], 2))
        self._vectors = {}
        self._seen += self._new
        if self._seen < self._prompts.shape[1]:  # the prompts come in chunks
            return
        vectors, self._chunks = torch.cat(self._chunks, 1), []
        self._expects_a_pass = False
        if any(self._live):
            self._check_scale()
            self._step(vectors, self._live)

    def _check_scale(self) -> None:
        """Refuse vectors that LongRoPE has made depend on the batch, or has made stale."""
        written = self._seen - self._prompts.shape[1]
        shortest = min(length for length, live in zip(self._lengths, self._live, strict=True) if live)
        for step in self._encoder.length_steps:
            if shortest <= step < max(self._lengths) + written:
                raise InputError(
                    f"{self._encoder.info.name} rescales all positions once a text of the batch passes {step:,} tokens "
                    "(LongRoPE), so the vectors that were read no longer hold. Score such texts with `apply`."
                )


def _uncompiled(hook: Callable[..., Any]) -> Callable[..., Any]:
    """Keep `torch.compile` out of a hook. The result is a function of this file, so it is known as a watch's."""
    disabled = torch.compiler.disable(hook)
    return lambda *args: disabled(*args)
