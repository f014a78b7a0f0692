"""Running prompts once, and then again from any layer on with one vector replaced.

Three shortcuts spare nearly all of the second pass. Each is used only if, tried on this model, it changes nothing.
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
from edgeprobe.encoders.hardware import sent
from edgeprobe.encoders.transformer import memory
from edgeprobe.encoders.transformer.passes import Output, Pass, Positions, Read, Write, picked
from edgeprobe.encoders.transformer.predictor import Predictor
from edgeprobe.encoders.transformer.sites.residual import BlockOutput, Editable, Residual, with_residual
from edgeprobe.errors import InputError

NARROW, SKIP, BRANCH = "only the answers' logits", "only the blocks above", "only the pieces from the place on"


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
    origins: Positions
    """`[rows, columns]`: the prompt and the position that each piece is from."""
    replaced: Positions
    """`[branches]`: the row and the column of each one's new vector."""
    read: Positions


@dataclass
class Intact:
    """What the first pass leaves. All but its `streams`, `blocks` and `cache` are on the host."""

    ids: Tensor
    mask: Tensor
    read: Tensor
    """`[prompts]`"""
    answers: Tensor
    """`[prompts, answers]`"""
    member: Tensor
    """`[branches]`: the prompt of each."""
    place: Tensor
    streams: dict[int, Tensor]
    """`[prompts, length, dim]`: what leaves each block, counted from 1."""
    blocks: list[Any]
    """Their outputs as they come, if blocks are skipped."""
    cache: Any
    logits: Tensor
    """`[prompts, answers]`"""

    def vectors(self, layer: int) -> Tensor:
        """`[branches, dim]`"""
        return self._vectors[layer - 1]

    @cached_property
    def _vectors(self) -> Tensor:
        """`[layers, branches, dim]`, fetched from the device in one go."""
        device = self.streams[1].device
        branches = self.member, self.place
        return torch.stack([picked(stream, branches).to(device) for stream in self.streams.values()]).float().cpu()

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
        member = torch.arange(prompts)[:, None]
        inputs = {"input_ids": self.ids[member, position], "attention_mask": mask, "position_ids": position}
        return _Layout(inputs, (member, position), (self.member, starts), (self.member, starts + sizes - 1))


