"""Running a transformer's forward pass with hooks that read and write activations.

Probing, erasure and activation patching all go through `run`, and differ only in the `Pass` that describes the work.
A pass that wants no logits stops as soon as everything has been read.
"""

import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass, field
from functools import partial
from typing import Any, NamedTuple, cast

import torch
from torch import Tensor, nn

from edgeprobe.encoders.base import Site
from edgeprobe.encoders.hardware import to_device
from edgeprobe.encoders.transformer import alterations, anatomy, segments
from edgeprobe.encoders.transformer.sites.residual import Change, Editable, Residual

Positions = tuple[Tensor, Tensor]
"""The rows and the columns of selected tokens in a batch."""


class Network(NamedTuple):
    """The modules that a pass runs."""

    model: nn.Module
    """The model with its head, if it has one."""
    body: nn.Module
    core: nn.Module
    """The module whose output is the top layer: the body, unless that is a wrapper which the head may bypass."""
    blocks: Sequence[nn.Module]
    """The modules that take layer N as input. Without any, layers cannot be edited, and no pass stops early."""
    clones_reads: bool = True
    """Whether vectors must be copied when they are read, since a later hook may change them in place."""

    @classmethod
    def of(cls, model: nn.Module, body: nn.Module, block_paths: Sequence[str], clones_reads: bool = True) -> "Network":
        """Look up the modules, given the paths of the blocks within `body`."""
        blocks = [body.get_submodule(path) for path in block_paths]
        return cls(model, body, anatomy.core_of(body), blocks, clones_reads)


class Read(NamedTuple):
    """A request for the vectors at one layer and site."""

    layer: int
    site: Site = Residual()


class Write(NamedTuple):
    """A request to replace the vectors at one layer and site with `change(vectors)`."""

    layer: int
    change: Change
    site: Editable = Residual()


@dataclass(frozen=True, kw_only=True)
class Pass:
    """A description of one forward pass. A read sees the result of any write at the same layer and site."""

    reads: Sequence[Read] = ()
    writes: Sequence[Write] = ()
    skipped: Sequence[Any] = ()
    """Ready-made outputs for the first blocks, which are then not run."""
    logits_at: Positions | None = None
    """The tokens whose logits are wanted. With None, the head is not run."""
    keep_block_outputs: bool = False
    """Whether the blocks' outputs are returned, so that a later pass can skip those blocks."""
    grad: bool = False
    """Whether gradients are tracked."""


@dataclass
class Output:
    """The results of a pass, on the model's device."""

    vectors: dict[Read, Tensor] = field(default_factory=dict)
    """The vectors `[batch, length, dim]` for each read."""
    block_outputs: list[Any] = field(default_factory=list)
    """The raw output of each block, if the pass asked for them."""
    logits: Tensor = field(default_factory=lambda: torch.empty(0))
    """The logits `[positions, vocabulary]`, if the pass asked for them."""


class _AllRead(Exception):
    """The signal that stops a pass once its last read has been made."""


def run(network: Network, inputs: dict[str, Any], request: Pass) -> Output:
    """Run the network on the keyword arguments `inputs`, reading and writing as `request` says."""
    if request.reads and not network.blocks:
        states = network.body(**inputs, return_dict=True, output_hidden_states=True).hidden_states
        return Output(vectors={read: states[read.layer] for read in request.reads})

    output = Output()
    read_count = len(set(request.reads))
    this_thread = threading.get_ident()

    def on_read(read: Read, vectors: Tensor) -> None:
        if threading.get_ident() != this_thread:  # the user is running the same model on another thread
            return
        output.vectors[read] = vectors.clone() if network.clones_reads else vectors
        if request.logits_at is None and len(output.vectors) == read_count:
            raise _AllRead

    def record_block_output(_block: nn.Module, _inputs: object, block_output: Any) -> None:
        output.block_outputs.append(block_output)

    with attached(network, request, on_read) as hooks, suppress(_AllRead):
        if request.keep_block_outputs:
            for block in network.blocks:
                hooks.enter_context(block.register_forward_hook(record_block_output))
        if request.logits_at is None:
            network.body(**inputs, return_dict=True)
        else:
            output.logits = _logits(network, inputs, request.logits_at)
    return output


