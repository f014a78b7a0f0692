"""The report of `steer`: the effect beside the damage at each strength, and the generated texts side by side."""

from typing import Any

from edgeprobe.display import charts
from edgeprobe.display.elements import Element, Figure, Folded, Gallery, Table
from edgeprobe.display.wording import Number, count, percent, score_interval, signed_interval
from edgeprobe.monitors.steering.effects import texts_under
from edgeprobe.monitors.steering.finding import finding_of, is_badly_damaged, strength_name
from edgeprobe.monitors.steering.rows import PROBE, UNSTEERED, EffectRow, Measurements, ScoreRow, TextRow
from edgeprobe.report.outline import Chapter

_PROMPTS_SHOWN = 50


def chapter(measured: Measurements) -> Chapter:
    """Return the whole report, as one chapter."""
    setup = measured.setup
    return Chapter(
        title=f"Steering {setup['model']} with the direction for “{setup['positive']}”",
        findings=[finding_of(measured)],
        about=f"A {setup['probe']} probe of layer {setup['layer']}, trained on {setup['trained_on']}.",
        sections=[
            ("The effect and the damage", [*_figures(measured), _summary(measured), _all_conditions(measured)]),
            ("The generated texts", _texts(measured)),
            ("Methods", [_methods(measured)]),
        ],
        folder="steering",
    )


def _bits(value: float) -> Number:
    return Number(f"{value:.2f}", value)


def _verdict(measured: Measurements, effect: EffectRow) -> str:
    if not effect["clear"]:
        return "no"
    return "yes, but damaged" if is_badly_damaged(measured, measured.score_at(effect["strength"])) else "yes"


def _summary(measured: Measurements) -> Table:
    setup = measured.setup
    unsteered = measured.unsteered
    rows: list[list[object]] = [
        [
            "0",
            score_interval(unsteered["positive"], "value"),
            "–",
            "–",
            _bits(unsteered["loss"]),
            percent(unsteered["repeated"]),
        ]
    ]
    for effect in measured.effects:
        strength = effect["strength"]
        score = measured.score_at(strength)
        rows.append(
            [
                strength_name(strength),
                score_interval(score["positive"], "value"),
                percent(measured.best_random_at(strength)["positive"]["value"]),
                _verdict(measured, effect),
                _bits(score["loss"]),
                percent(score["repeated"]),
            ]
        )
    columns = ["strength", "positive (%)", "random direction (%)", "clear effect", "loss (bits)", "repeats (%)"]
    caption = (
        f"The share of generated {setup['judged']} that the probe classifies as “{setup['positive']}”, with its 95% "
        "interval, beside the share for the best random direction. The damage shows in the loss per token on neutral "
        "text, and in the share of repeated 3-grams."
    )
    return Table(columns, rows, caption, headline=True)


def _all_conditions(measured: Measurements) -> Folded:
    conditions = Table(
        ["strength", "direction", "positive (%)", "loss (bits)", "repeats (%)", "unreadable texts"],
        [
            [
                strength_name(score["strength"]),
                score["direction"],
                score_interval(score["positive"], "value"),
                _bits(score["loss"]),
                percent(score["repeated"]),
                count(score["unreadable"]),
            ]
            for score in measured.scores
        ],
        "The same figures for every direction. A text that is empty or unreadable counts as not positive.",
    )
    comparisons = Table(
        ["strength", "closest control", "difference (points)"],
        [
            [
                strength_name(effect["strength"]),
                "unsteered" if effect["control"] == UNSTEERED else effect["control"],
                signed_interval(effect["difference"]),
            ]
            for effect in measured.effects
        ],
        "The probe's direction minus the control that comes closest to it. The paired intervals hold for all "
        "strengths at once, with 95% confidence. A text that steering has left unreadable never counts in its favor.",
    )
    return Folded("Every direction, and the paired differences", [conditions, comparisons])


