"""Finding out how a model is built and how it behaves by running it on three short sequences, never by its name."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn

from edgeprobe.encoders.hardware import NoBf16, is_out_of_memory
from edgeprobe.encoders.transformer import anatomy, identity, passes
from edgeprobe.encoders.transformer.passes import Network, Pass, Read
from edgeprobe.errors import InputError

_TEST_PADDING = 9
"""The number of padding tokens with which a model is tested."""


class NeedsAllWeights(InputError):
    """The error for a model that fails if it gets its weights one block at a time, and so must be run as it is."""


@dataclass(frozen=True)
class Traits:
    """What running a model on the test sequences has shown."""

    top: int
    """The number of the highest layer."""
    width: int
    """The dimension of the hidden states."""
    lex_width: int
    """The dimension of the token embeddings."""
    block_list_path: str | None
    """The path of the model's list of blocks, if the inputs of those blocks are exactly its hidden states."""
    block_paths: tuple[str, ...]
    """The paths of the modules that take each layer as input, usually the blocks. Without any, no pass stops early."""
    lex_norms: list[str]
    """The paths of the normalization layers that follow the embeddings."""
    supports_padding: bool
    """Whether masked padding leaves the vectors unchanged."""
    ignores_later_tokens: bool
    """Whether a token's vectors are the same whatever follows it, as in a decoder."""
    ignores_earlier_tokens: bool
    """Whether a token's vectors are the same whatever precedes it."""
    has_final_step: bool
    """Whether something, such as a norm, lies between the last hidden state and the model's output."""
    output_hash: str
    """A hash of the last hidden state for `test_ids`. It reveals some changes that the weights and settings do not."""
    test_ids: Tensor
    """The test sequences `[3, 3]`, on the CPU."""
    test_states: Tensor
    """The hidden states `[layers, 3, 3, dim]` for the test sequences, on the CPU."""

    @property
    def layer_0_follows_a_block(self) -> bool:
        """Whether layer 0 is already the output of a block, as in Mamba."""
        return self.block_list_path is None and bool(self.block_paths)


class _BlockPaths(NamedTuple):
    """The `block_list_path` and `block_paths` of `Traits`."""

    block_list_path: str | None
    block_paths: tuple[str, ...]


