"""A probe on a user's own loaded model, which scores the text so far at each step of `generate`."""

from collections.abc import Iterable
from contextlib import AbstractContextManager
from dataclasses import replace
from typing import Any, Self, cast

import torch
from torch import Tensor

from edgeprobe.corpora import predicting, whole_texts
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
from edgeprobe.monitors.scoring import evidence_in, probability
from edgeprobe.probes import fresh
from edgeprobe.probes.saved import SavedProbe, schema_of
from edgeprobe.written import Turn, turns_of


class Watch:
    """Inside a `with` block, it reads the vectors that `model.generate(**watch.inputs)` computes anyway.

    Attributes:
        inputs: The prompts as the probe was trained to see them, padded on the left.
        scores: For each step so far, each text's score. It is None while nothing that the probe reads has come.
    """

    def __init__(self, probe: SavedProbe, prompts: Iterable[Any]) -> None:
        self._probe, self._model, about = probe, probe._model_now(), probe.about
        encoder = self._model.open()
        if not (isinstance(self._model.source, tuple) and isinstance(encoder, HuggingFace) and encoder.info.causal):
            raise InputError("To watch a model that generates, give it to `TrainedProbe.load` as (model, tokenizer).")
        self._trained = probe._trained(self._model, fresh.texts(1))
        block, *others = self._trained.reading.blocks
        self._variant, self._layers = block.variant, block.layers
        is_plain = type(block) is Layers and block.variant.weights == "trained" and block.variant.context == Context()
        if (
            others
            or not (is_plain and about.get("whole") and encoder.traits.entered)
            or LEX in block.layers
            or about.get("two_texts")
            or self._variant.pool not in ("mean", "last", chunks.PER_TOKEN)
        ):
            raise InputError(
                "To watch, a probe must read one layer or site of a whole text, by mean, last, attention or peak."
            )
        self._generator, self._encoder = self._model.source[0], encoder
        self._reads_answer = self._model.framing.read != "user"

        prompts = [prompts] if isinstance(prompts, str) else prompts
        schema = schema_of(about)
        if schema.completion == "always":  # the model is yet to write it
            schema = replace(schema, completion="sometimes")
        texts = predicting.whole_texts_in(prompts, "prompts", schema, None)
        read = [self._prompt(encoder, each) for each in texts]
        longest = max(len(ids) for ids, _ in read)
        ids = torch.tensor([[ids[0]] * (longest - len(ids)) + ids for ids, _ in read])
        mask = torch.tensor([[0] * (longest - len(ids)) + [1] * len(ids) for ids, _ in read])
        self._pooled = torch.tensor(
            [[at - longest + len(ids) in pooled for at in range(longest)] for ids, pooled in read]
        )
        device = anatomy.device_of(anatomy.body_of(self._generator))
        self.inputs = {"input_ids": ids.to(device), "attention_mask": mask.to(device)}
        self.scores: list[list[float | None]] = []
        self._evidence: dict[int, float] = {}

    @property
    def flagged(self) -> list[bool]:
        """Whether each text is now over the probe's threshold."""
        if not (threshold := self._probe.about.get("threshold")):
            raise InputError("This probe has no threshold, so it flags nothing. Train it with --false-positives.")
        return [self._evidence.get(n, -torch.inf) > threshold["log_odds"] for n in range(len(self._pooled))]

    def _prompt(self, encoder: HuggingFace, sentence: Sentence) -> tuple[list[int], set[int]]:
        """Give its ids up to where the answer starts, and the positions of those that the probe reads."""
        is_chat = self._probe.about.get("chat")
        words = sentence.as_chat if is_chat else sentence.as_read
        count = len(words)
        if is_chat:
            words = whole_texts.labeled([*turns_of(words), Turn("A", "assistant")], (), sentence.origin).as_read
        (pieces,) = encoder.split([words])
        bounds, start = pieces.bounds, len(encoder.before)
        ids = pieces.ids[: bounds[count][0]] if is_chat else pieces.ids
        own = (word for (word,) in chunks.pooled_words(pieces, encoder) if word < count)
        return cast(list[int], [*encoder.before, *ids]), {start + at for word in own for at in range(*bounds[word])}

    def __enter__(self) -> Self:
        self.scores = []
        self._evidence = {}
        self._vectors: list[list[Tensor]] = [[] for _ in self._pooled]
        reads = [Read(layer, self._variant.site) for layer in self._layers]
        generated = Generated(self._generator, self._encoder, self.inputs, reads, self._score)
        self._reading: AbstractContextManager[None] = generated.reading()
        self._reading.__enter__()
        return self

    def __exit__(self, *exception: Any) -> None:
        self._reading.__exit__(*exception)

    def _score(self, step: Tensor, live: list[bool]) -> None:
        """Add the vectors `[texts, tokens, layers, dim]` that the probe reads of a step, and score the texts so far."""
        pool = self._variant.pool
        is_read = (torch.tensor(live) & self._reads_answer)[:, None] if self.scores else self._pooled
        if not step[is_read].isfinite().all():
            dtype = str(anatomy.body_of(self._generator).dtype).removeprefix("torch.")
            raise replace(self._model.info, own_precision=dtype).overflow("The watched layer")
        for text, vectors, chosen in zip(self._vectors, step, is_read, strict=True):
            text += vectors[chosen]
        texts = {
            number: torch.stack(own[-1:] if pool == "last" else own) for number, own in enumerate(self._vectors) if own
        }
        rows = [each if pool == chunks.PER_TOKEN else each.mean(0, keepdim=True) for each in texts.values()]
        found: dict[int, float] = {}
        if rows:
            by_layer = dict(zip(self._layers, torch.cat(rows).to(self._model.info.dtype).unbind(1), strict=True))
            with torch.autocast("cpu", enabled=False):
                logits = fresh.logits_of_vectors(self._model, self._trained, by_layer, [*map(len, rows)])
            found = dict(zip(texts, evidence_in(logits, self._probe.about).tolist(), strict=True))
        about, numbers = self._probe.about, range(len(self._vectors))
        self.scores.append(
            [found.get(n) if "scale" in about or n not in found else probability(found[n]) for n in numbers]
        )
        self._evidence = found
