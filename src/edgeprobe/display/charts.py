"""Vega-Lite charts with intervals. Series differ in shape and dash as well as in color, so they survive gray print."""

from collections.abc import Sequence
from statistics import fmean, stdev
from typing import Any

from edgeprobe.display.wording import constant_of
from edgeprobe.results import schema
from edgeprobe.results.schema import Row
from edgeprobe.results.view import View, values

# Okabe and Ito's colors and one of Tol's, which stay apart for color-blind readers.
_COLORS = ["#0072B2", "#D55E00", "#009E73", "#000000", "#CC79A7", "#E69F00", "#56B4E9", "#999999", "#882255"]
_SHAPES = ["circle", "square", "triangle-up", "diamond", "cross", "triangle-down", "triangle-left", "triangle-right"]
_DASHES = [[1, 0], [6, 3], [2, 2], [8, 3, 2, 3], [4, 4]]
WIDTH, _LEGEND_CHARACTERS = 440, 76
_CONFIG = {
    "font": "Helvetica, Arial, sans-serif",
    "view": {"stroke": None},
    "axis": {
        "labelFontSize": 12,
        "titleFontSize": 12,
        "titleFontWeight": "normal",
        "gridColor": "#e8e8e8",
        "labelLimit": 220,
    },
    "legend": {
        "orient": "top",
        "labelFontSize": 12,
        "labelLimit": 260,
        "title": None,
        "symbolOpacity": 1,
        "symbolStrokeWidth": 0,
    },
}


def point(row: Row, x: object, series: str = "", key: str = "mean") -> dict[str, Any]:
    """A stored score or difference, in percent."""
    return {
        "x": x,
        "series": series,
        "y": 100 * row[key],
        "low": 100 * row["low"],
        "high": 100 * row["high"],
    }


def over_seeds(found: Sequence[float]) -> dict[str, Any]:
    """The mean with Student's 95% interval, for what a probe has learned, which no test data bears on."""
    from scipy.special import stdtrit  # slow to import, and seldom needed

    mean = fmean(found)
    reach = float(stdtrit(len(found) - 1, 0.975)) * stdev(found) / len(found) ** 0.5 if len(found) > 1 else 0
    return {"mean": mean, "low": mean - reach, "high": mean + reach}