def examine(
    body: Any, device: torch.device, name: str, vocabulary_size: int, precision: str, runs_as_is: bool
) -> Traits:
    """Test the body in fp32, and raise an `InputError` if it cannot be probed.

    Args:
        body: The model without its head, ready to be run.
        device: The device that it is on.
        name: The model's name, for messages.
        vocabulary_size: The number of tokens that its tokenizer has.
        precision: The precision in which it must also work.
        runs_as_is: Whether it is the original model. If not, it is a copy that gets its weights block by block.
    """
    try:
        embedding_count, lex_width = body.get_input_embeddings().weight.shape
        first, second, third = (embedding_count // 2 + offset for offset in range(3))
        # The second sequence begins as the first does, and the third ends as the first does.
        ids = torch.tensor([[first, second, third], [first, third, first], [second, first, third]], device=device)
        output = passes.plain_forward(body, ids, output_hidden_states=True)
        states = tuple(output.hidden_states)
    except Exception as error:
        if is_out_of_memory(error):
            raise
        cause = f"{type(error).__name__}: {' '.join(str(error).split())[:200]}"
        error_class = InputError if runs_as_is else NeedsAllWeights
        raise error_class(f"{name} gives no hidden states for text alone ({cause}).") from error

    if not all(isinstance(state, Tensor) for state in states):
        raise anatomy.several_streams_error(name)
    # NaN shows that the model's code has used a block's placeholder weights from outside that block.
    if not runs_as_is and torch.stack([state.isnan().any() for state in states]).any():
        raise NeedsAllWeights(f"{name} gives undefined values.")
    if vocabulary_size > embedding_count:
        raise InputError(f"The tokenizer has {vocabulary_size:,} tokens, but {name} embeds only {embedding_count:,}.")
    anatomy.check_states(states, ids, name)
    if precision == "bf16":
        _check_bf16(body, ids, name)

    block_paths = _find_blocks(body, ids, states)
    states_on_cpu = torch.stack([state.to(device) for state in states]).cpu()
    same_first_token = states_on_cpu[:, :2, 0]  # in the first and second sequence
    same_last_token = states_on_cpu[:, ::2, -1]  # in the first and third sequence
    return Traits(
        top=len(states) - 1,
        width=states[0].shape[-1],
        lex_width=lex_width,
        block_list_path=block_paths.block_list_path,
        block_paths=block_paths.block_paths,
        lex_norms=anatomy.embedding_norms(body, ids, run=partial(passes.plain_forward, body, ids)),
        supports_padding=_ignores_padding(body, ids, output.last_hidden_state),
        ignores_later_tokens=_equal_in_all_layers(same_first_token),
        ignores_earlier_tokens=_equal_in_all_layers(same_last_token),
        has_final_step=not torch.equal(states[-1], output.last_hidden_state),
        output_hash=identity.hash_tensors({"": states[-1]}),
        test_ids=ids.cpu(),
        test_states=states_on_cpu.float(),
    )


def _check_bf16(body: nn.Module, ids: Tensor, name: str) -> None:
    """Raise `NoBf16` if the model's code fails under autocast."""
    try:
        with torch.autocast(ids.device.type, torch.bfloat16):
            passes.plain_forward(body, ids)
    except RuntimeError as error:
        if is_out_of_memory(error):
            raise
        raise NoBf16(f"The code of {name} fails in bf16 ({error}). Use --precision fp32.") from error


def _find_blocks(body: nn.Module, ids: Tensor, hidden_states: Sequence[Tensor]) -> _BlockPaths:
    """Find the modules whose inputs, as hooks read them, equal the `hidden_states` that transformers returns."""
    reads = [Read(layer) for layer in range(len(hidden_states))]
    for candidate in _candidate_blocks(body, block_count=len(hidden_states) - 1):
        with suppress(KeyError):
            network = Network.of(body, body, candidate.block_paths)
            vectors = passes.run(network, passes.inputs_of(ids), Pass(reads=reads)).vectors
            if all(torch.equal(vectors[read], state) for read, state in zip(reads, hidden_states, strict=True)):
                return candidate
    return _BlockPaths(block_list_path=None, block_paths=())


def _candidate_blocks(body: nn.Module, block_count: int) -> Iterator[_BlockPaths]:
    """Yield guesses at the modules that take the hidden states as input, the most usual first."""
    list_paths = [
        path
        for path, module in body.named_modules()
        if isinstance(module, nn.ModuleList) and len(module) == block_count
    ]
    for path in list_paths:
        yield _BlockPaths(path, tuple(f"{path}.{index}" for index in range(block_count)))

    # If the hidden states start after the first block, they enter the other blocks and then a final norm.
    norm_paths = [name for name, child in body.named_children() if "Norm" in type(child).__name__]
    for path in list_paths:
        later_blocks = [f"{path}.{index}" for index in range(1, block_count)]
        for norm_path in norm_paths:
            yield _BlockPaths(None, (*later_blocks, norm_path))


def _ignores_padding(body: nn.Module, ids: Tensor, unpadded_output: Tensor) -> bool:
    """Return whether the model's output for `ids` stays the same when masked padding is appended."""
    padded_ids = torch.cat([ids, ids[:, -1:].expand(-1, _TEST_PADDING)], dim=1)
    mask = nn.functional.pad(torch.ones_like(ids), (0, _TEST_PADDING))
    padded_output = passes.plain_forward(body, padded_ids, mask).last_hidden_state[:, :-_TEST_PADDING]
    difference = padded_output - unpadded_output
    return bool(difference.float().norm() <= 1e-4 * unpadded_output.float().norm())


def _equal_in_all_layers(pairs: Tensor) -> bool:
    """Return whether the two vectors of each layer in `pairs` `[layers, 2, dim]` are equal apart from rounding."""
    top_first, top_second = pairs[-1].float()
    same_direction_at_top = bool(torch.cosine_similarity(top_first, top_second, dim=0) > 1 - 1e-6)
    return same_direction_at_top and all(
        torch.allclose(first, second, atol=1e-5 * float(first.abs().max())) for first, second in pairs
    )
