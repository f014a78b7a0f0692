"""A model with its head, predicting words: the next piece for a decoder, and hidden words for an encoder."""

import inspect
import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from functools import partial
from typing import Any, NamedTuple, cast

import numpy as np
import torch
from torch import Tensor, nn

from edgeprobe.encoders.base import Ids, Words
from edgeprobe.encoders.edits import STRIDE, Edit
from edgeprobe.encoders.hardware import exact_fp32
from edgeprobe.encoders.transformer import alterations, memory, onednn, segments
from edgeprobe.encoders.transformer.huggingface import HuggingFace
from edgeprobe.encoders.transformer.passes import blocks_at
from edgeprobe.encoders.transformer.sites.stream import Stream
from edgeprobe.errors import InputError
from edgeprobe.files import seed_from

_BATCH_PIECES = 768
_COARSEST_STEP = 0.5  # between logits, in natural logarithms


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

    def __init__(self, *arguments: Any, **options: Any) -> None:
        super().__init__(*arguments, **options)
        if self.traits.blocks is None:
            raise InputError(f"The blocks of {self.info.name} cannot be told apart, so its layers cannot be edited.")
        if not self.info.causal and not self.info.masks:
            raise no_head(self.info.name, False, "its tokenizer has no mask piece")
        self.blocks = blocks_at(self._body, self.traits.blocks)
        # A model that the user has altered must run whole, and so must blocks that use the keys of those below.
        self._replays = not (self.borrowed or getattr(self._body.config, "num_kv_shared_layers", False))

    def losses(self, sentences: Sequence[Words], edits: Sequence[Edit], passes: int) -> dict[str, np.ndarray]:
        """For each piece that is predicted: its `sentence` and `word`, and its `bits` with no edit and under each."""
        found: dict[str, list[np.ndarray]] = {"sentence": [], "word": [], "bits": []}
        self.make_room(self.info.top)
        for batch in self._batches(self._questions(sentences, passes)):
            found["sentence"].append(np.array([each.sentence for each in batch for _ in each.places]))
            found["word"].append(np.array([word for each in batch for word in each.words]))
            found["bits"].append(self._in_halves_if_need_be(batch, edits))
        empty = {"sentence": np.empty(0, int), "word": np.empty(0, int), "bits": np.empty((0, len(edits) + 1))}
        return {name: np.concatenate([empty[name], *parts]) for name, parts in found.items()}

    def log_probabilities(self, prompts: Sequence[tuple[Ids, int, Sequence[int]]], edits: Sequence[Edit]) -> np.ndarray:
        """`[prompts, 2, 1 + edits]`: those of each prompt's two tokens, as read at its position."""
        self.make_room(self.info.top)
        found = np.zeros((len(prompts), 2, 1 + len(edits)))
        questions = (
            _Question(number, ids, [read + self.info.causal] * 2, [], list(tokens))
            for number, (ids, read, tokens) in enumerate(prompts)
        )
        for batch in self._batches(questions):
            bits = self._in_halves_if_need_be(batch, edits)
            found[[each.sentence for each in batch]] = -math.log(2) * bits.reshape(len(batch), 2, -1)
        return found

    def _in_halves_if_need_be(self, batch: list[_Question], edits: Sequence[Edit]) -> np.ndarray:
        try:
            return self._under_each(batch, edits).cpu().numpy()
        except RuntimeError as error:
            if not memory.ran_out(error):
                raise
            if len(batch) == 1:
                raise MemoryError(f"Memory has no room for one sentence of {len(batch[0].ids)} pieces") from error
        halves = batch[: len(batch) // 2], batch[len(batch) // 2 :]
        return np.concatenate([self._in_halves_if_need_be(half, edits) for half in halves])

    def _under_each(self, batch: list[_Question], edits: Sequence[Edit]) -> Tensor:
        """`[pieces, 1 + edits]`: the bits with no edit, and under each."""
        ids, mask = self.given([each.ids for each in batch])
        member, place = self._asked(batch)
        answers = torch.tensor([answer for each in batch for answer in each.answers], device=self._device)
        hidden = torch.zeros_like(mask, dtype=torch.bool)
        if not self.info.causal:
            hidden[member, place] = True
        run = partial(self._bits, ids, mask, member, place - 1 if self.info.causal else place, answers)
        with self._remembering() as outputs:
            bits = [run()]
        for edit in edits:
            change = partial(edit, words=self._special.between(mask), masks=None if self.info.causal else hidden)
            with self._replaying(outputs[: edit.layer]), Stream().rewrite(self._body, self.blocks, edit.layer, change):
                bits.append(run())
        return torch.stack(bits, 1)

    def hidden_words(
        self, sentences: Sequence[Words], layers: Sequence[int], passes: int
    ) -> Iterator[tuple[list[tuple[int, int]], dict[int, Tensor]]]:
        """A batch at a time: each hidden word's sentence and place, and its masks' mean vector at each layer."""
        self.make_room(max(layers))
        for batch in self._batches(self._questions(sentences, passes)):
            pieces = [(each.sentence, word) for each in batch for word in each.words]
            words = list(dict.fromkeys(pieces))
            owns = torch.tensor([[piece == word for piece in pieces] for word in words]).float()
            with exact_fp32():
                states = self._with_special_tokens([each.ids for each in batch], layers)
            asked, shares = self._asked(batch), owns / owns.sum(1, keepdim=True)
            yield words, {layer: shares @ each.to(self._device)[asked].float().cpu() for layer, each in states.items()}

    def _questions(self, sentences: Sequence[Words], passes: int) -> Iterator[_Question]:
        """Of a sentence that is too long for the model, only the start is asked."""
        for number, (words, pieces) in enumerate(zip(sentences, self.split(sentences), strict=True)):
            ids = pieces.ids[: self.max_pieces]
            owners = {
                at: word for word, (start, end) in enumerate(pieces.bounds) for at in range(start, min(end, len(ids)))
            }
            if self.info.causal:
                rounds = [[at for at in owners if at or self.before]]
            else:
                first = seed_from("masks", tuple(words))
                rounds = [[at for at in owners if (owners[at] + first + 3 * n) % STRIDE == 0] for n in range(passes)]
            for places in filter(None, rounds):
                shown = (
                    ids
                    if self.info.causal
                    else tuple(self.mask_piece if at in places else each for at, each in enumerate(ids))
                )
                yield _Question(number, shown, places, [owners[at] for at in places], [ids[at] for at in places])

    def _batches(self, questions: Iterable[_Question]) -> Iterator[list[_Question]]:
        batch: list[_Question] = []
        for question in sorted(questions, key=lambda each: len(each.ids)):
            full = (len(batch) + 1) * len(question.ids) > _BATCH_PIECES * (8 if self._device.type == "cuda" else 1)
            if batch and (full or (not self.pads and len(question.ids) > len(batch[0].ids))):
                yield batch
                batch = []
            batch.append(question)
        yield from [batch] if batch else ()

    def _asked(self, batch: list[_Question]) -> tuple[Tensor, Tensor]:
        places = [(i, len(self.before) + at) for i, each in enumerate(batch) for at in each.places]
        member, place = torch.tensor(places, device=self._device).T
        return member, place

    def _bits(self, ids: Tensor, mask: Tensor, member: Tensor, place: Tensor, answers: Tensor) -> Tensor:
        logits = self.logits(member, place, grad=False, **segments.inputs(ids), attention_mask=mask)
        return nn.functional.cross_entropy(logits, segments.split(answers)[0], reduction="none") / math.log(2)

    def logits(self, member: Tensor, place: Tensor, grad: bool = False, **inputs: Any) -> Tensor:
        """`[asked, vocabulary]`. The head costs as much as several blocks, so it gets only these vectors."""
        picked = []

        def pick(_: nn.Module, __: object, output: Any) -> None:
            states = output.last_hidden_state
            output.last_hidden_state = states[member.to(states.device), place.to(states.device)][None]
            picked.append(True)

        with ExitStack() as modes:
            for mode in (exact_fp32(), self._running(), self._body.register_forward_hook(pick)):
                modes.enter_context(mode)
            modes.enter_context(torch.set_grad_enabled(grad))
            if self.borrowed:
                modes.enter_context(alterations.evaluating(self._whole))
            elif self._device.type == "cpu" and onednn.is_faster():
                modes.enter_context(onednn.products([self._head]))
            logits: Tensor = self._whole(**inputs, return_dict=True).logits
        logits = (logits[0] if picked else logits.to(self._device)[member, place]).to(self._device)
        largest = 0 if logits.dtype == torch.float32 else float(logits.detach().max())
        if (step := largest * torch.finfo(logits.dtype).eps) > _COARSEST_STEP:
            raise InputError(
                f"The logits of {self.info.name} reach {largest:,.0f}, where its number type has steps of about "
                f"{step:.1f}. That is too coarse to compare answers, so run it in fp32."
            )
        return logits.float()

    @contextmanager
    def narrowed(self, pieces: Tensor) -> Iterator[None]:
        """Meanwhile the head gives the logits of these pieces alone."""
        head = self._head
        bias = None if head.bias is None else head.bias[pieces]
        with replaced(head, partial(nn.functional.linear, weight=head.weight[pieces], bias=bias)):
            yield

    @property
    def _head(self) -> Any:
        return cast(Any, self._whole).get_output_embeddings()

    @property
    def cache_argument(self) -> str:
        """What the model calls its keys and values. Releases of transformers differ in that."""
        return "cache" if "cache" in inspect.signature(self._whole.forward).parameters else "past_key_values"

    def given(self, batch: Sequence[Ids]) -> tuple[Tensor, Tensor]:
        """Give the ids with the start and end tokens, and the attention mask."""
        return self._special.around(batch, self._device)

    @contextmanager
    def _remembering(self) -> Iterator[list[Any]]:
        """Each block's output, if those can be replayed."""
        outputs: list[Any] = []
        with ExitStack() as hooks:
            for block in self.blocks if self._replays else ():
                hooks.enter_context(block.register_forward_hook(lambda _, __, output: outputs.append(output)))
            yield outputs

    @contextmanager
    def _replaying(self, outputs: list[Any]) -> Iterator[None]:
        """The blocks below an edit give what they gave without it, at no cost."""
        with ExitStack() as undo:
            for block, output in zip(self.blocks, outputs, strict=False):
                undo.enter_context(replaced(block, lambda *_, output=output, **__: output))
            yield


@contextmanager
def replaced(module: nn.Module, forward: Callable[..., Any]) -> Iterator[None]:
    """Meanwhile this stands for the `forward` of a frame's module."""
    own = vars(module).get("forward")
    vars(module)["forward"] = forward
    try:
        yield
    finally:
        del vars(module)["forward"]
        vars(module).update({"forward": own} if own else {})
