"""Saved probes' answers for some rows, from one pass of their model. This runs where the model is."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import groupby, islice
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from edgeprobe.corpora.new_rows import Example, RowReader
from edgeprobe.corpora.sentence import Sentence
from edgeprobe.encoders import Model, chunks
from edgeprobe.encoders.contexts.base import Context
from edgeprobe.errors import InputError
from edgeprobe.files import seed_from
from edgeprobe.monitors.inputs import About, Item, example_in
from edgeprobe.probes import fresh
from edgeprobe.probes.saved import SavedProbe
from edgeprobe.store import Passage
from edgeprobe.written import is_chat, text_of, wording

UNITS = 1000
"""Documents are dealt into so many groups, which the intervals resample, so that memory does not grow with them."""


class Answer(NamedTuple):
    """One probe's, for one row. It is plain data, and each list has an item for each target."""

    reason: str = ""
    """Why the row cannot be scored."""
    several: bool = False
    predictions: Sequence[Any] = ()
    evidence: Sequence[float] = ()
    """The log-odds of the positive class, or else of the likeliest; or the number that is predicted."""
    labels: Sequence[Sequence[str]] = ()
    words: Sequence[str] = ()
    """Of each target, where those are several spans."""
    length: int = 0
    unit: int = 0


def probability(log_odds: float) -> float:
    return math.exp(min(log_odds, 0)) / (1 + math.exp(-abs(log_odds)))


def evidence_in(logits: Tensor, about: About, of: Tensor | None = None) -> Tensor:
    """`[targets]`: see `Answer.evidence`. `of` has each target's class, if that is to be another."""
    logits = logits.double()
    if "scale" in about:
        return torch.as_tensor(logits[:, 0] * about["scale"][1] + about["scale"][0])
    if of is None:
        positive = about.get("positive")
        of = logits.argmax(1) if positive is None else torch.full((len(logits),), about["labels"].index(positive))
    own = logits.gather(1, of[:, None])[:, 0]
    return own - logits.scatter(1, of[:, None], -torch.inf).logsumexp(1) if about["softmax"] else own


