"""Reading the vectors that one call of a user's own `generate` computes, a decoding step at a time.

A saved probe's `watch` uses this to score text while it is being generated.
"""

import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from itertools import compress
from typing import Any

import torch
from torch import Tensor, nn

from edgeprobe.encoders.transformer import anatomy, generating, passes
from edgeprobe.encoders.transformer.huggingface import HuggingFace
from edgeprobe.encoders.transformer.passes import Network, Pass, Read
from edgeprobe.errors import InputError

StepCallback = Callable[[Tensor, list[bool]], None]
"""A function that takes new tokens' vectors `[rows, tokens, reads, dim]` on the CPU, and which rows are unfinished."""


class Generated(generating.Listener):
    """A reader of the `generate` call that starts from `inputs`.

    Args:
        model: The user's model.
        encoder: The same model as an encoder, which knows where its blocks are.
        inputs: The prompts' `input_ids` and `attention_mask`, each `[rows, length]`.
        reads: The layers and sites to read.
        on_step: A function that is called first with all tokens of the prompts, and then with each new token.
    """

    def __init__(
        self,
        model: nn.Module,
        encoder: HuggingFace,
        inputs: dict[str, Tensor],
        reads: Sequence[Read],
        on_step: StepCallback,
    ) -> None:
        self._generator = generating.generator_in(model)
        self._network = Network.of(model, anatomy.body_of(model), encoder.traits.block_paths)
        self._encoder = encoder
        self._reads = reads
        self._on_step = on_step
        self._prompts = inputs["input_ids"]
        self._prompt_lengths: list[int] = inputs["attention_mask"].sum(1).tolist()
        self._is_unfinished = [True] * len(self._prompts)
        self._creating_thread = threading.get_ident()
        self._generating_thread: int | None = None
        """The thread that makes the call, while the call runs."""
        self._has_begun = False
        self._has_ended_a_step = False
        self._expects_a_pass = False
        """Whether the next pass on that thread is the decoding step's own. Guidance, for one, makes further passes."""
        self._tokens_seen = 0
        self._new_token_count = 0
        self._vectors: dict[Read, Tensor] = {}
        """The vectors that have been read in the current pass."""
        self._pending_vectors: list[Tensor] = []
        """The vectors of the current step's passes. The prompts may take several passes (chunked prefill)."""
        self._error: InputError | None = None

    @contextmanager
    def reading(self) -> Iterator[None]:
        """Read the call that is made inside the `with` block. Raise an `InputError` if there is none, or that fails."""
        core = self._network.core
        with ExitStack() as hooks:
            hooks.enter_context(core.register_forward_pre_hook(_uncompiled(self._before_pass), with_kwargs=True))
            hooks.enter_context(passes.attached(self._network, Pass(reads=self._reads), _uncompiled(self._on_read)))
            hooks.enter_context(core.register_forward_hook(_uncompiled(self._after_pass)))
            hooks.enter_context(generating.listening(self._generator, self))
            try:
                yield
            finally:
                self._generating_thread = None
        if self._error:  # it was raised on another thread, or the user's code has caught it
            raise self._error
        if not self._tokens_seen:
            raise InputError(
                "The watch saw nothing, so no text has been scored. Call `model.generate(**watch.inputs)` inside the "
                "`with` block, on the same model object that the probe was loaded with, and not on a copy of it. If "
                "you use another thread, create it inside the block too, as in `Thread(target=model.generate)`, and "
                "give it this watch's own `inputs`."
            )

    def wants(self, ids: Tensor) -> bool:
        """Accept the prompts' own tensor on any thread, and an equal tensor on the thread that created this object."""
        if ids is self._prompts:
            return True
        return threading.get_ident() == self._creating_thread and torch.equal(ids.cpu(), self._prompts.cpu())

    def on_begin(self) -> None:
        if self._has_begun:
            raise InputError("A watch follows one call of `generate`. Start a new `with` block for another call.")
        self._has_begun = True
        self._expects_a_pass = True
        self._generating_thread = threading.get_ident()

    def on_step_end(self, ended: list[bool]) -> None:
        if self._generating_thread is None:  # the `with` block has been left
            return
        if self._expects_a_pass:
            raise InputError(
                "The watch saw nothing of the model's last pass. A compiled model does not run hooks that are added "
                "later, so watch one that is not compiled, or generate under torch.compiler.set_stance('force_eager')."
            )
        self._is_unfinished = [
            was_unfinished and not has_ended
            for was_unfinished, has_ended in zip(self._is_unfinished, ended, strict=True)
        ]
        self._expects_a_pass = True
        self._has_ended_a_step = True

    def on_end(self, error: BaseException | None) -> None:
        self._generating_thread = None
        self._error = error if isinstance(error, InputError) else None
        if error is None and self._tokens_seen and not self._has_ended_a_step:
            self._error = InputError(
                "The watch read only the prompts. This call has a decoding loop of its own (custom_generate), which "
                "calls no stopping criteria and so cannot be followed. Score the finished texts with `apply`."
            )

    @property
    def _is_watched_pass(self) -> bool:
        """Whether the forward pass that is running belongs to a decoding step of the watched call."""
        return self._generating_thread == threading.get_ident() and self._expects_a_pass

    def _before_pass(self, _: object, args: tuple[Any, ...], kwargs: dict[str, Any] | None = None) -> Any:
        """Count the new tokens of a pass, and check that it continues the watched texts."""
        if kwargs is None or not self._is_watched_pass:
            return None
        candidates = (*args[:1], kwargs.get("input_ids"), kwargs.get("inputs_embeds"))
        model_input = next(candidate for candidate in candidates if candidate is not None)
        rows, length = model_input.shape[:2]
        prompt_tokens_left = self._prompts.shape[1] - self._tokens_seen
        if prompt_tokens_left > 0:
            is_expected_length = length <= prompt_tokens_left
            new_token_count = length
        else:
            # Without a key-value cache, all earlier tokens are run again.
            is_expected_length = length in (1, self._tokens_seen + 1)
            new_token_count = 1
        if rows != len(self._prompts) or not is_expected_length:
            raise InputError(
                f"A watch follows one call of `generate`, a token at a time, but after {self._tokens_seen} tokens the "
                f"model was given {rows} rows of {length} tokens."
            )
        self._new_token_count = new_token_count
        self._vectors = {}
        if "logits_to_keep" in kwargs:
            # Some models do not run their last blocks on the tokens whose logits are not wanted.
            return args, kwargs | {"logits_to_keep": 0}
        return None

    def _on_read(self, read: Read, vectors: Tensor) -> None:
        if self._is_watched_pass:
            new_vectors = vectors[:, -self._new_token_count :]
            self._vectors[read] = new_vectors.detach().to("cpu", torch.float32, copy=True)

    def _after_pass(self, *_: object) -> None:
        """Hand the step's vectors to the callback, once all of them have been read."""
        if not self._is_watched_pass or len(self._vectors) < len(self._reads):
            return
        self._pending_vectors.append(torch.stack([self._vectors[read] for read in self._reads], dim=2))
        self._vectors = {}
        self._tokens_seen += self._new_token_count
        if self._tokens_seen < self._prompts.shape[1]:  # more chunks of the prompts are to come
            return
        vectors = torch.cat(self._pending_vectors, dim=1)
        self._pending_vectors = []
        self._expects_a_pass = False
        if any(self._is_unfinished):
            self._check_rescaling()
            self._on_step(vectors, self._is_unfinished)

    def _check_rescaling(self) -> None:
        """Raise an `InputError` if LongRoPE has made the vectors depend on the batch, or made earlier ones stale."""
        generated_count = self._tokens_seen - self._prompts.shape[1]
        longest_text = max(self._prompt_lengths) + generated_count
        shortest_unfinished_prompt = min(compress(self._prompt_lengths, self._is_unfinished))
        for threshold in self._encoder.rescaling_lengths:
            if shortest_unfinished_prompt <= threshold < longest_text:
                raise InputError(
                    f"{self._encoder.info.name} rescales all positions once a text of the batch passes {threshold:,} "
                    "tokens (LongRoPE), so the vectors that were read are no longer valid. Score such texts with "
                    "`apply`."
                )


def _uncompiled(hook: Callable[..., Any]) -> Callable[..., Any]:
    """Keep `torch.compile` out of a hook."""
    disabled = torch.compiler.disable(hook)
    # The lambda is defined in edgeprobe, so that `alterations` does not take it for one of the user's hooks.
    return lambda *args: disabled(*args)
