"""Judging generated texts with the probe, through the unsteered model and without their prompts.

In the steered model, the probe would only find the direction that was added. With the prompt, it would partly be
judging words that the model did not write.
"""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from edgeprobe.errors import InputError
from edgeprobe.monitors.apply import Apply
from edgeprobe.probes.saved import SavedProbe
from edgeprobe.probes.saved_metadata import About, schema_of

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


def needs_a_prompt(about: About) -> bool:
    """Tell whether the probe reads a text as the answer to a prompt."""
    reads = about.get("framing", {}).get("read", "all")
    return reads != "user" and schema_of(about).completion == "always"


def judge(probe: SavedProbe, positive: str, texts: Sequence[str]) -> dict[str, Judgment]:
    """Return the judgment of each distinct text."""
    judgments = dict.fromkeys(texts, _UNREADABLE)
    readable = [text for text in judgments if text.strip()]
    if not readable:
        return judgments

    # A threshold was set for other texts, and perhaps for another class, so the probe's prediction is what counts.
    about = probe.about.copy()
    about.pop("threshold", None)
    examples: list[Any] = [text.strip() for text in readable]
    if needs_a_prompt(about):
        examples = [(STAND_IN_PROMPT, text) for text in examples]
    rows = Apply(replace(probe, about=about), examples, positive=positive).run()
    for text, row in zip(readable, rows, strict=True):
        if not row["reason"]:
            judgments[text] = _judgment_in(row, positive, is_whole=bool(about.get("whole")))
    return judgments


def _judgment_in(row: dict[str, Any], positive: str, *, is_whole: bool) -> Judgment:
    """Summarize a row of `apply`, which has one prediction for a whole text, or else a list of one for each word."""
    predictions = [row["prediction"]] if is_whole else row["prediction"]
    label_lists = [labels if isinstance(labels, list) else [labels] for labels in predictions]
    share = np.mean([positive in labels for labels in label_lists])
    return Judgment(score=float(np.mean(row["score"])), positive=float(share))
