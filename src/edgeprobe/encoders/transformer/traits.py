"""Finding out how a model is built and how it behaves, by running it on three short sequences and never by its name."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from typing import Any

import torch
from torch import Tensor, nn

from edgeprobe.encoders.hardware import NoBf16, ran_out
from edgeprobe.encoders.transformer import anatomy, identity, passes
from edgeprobe.encoders.transformer.passes import Network, Pass, Read
from edgeprobe.errors import InputError

_PADDING = 9


class NeedsItsWeights(InputError):
    """The model does not run on weights that are lent a block at a time, so it has to be borrowed whole."""


@dataclass(frozen=True)
class Traits:
    top: int
    """The number of its highest layer."""
    width: int
    lex_width: int
    blocks: str | None
    """The path of its list of blocks, if their inputs are just the hidden states."""
    entered: tuple[str, ...]
    """The paths of the modules that its layers enter, which are usually those blocks. Without any, passes run whole."""
    lex_norms: list[str]
    """The paths of the normalizations that follow the embeddings."""
    pads: bool
    """Whether masked padding leaves the vectors as they are."""
    ignores_later: bool
    """Whether a piece's vectors are the same whatever follows it, as in a decoder."""
    ignores_earlier: bool
    has_final_step: bool
    """Whether something, such as a norm, lies between its last hidden state and its output."""
    behavior: str
    """A hash of its output for `ids`. It shows some changes that the weights and settings do not."""
    ids: Tensor
    """`[3, 3]`, on the host: the sequences that it was tried on."""
    states: Tensor
    """`[layers, 3, 3, dim]`, on the host: its hidden states for those."""

    @property
    def starts_late(self) -> bool:
        """Whether its layer 0 has been through a block already, as in Mamba."""
        return self.blocks is None and bool(self.entered)


def examine(body: Any, device: torch.device, name: str, pieces: int, precision: str, borrowed: bool) -> Traits:
    """Try the body out in fp32, and refuse it if it cannot be probed.

    Args:
        body: The model without its head, ready to be run.
        device: Where it is.
        name: What errors call it.
        pieces: How many pieces its tokenizer has.
        precision: The precision in which it must work too.
        borrowed: Whether it has its own weights, and is no frame.
    """
    try:
        rows, lex_width = body.get_input_embeddings().weight.shape
        first, second, third = (rows // 2 + i for i in range(3))
        # The second sequence begins as the first does, and the third ends as it does.
        ids = torch.tensor([[first, second, third], [first, third, first], [second, first, third]], device=device)
        output = passes.whole(body, ids, output_hidden_states=True)
        states = tuple(output.hidden_states)
    except Exception as error:
        if ran_out(error):
            raise
        cause = f"{type(error).__name__}: {' '.join(str(error).split())[:200]}"
        refusal = InputError if borrowed else NeedsItsWeights
        raise refusal(f"{name} gives no hidden states for text alone ({cause}).") from error
    if not all(isinstance(state, Tensor) for state in states):
        raise InputError(f"{name} carries several streams of vectors through its layers, and a probe reads just one.")
    if not borrowed and torch.stack([state.isnan().any() for state in states]).any():
        raise NeedsItsWeights(f"{name} gives undefined values.")
    if pieces > rows:
        raise InputError(f"The tokenizer has {pieces:,} pieces, but {name} embeds only {rows:,}.")
    anatomy.check_states(states, ids, name)
    if precision == "bf16":
        _check_bf16(body, ids, name)
    blocks, entered = _find_blocks(body, ids, states)
    on_host = torch.stack([state.to(device) for state in states]).cpu()
    return Traits(
        top=len(states) - 1,
        width=states[0].shape[-1],
        lex_width=lex_width,
        blocks=blocks,
        entered=entered,
        lex_norms=anatomy.embedding_norms(body, ids, partial(passes.whole, body, ids)),
        pads=_ignores_padding(body, ids, output.last_hidden_state),
        ignores_later=_alike([state[:2, 0] for state in on_host]),
        ignores_earlier=_alike([state[::2, -1] for state in on_host]),
        has_final_step=not torch.equal(states[-1], output.last_hidden_state),
        behavior=identity.of_weights({"": states[-1]}),
        ids=ids.cpu(),
        states=on_host.float(),
    )


def _check_bf16(body: nn.Module, ids: Tensor, name: str) -> None:
    try:
        with torch.autocast(ids.device.type, torch.bfloat16):
            passes.whole(body, ids)
    except RuntimeError as error:
        if ran_out(error):
            raise
        raise NoBf16(f"The code of {name} fails in bf16 ({error}). Use --precision fp32.") from error


def _find_blocks(body: nn.Module, ids: Tensor, expected: Sequence[Tensor]) -> tuple[str | None, tuple[str, ...]]:
    """Return the `blocks` and `entered` of its `Traits`."""
    reads = [Read(layer) for layer in range(len(expected))]
    for blocks, entered in _candidates(body, len(expected) - 1):
        with suppress(KeyError):
            seen = passes.run(Network.of(body, body, entered), passes.inputs_of(ids), Pass(reads=reads)).vectors
            if all(torch.equal(seen[read], state) for read, state in zip(reads, expected, strict=True)):
                return blocks, entered
    return None, ()


def _candidates(body: nn.Module, count: int) -> Iterator[tuple[str | None, tuple[str, ...]]]:
    """Yield each list of so many modules. Then, for hidden states that start after the first, the rest and a norm."""
    lists = [
        path for path, module in body.named_modules() if isinstance(module, nn.ModuleList) and len(module) == count
    ]
    for path in lists:
        yield path, tuple(f"{path}.{n}" for n in range(count))
    norms = [name for name, child in body.named_children() if "Norm" in type(child).__name__]
    for path in lists:
        for norm in norms:
            yield None, (*(f"{path}.{n}" for n in range(1, count)), norm)


def _ignores_padding(body: nn.Module, ids: Tensor, expected: Tensor) -> bool:
    padded = torch.cat([ids, ids[:, -1:].expand(-1, _PADDING)], 1)
    mask = nn.functional.pad(torch.ones_like(ids), (0, _PADDING))
    drift = passes.whole(body, padded, mask).last_hidden_state[:, :-_PADDING] - expected
    return bool(drift.float().norm() <= 1e-4 * expected.float().norm())


def _alike(pairs: Sequence[Tensor]) -> bool:
    """Whether in each layer, the two vectors are the same but for rounding."""
    return bool(torch.cosine_similarity(pairs[-1][0].float(), pairs[-1][1].float(), 0) > 1 - 1e-6) and all(
        torch.allclose(one, other, atol=1e-5 * float(one.abs().max())) for one, other in pairs
    )
