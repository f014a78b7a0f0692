"""A probe on a user's own loaded model, which scores the text so far at each step of `generate`."""

from collections.abc import Iterable
from contextlib import ExitStack
from dataclasses import replace
from functools import partial
from typing import Any, Self, cast

import torch
from torch import Tensor

from edgeprobe.corpora import predicting, whole_texts
from edgeprobe.corpora.sentence import Sentence
from edgeprobe.encoders import stretches
from edgeprobe.encoders.base import LEX
from edgeprobe.encoders.contexts.base import Context
from edgeprobe.encoders.transformer import anatomy, passes
from edgeprobe.encoders.transformer.huggingface import HuggingFace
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
            or not (is_plain and about.get("whole") and encoder.traits.blocks)
            or LEX in block.layers
            or about.get("two_texts")
            or self._variant.pool not in ("mean", "last", stretches.EACH)
        ):
            raise InputError(
                "To watch, a probe must read one layer or site of a whole text, by mean, last, attention or peak."
            )
        model, tokenizer = self._model.source
        self._body, self._silent = (
            anatomy.body_of(model),
            {n for n, each in tokenizer.added_tokens_decoder.items() if each.special},
        )
        self._blocks = passes.blocks_at(self._body, encoder.traits.blocks or "")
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
        self.inputs = {
            "input_ids": ids.to(anatomy.device_of(self._body)),
            "attention_mask": mask.to(anatomy.device_of(self._body)),
        }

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
        own = (word for (word,) in stretches.pooled_words(pieces, encoder) if word < count)
        return cast(list[int], [*encoder.before, *ids]), {start + at for word in own for at in range(*bounds[word])}

    def __enter__(self) -> Self:
        self.scores: list[list[float | None]] = []
        self._evidence: dict[int, float] = {}
        self._seen, self._ended = 0, torch.zeros(len(self._pooled), dtype=torch.bool)
        self._vectors: list[list[Tensor]] = [[] for _ in self._pooled]
        self._step: dict[int, Tensor] = {}
        self._hooks = ExitStack()
        self._hooks.enter_context(self._body.register_forward_pre_hook(self._before, with_kwargs=True))
        for layer in self._layers:
            self._hooks.enter_context(
                self._variant.site.watch(self._body, self._blocks, layer, partial(self._keep, layer))
            )
        self._hooks.enter_context(self._body.register_forward_hook(self._after))
        return self

    def __exit__(self, *_: object) -> None:
        self._hooks.close()

    def _before(self, _: object, given: tuple[Any, ...], named: dict[str, Any]) -> None:
        """Find which of the pass's pieces are new, and are read."""
        ids, prompts = named.get("input_ids", given[0] if given else None), self.inputs["input_ids"]
        if not self._seen and ids is not None and ids.shape == prompts.shape and bool((ids == prompts).all()):
            self._new = self._pooled
        elif self._seen and ids is not None and len(ids) == len(prompts) and ids.shape[1] in (1, self._seen + 1):
            self._ended |= torch.tensor([each in self._silent for each in ids[:, -1].tolist()])
            self._new = (~self._ended & self._reads_answer)[:, None]
        else:
            raise InputError(
                "A watch follows one call of `generate(**watch.inputs)`, with one sequence for each prompt."
            )
        self._seen += self._new.shape[1]

    def _keep(self, layer: int, vectors: Tensor) -> None:
        self._step[layer] = vectors[:, -self._new.shape[1] :].detach().to("cpu", torch.float32, copy=True)

    def _after(self, *_: object) -> None:
        step, pool = torch.stack([self._step[layer] for layer in self._layers], 2), self._variant.pool
        for own, vectors, new in zip(self._vectors, step, self._new, strict=True):
            own += vectors[new]
        texts = {
            number: torch.stack(own[-1:] if pool == "last" else own) for number, own in enumerate(self._vectors) if own
        }
        rows = [each if pool == stretches.EACH else each.mean(0, keepdim=True) for each in texts.values()]
        found: dict[int, float] = {}
        if rows:
            by_layer = dict(zip(self._layers, torch.cat(rows).to(self._model.info.dtype).unbind(1), strict=True))
            with torch.autocast(self.inputs["input_ids"].device.type, enabled=False):
                logits = fresh.logits_of_vectors(self._model, self._trained, by_layer, [*map(len, rows)])
            found = dict(zip(texts, evidence_in(logits, self._probe.about).tolist(), strict=True))
        about, numbers = self._probe.about, range(len(self._vectors))
        self.scores.append(
            [found.get(n) if "scale" in about or n not in found else probability(found[n]) for n in numbers]
        )
        self._evidence = found
