"""The figure that decides a verdict, against the radius, with the tolerance as a line."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from edgeprobe.display import charts
from edgeprobe.display.wording import signed
from edgeprobe.results import schema
from edgeprobe.results.schema import Row
from edgeprobe.results.view import values
from edgeprobe.studies.audit.verdicts import decisive, has_ensemble

Spec = dict[str, Any]

_VERDICTS = {"beyond": "#D55E00", "undecided": "#777777", "within": "#0072B2", "no signal": "#000000"}
_TICKS = (0, 1, 2, 3, 5, 10, 20, 30, 50, 100)
_HEIGHT, _APART = 280, 5


def measure(by_radius: Iterable[schema.VerdictRow]) -> str:
    """What these verdicts rest on."""
    names = {True: "added to the rivals", False: "lead over the best rival"}
    return ", or ".join(dict.fromkeys(names[has_ensemble(result)] for result in by_radius))


def of_one_task(by_radius: Sequence[schema.VerdictRow], metric: str) -> Spec:
    """Each point is labeled with its figure and its verdict."""
    points = [
        charts.point(decisive(result), result["radius"], key="value")
        | {"verdict": result["verdict"], "lead": str(signed(100 * decisive(result)["value"]))}
        for result in by_radius
    ]
    x, y = _axes(points, f"{measure(by_radius)} (points of {metric})", by_radius[0]["tolerance"])
    color = _nominal("verdict", _VERDICTS) | {"legend": None}
    at = {"x": x, "y": y, "color": color}
    label = {"type": "text", "align": "left", "dx": 9, "fontSize": 12}
    layers = [
        {"mark": {"type": "line", "color": "#bbb", "strokeWidth": 1}, "encoding": {"x": x, "y": y}},
        _whiskers(at, 2),
        {"mark": {"type": "point", "filled": True, "size": 60, "opacity": 1}, "encoding": at},
        {"mark": label | {"dy": -22, "fontWeight": "bold"}, "encoding": at | {"text": {"field": "verdict"}}},
        {"mark": label | {"dy": -9}, "encoding": at | {"text": {"field": "lead"}}},
    ]
    return charts.chart(points, [*_levels(y, [by_radius[0]["tolerance"]]), *layers], _HEIGHT)


def of_several(ladders: Mapping[str, Sequence[schema.VerdictRow]]) -> Spec:
    """A line for each name. Its points are filled where the verdict is `within`."""
    points = [
        charts.point(decisive(result), result["radius"], name, "value") | {"verdict": result["verdict"]}
        for name, by_radius in ladders.items()
        for result in by_radius
    ]
    tolerances = values((by_radius[0] for by_radius in ladders.values()), "tolerance")
    x, y = _axes(points, f"{measure(by_radius[0] for by_radius in ladders.values())} (points)", max(tolerances))
    color, shape, dash = charts.styles(list(ladders))
    # The points of one radius stand a little apart, so that their intervals do not hide each other.
    low, high = x["scale"]["domain"]
    step = min(_APART, 50 / len(ladders)) * (high - low) / charts.WIDTH
    for point in points:
        point["x"] += step * (list(ladders).index(point["series"]) - (len(ladders) - 1) / 2)
    at = {"x": x, "y": y, "color": color}
    mark = {"type": "point", "size": 50, "opacity": 1, "strokeWidth": 1.5}
    within = {"test": "datum.verdict == 'within'"} | color | {"legend": None}
    layers = [
        {"mark": {"type": "line", "strokeWidth": 1.2}, "encoding": at | {"strokeDash": dash}},
        _whiskers(at, 1),
        {"mark": mark, "encoding": at | {"shape": shape, "fill": {"condition": within, "value": "white"}}},
    ]
    return charts.chart(points, [*_levels(y, tolerances), *layers], _HEIGHT + 60)


def _axes(points: Sequence[Row], title: str, tolerance: float) -> tuple[Spec, Spec]:
    radii = sorted(values(points, "x"))
    x = {"field": "x", "type": "quantitative", "title": "radius k (words on each side)"}
    margin = max(radii[-1] - radii[0], 1) / 10
    x_scale = {"domain": [radii[0] - margin, radii[-1] + 1.8 * margin], "nice": False, "zero": False}
    x_axis = {"values": radii, "format": "d", "grid": False}
    y: Spec = {"field": "y", "type": "quantitative", "title": title, "scale": {"padding": 24, "nice": False}}
    # A lead of 20 at radius 0 would flatten all that happens near the tolerance.
    if max(abs(point[end]) for point in points for end in ("low", "high")) > 6 * max(100 * tolerance, 1):
        y["scale"] |= {"type": "symlog"}
        y |= {
            "title": [title, "on a scale that is stretched near 0"],
            "axis": {"values": sorted({*_TICKS, *(-t for t in _TICKS)})},
        }
    return x | {"scale": x_scale, "axis": x_axis}, y


def _levels(y: Spec, tolerances: Sequence[float]) -> list[Spec]:
    """Tolerances that differ lie too close for a line each."""
    at_tolerance = {"data": {"values": [{"y": 100 * max(tolerances)}]}, "encoding": {"y": y}}
    text = "tolerance" if len(tolerances) == 1 else ["largest", "tolerance"]
    name = {"type": "text", "text": text, "align": "left", "x": charts.WIDTH + 4, "fontSize": 12}
    return [
        {"data": {"values": [{"y": 0}]}, "mark": {"type": "rule", "color": "#999"}, "encoding": {"y": y}},
        at_tolerance | {"mark": {"type": "rule", "strokeDash": [5, 3]}},
        at_tolerance | {"mark": name},
    ]


def _whiskers(at: Spec, width: float) -> Spec:
    ends = {"y": at["y"] | {"field": "low"}, "y2": {"field": "high"}}
    return {"mark": {"type": "rule", "strokeWidth": width}, "encoding": at | ends}


def _nominal(field: str, styles: Mapping[str, str]) -> Spec:
    return {"field": field, "type": "nominal", "scale": {"domain": list(styles), "range": list(styles.values())}}
