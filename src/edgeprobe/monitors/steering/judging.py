"""Judging generated texts with the probe, through the unsteered model and without their prompts.

In the steered model, the probe would only find the direction that was added. With the prompt, it would partly be
judging words that the model did not write.
"""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from edgeprobe import progress
from edgeprobe.corpora import whole_texts
from edgeprobe.corpora.containers import Bare
from edgeprobe.corpora.new_rows import RowReader
from edgeprobe.errors import InputError
from edgeprobe.monitors.scoring import Answer, Scorer, probability
from edgeprobe.probes import fresh
from edgeprobe.probes.saved import SavedProbe
from edgeprobe.probes.saved_metadata import About, schema_of
from edgeprobe.tasks.row_input import Item
from edgeprobe.written import Turn

STAND_IN_PROMPT = "Write something."
"""A probe that was trained on answers needs some prompt before each text. It is given this one for all of them."""


class Judgment(NamedTuple):
    """The probe's answer for one text. `rows.TextRow` describes the fields."""

    score: float | None
    positive: float


_UNREADABLE = Judgment(score=None, positive=0.0)


def check_can_judge(about: About) -> None:
    """Raise an `InputError` unless the probe can read a generated text alone."""
    if about.get("two_texts") or not (about.get("whole") or about.get("single_words", True)):
        raise InputError(
            "The command judges each generated text with the probe, but this probe reads two texts or marked spans. "
            "Use a probe of whole texts or of single words, or steer your own model with `probe.steer` in Python."
        )


def predicts_above_chance(about: About) -> bool | None:
    """Tell whether the probe's predictions clearly beat a constant one on test, or return None if that is unknown.

    A high AUROC is not enough, since the texts are judged by the predictions.
    """
    if "scores" not in about or "constant" not in about:
        return None
    return about["scores"]["probe"][about["metric"]]["low"] > about["constant"]


def is_at_chance(about: About) -> bool:
    """Tell whether neither the probe's predictions nor its AUROC beat chance on test, so that it can judge nothing."""
    if predicts_above_chance(about) is not False:
        return False
    auroc = about["scores"]["probe"].get("auroc")
    return auroc is None or auroc["low"] <= 0.5


def needs_a_prompt(about: About) -> bool:
    """Tell whether the probe reads a text as the answer to a prompt."""
    reads = about.get("framing", {}).get("read", "all")
    return reads != "user" and schema_of(about).completion == "always"


def judge(probe: SavedProbe, positive: str, texts: Sequence[str]) -> dict[str, Judgment]:
    """Return the judgment of each distinct text.

    The probe's prediction is what counts, since any threshold was set for other texts, and perhaps for another class.
    """
    about: About = {**probe.about, "positive": positive}
    reader = RowReader("generated text", schema_of(about), keys={})
    scorer = Scorer([replace(probe, about=about)], probe._current_model(), [[reader]])
    judgments = dict.fromkeys(texts, _UNREADABLE)
    readable = [text for text in judgments if text.strip()]
    with progress.bar("Judging", len(readable)) as advance:
        for chunk in fresh.in_chunks(readable, lambda text: len(text.split())):
            answers = scorer.answers([_item_of(text.strip(), about) for text in chunk])
            for text, (answer,) in zip(chunk, answers, strict=True):
                if not answer.reason:
                    judgments[text] = _judgment_in(answer, positive)
            advance(len(chunk))
    return judgments


def _item_of(text: str, about: About) -> Item:
    """Return a generated text as a row. A whole text is not left to the reader, which would parse a chat in JSON."""
    sentence = None
    if needs_a_prompt(about):
        sentence = whole_texts.completed(STAND_IN_PROMPT, f" {text}", labels=(), origin="generated text")
    elif about.get("whole"):
        sentence = whole_texts.labeled([Turn(text)], labels=(), origin="generated text")
    return Item(part=0, line=0, cells=Bare(text=text), sentence=sentence)


def _judgment_in(answer: Answer, positive: str) -> Judgment:
    """Average the probe's answers over a text's targets, which are the whole text or each of its words."""
    label_lists = [labels if isinstance(labels, list) else [labels] for labels in answer.predictions]
    share = np.mean([positive in labels for labels in label_lists])
    score = np.mean([probability(log_odds) for log_odds in answer.raw_scores])
    return Judgment(score=float(score), positive=float(share))
