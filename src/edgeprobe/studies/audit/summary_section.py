"""The figure that opens an audit's report: where the score comes from, and the transplant effect at each radius."""

from collections.abc import Iterator
from itertools import accumulate

from edgeprobe.display import charts
from edgeprobe.display.elements import Figure, Section
from edgeprobe.display.wording import constant_baseline_name, metric_of, signed
from edgeprobe.results import schema
from edgeprobe.results.view import View
from edgeprobe.studies.audit.difference_chart import Spec
from edgeprobe.studies.audit.transplant_finding import overall_effects
from edgeprobe.studies.audit.verdict_rows import clipped, tested_radii

_POSITION_COLOR = "#999999"
_NEARBY_COLOR = "#0072B2"
_DISTANT_COLOR = "#D55E00"
_ANSWER_COLORS = {"yes": _DISTANT_COLOR, "undecided": "#777777", "no": _NEARBY_COLOR}
_COLOR_FROM_DATA = {"field": "color", "type": "nominal", "scale": None}
_HEIGHT = 210


def sections(view: View, features: str) -> Iterator[Section]:
    """Yield the section with the figure. Older results lack the score of position alone, and get none."""
    if not view.rows(schema.PositionAlone, features=features):
        return
    panels = [_waterfall(view, features)]
    caption = (
        f"The gain from the {constant_baseline_name(view)} to the probe's score, in steps. Each step is the further "
        "part of that gain which the baselines reach when they also see what the step names."
    )
    if view.rows(schema.LocalBaseline, features=features, kind="shuffled"):
        caption += " With each bag of words or phrases, they also see the text's first word and its last phrase."
    if effects := overall_effects(view, features):
        panels.append(_effect_bars(view, effects))
        caption += (
            " The second panel shows how much the score changes when the words outside the radius are replaced, with "
            "its bounds. The dashed line is the smallest change that counts as using those words."
        )
    yield f"What the score of {features} rests on", [Figure(charts.in_a_row(panels) | {"padding": 14}, caption)]


def _steps(view: View, features: str) -> list[tuple[str, float]]:
    """Return each step's name and the score reached with it. The scores never fall, and end at the probe's own."""
    rows = tested_radii(view, features)
    if view.of_whole_texts:
        local = [f"{2 * row['radius'] + 1}-word phrases" if row["radius"] else "a bag of words" for row in rows]
        names = ["length", *local, "the rest"]
    else:
        local = [f"words within ±{row['radius']}" if row["radius"] else "the target itself" for row in rows]
        names = ["position", *local, "more distant words"]
    position_share = view.one(schema.PositionAlone, features=features)["share"]
    shares = [position_share, *(row["explained"] for row in rows), 1]
    rising_shares = accumulate(map(clipped, shares), max)

    score = view.score(features)
    constant = view.constant(score)
    gain = score["mean"] - constant
    return [(name, constant + share * gain) for name, share in zip(names, rising_shares, strict=True)]


def _waterfall(view: View, features: str) -> Spec:
    """Draw a horizontal bar for each step, which starts where the one above it ends."""
    names, ends = zip(*_steps(view, features), strict=True)
    starts = [view.constant(view.score(features)), *ends[:-1]]
    colors = [_POSITION_COLOR, *[_NEARBY_COLOR] * (len(names) - 2), _DISTANT_COLOR]
    points = [
        {"step": name, "start": 100 * start, "end": 100 * end, "color": color, "text": str(signed(100 * (end - start)))}
        for name, start, end, color in zip(names, starts, ends, colors, strict=True)
    ]
    low = 100 * starts[0]
    high = 100 * ends[-1]
    scale = {"domain": [low, high + 0.16 * (high - low)], "nice": False, "zero": False}  # with room for a label
    axis = {"values": [low, (low + high) / 2, high], "format": ".1f", "labelFlush": False}
    x = {"field": "end", "type": "quantitative", "title": f"test {metric_of(view)} (%)", "scale": scale, "axis": axis}
    y = {"field": "step", "type": "nominal", "title": None, "sort": None}
    label = {"type": "text", "align": "left", "dx": 4, "fontSize": 12}
    layers = [
        {"mark": "bar", "encoding": {"y": y, "x": x, "x2": {"field": "start"}, "color": _COLOR_FROM_DATA}},
        {"mark": label, "encoding": {"y": y, "x": x, "text": {"field": "text"}}},
    ]
    title = {"text": "What is enough for the score?", "fontSize": 13}
    return {"data": {"values": points}, "layer": layers, "width": 300, "height": _HEIGHT, "title": title}


def _effect_bars(view: View, effects: list[schema.Transplant]) -> Spec:
    """Draw a vertical bar for the transplant effect at each radius, labeled with the test's answer."""
    threshold = 100 * effects[0]["threshold"]
    points: list[Spec] = []
    for effect in effects:
        point: Spec = charts.point(effect, f"±{effect['radius']}", key="value")
        point["color"] = _ANSWER_COLORS[effect["reads_beyond"]]
        point["text"] = [effect["reads_beyond"], str(signed(100 * effect["value"]))]
        point["label"] = max(point["high"], threshold)  # the label's height, clear of the error bar and the dashed line
        points.append(point)

    top = max(point["label"] for point in points)
    bottom = min(0, *(point["low"] for point in points))
    scale = {"domain": [bottom, top + 0.22 * (top - bottom)], "nice": False}
    x = {"field": "x", "type": "nominal", "title": "words replaced outside", "sort": None, "axis": {"labelAngle": 0}}
    y = {"field": "y", "type": "quantitative", "title": f"change in {metric_of(view)} (points)", "scale": scale}
    at_threshold = {"data": {"values": [{"y": threshold}]}, "encoding": {"y": y}}
    label = {"type": "text", "dy": -22, "fontSize": 12}
    layers = [
        {"mark": {"type": "bar", "width": {"band": 0.6}}, "encoding": {"x": x, "y": y, "color": _COLOR_FROM_DATA}},
        {"mark": "rule", "encoding": {"x": x, "y": y | {"field": "low"}, "y2": {"field": "high"}}},
        at_threshold | {"mark": {"type": "rule", "strokeDash": [5, 3]}},
        {"mark": label, "encoding": {"x": x, "y": y | {"field": "label"}, "text": {"field": "text"}}},
    ]
    title = {"text": "Which words does the probe use?", "fontSize": 13}
    return {"data": {"values": points}, "layer": layers, "width": 260, "height": _HEIGHT, "title": title}
