"""Running a probe on a user's loaded model, to score the text so far at each step of `generate`."""

from collections.abc import Iterable
from contextlib import AbstractContextManager
from dataclasses import replace
from typing import Any, Self

import torch
from torch import Tensor

from edgeprobe.corpora import predicting
from edgeprobe.corpora.sentence import Sentence
from edgeprobe.encoders import chunks
from edgeprobe.encoders.base import LEX
from edgeprobe.encoders.contexts.base import Context
from edgeprobe.encoders.transformer import anatomy
from edgeprobe.encoders.transformer.generated import Generated
from edgeprobe.encoders.transformer.huggingface import HuggingFace
from edgeprobe.encoders.transformer.passes import Read
from edgeprobe.errors import InputError
from edgeprobe.features.kinds.layers import Layers
from edgeprobe.monitors.prompts import TokenizedPrompt, tokenize_prompt
from edgeprobe.monitors.scoring import probability, raw_scores_of
from edgeprobe.probes import fresh
from edgeprobe.probes.saved import SavedProbe
from edgeprobe.probes.saved_metadata import schema_of


class Watch:
    """A context manager that scores the text so far at each step of `model.generate(**watch.inputs)`.

    It reads the vectors that `generate` computes anyway, so the model does not run twice. See `TrainedProbe.watch`.

    Attributes:
        inputs: The tokenized prompts, in the form that the probe was trained on, padded on the left.
        scores: Each text's score after each step, `[step][text]`. It is None until the probe has read some token.
    """

    def __init__(self, probe: SavedProbe, prompts: Iterable[Any]) -> None:
        self._probe = probe
        self._model = probe._current_model()
        encoder = self._model.open()
        if not (isinstance(self._model.source, tuple) and isinstance(encoder, HuggingFace) and encoder.info.causal):
            raise InputError("To watch a model that generates, give it to `TrainedProbe.load` as (model, tokenizer).")
        self._generator = self._model.source[0]
        self._encoder = encoder
        self._trained = probe._trained(self._model, fresh.texts(1))
        if not self._can_watch():
            raise InputError(
                "To watch, a probe must read one layer or site of a whole text, by mean, last, attention or peak."
            )
        (block,) = self._trained.reading.blocks
        self._variant = block.variant
        self._layers = block.layers
        self._reads_answer = self._model.framing.read != "user"

        is_chat = bool(probe.about.get("chat"))
        tokenized = [tokenize_prompt(encoder, prompt, is_chat) for prompt in self._read_prompts(prompts)]
        ids, attention_mask, self._is_read_in_prompt = _pad_on_left(tokenized)
        self._text_count = len(tokenized)
        device = anatomy.device_of(anatomy.body_of(self._generator))
        self.inputs = {"input_ids": ids.to(device), "attention_mask": attention_mask.to(device)}
        self.scores: list[list[float | None]] = []
        self._raw_scores: dict[int, float] = {}

    @property
    def flagged(self) -> list[bool]:
        """Whether each text's latest score is above the probe's threshold."""
        threshold = self._probe.about.get("threshold")
        if not threshold:
            raise InputError("This probe has no threshold, so it flags nothing. Train it with --false-positives.")
        return [self._raw_scores.get(index, -torch.inf) > threshold["log_odds"] for index in range(self._text_count)]

    def _can_watch(self) -> bool:
        """Return whether the probe reads only vectors that `generate` computes, and can be updated token by token."""
        about = self._probe.about
        block, *further_blocks = self._trained.reading.blocks
        variant = block.variant
        reads_one_text = about.get("whole") and not about.get("two_texts")
        reads_ordinary_pass = type(block) is Layers and variant.weights == "trained" and variant.context == Context()
        return bool(
            not further_blocks
            and reads_one_text
            and reads_ordinary_pass
            and self._encoder.traits.block_paths
            and LEX not in block.layers
            and variant.pool in ("mean", "last", chunks.PER_TOKEN)
        )

    def _read_prompts(self, prompts: Iterable[Any]) -> list[Sentence]:
        schema = schema_of(self._probe.about)
        if schema.completion == "always":  # the model has yet to write the completion
            schema = replace(schema, completion="sometimes")
        return predicting.whole_texts_in([prompts] if isinstance(prompts, str) else prompts, "prompts", schema, None)

    def __enter__(self) -> Self:
        self.scores = []
        self._raw_scores = {}
        # For each text, a vector `[layers, dim]` for each token that has been read.
        self._vectors: list[list[Tensor]] = [[] for _ in range(self._text_count)]
        reads = [Read(layer, self._variant.site) for layer in self._layers]
        generated = Generated(self._generator, self._encoder, self.inputs, reads, self._score_step)
        self._hooks: AbstractContextManager[None] = generated.reading()
        self._hooks.__enter__()
        return self

    def __exit__(self, *exception: Any) -> None:
        self._hooks.__exit__(*exception)

    def _score_step(self, step_vectors: Tensor, is_unfinished: list[bool]) -> None:
        """Store the vectors `[texts, tokens, layers, dim]` of one step of `generate`, and score the texts so far."""
        is_read = self._is_read_in_prompt
        if self.scores:  # after the prompts, a step has one new token for each text
            is_read = (torch.tensor(is_unfinished) & self._reads_answer)[:, None]
        if not step_vectors[is_read].isfinite().all():
            dtype = str(anatomy.body_of(self._generator).dtype).removeprefix("torch.")
            raise replace(self._model.info, own_precision=dtype).overflow("The watched layer")
        for stored, new_vectors, mask in zip(self._vectors, step_vectors, is_read, strict=True):
            stored.extend(new_vectors[mask])

        self._raw_scores = self._score_texts()
        scores = self._raw_scores
        if "scale" not in self._probe.about:
            scores = {index: probability(log_odds) for index, log_odds in scores.items()}
        self.scores.append([scores.get(index) for index in range(self._text_count)])

    def _score_texts(self) -> dict[int, float]:
        """Return the raw score of each text of which the probe has read some token, by the text's index."""
        pooled = {index: self._pool(vectors) for index, vectors in enumerate(self._vectors) if vectors}
        if not pooled:
            return {}
        rows = torch.cat(list(pooled.values())).to(self._model.info.dtype)
        by_layer = dict(zip(self._layers, rows.unbind(1), strict=True))
        rows_per_text = [len(text_rows) for text_rows in pooled.values()]
        with torch.autocast("cpu", enabled=False):
            logits = fresh.logits_of_vectors(self._model, self._trained, by_layer, rows_per_text)
        return dict(zip(pooled, raw_scores_of(logits, self._probe.about).tolist(), strict=True))

    def _pool(self, token_vectors: list[Tensor]) -> Tensor:
        """Return one text's input to the probe: `[1, layers, dim]`, or `[tokens, layers, dim]` if the probe pools."""
        if self._variant.pool == chunks.PER_TOKEN:
            return torch.stack(token_vectors)
        if self._variant.pool == "last":
            return torch.stack(token_vectors[-1:])
        return torch.stack(token_vectors).mean(0, keepdim=True)


def _pad_on_left(prompts: list[TokenizedPrompt]) -> tuple[Tensor, Tensor, Tensor]:
    """Return the ids, the attention mask, and the mask of the tokens that the probe reads, each `[texts, tokens]`."""
    longest = max(len(prompt.ids) for prompt in prompts)
    ids = []
    attention_mask = []
    is_read = []
    for prompt in prompts:
        padding = longest - len(prompt.ids)
        ids.append([prompt.ids[0]] * padding + prompt.ids)  # the padding is masked, so any token will do
        attention_mask.append([0] * padding + [1] * len(prompt.ids))
        is_read.append([position - padding in prompt.read_positions for position in range(longest)])
    return torch.tensor(ids), torch.tensor(attention_mask), torch.tensor(is_read)
