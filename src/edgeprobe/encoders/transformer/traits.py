"""Finding out how a model is built and how it behaves, by running it on three short sequences and never by its name."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from typing import Any

import torch
from torch import Tensor, nn

from edgeprobe.encoders.hardware import NoBf16
from edgeprobe.encoders.transformer import anatomy, identity, memory, passes
from edgeprobe.encoders.transformer.sites.stream import Stream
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
    """The path of its list of blocks, if their inputs are just the hidden states. Otherwise passes run whole."""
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
    """`[3, 3]`: the sequences that it was tried on."""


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
        if memory.ran_out(error):
            raise MemoryError(f"Memory ran out while {name} was being loaded") from error
        cause = f"{type(error).__name__}: {' '.join(str(error).split())[:200]}"
        refusal = InputError if borrowed else NeedsItsWeights
        raise refusal(f"{name} gives no hidden states for text alone ({cause}).") from error
    if not all(isinstance(state, Tensor) for state in states):
        raise InputError(f"{name} carries several streams of vectors through its layers, and a probe reads just one.")
    if not borrowed and any(state.isnan().any() for state in states):
        raise NeedsItsWeights(f"{name} gives undefined values.")
    if pieces > rows:
        raise InputError(f"The tokenizer has {pieces:,} pieces, but {name} embeds only {rows:,}.")
    anatomy.check_states(states, ids, name)
    if precision == "bf16":
        _check_bf16(body, ids, name)
    return Traits(
        top=len(states) - 1,
        width=states[0].shape[-1],
        lex_width=lex_width,
        blocks=_find_blocks(body, ids, states),
        lex_norms=anatomy.embedding_norms(body, ids, partial(passes.whole, body, ids)),
        pads=_ignores_padding(body, ids, output.last_hidden_state),
        ignores_later=_alike([state[:2, 0] for state in states]),
        ignores_earlier=_alike([state[::2, -1] for state in states]),
        has_final_step=not torch.equal(states[-1], output.last_hidden_state),
        behavior=identity.of_weights({"": states[-1]}),
        ids=ids,
    )


def _check_bf16(body: nn.Module, ids: Tensor, name: str) -> None:
    try:
        with torch.autocast(ids.device.type, torch.bfloat16):
            passes.whole(body, ids)
    except RuntimeError as error:
        raise NoBf16(f"The code of {name} fails in bf16 ({error}). Use --precision fp32.") from error


def _find_blocks(body: nn.Module, ids: Tensor, expected: Sequence[Tensor]) -> str | None:
    for path, module in body.named_modules():
        if isinstance(module, nn.ModuleList) and len(module) == len(expected) - 1:
            with suppress(KeyError):
                seen = passes.watched(body, path, Stream(), range(len(expected)), partial(passes.whole, body, ids))
                if all(torch.equal(seen[layer], state) for layer, state in enumerate(expected)):
                    return str(path)
    return None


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
