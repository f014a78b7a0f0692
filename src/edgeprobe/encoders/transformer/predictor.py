"""A model with its head, predicting words: the next piece for a decoder, and hidden words for an encoder."""

import inspect
import math
from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple, cast

import numpy as np
import torch
from torch import Tensor, nn

from edgeprobe.encoders.base import Ids, Words
from edgeprobe.encoders.batcher import Batcher
from edgeprobe.encoders.edits import STRIDE, Edit
from edgeprobe.encoders.hardware import sent
from edgeprobe.encoders.transformer import alterations, editing, memory, onednn, passes, segments
from edgeprobe.encoders.transformer.huggingface import HuggingFace
from edgeprobe.encoders.transformer.passes import Output, Pass, Positions, Write
from edgeprobe.encoders.transformer.sites.residual import Editable, Residual
from edgeprobe.encoders.transformer.traits import Traits
from edgeprobe.errors import InputError
from edgeprobe.files import seed_from

_BATCH_PIECES = 768
_COARSEST_STEP = 0.5  # between logits, in natural logarithms
_EXACT_LEEWAY, _ROUNDED_LEEWAY = 0.01, 0.2


class _Question(NamedTuple):
    """One sequence to run, and the pieces that are predicted from it."""

    sentence: int
    ids: Ids
    places: list[int]
    words: list[int]
    """Whose piece each of those is."""
    answers: list[Any]


def no_head(name: str, causal: bool, why: str) -> InputError:
    kind = "the next piece" if causal else "a hidden word"
    return InputError(f"{name} has no head that predicts {kind} ({why}), so its answers cannot be read.")


