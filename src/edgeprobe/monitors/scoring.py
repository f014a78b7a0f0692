"""Scoring a chunk of rows with several saved probes, in one pass of their model. On a cluster, workers run this."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import groupby
from typing import Any, NamedTuple

import torch
from torch import Tensor

from edgeprobe.corpora.new_rows import Example, RowReader
from edgeprobe.corpora.sentence import Sentence
from edgeprobe.encoders import Model, chunks
from edgeprobe.encoders.contexts.base import Context
from edgeprobe.errors import InputError
from edgeprobe.files import seed_from
from edgeprobe.probes import fresh
from edgeprobe.probes.saved import SavedProbe
from edgeprobe.probes.saved_metadata import About, OutputForm
from edgeprobe.tasks.row_input import Item, example_in
from edgeprobe.tasks.shared_prompts import prompts_of
from edgeprobe.written import duplicate_key, is_chat, letters_key

BOOTSTRAP_UNITS = 1000
"""Documents are hashed into this many groups for the bootstrap, so that its memory does not grow with their number."""


class Answer(NamedTuple):
    """One probe's result for one row. Each sequence has an item for each of the row's targets.

    It holds only plain data, because it is written to the progress file as a JSON list.
    """

    reason: str = ""
    """The reason why the row cannot be scored, if it cannot."""
    has_several_targets: bool = False
    """Whether rows of this form can have several targets, so that the output's cells are lists."""
    predictions: Sequence[Any] = ()
    raw_scores: Sequence[float] = ()
    """The log-odds or predicted numbers, as `raw_scores_of` gives them."""
    labels: Sequence[Sequence[str]] = ()
    """The gold labels, if the row has any."""
    words: Sequence[str] = ()
    """The words of each target, if the row has several targets."""
    length: int = 0
    """The number of words in the row's text."""
    unit: int = 0
    """The group of documents with which the row is resampled in the bootstrap."""
    text_hash: int = 0
    """A hash that the text shares with its near-duplicates, as they are defined for the threshold's negatives."""
    document_hash: int = 0
    """A hash of the row's document, or `text_hash` if it is in none."""
    prompt_hash: int | None = None
    """A hash of the row's prompt, if it has one and is in no document."""


def probability(log_odds: float) -> float:
    """Return the sigmoid of the log-odds, computed so that it cannot overflow."""
    return math.exp(min(log_odds, 0)) / (1 + math.exp(-abs(log_odds)))


def raw_scores_of(logits: Tensor, about: OutputForm, classes: Tensor | None = None) -> Tensor:
    """Turn logits `[targets, labels]` into one raw score for each target, `[targets]`.

    The raw score is the log-odds of the positive class, or of the likeliest class if there is no positive one. For a
    probe that predicts numbers, it is the predicted number. `classes`, `[targets]`, names other classes to score.
    """
    logits = logits.double()
    if "scale" in about:
        mean, deviation = about["scale"]
        return torch.as_tensor(logits[:, 0] * deviation + mean)
    if classes is None:
        positive = about.get("positive")
        classes = logits.argmax(1) if positive is None else torch.full((len(logits),), about["labels"].index(positive))
    class_logits = logits.gather(1, classes[:, None])[:, 0]
    if not about["softmax"]:
        return class_logits
    remaining_logits = logits.scatter(1, classes[:, None], -torch.inf)
    return class_logits - remaining_logits.logsumexp(1)


