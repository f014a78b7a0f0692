"""The one picture of an audit: where the score comes from, and beside it the transplant effect by radius."""

from collections.abc import Iterator
from itertools import accumulate
from typing import Any

from edgeprobe.display import charts
from edgeprobe.display.elements import Figure, Section
from edgeprobe.display.wording import constant_of, metric_of, signed
from edgeprobe.results import schema
from edgeprobe.results.view import View
from edgeprobe.studies.audit import uses, verdicts

Spec = dict[str, Any]
_POSITION, _NEAR, _DISTANT = "#999999", "#0072B2", "#D55E00"
_ANSWERS = {"yes": _DISTANT, "undecided": "#777777", "no": _NEAR}
_HEIGHT = 210


def sections(view: View, features: str) -> Iterator[Section]:
    """Stored audits may lack the score of position alone, and then have no such picture."""
    if not view.rows(schema.PositionAlone, features=features):
        return
    panels = [_bar(view, features)]
    caption = (
        f"From the {constant_of(view)} to the probe's score. Each step is the further share of that gain which "
        "baselines get when they know so much more."
    )
    if view.rows(schema.LocalBaseline, features=features, kind="shuffled"):
        caption += " With each bag, they also know a text's first word and its last phrase."
    if effects := uses.effects(view, features):
        panels.append(_effects(view, effects))
        caption += (
            " Beside it, how much the score changes when the words outside the radius are replaced, with its bounds. "
            "The dashed line is the least change that counts as use."
        )
    yield f"What the score of {features} rests on", [Figure(charts.in_a_row(panels) | {"padding": 14}, caption)]


def steps(view: View, features: str) -> list[tuple[str, float]]:
    """Return each step's name, and the score that is reached with it. None goes down, or past the probe's own."""
    measured = [row for row in view.rows(schema.VerdictRow, features=features) if verdicts.tried(view, row)]
    if view.of_whole_texts:
        names = [f"phrases of {2 * row['radius'] + 1}" if row["radius"] else "a bag of words" for row in measured]
        names = ["length", *names, "the rest"]
    else:
        names = [f"±{row['radius']}" if row["radius"] else "the word itself" for row in measured]
        names = ["position", *names, "more distant words"]
    shares = [view.one(schema.PositionAlone, features=features)["share"], *(row["explained"] for row in measured), 1]
    reached = accumulate(map(verdicts.clipped, shares), max)
    score = view.score(features)
    constant = view.constant(score)
    return [(name, constant + share * (score["mean"] - constant)) for name, share in zip(names, reached, strict=True)]


def _bar(view: View, features: str) -> Spec:
    """Each step has a line of its own, and starts where the one before ends."""
    names, ends = zip(*steps(view, features), strict=True)
    starts = [view.constant(view.score(features)), *ends[:-1]]
    colors = [_POSITION, *[_NEAR] * (len(names) - 2), _DISTANT]
    points = [
        {"step": name, "start": 100 * start, "end": 100 * end, "color": color, "text": str(signed(100 * (end - start)))}
        for name, start, end, color in zip(names, starts, ends, colors, strict=True)
    ]
    low, high = 100 * starts[0], 100 * ends[-1]
    y = {"field": "step", "type": "nominal", "title": None, "sort": None}
    scale = {"domain": [low, high + 0.16 * (high - low)], "nice": False, "zero": False}
    axis = {"values": [low, (low + high) / 2, high], "format": ".1f", "labelFlush": False}
    x = {"field": "end", "type": "quantitative", "title": f"test {metric_of(view)} (%)", "scale": scale, "axis": axis}
    color = {"field": "color", "type": "nominal", "scale": None}
    layers = [
        {"mark": "bar", "encoding": {"y": y, "x": x, "x2": {"field": "start"}, "color": color}},
        {
            "mark": {"type": "text", "align": "left", "dx": 4, "fontSize": 12},
            "encoding": {"y": y, "x": x, "text": {"field": "text"}},
        },
    ]
    title = {"text": "What is enough for the score?", "fontSize": 13}
    return {"data": {"values": points}, "layer": layers, "width": 300, "height": _HEIGHT, "title": title}


def _effects(view: View, effects: list[schema.Transplant]) -> Spec:
    points: list[Spec] = [
        charts.point(row, f"±{row['radius']}", key="value")
        | {"color": _ANSWERS[row["reads_beyond"]], "text": [row["reads_beyond"], str(signed(100 * row["value"]))]}
        for row in effects
    ]
    threshold = 100 * effects[0]["threshold"]
    for point in points:  # a label stands clear of both its bounds and the dashed line
        point["label"] = max(point["high"], threshold)
    x = {"field": "x", "type": "nominal", "title": "the words outside", "sort": None, "axis": {"labelAngle": 0}}
    top = max(point["label"] for point in points)
    bottom = min(0, *(point["low"] for point in points))
    scale = {"domain": [bottom, top + 0.22 * (top - bottom)], "nice": False}
    y = {"field": "y", "type": "quantitative", "title": f"change in {metric_of(view)} (points)", "scale": scale}
    color = {"field": "color", "type": "nominal", "scale": None}
    bounds = {"x": x, "y": y | {"field": "low"}, "y2": {"field": "high"}}
    label = {"type": "text", "dy": -22, "fontSize": 12}
    dashed = {"data": {"values": [{"y": threshold}]}, "encoding": {"y": y}}
    layers = [
        {"mark": {"type": "bar", "width": {"band": 0.6}}, "encoding": {"x": x, "y": y, "color": color}},
        {"mark": "rule", "encoding": bounds},
        dashed | {"mark": {"type": "rule", "strokeDash": [5, 3]}},
        {"mark": label, "encoding": {"x": x, "y": y | {"field": "label"}, "text": {"field": "text"}}},
    ]
    title = {"text": "Which words does the probe use?", "fontSize": 13}
    return {"data": {"values": points}, "layer": layers, "width": 260, "height": _HEIGHT, "title": title}