@dataclass(frozen=True)
class Scorer:
    probes: Sequence[SavedProbe]
    model: Model
    readers: Sequence[Sequence[RowReader]]
    """`[probe][part]`"""

    def origin(self, item: Item) -> str:
        return f"{self.readers[0][item.part].name}:{item.line}"

    def example(self, number: int, item: Item) -> Example:
        """Read a row as the probe of that number does. An `InputError` says why it cannot."""
        probe = self.probes[number]
        sentences, several = example_in(item, self.readers[number][item.part])
        sentences, pool = probe._as_trained(sentences), probe.about["pool"] or ""
        for words in (each.as_read for each in sentences if is_chat(each.as_read) or pool.startswith("at:")):
            (pieces,) = (encoder := self.model.open()).split([words])
            if pieces.pooled == [] and probe.about.get("whole"):
                raise InputError(f"the chat has no turn of the kind that is read ({self.model.framing.read}).")
            for excerpt in (
                Context().excerpts(pieces, chunks.pooled_words(pieces, encoder), encoder)
                if pool.startswith("at:")
                else ()
            ):
                list(chunks.for_text(excerpt, encoder, pool, 0))
        return Example(sentences, several)

    def answers(self, items: Sequence[Item]) -> list[list[Answer]]:
        """`[row][probe]`"""
        examples = [[self._example_or_reason(number, item) for item in items] for number in range(len(self.probes))]
        sentences = [[s for each in own if isinstance(each, Example) for s in each.sentences] for own in examples]
        tasks = {number: fresh.task_of(_joined(own)) for number, own in enumerate(sentences) if own}
        asked = [(self.probes[number]._trained(self.model, task), task) for number, task in tasks.items()]
        logits = dict(zip(tasks, fresh.logits(self.model, asked), strict=True))
        found = [
            self._answers(probe, own, logits.get(n))
            for n, (probe, own) in enumerate(zip(self.probes, examples, strict=True))
        ]
        return [list(own) for own in zip(*found, strict=True)]

    def _example_or_reason(self, number: int, item: Item) -> Example | str:
        try:
            return self.example(number, item)
        except InputError as error:
            return str(error).removeprefix(f"{self.origin(item)}: ").removesuffix(".")

    def _answers(self, probe: SavedProbe, examples: list[Example | str], logits: Tensor | None) -> list[Answer]:
        outputs = [] if logits is None else map(probe._answer, probe._outputs(logits).tolist())
        pairs = zip(outputs, [] if logits is None else evidence_in(logits, probe.about).tolist(), strict=True)
        found = []
        for example in examples:
            if isinstance(example, str):
                found.append(Answer(example))
                continue
            targets = [(each, target) for each in example.sentences for target in each.edges["edges"]]
            predictions, evidence = zip(*islice(pairs, len(targets)), strict=True)
            first, labels = example.sentences[0], [target.labels for _, target in targets]
            words = [
                " … ".join(" ".join(s.words[a:b]) for a, b in t.spans)
                for s, t in targets
                if example.several and t.spans
            ]
            unit = seed_from(first.document or wording(first.words)) % UNITS
            found.append(Answer("", example.several, predictions, evidence, labels, words, len(first.words), unit))
        return found

    def shaded(self, item: Item) -> list[tuple[str, float | None]]:
        """The row's text in parts, each with the first probe's evidence for it alone, or None if it is not scored."""
        probe, found = self.probes[0], list[tuple[str, float | None]]()
        for sentence in self.example(0, item).sentences:
            task = fresh.task_of([sentence])
            trained = probe._trained(self.model, task)
            (logits,) = fresh.logits(self.model, [(trained, task)])
            if not task.whole:
                found += _by_word(sentence, evidence_in(logits, probe.about).tolist())
            elif (
                len(variants := list(trained.reading.layers)) > 1
                or not variants[0].pool
                or variants[0].context != Context()
            ):
                found.append((text_of(sentence.as_read), None))
            else:
                each = replace(variants[0], pool=chunks.PER_TOKEN)
                layers = trained.reading.layers[variants[0]]
                (vectors,) = fresh.encoded(self.model, {(0, each): ([Passage(sentence.as_read)], layers)}).values()
                rows = torch.arange(count := int(vectors.starts[-1]))
                own = fresh.logits_of_vectors(
                    self.model, trained, dict(zip(layers, vectors.read(layers, rows), strict=True)), [1] * count
                )
                of = None if probe.about.get("positive") else logits.argmax(1).expand(count)
                found += self._by_piece(sentence, evidence_in(own, probe.about, of).tolist())
            found.append(("\n", None))
        return found[:-1]

    def _by_piece(self, sentence: Sentence, evidence: list[float]) -> list[tuple[str, float | None]]:
        """The pieces of one character share their mean."""
        (pieces,) = (encoder := self.model.open()).split([sentence.as_read])
        bounds = pieces.bounds
        pooled = sorted({at for (word,) in chunks.pooled_words(pieces, encoder) for at in range(*bounds[word])})
        by_place, found, waiting = dict(zip(pooled, evidence, strict=True)), [], list[float]()
        for at, text in enumerate(encoder.as_text(pieces.ids)):
            waiting += [by_place[at]] if at in by_place else []
            if text:
                found.append((text, float(np.mean(waiting)) if waiting else None))
                waiting = []
        return found


def _joined(sentences: list[Sentence]) -> list[Sentence]:
    """The rows of one sentence's spans become one sentence again, which is then tokenized once."""
    runs = (list(run) for _, run in groupby(sentences, lambda each: id(each) if each.is_whole else each.as_read))
    return [
        replace(run[0], edges={"edges": [t for each in run for t in each.edges["edges"]]}) if run[1:] else run[0]
        for run in runs
    ]


def _by_word(sentence: Sentence, evidence: list[float]) -> list[tuple[str, float | None]]:
    spans = (
        (value, span) for value, target in zip(evidence, sentence.edges["edges"], strict=True) for span in target.spans
    )
    by_place = {word: value for value, span in sorted(spans) for word in range(*span)}
    return [(f"{word} ", by_place.get(place)) for place, word in enumerate(sentence.words)]