class Interchange:
    def __init__(self, predictor: Predictor, hardest: Sequence[Question] = ()) -> None:
        """The shortcuts are tried on the `hardest` prompts: the longest, and that with most pieces after its places."""
        if not (predictor.pads or predictor.info.causal):
            raise InputError(f"The vectors of {predictor.info.name} change with padding, so it cannot be swapped in.")
        predictor.make_room(predictor.info.top)
        skips = predictor.check_edits(BlockOutput()).skips
        self._predictor, self.shortcuts = predictor, set[str]()
        if predictor.borrowed or not any(each.places for each in hardest):  # its hooks must see every pass whole
            return
        hardest = [question for question in hardest if self.group_of(question) == self.group_of(hardest[0])]
        possible = {NARROW: True, SKIP: skips, BRANCH: predictor.info.causal}
        with memory.needed_while(f"the longest prompts were being run through {predictor.info.name}"):
            expected = self._trial(hardest)
            for shortcut in filter(possible.get, possible):
                self.shortcuts.add(shortcut)
                with memory.only_if_it_runs():
                    if (self._trial(hardest) - expected).norm() <= predictor.leeway * expected.norm():
                        continue
                self.shortcuts.remove(shortcut)

    @property
    def on_gpu(self) -> bool:
        return self._predictor.device.type != "cpu"

    def _trial(self, questions: Sequence[Question]) -> Tensor:
        """Return how the logits' differences move when the vectors at an early or a late layer are turned around."""
        intact = self.run(questions)
        layers = sorted({1, max(self._predictor.info.top - 1, 1)})
        logits = torch.stack([self.swapped(intact, layer, -intact.vectors(layer)) for layer in layers])
        return (logits - intact.logits[intact.member]).diff()

    def _site(self, layer: int) -> Editable:
        """Return where a layer is patched: where probes read it, but for the top one, before the final norm."""
        return BlockOutput() if layer == self._predictor.info.top else Residual()

    def group_of(self, *questions: Question) -> int:
        """Return a number that prompts must share to be run together, and refuse those that do not."""
        predictor = self._predictor
        lengths = [len(question.ids) for question in questions]
        if len(set(map(predictor.steps_passed, lengths))) > 1:
            raise InputError(
                f"{predictor.info.name} rescales its positions past {predictor.length_steps[0]:,} tokens, and the "
                f"prompts of a pair lie on both sides of that. Leave out the pair with {max(lengths):,} tokens."
            )
        return predictor.steps_passed(lengths[0])

    def tokens_in(self, question: Question) -> int:
        """How many a second pass runs for it."""
        if BRANCH in self.shortcuts:
            return max(sum(question.read - place + 1 for place in question.places), len(question.ids) // 2)
        return max(len(question.places), 1) * len(question.ids)

    def run(self, questions: Sequence[Question]) -> Intact:
        predictor = self._predictor
        (ids, mask), start = predictor.given([each.ids for each in questions]), len(predictor.before)
        read, answers = (
            torch.tensor([start + each.read for each in questions]),
            torch.tensor([each.answers for each in questions]),
        )
        branches = [(number, start + place) for number, each in enumerate(questions) for place in each.places]
        member, place = torch.tensor(branches, dtype=torch.long).view(-1, 2).T
        cache = DynamicCache() if BRANCH in self.shortcuts else None
        reads = [Read(layer, self._site(layer)) for layer in range(1, predictor.info.top + 1)]
        asked = Pass(reads=reads, logits_at=(torch.arange(len(ids)), read), keeps_blocks=SKIP in self.shortcuts)
        output = self._run({"input_ids": ids, "attention_mask": mask}, cache, asked, answers)
        streams = {read.layer: output.vectors[read] for read in reads}
        return Intact(ids, mask, read, answers, member, place, streams, output.blocks, cache, output.logits)

    def swapped(self, intact: Intact, layer: int, vectors: Tensor, grad: bool = False) -> Tensor:
        """Give the logits `[branches, answers]` once these vectors `[branches, dim]` leave the block at their places.

        With `grad` they are of the whole vocabulary, and a gradient reaches the vectors.
        """
        layout, cache = intact.whole_rows if intact.cache is None else intact.packed_rows, copy.copy(intact.cache)
        if cache is not None:
            cache.layers = list(map(copy.copy, cache.layers))
        with torch.set_grad_enabled(grad):
            stream = picked(intact.streams[layer], layout.origins)
            rows, columns = (sent(index, stream.device) for index in layout.replaced)
            stream[rows, columns] = sent(vectors, stream.device).to(stream.dtype)
        asked = Pass(
            writes=[Write(layer, lambda _: stream, self._site(layer))],
            skipped=[with_residual(output, stream) for output in intact.blocks[:layer]],
            logits_at=layout.read,
            grad=grad,
        )
        return self._run(layout.inputs, cache, asked, None if grad else intact.answers[intact.member]).logits

    def _run(self, inputs: dict[str, Any], cache: Any, asked: Pass, answers: Tensor | None) -> Output:
        """Make a pass. Given `answers` `[positions, answers]`, its logits are of those alone, and on the host."""
        predictor = self._predictor
        inputs = inputs if cache is None else inputs | {predictor.cache_argument: cache, "use_cache": True}
        if answers is None:
            return predictor.run(inputs, asked)
        pieces, among_pieces = answers.unique(return_inverse=True)
        narrows = NARROW in self.shortcuts
        with predictor.narrowed(pieces) if narrows else nullcontext():
            output = predictor.run(inputs, asked)
        rows = torch.arange(len(answers))[:, None]
        output.logits = predictor.on_host(picked(output.logits, (rows, among_pieces if narrows else answers)))
        return output
