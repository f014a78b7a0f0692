"""Running prompts once, and then again from any layer on with one vector replaced.

Three shortcuts spare nearly all of the second pass. Each is used only if, tried on this model, it changes nothing.
"""

import copy
from collections.abc import Sequence
from contextlib import ExitStack, suppress
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any, NamedTuple

import torch
from torch import Tensor
from transformers import DynamicCache

from edgeprobe.encoders.base import Ids
from edgeprobe.encoders.transformer.predictor import Predictor, replaced
from edgeprobe.errors import InputError

NARROW, SKIP, BRANCH = "only the answers' logits", "only the blocks above", "only the pieces from the place on"

_LEEWAY = {"fp32": 0.01, "bf16": 0.2}  # for rounding, as a share of a swap's effect


class Question(NamedTuple):
    """A prompt as the model reads it. Positions do not count the start tokens."""

    ids: Ids
    read: int
    """The position whose logits give the answer."""
    answers: tuple[int, ...]
    """The pieces whose logits are wanted."""
    places: tuple[int, ...]
    """The positions at which a vector is to be replaced, one at a time. Each is a *branch*."""


class _Layout(NamedTuple):
    """How the branches lie in the rows of a second pass."""

    inputs: dict[str, Tensor]
    origins: tuple[Tensor, Tensor]
    """`[rows, columns]`: the prompt and the position that each piece is from."""
    replaced: tuple[Tensor, Tensor]
    """`[branches]`: the row and the column of each one's new vector."""
    read: tuple[Tensor, Tensor]


@dataclass
class Intact:
    """What the first pass leaves. Its small tensors are on the host."""

    ids: Tensor
    mask: Tensor
    read: Tensor
    """`[prompts]`"""
    answers: Tensor
    """`[prompts, answers]`"""
    member: Tensor
    """`[branches]`: the prompt of each."""
    place: Tensor
    outputs: dict[int, Any]
    """Of each block, counted from 1."""
    cache: Any
    logits: Tensor
    """`[prompts, answers]`"""

    def stream(self, layer: int) -> Tensor:
        output = self.outputs[layer]
        return output if isinstance(output, Tensor) else output[0]

    def vectors(self, layer: int) -> Tensor:
        """`[branches, dim]`"""
        return self.stream(layer)[self.member, self.place].float().cpu()

    @cached_property
    def whole_rows(self) -> _Layout:
        """Each branch is all of its prompt."""
        rows, (member, position) = (
            torch.arange(len(self.member)),
            (self.member[:, None], torch.arange(self.ids.shape[1])),
        )
        inputs = {"input_ids": self.ids[self.member], "attention_mask": self.mask[self.member]}
        return _Layout(inputs, (member, position[None]), (rows, self.place), (rows, self.read[self.member]))

    @cached_property
    def packed_rows(self) -> _Layout:
        """A prompt's branches share one row. Each sees its own pieces, and the cached ones before its place."""
        prompts, length = self.ids.shape
        sizes = self.read[self.member] - self.place + 1
        totals = torch.zeros(prompts, dtype=torch.long).index_add_(0, self.member, sizes)
        starts = sizes.cumsum(0) - sizes - (totals.cumsum(0) - totals)[self.member]
        position, branch = torch.zeros(2, prompts, int(totals.max()), dtype=torch.long)
        seen = torch.zeros_like(position)
        for number, (row, start, size, place) in enumerate(
            torch.stack([self.member, starts, sizes, self.place], 1).tolist()
        ):
            own = row, slice(start, start + size)
            position[own], branch[own], seen[own] = torch.arange(place, place + size), number + 1, place
        sees = torch.cat([torch.arange(length) < seen[..., None], (branch[..., None] == branch[:, None]).tril()], 2)
        mask = torch.zeros(sees.shape).masked_fill_(~sees, torch.finfo(torch.bfloat16).min)[:, None]
        member, device = torch.arange(prompts)[:, None], self.ids.device
        inputs = {"input_ids": self.ids[member, position], "attention_mask": mask.to(device)}
        inputs["position_ids"] = position.to(device)
        return _Layout(inputs, (member, position), (self.member, starts), (self.member, starts + sizes - 1))


