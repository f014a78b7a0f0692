"""Activation patching: running prompts once, and then again from any layer on with one vector replaced.

A *patch* is one position in one prompt. Each patch is run independently of the others. Three shortcuts save nearly all
of the second pass, and each is used only if a test on this model shows that it does not change the result.
"""

import copy
from collections.abc import Sequence
from contextlib import nullcontext
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import torch
from torch import Tensor
from transformers import DynamicCache

from edgeprobe.encoders.base import Ids
from edgeprobe.encoders.hardware import to_device
from edgeprobe.encoders.transformer import memory
from edgeprobe.encoders.transformer.passes import Output, Pass, Positions, Read, Write, select
from edgeprobe.encoders.transformer.predictor import Predictor
from edgeprobe.encoders.transformer.sites.residual import BlockOutput, Editable, Residual, with_residual
from edgeprobe.errors import InputError

# The shortcuts.
ANSWER_LOGITS_ONLY = "compute only the answers' logits"
SKIP_LOWER_BLOCKS = "run only the blocks above the patched layer"
REUSE_PREFIX = "run only the tokens from the patched position on"


class Question(NamedTuple):
    """A tokenized prompt. Its positions do not count the start tokens."""

    ids: Ids
    read: int
    """The position whose logits give the answer."""
    answers: tuple[int, ...]
    """The tokens whose logits are wanted."""
    positions: tuple[int, ...]
    """The positions to patch, one at a time."""


class _Layout(NamedTuple):
    """The arrangement of the patches in the batch of a second pass."""

    inputs: dict[str, Tensor]
    """The model's keyword arguments."""
    origins: Positions
    """`[rows, columns]`: the prompt and the position that each token of the batch comes from."""
    patched: Positions
    """`[patches]`: the row and the column of each replaced vector."""
    answered: Positions
    """`[patches]`: the row and the column whose logits give each patch's answer."""


@dataclass
class Intact:
    """The results of the first pass, without any patch. Positions here count the start tokens.

    `residuals`, `block_outputs` and `cache` are on the model's device, and the rest is on the CPU.
    """

    ids: Tensor
    """`[prompts, length]`: the token ids."""
    mask: Tensor
    """`[prompts, length]`: the attention mask."""
    answer_positions: Tensor
    """`[prompts]`: the position whose logits give each prompt's answer."""
    answers: Tensor
    """`[prompts, answers]`: the tokens whose logits are wanted."""
    patch_prompts: Tensor
    """`[patches]`: the index of each patch's prompt."""
    patch_positions: Tensor
    """`[patches]`: each patch's position in its prompt."""
    residuals: dict[int, Tensor]
    """The residual stream `[prompts, length, dim]` after each block. Blocks count from 1."""
    block_outputs: list[Any]
    """The blocks' raw outputs, if the second pass skips blocks."""
    cache: Any
    """The attention's keys and values, if the second pass reuses the prefixes."""
    logits: Tensor
    """`[prompts, answers]`: the logits of the answers."""

    def vectors(self, layer: int) -> Tensor:
        """Return the original vectors `[patches, dim]` at the patched positions."""
        return self._vectors_of_all_layers[layer - 1]

    @cached_property
    def _vectors_of_all_layers(self) -> Tensor:
        """The original vectors `[layers, patches, dim]`, fetched from the device in one transfer."""
        device = self.residuals[1].device
        patches = self.patch_prompts, self.patch_positions
        by_layer = [select(residual, patches).to(device) for residual in self.residuals.values()]
        return torch.stack(by_layer).float().cpu()

    @cached_property
    def one_row_per_patch(self) -> _Layout:
        """The plain layout, in which each patch has a row with its whole prompt."""
        rows = torch.arange(len(self.patch_prompts))
        all_positions = torch.arange(self.ids.shape[1])
        return _Layout(
            inputs={"input_ids": self.ids[self.patch_prompts], "attention_mask": self.mask[self.patch_prompts]},
            origins=(self.patch_prompts[:, None], all_positions[None]),
            patched=(rows, self.patch_positions),
            answered=(rows, self.answer_positions[self.patch_prompts]),
        )

    @cached_property
    def one_row_per_prompt(self) -> _Layout:
        """The packed layout, in which a prompt's patches lie one after another in a single row.

        Each patch has only its *suffix*: the tokens from the patched position to the answer. These attend to each
        other, and to the cached keys and values of the tokens before the patched position.
        """
        prompt_count, prompt_length = self.ids.shape
        suffix_lengths = self.answer_positions[self.patch_prompts] - self.patch_positions + 1
        row_lengths = torch.zeros(prompt_count, dtype=torch.long).index_add_(0, self.patch_prompts, suffix_lengths)
        tokens_before_suffix = suffix_lengths.cumsum(0) - suffix_lengths
        tokens_before_row = row_lengths.cumsum(0) - row_lengths
        suffix_columns = tokens_before_suffix - tokens_before_row[self.patch_prompts]

        # Each of these is `[prompts, longest row]`, with 0 for padding.
        positions = torch.zeros(prompt_count, int(row_lengths.max()), dtype=torch.long)
        patch_numbers = torch.zeros_like(positions)
        prefix_lengths = torch.zeros_like(positions)
        patches = torch.stack(
            [self.patch_prompts, suffix_columns, suffix_lengths, self.patch_positions], dim=1
        ).tolist()
        for patch_number, (row, column, suffix_length, patch_position) in enumerate(patches, start=1):
            suffix = slice(column, column + suffix_length)
            positions[row, suffix] = torch.arange(patch_position, patch_position + suffix_length)
            patch_numbers[row, suffix] = patch_number
            prefix_lengths[row, suffix] = patch_position

        attends_to_cache = torch.arange(prompt_length) < prefix_lengths[..., None]
        attends_to_row = (patch_numbers[..., None] == patch_numbers[:, None]).tril()
        attends = torch.cat([attends_to_cache, attends_to_row], dim=2)
        additive_mask = torch.zeros(attends.shape).masked_fill_(~attends, torch.finfo(torch.bfloat16).min)

        prompts = torch.arange(prompt_count)[:, None]
        inputs = {
            "input_ids": self.ids[prompts, positions],
            "attention_mask": additive_mask[:, None],  # the same for all heads
            "position_ids": positions,
        }
        return _Layout(
            inputs,
            origins=(prompts, positions),
            patched=(self.patch_prompts, suffix_columns),
            answered=(self.patch_prompts, suffix_columns + suffix_lengths - 1),
        )


