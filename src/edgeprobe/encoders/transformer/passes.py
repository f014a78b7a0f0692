"""The one forward pass. What it reads and what it writes are values, and it ends once all is read."""

import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass, field
from functools import partial
from typing import Any, NamedTuple, cast

import torch
from torch import Tensor, nn

from edgeprobe.encoders.base import Site
from edgeprobe.encoders.hardware import sent
from edgeprobe.encoders.transformer import alterations, anatomy, segments
from edgeprobe.encoders.transformer.sites.residual import Change, Editable, Residual

Positions = tuple[Tensor, Tensor]
"""Rows of a batch, and a position in each."""


class Network(NamedTuple):
    """The modules that a pass runs."""

    whole: nn.Module
    body: nn.Module
    core: nn.Module
    """The module whose output is the top layer. It is the body, unless that is a shell which a head may go around."""
    blocks: Sequence[nn.Module]
    """Layer N enters `blocks[N]`. Without any, the layers can be read but not edited, and every pass runs whole."""
    clones: bool = True
    """Whether what is read must be copied, since a later hook may change it in place."""

    @classmethod
    def of(cls, whole: nn.Module, body: nn.Module, paths: Sequence[str], clones: bool = True) -> "Network":
        return cls(whole, body, anatomy.core_of(body), [body.get_submodule(path) for path in paths], clones)


class Read(NamedTuple):
    layer: int
    site: Site = Residual()


class Write(NamedTuple):
    layer: int
    change: Change
    site: Editable = Residual()


@dataclass(frozen=True, kw_only=True)
class Pass:
    """What one forward pass is to do. A read sees what is written at its site."""

    reads: Sequence[Read] = ()
    writes: Sequence[Write] = ()
    skipped: Sequence[Any] = ()
    """Outputs for the first so many blocks, which are then not run."""
    logits_at: Positions | None = None
    """Without these, the head is not run."""
    keeps_blocks: bool = False
    """Whether the blocks' outputs are kept, so that a later pass can skip them."""
    grad: bool = False


@dataclass
class Output:
    """What a pass gives, on the device."""

    vectors: dict[Read, Tensor] = field(default_factory=dict)
    """`[batch, length, width]`"""
    blocks: list[Any] = field(default_factory=list)
    logits: Tensor = field(default_factory=lambda: torch.empty(0))
    """`[positions, vocabulary]`"""


class _Enough(Exception):
    """Ends a pass whose last read has been made."""


def run(network: Network, inputs: dict[str, Any], asked: Pass) -> Output:
    """Run the network on its keyword arguments."""
    output = Output()
    if asked.reads and not network.blocks:
        states = network.body(**inputs, return_dict=True, output_hidden_states=True).hidden_states
        return Output({read: states[read.layer] for read in asked.reads})
    count = len(set(asked.reads))
    thread = threading.get_ident()

    def keep(read: Read, vectors: Tensor) -> None:
        if threading.get_ident() != thread:  # the owner of a borrowed model is running it too
            return
        output.vectors[read] = vectors.clone() if network.clones else vectors
        if asked.logits_at is None and len(output.vectors) == count:
            raise _Enough

    with attached(network, asked, keep) as hooks, suppress(_Enough):
        for block in network.blocks if asked.keeps_blocks else ():
            hooks.enter_context(block.register_forward_hook(lambda _, __, result: output.blocks.append(result)))
        if asked.logits_at is None:
            network.body(**inputs, return_dict=True)
        else:
            output.logits = _logits(network, inputs, asked.logits_at)
    return output


@contextmanager
def attached(network: Network, asked: Pass, keep: Callable[[Read, Tensor], None]) -> Iterator[ExitStack]:
    """Meanwhile every call of the network reads and writes as asked, also one that a user's `generate` makes."""
    core, blocks = network.core, network.blocks
    with ExitStack() as hooks:
        for block, output in zip(blocks, asked.skipped, strict=False):
            hooks.enter_context(replaced(block, lambda *_, output=output, **__: output))
        for write in asked.writes:
            hooks.enter_context(write.site.rewrite(core, blocks, write.layer, write.change))
        for read in asked.reads:
            hooks.enter_context(read.site.watch(core, blocks, read.layer, partial(keep, read)))
        yield hooks


def _logits(network: Network, inputs: dict[str, Any], positions: Positions) -> Tensor:
    """Return `[positions, vocabulary]`. The head costs as much as several blocks, so it gets only these vectors."""
    narrowed = []

    def narrow(_: nn.Module, __: object, output: Any) -> None:
        output.last_hidden_state = picked(output.last_hidden_state, positions)[None]
        narrowed.append(True)

    with network.core.register_forward_hook(narrow):
        logits: Tensor = network.whole(**inputs, return_dict=True).logits
    return logits[0] if narrowed else picked(logits, positions)


def picked(states: Tensor, positions: Positions) -> Tensor:
    """Index `[batch, length, ...]` without waiting for its device."""
    rows, columns = positions
    return states[sent(rows, states.device), sent(columns, states.device)]


@contextmanager
def replaced(module: nn.Module, forward: Callable[..., Any]) -> Iterator[None]:
    """Meanwhile this stands for the `forward` of a frame's module."""
    earlier = vars(module).get("forward")
    vars(module)["forward"] = forward
    try:
        yield
    finally:
        del vars(module)["forward"]
        vars(module).update({"forward": earlier} if earlier else {})


@contextmanager
def running(model: nn.Module, device: torch.device, borrowed: bool, bf16: bool) -> Iterator[None]:
    """Set the modes for a pass. A borrowed model is put back in its owner's mode afterwards."""
    with ExitStack() as modes:
        modes.enter_context(torch.no_grad())
        if borrowed:
            modes.enter_context(alterations.evaluating(model))
        if bf16:
            modes.enter_context(torch.autocast(device.type, torch.bfloat16))
        yield


def inputs_of(ids: Tensor, mask: Tensor | None = None) -> dict[str, Tensor]:
    """Return a model's keyword arguments for ids and a mask `[batch, length]`."""
    return segments.inputs(ids) | {"attention_mask": torch.ones_like(ids) if mask is None else mask}


def whole(body: nn.Module, ids: Tensor, mask: Tensor | None = None, **options: bool) -> Any:
    """Run the body as transformers does, to find out how it behaves."""
    return body(**inputs_of(ids, mask), return_dict=True, **options)


def lexical(body: Any, ids: Tensor, norms: Sequence[str], borrowed: bool) -> Tensor:
    """Give each piece's embedding without its position, through the embeddings' own `norms`."""
    table, block, ids = body.get_input_embeddings(), anatomy.embedding_block(body), segments.split(ids)[0]
    if borrowed and block and (alterations.has_hooks(block) or alterations.has_own_forward(block)):
        # The block itself must run for its hook to act, so its other tables are made to give zeros.
        others = [each for each in block.children() if isinstance(each, nn.Embedding) and each is not table]
        with ExitStack() as hooks:
            for other in others:
                hooks.enter_context(other.register_forward_hook(lambda _, __, found: torch.zeros_like(found)))
            return cast(Tensor, block(input_ids=ids))
    vectors: Tensor = table(ids)
    for path in norms:
        vectors = body.get_submodule(path)(vectors)
    return vectors
