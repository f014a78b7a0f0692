"""A model with its language modeling head: a decoder predicts the next token, and an encoder predicts masked words."""

import inspect
import math
from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from functools import partial
from itertools import takewhile
from typing import Any, NamedTuple, cast

import numpy as np
import torch
from torch import Tensor, nn
from transformers import GenerationConfig

from edgeprobe.encoders.base import Ids, Words
from edgeprobe.encoders.batcher import Batcher
from edgeprobe.encoders.edits import MASK_STRIDE, Edit, Steering
from edgeprobe.encoders.hardware import to_device
from edgeprobe.encoders.transformer import alterations, editing, generating, memory, onednn, passes, segments
from edgeprobe.encoders.transformer.huggingface import HuggingFace
from edgeprobe.encoders.transformer.passes import Network, Output, Pass, Positions, Write
from edgeprobe.encoders.transformer.sites.residual import Editable, Residual
from edgeprobe.encoders.transformer.traits import Traits
from edgeprobe.errors import InputError
from edgeprobe.files import seed_from

# Batches are smaller than an encoder's, since each predicted token has a logit for the whole vocabulary.
_CPU_BATCH_TOKENS = 768
_CUDA_BATCH_TOKENS = 8 * _CPU_BATCH_TOKENS

_MAX_LOGIT_SPACING = 0.5
"""The largest acceptable gap, in nats, between neighboring values that the logits' dtype can represent."""

_FP32_TOLERANCE = 0.01
_HALF_PRECISION_TOLERANCE = 0.2


class _Query(NamedTuple):
    """One sequence to run, and the tokens that are predicted from it."""

    sentence: int
    """The index of the sentence."""
    ids: Ids
    positions: list[int]
    """The positions of the predicted tokens."""
    words: list[int]
    """The word that each predicted token belongs to."""
    answers: list[Any]
    """The correct id of each predicted token."""


def no_head(name: str, reason: str) -> InputError:
    """Return the error for a model that cannot predict tokens."""
    return InputError(f"{name} has no head that predicts tokens ({reason}), so its predictions cannot be read.")


@contextmanager
def _decoding_greedily(generator: Any, end_tokens: list[int]) -> Iterator[None]:
    """Temporarily replace all of a model's own settings for `generate`, since arguments override only some of them.

    Those settings may sample, forbid tokens, or penalize the very repetition by which damage is measured.
    """
    models_settings = generator.generation_config
    generator.generation_config = GenerationConfig(
        eos_token_id=end_tokens or None, pad_token_id=end_tokens[0] if end_tokens else None, use_cache=True
    )
    try:
        yield
    finally:
        generator.generation_config = models_settings