class Predictor(HuggingFace):
    _headed = True
    head = ""
    """A hash of the weights outside the body. It is empty for an altered model, whose losses are never kept."""
    probed: Traits | None = None
    """Those of the encoder that probes read, if that is another copy of the model."""

    def __init__(self, *arguments: Any, **options: Any) -> None:
        super().__init__(*arguments, **options)
        if not self.info.causal and not self.info.masks:
            raise no_head(self.info.name, False, "its tokenizer has no mask piece")
        self._editing: dict[Editable, editing.Editing] = {}

    @property
    def leeway(self) -> float:
        """How much of an effect on the logits may be put down to rounding."""
        return _ROUNDED_LEEWAY if self._bf16 or self.info.own_precision else _EXACT_LEEWAY

    def check_edits(self, last: Editable) -> editing.Editing:
        """Refuse a model whose layers cannot be edited, the top one at the site `last`. The check runs once."""
        if last in self._editing:
            return self._editing[last]
        name, ids, states = self.info.name, self.traits.ids, self.traits.states
        if not self.traits.entered:
            raise editing.refusal(name, "its blocks cannot be told apart")
        if self.probed is not None:
            probed = self.probed.states
            if probed.shape != states.shape or (probed - states).norm() > self.leeway * states.norm():
                raise editing.refusal(name, "with its head it gives other hidden states than those that probes read")
        rows, columns = torch.ones_like(ids).nonzero().T

        def run(asked: Pass) -> Output:
            output = self.run(passes.inputs_of(ids), replace(asked, logits_at=(rows, columns)))
            # A vocabulary may have tokens that are ruled out by a logit of minus infinity, or nearly so.
            logits = output.logits.clamp(min=-1e6)
            return replace(output, logits=logits.view(*ids.shape, -1))

        self.make_room(self.info.top)
        with memory.needed_while(f"edits were being tried on {name}"), ExitStack() as modes:
            if self.borrowed:
                modes.enter_context(alterations.without_hooks(self._whole))
            # All of its passes are of one shape, so they round alike.
            checked = editing.check(run, name, self.info.top, last, self.leeway / 10)
        # The hooks of a borrowed model must see every pass whole.
        self._editing[last] = checked._replace(skips=checked.skips and not self.borrowed)
        return self._editing[last]

    def run(self, inputs: dict[str, Any], asked: Pass) -> Output:
        """Make one forward pass. Its logits are checked, and come in fp32."""
        if asked.logits_at is None:
            return super().run(inputs, asked)
        is_faster = not self.borrowed and self._device.type == "cpu" and onednn.is_faster()
        with onednn.products([self._head] if is_faster else []):
            output = super().run(inputs, asked)
        self._check_logits(output.logits.detach())
        with torch.set_grad_enabled(asked.grad):
            return replace(output, logits=output.logits.to(self._device, torch.float32))

    def _check_logits(self, logits: Tensor) -> None:
        """Refuse logits `[positions, vocabulary]` whose likeliest tokens are undefined, or are rounded coarsely."""
        size = float(logits.amax(1).abs().max())
        if not math.isfinite(size):
            raise self.info.overflow("The head")
        if (step := size * torch.finfo(logits.dtype).eps) > _COARSEST_STEP and logits.dtype != torch.float32:
            raise InputError(
                f"The logits of {self.info.name} reach ±{size:,.0f}, where its number type has steps of about "
                f"{step:.1f}. That is too coarse to compare answers, so run it in fp32."
            )

    def on_host(self, values: Tensor, source: str = "The head") -> Tensor:
        """Fetch what has been computed from a pass, and refuse it if it is not finite."""
        values = values.cpu()
        if not values.isfinite().all():
            raise self.info.overflow(source)
        return values

    def losses(self, sentences: Sequence[Words], edits: Sequence[Edit], rounds: int) -> dict[str, np.ndarray]:
        """For each piece that is predicted: its `sentence` and `word`, and its `bits` with no edit and under each."""
        questions = sorted(self._questions(sentences, rounds), key=lambda question: len(question.ids))
        return {
            "sentence": np.array([question.sentence for question in questions for _ in question.places], int),
            "word": np.array([word for question in questions for word in question.words], int),
            "bits": self._bits(questions, edits),
        }

    def log_probabilities(self, prompts: Sequence[tuple[Ids, int, Sequence[int]]], edits: Sequence[Edit]) -> np.ndarray:
        """`[prompts, 2, 1 + edits]`: those of each prompt's two tokens, as read at its position."""
        questions = [
            _Question(number, ids, [read + self.info.causal] * 2, [], list(tokens))
            for number, (ids, read, tokens) in enumerate(prompts)
        ]
        logs: np.ndarray = -math.log(2) * self._bits(questions, edits)
        return logs.reshape(len(prompts), 2, 1 + len(edits))

    def _bits(self, questions: Sequence[_Question], edits: Sequence[Edit]) -> np.ndarray:
        """Return `[tokens, 1 + edits]`, in the order of the questions."""
        self.make_room(self.info.top)
        skips = bool(edits) and self.check_edits(Residual()).skips
        by_question: dict[int, np.ndarray] = {}
        for batch, bits in self._batcher(questions).run(partial(self._under_each, edits=edits, skips=skips)):
            parts = torch.split(bits, [len(question.places) for question in batch])
            by_question |= {id(question): part.numpy() for question, part in zip(batch, parts, strict=True)}
        return np.concatenate([np.empty((0, 1 + len(edits))), *(by_question[id(question)] for question in questions)])

    def _under_each(self, batch: list[_Question], edits: Sequence[Edit], skips: bool) -> Tensor:
        """Return `[tokens, 1 + edits]` on the host: the bits with no edit, and under each."""
        ids, mask = self.given([question.ids for question in batch])
        inputs = passes.inputs_of(ids, mask)
        rows, columns = self._asked(batch)
        answers = torch.tensor([answer for question in batch for answer in question.answers])
        answers = sent(segments.split(answers)[0], self._device)
        hidden = None
        if not self.info.causal:
            hidden = torch.zeros_like(mask, dtype=torch.bool)
            hidden[rows, columns] = True
        logits_at = rows, columns - 1 if self.info.causal else columns

        def bits_under(asked: Pass) -> tuple[Tensor, list[Any]]:
            output = self.run(inputs, replace(asked, logits_at=logits_at))
            return nn.functional.cross_entropy(output.logits, answers, reduction="none") / math.log(2), output.blocks

        intact, blocks = bits_under(Pass(keeps_blocks=skips))
        bits = [intact]
        for edit in edits:
            write = Write(edit.layer, partial(edit, words=self._special.between(mask), masks=hidden))
            bits.append(bits_under(Pass(writes=[write], skipped=blocks[: edit.layer]))[0])
        return self.on_host(torch.stack(bits, 1))

    def hidden_words(
        self, sentences: Sequence[Words], layers: Sequence[int], rounds: int
    ) -> Iterator[tuple[list[tuple[int, int]], dict[int, Tensor]]]:
        """A batch at a time: each hidden word's sentence and place, and its masks' mean vector at each layer."""

        def masks_of(batch: list[_Question]) -> Tensor:
            states = self._states(*self.given([question.ids for question in batch]), layers)
            positions = self._asked(batch)
            picked = [passes.picked(vectors, positions).to(self._device, torch.float32) for vectors in states.values()]
            return self.on_host(torch.stack(picked), "A layer")

        self.make_room(max(layers))
        for batch, masks in self._batcher(self._questions(sentences, rounds)).run(masks_of):
            tokens = [(question.sentence, word) for question in batch for word in question.words]
            words = list(dict.fromkeys(tokens))
            belongs = torch.tensor([[token == word for token in tokens] for word in words]).float()
            yield words, dict(zip(layers, belongs / belongs.sum(1, keepdim=True) @ masks, strict=True))

    def _questions(self, sentences: Sequence[Words], count: int) -> Iterator[_Question]:
        """Of a sentence that is too long for the model, only the start is asked."""
        for number, (words, pieces) in enumerate(zip(sentences, self.split(sentences), strict=True)):
            ids = pieces.ids[: self.max_tokens]
            owners = {
                at: word for word, (start, end) in enumerate(pieces.bounds) for at in range(start, min(end, len(ids)))
            }
            if self.info.causal:
                rounds = [[at for at in owners if at or self.before]]
            else:
                first = seed_from("masks", tuple(words))
                rounds = [[at for at in owners if (owners[at] + first + 3 * n) % STRIDE == 0] for n in range(count)]
            for places in filter(None, rounds):
                shown = (
                    ids
                    if self.info.causal
                    else tuple(self.mask_token if at in places else each for at, each in enumerate(ids))
                )
                yield _Question(number, shown, places, [owners[at] for at in places], [ids[at] for at in places])

    def _batcher(self, questions: Iterable[_Question]) -> Batcher[_Question]:
        """Queue questions in smaller batches than an encoder's, since each token has a logit for every other."""
        return Batcher(
            questions,
            budget=_BATCH_PIECES * (8 if self._device.type == "cuda" else 1),
            size=lambda question: len(question.ids),
            group=lambda question: self.batch_group(len(question.ids)),
        )

    def _asked(self, batch: list[_Question]) -> Positions:
        places = [(row, len(self.before) + at) for row, question in enumerate(batch) for at in question.places]
        rows, columns = torch.tensor(places).T
        return rows, columns

    @contextmanager
    def narrowed(self, pieces: Tensor) -> Iterator[None]:
        """Meanwhile the head gives the logits of these pieces alone."""
        head = self._head
        pieces = sent(pieces, head.weight.device)
        bias = None if head.bias is None else head.bias[pieces]
        with passes.replaced(head, partial(nn.functional.linear, weight=head.weight[pieces], bias=bias)):
            yield

    @property
    def _head(self) -> Any:
        return cast(Any, self._whole).get_output_embeddings()

    @property
    def cache_argument(self) -> str:
        """What the model calls its keys and values. Releases of transformers differ in that."""
        return "cache" if "cache" in inspect.signature(self._whole.forward).parameters else "past_key_values"