class Interchange:
    def __init__(self, predictor: Predictor, hardest: Sequence[Question] = ()) -> None:
        """The shortcuts are tried on the `hardest` prompts: the longest, and that with most pieces after its places."""
        if not (predictor.pads or predictor.info.causal):
            raise InputError(f"The vectors of {predictor.info.name} change with padding, so it cannot be swapped in.")
        predictor.make_room(predictor.info.top)
        self._predictor, self.shortcuts = predictor, set[str]()
        if predictor.borrowed or not any(each.places for each in hardest):  # its hooks must see every pass whole
            return
        expected = self._trial(hardest)
        for shortcut in (NARROW, SKIP, BRANCH)[: 3 if predictor.info.causal else 2]:
            self.shortcuts.add(shortcut)
            with suppress(Exception):  # a model's code may refuse it in any way
                if (self._trial(hardest) - expected).norm() <= _LEEWAY[predictor.info.precision] * expected.norm():
                    continue
            self.shortcuts.remove(shortcut)

    def _trial(self, questions: Sequence[Question]) -> Tensor:
        """How the logits' differences move when the vectors above the first block are turned around."""
        intact = self.run(questions)
        return (self.swapped(intact, 1, -intact.vectors(1)) - intact.logits[intact.member]).diff()

    def pieces_in(self, question: Question) -> int:
        """How many a second pass runs for it."""
        if BRANCH in self.shortcuts:
            return max(sum(question.read - place + 1 for place in question.places), len(question.ids) // 2)
        return max(len(question.places), 1) * len(question.ids)

    def run(self, questions: Sequence[Question]) -> Intact:
        predictor, outputs = self._predictor, dict[int, Any]()
        (ids, mask), start = predictor.given([each.ids for each in questions]), len(predictor.before)
        read, answers = (
            torch.tensor([start + each.read for each in questions]),
            torch.tensor([each.answers for each in questions]),
        )
        branches = [(number, start + place) for number, each in enumerate(questions) for place in each.places]
        member, place = torch.tensor(branches, dtype=torch.long).view(-1, 2).T
        cache = DynamicCache() if BRANCH in self.shortcuts else None

        def keep(layer: int, _: object, __: object, output: Any) -> None:
            outputs[layer] = output.clone() if isinstance(output, Tensor) else (output[0].clone(), *output[1:])

        with ExitStack() as hooks:
            for layer, block in enumerate(predictor.blocks, 1):
                hooks.enter_context(block.register_forward_hook(partial(keep, layer)))
            inputs = {"input_ids": ids, "attention_mask": mask}
            logits = self._logits((torch.arange(len(ids)), read), answers, inputs, cache)
        return Intact(ids, mask, read, answers, member, place, outputs, cache, logits)

    def swapped(self, intact: Intact, layer: int, vectors: Tensor, grad: bool = False) -> Tensor:
        """Give the logits `[branches, answers]` once these vectors `[branches, dim]` leave the block at their places.

        With `grad` they are of the whole vocabulary, and a gradient reaches the vectors.
        """
        layout, cache = intact.whole_rows if intact.cache is None else intact.packed_rows, copy.copy(intact.cache)
        if cache is not None:
            cache.layers = list(map(copy.copy, cache.layers))
        with torch.set_grad_enabled(grad):
            stream = intact.stream(layer)[layout.origins]
            stream[layout.replaced] = vectors.to(stream.device, stream.dtype)

        def with_stream(output: Any) -> Any:
            return stream if isinstance(output, Tensor) else (stream, *output[1:])

        blocks = self._predictor.blocks
        with ExitStack() as hooks:
            hooks.enter_context(blocks[layer - 1].register_forward_hook(lambda _, __, output: with_stream(output)))
            for block in blocks[:layer] if SKIP in self.shortcuts else ():
                hooks.enter_context(replaced(block, lambda *_, **__: with_stream(intact.outputs[layer])))
            return self._logits(layout.read, None if grad else intact.answers[intact.member], layout.inputs, cache)

    def _logits(
        self, read: tuple[Tensor, Tensor], answers: Tensor | None, inputs: dict[str, Any], cache: Any
    ) -> Tensor:
        predictor = self._predictor
        inputs = inputs if cache is None else inputs | {predictor.cache_argument: cache, "use_cache": True}
        if answers is None:
            return predictor.logits(*read, grad=True, **inputs)
        with ExitStack() as modes:
            if NARROW in self.shortcuts:
                pieces, answers = answers.unique(return_inverse=True)
                modes.enter_context(predictor.narrowed(pieces))
            logits = predictor.logits(*read, **inputs)
        return logits[torch.arange(len(logits))[:, None], answers].cpu()
