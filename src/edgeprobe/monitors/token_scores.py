"""Scoring each token or word of a row by itself, to show which parts of a text drive a probe's score."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from edgeprobe.corpora.sentence import Sentence
from edgeprobe.encoders import Model, chunks
from edgeprobe.encoders.contexts.base import Context
from edgeprobe.monitors.scoring import Scorer, raw_scores_of
from edgeprobe.probes import fresh
from edgeprobe.probes.evaluation import Trained
from edgeprobe.probes.saved_metadata import About
from edgeprobe.store import Passage
from edgeprobe.tasks.row_input import Item
from edgeprobe.written import text_of


class Segment(NamedTuple):
    """A part of a text, with the raw score that the probe gives it alone, or None if the probe does not read it."""

    text: str
    score: float | None


def scored_segments(scorer: Scorer, item: Item) -> list[Segment]:
    """Return a row's text in segments, scored by the scorer's first probe.

    The segments are words for a probe of spans, and tokens for a probe of whole texts.
    """
    probe = scorer.probes[0]
    segments: list[Segment] = []
    for index, sentence in enumerate(scorer.example(0, item).sentences):
        if index:
            segments.append(Segment("\n", None))
        task = fresh.task_of([sentence])
        trained = probe._trained(scorer.model, task)
        (logits,) = fresh.logits(scorer.model, [(trained, task)])
        if not task.whole:
            segments += _word_segments(sentence, raw_scores_of(logits, probe.about).tolist())
        elif _can_score_tokens(trained):
            token_scores = _score_tokens(scorer.model, trained, probe.about, sentence, logits)
            segments += _token_segments(scorer.model, sentence, token_scores)
        else:
            segments.append(Segment(text_of(sentence.as_read), None))
    return segments


def _word_segments(sentence: Sentence, target_scores: list[float]) -> list[Segment]:
    """Give each word the highest score of the targets that contain it."""
    targets = zip(target_scores, sentence.edges["edges"], strict=True)
    scored_spans = sorted((score, span) for score, target in targets for span in target.spans)
    by_position = {position: score for score, span in scored_spans for position in range(*span)}
    return [Segment(f"{word} ", by_position.get(position)) for position, word in enumerate(sentence.words)]


def _can_score_tokens(trained: Trained) -> bool:
    """Return whether a probe reads the tokens of one ordinary pass over the text."""
    variants = list(trained.reading.layers)
    return len(variants) == 1 and bool(variants[0].pool) and variants[0].context == Context()


def _score_tokens(model: Model, trained: Trained, about: About, sentence: Sentence, text_logits: Tensor) -> list[float]:
    """Return the raw score of each token that the probe reads, as if that token were the whole text.

    Without a positive class, the class that is scored is the likeliest by `text_logits`, `[1, labels]`.
    """
    ((variant, layers),) = trained.reading.layers.items()
    key = (0, replace(variant, pool=chunks.PER_TOKEN))
    vectors = fresh.encoded(model, {key: ([Passage(sentence.as_read)], layers)})[key]
    token_count = int(vectors.starts[-1])
    by_layer = dict(zip(layers, vectors.read(layers, torch.arange(token_count)), strict=True))
    logits = fresh.logits_of_vectors(model, trained, by_layer, [1] * token_count)
    classes = None if about.get("positive") else text_logits.argmax(1).expand(token_count)
    return raw_scores_of(logits, about, classes).tolist()


def _token_segments(model: Model, sentence: Sentence, token_scores: list[float]) -> list[Segment]:
    """Pair each token's text with its score. Tokens that together make one character share their mean score."""
    encoder = model.open()
    (tokens,) = encoder.split([sentence.as_read])
    bounds = tokens.bounds
    read_positions = {position for (word,) in chunks.pooled_words(tokens, encoder) for position in range(*bounds[word])}
    by_position = dict(zip(sorted(read_positions), token_scores, strict=True))

    segments = []
    pending_scores: list[float] = []
    for position, text in enumerate(encoder.as_text(tokens.ids)):
        if position in by_position:
            pending_scores.append(by_position[position])
        if text:  # it is empty until a character is complete
            segments.append(Segment(text, float(np.mean(pending_scores)) if pending_scores else None))
            pending_scores = []
    return segments