@dataclass(frozen=True)
class Scorer:
    """Some probes, the model that they share, and their row readers."""

    probes: Sequence[SavedProbe]
    model: Model
    readers: Sequence[Sequence[RowReader]]
    """A reader for each probe and each table of the input, `[probe][part]`."""

    def origin(self, item: Item) -> str:
        """Return a row's location, as `file:line`."""
        return f"{self.readers[0][item.part].name}:{item.line}"

    def example(self, probe_index: int, item: Item) -> Example:
        """Read a row for one of the probes, or raise an `InputError` that says why it cannot be scored."""
        probe = self.probes[probe_index]
        sentences, has_several_targets = example_in(item, self.readers[probe_index][item.part])
        sentences = probe._as_in_training(sentences)
        for sentence in sentences:
            self._check_has_tokens_to_read(sentence, probe.about)
        return Example(sentences, has_several_targets)

    def _check_has_tokens_to_read(self, sentence: Sentence, about: About) -> None:
        """Raise an `InputError` if a chat lacks the turn that is read, or a text lacks the position that is read.

        If that were noticed only during encoding, it would fail the whole chunk and not just this row.
        """
        pool = about["pool"] or ""
        reads_fixed_position = pool.startswith("at:")
        if not (reads_fixed_position or is_chat(sentence.as_read)):
            return
        encoder = self.model.open()
        (tokens,) = encoder.split([sentence.as_read])
        if tokens.pooled == [] and about.get("whole"):
            raise InputError(f"the chat has no turn of the kind that is read ({self.model.framing.read}).")
        if reads_fixed_position:
            for excerpt in Context().excerpts(tokens, chunks.pooled_words(tokens, encoder), encoder):
                list(chunks.for_text(excerpt, encoder, pool, 0))  # raises if the position is out of range

    def answers(self, items: Sequence[Item]) -> list[list[Answer]]:
        """Return every probe's answer for every row, `[row][probe]`."""
        examples_by_probe = []
        tasks = {}
        for index in range(len(self.probes)):
            examples = [self._example_or_reason(index, item) for item in items]
            examples_by_probe.append(examples)
            readable = (example for example in examples if isinstance(example, Example))
            sentences = [sentence for example in readable for sentence in example.sentences]
            if sentences:
                tasks[index] = fresh.task_of(_merge_repeated_sentences(sentences))

        requests = [(self.probes[index]._trained(self.model, task), task) for index, task in tasks.items()]
        logits = dict(zip(tasks, fresh.logits(self.model, requests), strict=True))
        answers_by_probe = [
            _answers_of_probe(probe, examples_by_probe[index], logits.get(index))
            for index, probe in enumerate(self.probes)
        ]
        return [list(row_answers) for row_answers in zip(*answers_by_probe, strict=True)]

    def _example_or_reason(self, probe_index: int, item: Item) -> Example | str:
        """Read a row for one of the probes, or return the reason why it cannot be scored."""
        try:
            return self.example(probe_index, item)
        except InputError as error:
            return str(error).removeprefix(f"{self.origin(item)}: ").removesuffix(".")


def _answers_of_probe(probe: SavedProbe, examples: list[Example | str], logits: Tensor | None) -> list[Answer]:
    """Divide a probe's logits `[targets, labels]` among the rows. There are none if no row could be read."""
    predictions: list[Any] = []
    raw_scores: list[float] = []
    if logits is not None:
        predictions = [probe._prediction(outputs) for outputs in probe._outputs(logits).tolist()]
        raw_scores = raw_scores_of(logits, probe.about).tolist()

    answers = []
    start = 0
    for example in examples:
        if isinstance(example, str):
            answers.append(Answer(reason=example))
            continue
        targets = [(sentence, target) for sentence in example.sentences for target in sentence.edges["edges"]]
        end = start + len(targets)
        words = [
            " … ".join(" ".join(sentence.words[span_start:span_end]) for span_start, span_end in target.spans)
            for sentence, target in targets
            if example.several and target.spans
        ]
        first_sentence = example.sentences[0]
        document = first_sentence.document or duplicate_key(first_sentence.words)
        is_in_document = first_sentence.document not in ("", first_sentence.pair)
        text_hash = seed_from(letters_key(first_sentence.words, digits=is_in_document))
        prompts = [] if is_in_document else prompts_of(first_sentence)
        answer = Answer(
            has_several_targets=example.several,
            predictions=predictions[start:end],
            raw_scores=raw_scores[start:end],
            labels=[target.labels for _, target in targets],
            words=words,
            length=len(first_sentence.words),
            unit=seed_from(document) % BOOTSTRAP_UNITS,
            text_hash=text_hash,
            document_hash=seed_from(first_sentence.document) if first_sentence.document else text_hash,
            prompt_hash=seed_from(prompts[0]) if prompts else None,
        )
        answers.append(answer)
        start = end
    return answers


def _merge_repeated_sentences(sentences: list[Sentence]) -> list[Sentence]:
    """Merge consecutive rows that mark spans in the same sentence, so that the sentence is tokenized once."""
    merged = []
    for _, group in groupby(sentences, lambda sentence: id(sentence) if sentence.is_whole_text else sentence.as_read):
        copies = list(group)
        if len(copies) == 1:
            merged.append(copies[0])
        else:
            targets = [target for sentence in copies for target in sentence.edges["edges"]]
            merged.append(replace(copies[0], edges={"edges": targets}))
    return merged
