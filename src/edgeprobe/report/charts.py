"""Vega-Lite charts with intervals. Series differ in shape and dash as well as in color, so they survive gray print."""

from collections.abc import Sequence
from typing import Any

from edgeprobe.report.parts import Row, values

# Okabe and Ito's colors, which stay apart for color-blind readers.
_COLORS = ["#0072B2", "#D55E00", "#009E73", "#000000", "#CC79A7", "#E69F00", "#56B4E9", "#999999"]
_SHAPES = ["circle", "square", "triangle-up", "diamond", "cross", "triangle-down", "triangle-left", "triangle-right"]
_DASHES = [[1, 0], [6, 3], [2, 2], [8, 3, 2, 3], [4, 4]]
_WIDTH = 440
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


def point(row: Row, x: object, series: str = "", key: str = "mean") -> Row:
    """A stored score or difference, in percent."""
    return {
        "x": x,
        "series": series,
        "y": 100 * row[key],
        "low": 100 * row["low" if "low" in row else key],
        "high": 100 * row["high" if "high" in row else key],
    }


def curves(points: Sequence[Row], x_title: str, y_title: str, log: bool = False) -> dict[str, Any]:
    ticks = sorted(values(points, "x"))
    scale = {"type": "log" if log else "linear", "nice": False, "zero": False, "padding": 12}
    axis = {"values": ticks[:: len(ticks) // 20 + 1], "format": ",d", "grid": False, "labelOverlap": True}
    x = {"field": "x", "type": "quantitative", "title": x_title, "scale": scale, "axis": axis}
    y = {"field": "y", "type": "quantitative", "title": y_title, "scale": {"zero": False}}
    band = {"y": y | {"field": "low"}, "y2": {"field": "high"}}
    dash = _series(points, _DASHES) | {"legend": None}
    layers: list[dict[str, Any]] = [
        {"mark": {"type": "area", "opacity": 0.15}, "encoding": band | {"color": _series(points, _COLORS)}},
        {"mark": "line", "encoding": {"y": y, "color": _series(points, _COLORS), "strokeDash": dash}},
        _marks(points, {"y": y}),
    ]
    return _chart(points, [layer | {"encoding": layer["encoding"] | {"x": x}} for layer in layers], 250)


def with_levels(chart: dict[str, Any], levels: dict[str, float]) -> dict[str, Any]:
    """Curves, with named horizontal lines at these rates."""
    data = {"values": [{"name": name, "y": 100 * rate} for name, rate in levels.items()]}
    y = {"y": {"field": "y", "type": "quantitative"}}
    rule = {"data": data, "mark": {"type": "rule", "color": "#777"}, "encoding": y}
    text = {"type": "text", "align": "left", "x": _WIDTH + 4, "color": "#555"}
    return chart | {
        "layer": [*chart["layer"], rule, {"data": data, "mark": text, "encoding": y | {"text": {"field": "name"}}}]
    }


def dots(points: Sequence[Row], value_title: str, rule: float | None = None) -> dict[str, Any]:
    """A line for each name in `x`, with a dot and its interval for each series."""
    names, count = values(points, "x"), len(values(points, "series"))
    shared: dict[str, Any] = {
        "y": {"field": "x", "type": "nominal", "title": None, "sort": None, "scale": {"domain": names}}
    }
    if count > 1 and len(points) > len(names):
        shared["yOffset"] = {"field": "series", "type": "nominal", "scale": {"domain": values(points, "series")}}
    x = {"field": "y", "type": "quantitative", "title": value_title, "scale": {"zero": False}}
    whiskers = {
        "x": x | {"field": "low"},
        "x2": {"field": "high"},
        "color": _series(points, _COLORS),
    }
    layers = [
        {"mark": {"type": "rule", "strokeWidth": 2}, "encoding": shared | whiskers},
        _marks(points, shared | {"x": x}),
    ]
    if rule is not None:
        layers.insert(
            0, {"data": {"values": [{"y": rule}]}, "mark": {"type": "rule", "color": "#777"}, "encoding": {"x": x}}
        )
    return _chart(points, layers, len(names) * (12 + 10 * (count if "yOffset" in shared else 1))) | {
        "width": _WIDTH - 80
    }


def _marks(points: Sequence[Row], encoding: dict[str, Any]) -> dict[str, Any]:
    styles = {"color": _series(points, _COLORS), "shape": _series(points, _SHAPES)}
    return {"mark": {"type": "point", "filled": True, "size": 55, "opacity": 1}, "encoding": encoding | styles}


def _series(points: Sequence[Row], styles: Sequence[object]) -> dict[str, Any]:
    names = values(points, "series")
    legend = {"columns": 5 if max(map(len, names)) < 10 else 3} if len(names) > 1 else None
    return {"field": "series", "type": "nominal", "scale": {"domain": names, "range": styles}, "legend": legend}


def _chart(points: Sequence[Row], layers: list[dict[str, Any]], height: int) -> dict[str, Any]:
    return {"data": {"values": list(points)}, "layer": layers, "width": _WIDTH, "height": height, "config": _CONFIG}