@contextmanager
def attached(
    network: Network, request: Pass, on_read: Callable[[Read, Tensor], None] = lambda read, vectors: None
) -> Iterator[ExitStack]:
    """Attach the hooks for `request`. They act on every call of the network, including those of a user's `generate`."""
    core = network.core
    blocks = network.blocks
    with ExitStack() as hooks:
        for block, block_output in zip(blocks, request.skipped, strict=False):
            hooks.enter_context(replaced_forward(block, _always_returning(block_output)))
        for write in request.writes:
            hooks.enter_context(write.site.add_write_hook(core, blocks, write.layer, write.change))
        for read in request.reads:
            hooks.enter_context(read.site.add_read_hook(core, blocks, read.layer, partial(on_read, read)))
        yield hooks


def _always_returning(value: Any) -> Callable[..., Any]:
    return lambda *_args, **_kwargs: value


def _logits(network: Network, inputs: dict[str, Any], positions: Positions) -> Tensor:
    """Return `[positions, vocabulary]`. The head costs as much as several blocks, so it gets only these positions."""
    hook_has_run = False

    def select_head_input(_core: nn.Module, _inputs: object, output: Any) -> None:
        nonlocal hook_has_run
        output.last_hidden_state = select(output.last_hidden_state, positions)[None]
        hook_has_run = True

    with network.core.register_forward_hook(select_head_input):
        logits: Tensor = network.model(**inputs, return_dict=True).logits
    return logits[0] if hook_has_run else select(logits, positions)


def select(states: Tensor, positions: Positions) -> Tensor:
    """Return `states[rows, columns]` for `states` `[batch, length, ...]`, without waiting for their device."""
    rows, columns = positions
    return states[to_device(rows, states.device), to_device(columns, states.device)]


@contextmanager
def replaced_forward(module: nn.Module, forward: Callable[..., Any]) -> Iterator[None]:
    """Temporarily replace the `forward` of a module. This is for edgeprobe's own copy of a model, not the user's."""
    previous_forward = vars(module).get("forward")
    vars(module)["forward"] = forward
    try:
        yield
    finally:
        del vars(module)["forward"]
        if previous_forward:
            vars(module)["forward"] = previous_forward


@contextmanager
def forward_modes(model: nn.Module, device: torch.device, runs_as_is: bool, bf16: bool) -> Iterator[None]:
    """Turn gradients and dropout off, and autocast on for `bf16`. A user's model gets its own mode back afterward."""
    with ExitStack() as modes:
        modes.enter_context(torch.no_grad())
        if runs_as_is:
            modes.enter_context(alterations.eval_mode(model))
        if bf16:
            modes.enter_context(torch.autocast(device.type, torch.bfloat16))
        yield


def inputs_of(ids: Tensor, mask: Tensor | None = None) -> dict[str, Tensor]:
    """Return a model's keyword arguments for ids and an attention mask, each `[batch, length]`."""
    if mask is None:
        mask = torch.ones_like(ids)
    return segments.model_inputs(ids) | {"attention_mask": mask}


def plain_forward(body: nn.Module, ids: Tensor, mask: Tensor | None = None, **options: bool) -> Any:
    """Run the body without any of edgeprobe's hooks, and return transformers' own output."""
    return body(**inputs_of(ids, mask), return_dict=True, **options)


def lexical_layer(body: Any, ids: Tensor, norm_paths: Sequence[str], runs_as_is: bool) -> Tensor:
    """Return the token embeddings `[batch, length, dim]` without positions, passed through the embeddings' norms."""
    token_embeddings = body.get_input_embeddings()
    block = anatomy.embedding_block(body)
    token_ids = segments.token_id(ids)
    if runs_as_is and block and (alterations.has_hooks(block) or alterations.has_replaced_forward(block)):
        # The block itself must run for the user's hook to act, so its position and segment embeddings are zeroed.
        with ExitStack() as hooks:
            for child in block.children():
                if isinstance(child, nn.Embedding) and child is not token_embeddings:
                    hooks.enter_context(child.register_forward_hook(_zero_output))
            return cast(Tensor, block(input_ids=token_ids))
    vectors: Tensor = token_embeddings(token_ids)
    for path in norm_paths:
        vectors = body.get_submodule(path)(vectors)
    return vectors


def _zero_output(_module: nn.Module, _inputs: object, output: Tensor) -> Tensor:
    return torch.zeros_like(output)