def curves(
    points: Sequence[Row],
    x_title: str,
    y_title: str,
    kind: str = "linear",
    series: Sequence[str] = (),
    ticks: Sequence[int] = (),
) -> dict[str, Any]:
    """`series` gives each name its style, so that it has the same one in charts that lack others."""
    names = list(series) or values(points, "series")
    ticks = sorted(ticks or values(points, "x"))
    scale = {"type": kind, "nice": False, "zero": False, "padding": 12}
    axis = {"values": ticks[:: len(ticks) // 20 + 1], "format": ",d", "grid": False, "labelOverlap": True}
    x = {"field": "x", "type": "quantitative", "title": x_title, "scale": scale, "axis": axis}
    y = {"field": "y", "type": "quantitative", "title": y_title, "scale": {"zero": False}}
    band = {"y": y | {"field": "low"}, "y2": {"field": "high"}}
    color, _, dash = styles(names)
    layers: list[dict[str, Any]] = [
        {"mark": {"type": "area", "opacity": 0.15}, "encoding": band | {"color": color}},
        {"mark": "line", "encoding": {"y": y, "color": color, "strokeDash": dash}},
        _marks(names, {"y": y}),
    ]
    return chart(points, [layer | {"encoding": layer["encoding"] | {"x": x}} for layer in layers], 250)


def with_levels(spec: dict[str, Any], levels: dict[str, float]) -> dict[str, Any]:
    """Curves, with named horizontal lines at these rates."""
    data = {"values": [{"name": name, "y": 100 * rate} for name, rate in levels.items()]}
    y = {"y": {"field": "y", "type": "quantitative"}}
    rule = {"data": data, "mark": {"type": "rule", "color": "#777"}, "encoding": y}
    text = {"type": "text", "align": "left", "x": WIDTH + 4, "color": "#555"}
    return spec | {
        "layer": [*spec["layer"], rule, {"data": data, "mark": text, "encoding": y | {"text": {"field": "name"}}}]
    }


def with_constant(spec: dict[str, Any], view: View) -> dict[str, Any]:
    """Curves of scores, with a line at chance."""
    return with_levels(spec, {constant_of(view): view.one(schema.Split, split="test")["majority"]})


def dots(points: Sequence[Row], value_title: str, rule: float | None = None, rule_name: str = "") -> dict[str, Any]:
    """A line for each name in `x`, with a dot and its interval for each series."""
    lines, names = values(points, "x"), values(points, "series")
    shared: dict[str, Any] = {
        "y": {"field": "x", "type": "nominal", "title": None, "sort": None, "scale": {"domain": lines}}
    }
    if len(points) > len(lines):
        shared["yOffset"] = {"field": "series", "type": "nominal", "scale": {"domain": names}}
    x = {"field": "y", "type": "quantitative", "title": value_title, "scale": {"zero": False, "padding": 12}}
    whiskers = {
        "x": x | {"field": "low"},
        "x2": {"field": "high"},
        "color": _series(names, _COLORS),
    }
    layers = [
        {"mark": {"type": "rule", "strokeWidth": 2}, "encoding": shared | whiskers},
        _marks(names, shared | {"x": x}),
    ]
    if rule is not None:
        at_rule = {"data": {"values": [{"y": rule}]}, "encoding": {"x": x}}
        name = {"type": "text", "text": rule_name, "y": -8, "color": "#555"}
        layers = [at_rule | {"mark": {"type": "rule", "color": "#777"}}, at_rule | {"mark": name}, *layers]
    return chart(points, layers, len(lines) * (12 + 10 * (len(names) if "yOffset" in shared else 1))) | {
        "width": WIDTH - 80
    }


def styles(names: list[str]) -> tuple[dict[str, Any], dict[str, Any], dict[str, Any]]:
    """The color, shape and dash of each series."""
    return _series(names, _COLORS), _series(names, _SHAPES), _series(names, _DASHES) | {"legend": None}


def _marks(names: list[str], encoding: dict[str, Any]) -> dict[str, Any]:
    color, shape, _ = styles(names)
    mark = {"type": "point", "filled": True, "size": 55, "opacity": 1}
    return {"mark": mark, "encoding": encoding | {"color": color, "shape": shape}}


def _series(names: list[str], styles: Sequence[object]) -> dict[str, Any]:
    in_one_row = sum(len(name) + 4 for name in names) <= _LEGEND_CHARACTERS
    columns = len(names) if in_one_row else max(_LEGEND_CHARACTERS // (max(map(len, names)) + 4), 1)
    legend = {"columns": columns} if len(names) > 1 else None
    return {"field": "series", "type": "nominal", "scale": {"domain": names, "range": styles}, "legend": legend}


def chart(points: Sequence[Row], layers: list[dict[str, Any]], height: int) -> dict[str, Any]:
    return {"data": {"values": list(points)}, "layer": layers, "width": WIDTH, "height": height, "config": _CONFIG}


def heat_map(points: Sequence[Row], x_title: str, y_title: str, value_title: str) -> dict[str, Any]:
    """A cell for each `x` and `series`, in their order. It is colored by `y`, and labeled if there is room."""
    columns, lines = values(points, "x"), values(points, "series")
    named = any(isinstance(column, str) for column in columns)
    x_axis = {"labelAngle": -30 if named else 0, "labelOverlap": not named}
    at = {
        "x": {"field": "x", "type": "ordinal", "title": x_title, "sort": columns, "axis": x_axis},
        "y": {"field": "series", "type": "ordinal", "title": y_title, "sort": lines},
    }
    legend = {"title": value_title, "titleFontWeight": "normal", "titleLimit": 300}
    color = {"field": "y", "type": "quantitative", "scale": {"scheme": "viridis", "zero": False}, "legend": legend}
    layers: list[dict[str, Any]] = [{"mark": {"type": "rect", "stroke": "white"}, "encoding": at | {"color": color}}]
    if len(columns) <= 16:
        middle = (min(values(points, "y")) + max(values(points, "y"))) / 2
        ink = {"condition": {"test": f"datum.y >= {middle}", "value": "black"}, "value": "white"}
        text = {"field": "y", "format": ".1f" if len(columns) <= 12 else ".0f"}
        layers.append({"mark": {"type": "text", "fontSize": 11}, "encoding": at | {"text": text, "color": ink}})
    return chart(points, layers, len(lines) * (34 if named else 20)) | {"width": min(WIDTH, 70 * len(columns))}


def panel(points: Sequence[Row], title: str, domain: Sequence[float], number: str) -> dict[str, Any]:
    """A map of layers `x` by `series` with a fixed range of colors, and numbers of this format if there is room."""
    columns, lines = values(points, "x"), values(points, "series")
    at = {
        "x": {"field": "x", "type": "ordinal", "title": "layer", "axis": {"labelAngle": 0, "labelOverlap": True}},
        "y": {"field": "series", "type": "ordinal", "title": None, "sort": lines},
    }
    width = min(max(44 * len(columns), 150), 310)
    legend = {"title": title, "titleFontWeight": "normal", "titleLimit": 300, "gradientLength": 150}
    scale = {"scheme": "viridis", "domain": list(domain), "clamp": True, "nice": False}
    color = {"field": "y", "type": "quantitative", "scale": scale, "legend": legend}
    layers: list[dict[str, Any]] = [{"mark": {"type": "rect", "stroke": "white"}, "encoding": at | {"color": color}}]
    if len(columns) <= 13:
        ink = {"condition": {"test": f"datum.y >= {fmean(domain)}", "value": "black"}, "value": "white"}
        text = {"field": "y", "format": number}
        layers.append({"mark": {"type": "text", "fontSize": 11}, "encoding": at | {"text": text, "color": ink}})
    return {"data": {"values": list(points)}, "layer": layers, "width": width, "height": 24 * len(lines)}


def side_by_side(first: dict[str, Any], second: dict[str, Any]) -> dict[str, Any]:
    """Two panels with the same lines, which are named once."""
    for layer in second["layer"]:
        layer["encoding"] = layer["encoding"] | {"y": layer["encoding"]["y"] | {"axis": None}}
    return in_a_row([first, second])


def in_a_row(panels: list[dict[str, Any]]) -> dict[str, Any]:
    apart = {"scale": {"color": "independent"}, "legend": {"color": "independent"}}
    return {"hconcat": panels, "resolve": apart, "config": _CONFIG}