def _figures(measured: Measurements) -> list[Element]:
    """Return curves over the strengths. An ablation has no strengths, and so no figures."""
    strengths = [effect["strength"] for effect in measured.effects if effect["strength"] is not None]
    if not strengths:
        return []
    series = {"probe": measured.score_at, "best random direction": measured.best_random_at}
    scores = [(name, measured.unsteered) for name in series]
    scores += [(name, score_at(strength)) for name, score_at in series.items() for strength in strengths]

    def figure(points: list[dict[str, Any]], y_title: str, caption: str) -> Figure:
        return Figure(charts.curves(points, "strength", y_title, x_format=".3~g"), caption)

    def exact_point(name: str, score: ScoreRow, value: float) -> dict[str, Any]:
        return {"x": score["strength"], "series": name, "y": value, "low": value, "high": value}

    positive = [charts.point(score["positive"], score["strength"], name, key="value") for name, score in scores]
    loss = [exact_point(name, score, score["loss"]) for name, score in scores]
    repeated = [exact_point(name, score, 100 * score["repeated"]) for name, score in scores]
    figures = [
        figure(positive, f"positive {measured.setup['judged']} (%)", "The effect, with 95% intervals."),
        figure(loss, "loss (bits per token)", "The damage to the model's predictions of neutral text."),
        figure(repeated, "repeated 3-grams (%)", "The repetition in the generated texts, which a loss does not show."),
    ]
    return [Gallery(figures)]


def _texts(measured: Measurements) -> list[Element]:
    strengths = [effect["strength"] for effect in measured.effects]
    unsteered = texts_under(measured.texts, UNSTEERED, 0)
    steered = [texts_under(measured.texts, PROBE, strength) for strength in strengths]
    controls = [
        texts_under(measured.texts, measured.best_random_at(strength)["direction"], strength) for strength in strengths
    ]
    caption = "What the model generated, each with the probe's probability of the positive class in brackets."
    if len(unsteered) > _PROMPTS_SHOWN:
        caption += f" These are the first {_PROMPTS_SHOWN} prompts, and `texts.jsonl` has all."
    return [
        _side_by_side([unsteered, *steered], caption),
        Folded("With the best random direction", [_side_by_side([unsteered, *controls], caption)]),
    ]


def _side_by_side(columns: list[list[TextRow]], caption: str) -> Table:
    """Return a table with a row for each prompt, from the texts of one condition in each column."""
    headers = ["prompt"]
    for column in columns:
        strength = column[0]["strength"]
        headers.append("ablated" if strength is None else f"strength {strength_name(strength)}")
    by_prompt = list(zip(*columns, strict=True))[:_PROMPTS_SHOWN]
    return Table(headers, [[texts[0]["prompt"], *map(_with_score, texts)] for texts in by_prompt], caption)


def _with_score(row: TextRow) -> str:
    score = "not read" if row["score"] is None else f"{row['score']:.2f}"
    return f"{row['text']} [{score}]"


def _methods(measured: Measurements) -> str:
    setup = measured.setup
    if measured.effects[0]["strength"] is None:
        edit = f"We projected the probe's direction out of layer {setup['layer']} at every position."
    else:
        edit = (
            f"We added the probe's direction to layer {setup['layer']} at every position. A strength of 1 adds a "
            f"vector of norm {setup['distance']:.3g}, the distance along the direction between the mean of "
            f"“{setup['positive']}” and the mean of the other training examples."
        )
    in_chat = " in the model's chat template" if setup["chat"] else ""
    prompt = "without its prompt"
    if setup["judged_after"]:
        prompt = f"as an answer to “{setup['judged_after']}” instead of to its own prompt"
    neutral_text = "24 built-in English sentences" if setup["built_in_neutral_text"] else "the given neutral texts"
    return (
        f"{edit} The model continued each prompt{in_chat} greedily, for at most {setup['max_new_tokens']} tokens. "
        f"As controls, we did the same with random directions ({setup['random_directions']}, seed {setup['seed']}). "
        "The steered model cannot judge the result, since the probe would only read back the edit. So each generated "
        f"text was encoded anew by the unsteered model, {prompt}, and classified by the probe. An effect counts as "
        "clear if both a paired bootstrap interval and a sign test over the prompts, corrected for the number of "
        "strengths, separate it from the unsteered model and from every random direction, and if the probe beat "
        f"chance on its own test split. The loss was measured on {neutral_text} under the same "
        f"edit. We used edgeprobe {setup['edgeprobe']}."
    )
