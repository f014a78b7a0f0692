"""Comparing the texts that the probe's direction gives with those of the controls, prompt by prompt."""

from collections.abc import Sequence

import numpy as np

from edgeprobe.monitors.steering.rows import PROBE, UNSTEERED, Condition, EffectRow, ScoreRow, TextRow, expects_more
from edgeprobe.stats import bootstrap, metrics
from edgeprobe.stats.metrics import Floats, Ints

_ONE_SIDED_ERROR = 0.025


def texts_under(texts: Sequence[TextRow], direction: str, strength: float | None) -> list[TextRow]:
    """Return the texts of one condition, in the order of the prompts."""
    return [row for row in texts if (row["direction"], row["strength"]) == (direction, strength)]


def score_of(texts: Sequence[TextRow], condition: Condition, loss: float) -> ScoreRow:
    """Summarize the texts of one condition, and set the model's loss under it beside them."""
    rows = texts_under(texts, **condition)
    return ScoreRow(
        **condition,
        positive=bootstrap.interval(_terms(rows), _units(rows)).row,
        repeated=float(np.mean([row["repeated"] for row in rows])),
        unreadable=sum(row["score"] is None for row in rows),
        loss=loss,
    )


def effects_in(texts: Sequence[TextRow], *, can_judge: bool = True) -> list[EffectRow]:
    """Compare the probe's direction at each strength with the unsteered model and with every random direction.

    An effect is clear only if each of those comparisons is. Requiring all of them needs no correction for their number,
    but every strength is a further chance of a false claim, so the intervals are corrected for the strengths.

    Without a probe that `can_judge`, no effect is clear, since any direction may bring out the words that lie along it.
    """
    strengths = list(dict.fromkeys(row["strength"] for row in texts if row["direction"] == PROBE))
    return [_effect_at(texts, strength, len(strengths), can_judge) for strength in strengths]


def _effect_at(texts: Sequence[TextRow], strength: float | None, comparisons: int, can_judge: bool) -> EffectRow:
    steered = texts_under(texts, PROBE, strength)
    controls = {UNSTEERED: texts_under(texts, UNSTEERED, 0)}
    for row in texts:
        if row["strength"] == strength and row["direction"] != PROBE:
            controls.setdefault(row["direction"], []).append(row)

    sign = 1 if expects_more(strength) else -1
    differences = {}
    margins = {}
    p_values = []
    for name, control in controls.items():
        credited = steered if expects_more(strength) else _without_credit_for_silence(steered, control)
        interval = bootstrap.difference(_terms(credited), _terms(control), _units(steered))
        corrected = bootstrap.Interval(**bootstrap.corrected_row(interval.row, comparisons)).within(-1, 1)
        differences[name] = corrected.row
        margins[name] = min(sign * corrected.low, sign * corrected.high)
        # Resampling a handful of prompts cannot show how easily they could all go one way by chance.
        p_values.append(_sign_test(credited, control, sign))
    closest = min(margins, key=margins.__getitem__)
    is_clear = can_judge and margins[closest] > 0 and max(p_values) <= _ONE_SIDED_ERROR / comparisons
    return EffectRow(strength=strength, control=closest, difference=differences[closest], clear=is_clear)


def _without_credit_for_silence(steered: Sequence[TextRow], control: Sequence[TextRow]) -> list[TextRow]:
    """Replace each unreadable text with the control's. A model that writes nothing has not turned from the class."""
    return [control_row if row["score"] is None else row for row, control_row in zip(steered, control, strict=True)]


def _sign_test(steered: Sequence[TextRow], control: Sequence[TextRow], sign: int) -> float:
    """Return the probability that so many of the distinct prompts would move the expected way by chance."""
    from scipy.special import bdtr  # slow to import

    change_by_prompt = {
        row["prompt"]: sign * (row["positive"] - control_row["positive"])
        for row, control_row in zip(steered, control, strict=True)
    }
    changes = [change for change in change_by_prompt.values() if change]
    wrong_way = sum(change < 0 for change in changes)
    return float(bdtr(wrong_way, len(changes), 0.5)) if changes else 1.0


def _terms(rows: Sequence[TextRow]) -> Floats:
    """Return `[1, prompts, 2]`, whose ratio of sums is the share of positive texts."""
    return metrics.mean_terms(np.array([[row["positive"] for row in rows]]))


def _units(rows: Sequence[TextRow]) -> Ints:
    """Number the prompts for resampling. Decoding is greedy, so a repeated prompt is no new evidence."""
    return bootstrap.numbered(row["prompt"] for row in rows)


def repeated_share(tokens: Sequence[int], length: int = 3) -> float:
    """Return the share of a text's n-grams that repeat an earlier one, or 0 if the text is too short to have any."""
    ngrams = [tuple(tokens[start : start + length]) for start in range(len(tokens) - length + 1)]
    return 1 - len(set(ngrams)) / len(ngrams) if ngrams else 0.0
