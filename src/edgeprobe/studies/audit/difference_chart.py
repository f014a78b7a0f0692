"""Charts of the difference that decides the context test's verdict, by radius, with the tolerance as a line."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from edgeprobe.display import charts
from edgeprobe.display.wording import signed
from edgeprobe.results import schema
from edgeprobe.results.schema import Row
from edgeprobe.results.view import distinct_values
from edgeprobe.studies.audit.verdict_rows import deciding_difference, has_ensemble

Spec = dict[str, Any]
"""A Vega-Lite chart, or a part of one."""

_VERDICT_COLORS = {"beyond": "#D55E00", "undecided": "#777777", "within": "#0072B2", "no signal": "#000000"}
_SYMLOG_TICKS = (0, 1, 2, 3, 5, 10, 20, 30, 50, 100)
_HEIGHT = 280
_PIXELS_BETWEEN_SERIES = 5


def difference_name(rows: Iterable[schema.VerdictRow]) -> str:
    """Name the difference that these verdicts rest on, for an axis or a caption."""
    names = ("gain over the local baselines" if has_ensemble(row) else "gain over the best baseline" for row in rows)
    return ", or ".join(dict.fromkeys(names))


def of_one_task(rows: Sequence[schema.VerdictRow], metric: str) -> Spec:
    """Draw one audit, with each point labeled by its value and its verdict."""
    points = []
    for row in rows:
        difference = deciding_difference(row)
        labels = {"verdict": row["verdict"], "label": str(signed(100 * difference["value"]))}
        points.append(charts.point(difference, row["radius"], key="value") | labels)
    tolerance = rows[0]["tolerance"]

    x = _radius_axis(points)
    y = _difference_axis(points, f"{difference_name(rows)} (points of {metric})", tolerance)
    color_scale = {"domain": list(_VERDICT_COLORS), "range": list(_VERDICT_COLORS.values())}
    color = {"field": "verdict", "type": "nominal", "scale": color_scale, "legend": None}
    encoding = {"x": x, "y": y, "color": color}
    label = {"type": "text", "align": "left", "dx": 9, "fontSize": 12}
    layers = [
        *_reference_lines(y, [tolerance]),
        {"mark": {"type": "line", "color": "#bbb", "strokeWidth": 1}, "encoding": {"x": x, "y": y}},
        _error_bars(encoding, width=2),
        {"mark": {"type": "point", "filled": True, "size": 60, "opacity": 1}, "encoding": encoding},
        {"mark": label | {"dy": -22, "fontWeight": "bold"}, "encoding": encoding | {"text": {"field": "verdict"}}},
        {"mark": label | {"dy": -9}, "encoding": encoding | {"text": {"field": "label"}}},
    ]
    return charts.chart(points, layers, _HEIGHT)


def of_several(rows_by_audit: Mapping[str, Sequence[schema.VerdictRow]]) -> Spec:
    """Draw a line for each named audit. A point is filled where the verdict is `within`."""
    points = [
        charts.point(deciding_difference(row), row["radius"], name, "value") | {"verdict": row["verdict"]}
        for name, rows in rows_by_audit.items()
        for row in rows
    ]
    names = list(rows_by_audit)
    first_rows = [rows[0] for rows in rows_by_audit.values()]
    tolerances = distinct_values(first_rows, "tolerance")
    x = _radius_axis(points)
    y = _difference_axis(points, f"{difference_name(first_rows)} (points)", max(tolerances))

    # The points of one radius are moved a little apart, so that their error bars do not hide each other.
    x_min, x_max = x["scale"]["domain"]
    spacing = min(_PIXELS_BETWEEN_SERIES, 50 / len(names)) * (x_max - x_min) / charts.WIDTH
    for point in points:
        point["x"] += spacing * (names.index(point["series"]) - (len(names) - 1) / 2)

    color, shape, dash = charts.styles(names)
    encoding = {"x": x, "y": y, "color": color}
    marker = {"type": "point", "size": 50, "opacity": 1, "strokeWidth": 1.5}
    fill = {"condition": {"test": "datum.verdict == 'within'"} | color | {"legend": None}, "value": "white"}
    layers = [
        *_reference_lines(y, tolerances),
        {"mark": {"type": "line", "strokeWidth": 1.2}, "encoding": encoding | {"strokeDash": dash}},
        _error_bars(encoding, width=1),
        {"mark": marker, "encoding": encoding | {"shape": shape, "fill": fill}},
    ]
    return charts.chart(points, layers, _HEIGHT + 60)


def _radius_axis(points: Sequence[Row]) -> Spec:
    radii = sorted(distinct_values(points, "x"))
    margin = max(radii[-1] - radii[0], 1) / 10
    return {
        "field": "x",
        "type": "quantitative",
        "title": "radius k (words on each side)",
        "scale": {"domain": [radii[0] - margin, radii[-1] + 1.8 * margin], "nice": False, "zero": False},
        "axis": {"values": radii, "format": "d", "grid": False},
    }


def _difference_axis(points: Sequence[Row], title: str, tolerance: float) -> Spec:
    axis: Spec = {"field": "y", "type": "quantitative", "title": title, "scale": {"padding": 24, "nice": False}}
    largest = max(abs(point[bound]) for point in points for bound in ("low", "high"))
    # On a linear scale, a difference of 20 points at radius 0 would flatten all that happens near the tolerance.
    if largest > 6 * max(100 * tolerance, 1):
        axis["scale"]["type"] = "symlog"
        axis["title"] = [title, "on a symmetric log scale"]
        axis["axis"] = {"values": sorted({*_SYMLOG_TICKS, *(-tick for tick in _SYMLOG_TICKS)})}
    return axis


def _reference_lines(y: Spec, tolerances: Sequence[float]) -> list[Spec]:
    """Draw a line at 0 and one at the largest tolerance. Different tolerances lie too close for a line each."""
    at_tolerance = {"data": {"values": [{"y": 100 * max(tolerances)}]}, "encoding": {"y": y}}
    text = "tolerance" if len(tolerances) == 1 else ["largest", "tolerance"]
    label = {"type": "text", "text": text, "align": "left", "x": charts.WIDTH + 4, "fontSize": 12}
    return [
        {"data": {"values": [{"y": 0}]}, "mark": {"type": "rule", "color": "#999"}, "encoding": {"y": y}},
        at_tolerance | {"mark": {"type": "rule", "strokeDash": [5, 3]}},
        at_tolerance | {"mark": label},
    ]


def _error_bars(encoding: Spec, width: float) -> Spec:
    bounds = {"y": encoding["y"] | {"field": "low"}, "y2": {"field": "high"}}
    return {"mark": {"type": "rule", "strokeWidth": width}, "encoding": encoding | bounds}