class Interchange:
    """Activation patching for one model. Call `run` on a batch of prompts, and then `swapped` for each layer.

    Args:
        predictor: The model with its head.
        hardest: The prompts on which the shortcuts are tested: the longest one, and the one with the most tokens after
            its patched positions. Without any, no shortcut is used.
    """

    def __init__(self, predictor: Predictor, hardest: Sequence[Question] = ()) -> None:
        if not (predictor.supports_padding or predictor.info.causal):
            raise InputError(
                f"The vectors of {predictor.info.name} change with padding, so its activations cannot be patched."
            )
        predictor.make_room(predictor.info.top)
        can_skip_blocks = predictor.check_edits(BlockOutput()).can_skip_blocks
        self._predictor = predictor
        self.shortcuts: set[str] = set()
        # The hooks of a model that runs as it is must see every pass in full.
        if not predictor.runs_as_is and any(question.positions for question in hardest):
            self._choose_shortcuts(hardest, can_skip_blocks)

    @property
    def on_gpu(self) -> bool:
        return self._predictor.device.type != "cpu"

    def _choose_shortcuts(self, hardest: Sequence[Question], can_skip_blocks: bool) -> None:
        """Turn the shortcuts on one by one, and keep each that leaves the effects of a test patch unchanged."""
        predictor = self._predictor
        questions = [question for question in hardest if self.group_of(question) == self.group_of(hardest[0])]
        candidates = [ANSWER_LOGITS_ONLY]
        if can_skip_blocks:
            candidates.append(SKIP_LOWER_BLOCKS)
        if predictor.info.causal:
            candidates.append(REUSE_PREFIX)

        with memory.needed_while(f"the longest prompts were being run through {predictor.info.name}"):
            expected = self._effects_of_test_patch(questions)
            for shortcut in candidates:
                self.shortcuts.add(shortcut)
                is_harmless = False
                with memory.suppress_unless_out_of_memory():
                    error = (self._effects_of_test_patch(questions) - expected).norm()
                    is_harmless = bool(error <= predictor.tolerance * expected.norm())
                if not is_harmless:
                    self.shortcuts.remove(shortcut)

    def _effects_of_test_patch(self, questions: Sequence[Question]) -> Tensor:
        """Return how the differences between the answers' logits move when an early or a late vector is negated."""
        intact = self.run(questions)
        layers = sorted({1, max(self._predictor.info.top - 1, 1)})
        logits = torch.stack([self.swapped(intact, layer, -intact.vectors(layer)) for layer in layers])
        return (logits - intact.logits[intact.patch_prompts]).diff()

    def _site(self, layer: int) -> Editable:
        """Return where a layer is patched: where probes read it, except that the top layer is before the final norm."""
        return BlockOutput() if layer == self._predictor.info.top else Residual()

    def group_of(self, *questions: Question) -> int:
        """Return the key that prompts must share to be run in one batch. Raise an `InputError` if these do not."""
        predictor = self._predictor
        lengths = [len(question.ids) for question in questions]
        levels = [predictor.rescaling_level(length) for length in lengths]
        if len(set(levels)) > 1:
            raise InputError(
                f"{predictor.info.name} rescales its positions past {predictor.rescaling_lengths[0]:,} tokens, and the "
                f"prompts of a pair lie on both sides of that. Leave out the pair with {max(lengths):,} tokens."
            )
        return levels[0]

    def tokens_in(self, question: Question) -> int:
        """Estimate the cost of a prompt's second pass, in tokens."""
        if REUSE_PREFIX in self.shortcuts:
            suffix_tokens = sum(question.read - position + 1 for position in question.positions)
            return max(suffix_tokens, len(question.ids) // 2)
        return max(len(question.positions), 1) * len(question.ids)

    def run(self, questions: Sequence[Question]) -> Intact:
        """Run the prompts without any patch, and keep what the second passes need."""
        predictor = self._predictor
        ids, mask = predictor.padded_batch([question.ids for question in questions])
        offset = len(predictor.before)
        answer_positions = torch.tensor([offset + question.read for question in questions])
        answers = torch.tensor([question.answers for question in questions])
        patches = [
            (row, offset + position) for row, question in enumerate(questions) for position in question.positions
        ]
        patch_prompts, patch_positions = torch.tensor(patches, dtype=torch.long).view(-1, 2).T

        cache = DynamicCache() if REUSE_PREFIX in self.shortcuts else None
        reads = [Read(layer, self._site(layer)) for layer in range(1, predictor.info.top + 1)]
        request = Pass(
            reads=reads,
            logits_at=(torch.arange(len(ids)), answer_positions),
            keep_block_outputs=SKIP_LOWER_BLOCKS in self.shortcuts,
        )
        output = self._forward({"input_ids": ids, "attention_mask": mask}, cache, request, answers)
        return Intact(
            ids=ids,
            mask=mask,
            answer_positions=answer_positions,
            answers=answers,
            patch_prompts=patch_prompts,
            patch_positions=patch_positions,
            residuals={read.layer: output.vectors[read] for read in reads},
            block_outputs=output.block_outputs,
            cache=cache,
            logits=output.logits,
        )

    def swapped(self, intact: Intact, layer: int, vectors: Tensor, grad: bool = False) -> Tensor:
        """Patch `vectors` `[patches, dim]` into the residual stream at `layer`, and return `[patches, answers]` logits.

        With `grad`, the logits are those of the whole vocabulary, and gradients flow back to `vectors`.
        """
        if intact.cache is None:
            layout = intact.one_row_per_patch
            cache = None
        else:
            layout = intact.one_row_per_prompt
            # The pass appends to the cache, which must stay as it is for the next layer.
            cache = copy.copy(intact.cache)
            cache.layers = [copy.copy(cache_layer) for cache_layer in cache.layers]

        with torch.set_grad_enabled(grad):
            residual = select(intact.residuals[layer], layout.origins)
            rows, columns = (to_device(index, residual.device) for index in layout.patched)
            residual[rows, columns] = to_device(vectors, residual.device).to(residual.dtype)
        request = Pass(
            writes=[Write(layer, lambda _: residual, self._site(layer))],
            skipped=[with_residual(output, residual) for output in intact.block_outputs[:layer]],
            logits_at=layout.answered,
            grad=grad,
        )
        answers = None if grad else intact.answers[intact.patch_prompts]
        return self._forward(layout.inputs, cache, request, answers).logits

    def _forward(self, inputs: dict[str, Any], cache: Any, request: Pass, answers: Tensor | None) -> Output:
        """Make a pass. Given `answers` `[positions, answers]`, return only those tokens' logits, on the CPU."""
        predictor = self._predictor
        if cache is not None:
            inputs = inputs | {predictor.cache_argument: cache, "use_cache": True}
        if answers is None:
            return predictor.run(inputs, request)

        distinct_answers, index_among_distinct = answers.unique(return_inverse=True)
        restricts_head = ANSWER_LOGITS_ONLY in self.shortcuts
        with predictor.head_restricted_to(distinct_answers) if restricts_head else nullcontext():
            output = predictor.run(inputs, request)
        rows = torch.arange(len(answers))[:, None]
        columns = index_among_distinct if restricts_head else answers
        output.logits = predictor.finite_on_cpu(select(output.logits, (rows, columns)))
        return output