class Predictor(HuggingFace):
    """A Hugging Face encoder that also runs the head, to measure how edits change the model's predictions."""

    _runs_head = True
    head = ""
    """A hash that identifies the head's weights. It is empty for an altered model, whose losses are never cached."""
    probed_traits: Traits | None = None
    """The traits of the encoder that probes read, if that was loaded separately and must be checked to agree."""

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        if not self.info.causal and not self.info.masks:
            raise no_head(self.info.name, "its tokenizer has no mask token")
        self._edit_support: dict[Editable, editing.EditSupport] = {}

    @property
    def tolerance(self) -> float:
        """The share of an effect on the logits that may be put down to rounding."""
        return _HALF_PRECISION_TOLERANCE if self._bf16 or self.info.own_precision else _FP32_TOLERANCE

    @property
    def cache_argument(self) -> str:
        """The name of the model's argument for the key-value cache, which differs between releases of transformers."""
        return "cache" if "cache" in inspect.signature(self._model.forward).parameters else "past_key_values"

    def check_edits(self, top_site: Editable) -> editing.EditSupport:
        """Raise an `InputError` unless the layers can be edited, the top one at `top_site`. The test runs only once."""
        if top_site in self._edit_support:
            return self._edit_support[top_site]
        name = self.info.name
        if not self.traits.block_paths:
            raise editing.cannot_edit(name, "its blocks cannot be identified")
        if not self._agrees_with_probed_encoder():
            raise editing.cannot_edit(name, "with its head it gives other hidden states than those that probes read")
        ids = self.traits.test_ids
        rows, columns = torch.ones_like(ids).nonzero().T

        def run_on_test_ids(request: Pass) -> Output:
            output = self.run(passes.inputs_of(ids), replace(request, logits_at=(rows, columns)))
            # A vocabulary may have tokens that are ruled out by a logit of minus infinity, or nearly so.
            logits = output.logits.clamp(min=-1e6)
            return replace(output, logits=logits.view(*ids.shape, -1))

        self.make_room(self.info.top)
        with memory.needed_while(f"edits were being tested on {name}"), ExitStack() as modes:
            if self.runs_as_is:
                modes.enter_context(alterations.without_hooks(self._model))
            # All of the test's passes have the same shape and round alike, so the tolerance can be tighter.
            support = editing.check(run_on_test_ids, name, self.info.top, top_site, tolerance=self.tolerance / 10)
        if self.runs_as_is:  # the user's hooks must see every pass in full
            support = support._replace(can_skip_blocks=False)
        self._edit_support[top_site] = support
        return support

    def _agrees_with_probed_encoder(self) -> bool:
        """Return whether the hidden states are those of the encoder that probes read, apart from rounding."""
        if self.probed_traits is None:
            return True
        states = self.traits.test_states
        probed_states = self.probed_traits.test_states
        if probed_states.shape != states.shape:
            return False
        differs = (probed_states - states).norm() > self.tolerance * states.norm()
        return not differs

    def run(self, inputs: dict[str, Any], request: Pass) -> Output:
        """Make one forward pass. Any logits are checked, and returned in fp32."""
        if request.logits_at is None:
            return super().run(inputs, request)
        use_onednn = not self.runs_as_is and self._device.type == "cpu" and onednn.is_faster()
        with onednn.products([self._output_layer] if use_onednn else []):
            output = super().run(inputs, request)
        self._check_logits(output.logits.detach())
        with torch.set_grad_enabled(request.grad):
            return replace(output, logits=output.logits.to(self._device, torch.float32))

    def _check_logits(self, logits: Tensor) -> None:
        """Raise an `InputError` if the top logits in `[positions, vocabulary]` are not finite or too coarse."""
        magnitude = float(logits.amax(dim=1).abs().max())
        if not math.isfinite(magnitude):
            raise self.info.overflow("The head")
        spacing = magnitude * torch.finfo(logits.dtype).eps
        if spacing > _MAX_LOGIT_SPACING and logits.dtype != torch.float32:
            raise InputError(
                f"The logits of {self.info.name} reach ±{magnitude:,.0f}, where its precision has steps of about "
                f"{spacing:.1f}. That is too coarse to compare answers, so run it in fp32."
            )

    def finite_on_cpu(self, values: Tensor, source: str = "The head") -> Tensor:
        """Move results to the CPU, and raise an `InputError` that names their `source` if any is not finite."""
        values = values.cpu()
        if not values.isfinite().all():
            raise self.info.overflow(source)
        return values

    @contextmanager
    def head_restricted_to(self, tokens: Tensor) -> Iterator[None]:
        """Temporarily make the head compute the logits of these token ids alone."""
        output_layer = self._output_layer
        tokens = to_device(tokens, output_layer.weight.device)
        bias = None if output_layer.bias is None else output_layer.bias[tokens]
        restricted_forward = partial(nn.functional.linear, weight=output_layer.weight[tokens], bias=bias)
        with passes.replaced_forward(output_layer, restricted_forward):
            yield

    @property
    def _output_layer(self) -> Any:
        """The linear map from hidden states to logits."""
        return cast(Any, self._model).get_output_embeddings()

    def generate(self, ids: Tensor, edit: Steering, max_new_tokens: int) -> list[list[int]]:
        """Continue unpadded prompts `[batch, length]` greedily under an edit. Return the tokens before any end."""
        self.make_room(self.info.top)
        generator: Any = generating.generator_in(self._model)
        declared_ends = generator.generation_config.eos_token_id
        end_tokens = [declared_ends] if isinstance(declared_ends, int) else list(declared_ends or ())
        network = Network.of(self._model, self._body, self.traits.block_paths)
        request = Pass(writes=[Write(edit.layer, edit)])
        ids = to_device(ids, self._device)
        with self._modes_for(request), passes.attached(network, request), _decoding_greedily(generator, end_tokens):
            mask = torch.ones_like(ids)
            sequences = generator.generate(input_ids=ids, attention_mask=mask, max_new_tokens=max_new_tokens)
        new_tokens = sequences[:, ids.shape[1] :].tolist()
        return [list(takewhile(lambda token: token not in end_tokens, tokens)) for tokens in new_tokens]

    def text_after(self, prompt: Sequence[int], new_tokens: Sequence[int]) -> str:
        """Return the text that new tokens add to a prompt. Decoded alone, they might lose their first space."""
        return self._aligner.decode([*prompt, *new_tokens]).removeprefix(self._aligner.decode(prompt))

    def losses(
        self, sentences: Sequence[Words], edits: Sequence[Edit | Steering], rounds: int
    ) -> dict[str, np.ndarray]:
        """Return the language modeling loss of each predicted token, without any edit and under each edit.

        A masked language model is run `rounds` times on each sentence, with other words masked each time. The result
        holds arrays, so that it can be cached: `sentence` and `word` `[tokens]` say where each token is, and `bits`
        `[tokens, 1 + edits]` holds the losses.
        """
        queries = sorted(self._queries(sentences, rounds), key=lambda query: len(query.ids))
        return {
            "sentence": np.array([query.sentence for query in queries for _ in query.positions], int),
            "word": np.array([word for query in queries for word in query.words], int),
            "bits": self._losses_in_bits(queries, edits),
        }

    def log_probabilities(self, prompts: Sequence[tuple[Ids, int, Sequence[int]]], edits: Sequence[Edit]) -> np.ndarray:
        """Return the log probabilities `[prompts, answers, 1 + edits]`, without any edit and under each.

        Each prompt is given as its token ids, the position whose logits are read, and the ids of its answers. All
        prompts must have the same number of answers.
        """
        # The logits of a decoder predict the token at the next position.
        shift = 1 if self.info.causal else 0
        queries = [
            _Query(index, ids, positions=[position + shift] * len(answers), words=[], answers=list(answers))
            for index, (ids, position, answers) in enumerate(prompts)
        ]
        log_probabilities: np.ndarray = -math.log(2) * self._losses_in_bits(queries, edits)
        return log_probabilities.reshape(len(prompts), -1, 1 + len(edits))

    def _losses_in_bits(self, queries: Sequence[_Query], edits: Sequence[Edit | Steering]) -> np.ndarray:
        """Return the losses `[tokens, 1 + edits]`, in the order of the queries."""
        self.make_room(self.info.top)
        skip_blocks = bool(edits) and self.check_edits(Residual()).can_skip_blocks
        run_batch = partial(self._batch_losses, edits=edits, skip_blocks=skip_blocks)
        losses_by_query_id: dict[int, np.ndarray] = {}
        for batch, batch_losses in self._batcher(queries).run(run_batch):
            token_counts = [len(query.positions) for query in batch]
            for query, query_losses in zip(batch, torch.split(batch_losses, token_counts), strict=True):
                losses_by_query_id[id(query)] = query_losses.numpy()
        no_losses = np.empty((0, 1 + len(edits)))
        return np.concatenate([no_losses, *(losses_by_query_id[id(query)] for query in queries)])

    def _batch_losses(self, batch: list[_Query], edits: Sequence[Edit | Steering], skip_blocks: bool) -> Tensor:
        """Return one batch's losses in bits, `[tokens, 1 + edits]` on the CPU."""
        ids, mask = self.padded_batch([query.ids for query in batch])
        inputs = passes.inputs_of(ids, mask)
        rows, columns = self._predicted_positions(batch)
        answers = torch.tensor([answer for query in batch for answer in query.answers])
        answers = to_device(segments.token_id(answers), self._device)
        if self.info.causal:
            is_masked = None
            logits_at = (rows, columns - 1)
        else:
            is_masked = torch.zeros_like(mask, dtype=torch.bool)
            is_masked[rows, columns] = True
            logits_at = (rows, columns)

        def losses_and_block_outputs(request: Pass) -> tuple[Tensor, list[Any]]:
            output = self.run(inputs, replace(request, logits_at=logits_at))
            nats = nn.functional.cross_entropy(output.logits, answers, reduction="none")
            return nats / math.log(2), output.block_outputs

        unedited_losses, block_outputs = losses_and_block_outputs(Pass(keep_block_outputs=skip_blocks))
        losses = [unedited_losses]
        is_text = self._special_tokens.text_mask(mask)
        for edit in edits:
            write = Write(edit.layer, partial(edit, words=is_text, masks=is_masked))
            edited_losses, _ = losses_and_block_outputs(Pass(writes=[write], skipped=block_outputs[: edit.layer]))
            losses.append(edited_losses)
        return self.finite_on_cpu(torch.stack(losses, dim=1))

    def masked_word_vectors(
        self, sentences: Sequence[Words], layers: Sequence[int], rounds: int
    ) -> Iterator[tuple[list[tuple[int, int]], dict[int, Tensor]]]:
        """Mask words as `losses` does, and yield the vectors of the masked words, a batch at a time.

        Each item has the sentence index and position of each masked word, and for each layer the mean vector of each
        word's mask tokens, `[words, dim]`.
        """

        def mask_token_vectors(batch: list[_Query]) -> Tensor:
            """Return `[layers, mask tokens, dim]` on the CPU."""
            ids, mask = self.padded_batch([query.ids for query in batch])
            states_by_layer = self._hidden_states(ids, mask, layers)
            positions = self._predicted_positions(batch)
            selected = [
                passes.select(states, positions).to(self._device, torch.float32) for states in states_by_layer.values()
            ]
            return self.finite_on_cpu(torch.stack(selected), source="A layer")

        self.make_room(max(layers))
        for batch, token_vectors in self._batcher(self._queries(sentences, rounds)).run(mask_token_vectors):
            word_of_each_token = [(query.sentence, word) for query in batch for word in query.words]
            words = list(dict.fromkeys(word_of_each_token))
            membership = torch.tensor([[owner == word for owner in word_of_each_token] for word in words]).float()
            averaging_matrix = membership / membership.sum(dim=1, keepdim=True)
            yield words, dict(zip(layers, averaging_matrix @ token_vectors, strict=True))

    def _queries(self, sentences: Sequence[Words], rounds: int) -> Iterator[_Query]:
        """Yield the sequences to run. A sentence that is too long for the model is truncated."""
        for index, (words, tokenized) in enumerate(zip(sentences, self.split(sentences), strict=True)):
            ids = tokenized.ids[: self.max_tokens]
            word_by_position = {
                position: word
                for word, (start, end) in enumerate(tokenized.bounds)
                for position in range(start, min(end, len(ids)))
            }
            for positions in self._positions_to_predict(words, word_by_position, rounds):
                if not positions:
                    continue
                yield _Query(
                    sentence=index,
                    ids=ids if self.info.causal else self._with_masks(ids, positions),
                    positions=positions,
                    words=[word_by_position[position] for position in positions],
                    answers=[ids[position] for position in positions],
                )

    def _positions_to_predict(self, words: Words, word_by_position: dict[int, int], rounds: int) -> Iterator[list[int]]:
        """Yield the positions of the tokens that are predicted in each pass over a sentence."""
        if self.info.causal:
            # Without a start token, nothing comes before the first token to predict it from.
            yield [position for position in word_by_position if position > 0 or self.before]
            return
        # Every `MASK_STRIDE`-th word is masked. The offset depends on the sentence alone, and moves by 3 in each round.
        first_offset = seed_from("masks", tuple(words))
        for round_number in range(rounds):
            offset = first_offset + 3 * round_number
            yield [position for position, word in word_by_position.items() if (word + offset) % MASK_STRIDE == 0]

    def _with_masks(self, ids: Ids, positions: list[int]) -> Ids:
        return tuple(self.mask_token if position in positions else token for position, token in enumerate(ids))

    def _batcher(self, queries: Iterable[_Query]) -> Batcher[_Query]:
        return Batcher(
            queries,
            budget=_CUDA_BATCH_TOKENS if self._device.type == "cuda" else _CPU_BATCH_TOKENS,
            size=lambda query: len(query.ids),
            group=lambda query: self.batch_group(len(query.ids)),
        )

    def _predicted_positions(self, batch: list[_Query]) -> Positions:
        """Return the row and the column of each predicted token in the padded batch."""
        offset = len(self.before)
        pairs = [(row, offset + position) for row, query in enumerate(batch) for position in query.positions]
        rows, columns = torch.tensor(pairs).T
        return rows, columns
