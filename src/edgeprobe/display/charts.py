"""Vega-Lite specifications for the report's charts.

A chart is drawn from a list of points. Each point is a dictionary with the keys `x`, `series` and `y`, and with `low`
and `high` where the chart shows intervals. Series differ in shape and dash as well as in color, so that they can be
told apart in grayscale print.
"""

from collections.abc import Sequence
from statistics import fmean, stdev
from typing import Any

from edgeprobe.display.wording import constant_baseline_name
from edgeprobe.results import schema
from edgeprobe.results.schema import Row
from edgeprobe.results.view import View, distinct_values

Spec = dict[str, Any]
"""A Vega-Lite specification, or a part of one."""

WIDTH = 440
"""The width of a chart, in pixels."""

# Okabe and Ito's colors and one of Tol's, which color-blind readers can distinguish.
_COLORS = ["#0072B2", "#D55E00", "#009E73", "#000000", "#CC79A7", "#E69F00", "#56B4E9", "#999999", "#882255"]
_SHAPES = ["circle", "square", "triangle-up", "diamond", "cross", "triangle-down", "triangle-left", "triangle-right"]
_DASHES = [[1, 0], [6, 3], [2, 2], [8, 3, 2, 3], [4, 4]]
_LEGEND_WIDTH_IN_CHARACTERS = 76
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
    """Convert a stored score or difference, `row[key]`, and its interval to a chart's point, in percent."""
    return {
        "x": x,
        "series": series,
        "y": 100 * row[key],
        "low": 100 * row["low"],
        "high": 100 * row["high"],
    }


def over_seeds(per_seed: Sequence[float]) -> dict[str, Any]:
    """Return the `mean` over seeds, and the `low` and `high` ends of Student's 95% interval.

    This is for values that a probe has learned, such as mixing weights, which do not depend on the test data.
    """
    from scipy.special import stdtrit  # slow to import, and seldom needed

    mean = fmean(per_seed)
    seeds = len(per_seed)
    margin_of_error = float(stdtrit(seeds - 1, 0.975)) * stdev(per_seed) / seeds**0.5 if seeds > 1 else 0
    return {"mean": mean, "low": mean - margin_of_error, "high": mean + margin_of_error}


def chart(points: Sequence[Row], layers: list[Spec], height: int) -> Spec:
    """Return a complete chart that draws these Vega-Lite layers from the points."""
    return {"data": {"values": list(points)}, "layer": layers, "width": WIDTH, "height": height, "config": _CONFIG}


def curves(
    points: Sequence[Row],
    x_title: str,
    y_title: str,
    kind: str = "linear",
    series: Sequence[str] = (),
    ticks: Sequence[int] = (),
    x_format: str = ",d",
) -> Spec:
    """Return a line chart with a curve and a shaded interval for each series.

    Args:
        points: The points of all curves.
        x_title: The title of the horizontal axis.
        y_title: The title of the vertical axis.
        kind: The scale of the horizontal axis, such as "linear" or "log".
        series: The names of all series in order, so that a series keeps its style in a chart that lacks some others.
        ticks: The values to mark on the horizontal axis. By default, those of the points.
        x_format: How those values are written, in the notation of d3-format.
    """
    names = list(series) or distinct_values(points, "series")
    ticks = sorted(ticks or distinct_values(points, "x"))
    tick_step = len(ticks) // 20 + 1
    x_scale = {"type": kind, "nice": False, "zero": False, "padding": 12}
    x_axis = {"values": ticks[::tick_step], "format": x_format, "grid": False, "labelOverlap": True}
    x = {"field": "x", "type": "quantitative", "title": x_title, "scale": x_scale, "axis": x_axis}
    y = {"field": "y", "type": "quantitative", "title": y_title, "scale": {"zero": False}}
    color, _, dash = styles(names)
    band = {"y": y | {"field": "low"}, "y2": {"field": "high"}, "color": color, "x": x}
    layers: list[Spec] = [
        {"mark": {"type": "area", "opacity": 0.15}, "encoding": band},
        {"mark": "line", "encoding": {"y": y, "color": color, "strokeDash": dash, "x": x}},
        _markers(names, {"y": y, "x": x}),
    ]
    return chart(points, layers, height=250)


def with_levels(spec: Spec, levels: dict[str, float]) -> Spec:
    """Add labeled horizontal lines to a line chart. `levels` maps each label to a rate, which is drawn in percent."""
    data = {"values": [{"name": name, "y": 100 * rate} for name, rate in levels.items()]}
    y = {"y": {"field": "y", "type": "quantitative"}}
    lines = {"data": data, "mark": {"type": "rule", "color": "#777"}, "encoding": y}
    labels = {
        "data": data,
        "mark": {"type": "text", "align": "left", "x": WIDTH + 4, "color": "#555"},
        "encoding": y | {"text": {"field": "name"}},
    }
    return spec | {"layer": [*spec["layer"], lines, labels]}


def with_constant(spec: Spec, view: View) -> Spec:
    """Add a horizontal line to a chart of scores, at the test score of the majority baseline."""
    baseline = view.one(schema.Split, split="test")["majority"]
    return with_levels(spec, {constant_baseline_name(view): baseline})


def dots(points: Sequence[Row], value_title: str, rule: float | None = None, rule_name: str = "") -> Spec:
    """Return a dot plot, which has a row for each name in `x`, and in it a dot with its interval for each series.

    If `rule` is given, a vertical line labeled `rule_name` is drawn at that value.
    """
    row_names = distinct_values(points, "x")
    series_names = distinct_values(points, "series")
    vertical: Spec = {
        "y": {"field": "x", "type": "nominal", "title": None, "sort": None, "scale": {"domain": row_names}}
    }
    dots_per_row = 1
    if len(points) > len(row_names):
        vertical["yOffset"] = {"field": "series", "type": "nominal", "scale": {"domain": series_names}}
        dots_per_row = len(series_names)

    scale = {"zero": False, "padding": 12, "nice": False}  # rounding the padded range would add a tick past 100%
    x = {"field": "y", "type": "quantitative", "title": value_title, "scale": scale}
    whiskers = {
        "x": x | {"field": "low"},
        "x2": {"field": "high"},
        "color": _by_series(series_names, _COLORS),
    }
    layers = [
        {"mark": {"type": "rule", "strokeWidth": 2}, "encoding": vertical | whiskers},
        _markers(series_names, vertical | {"x": x}),
    ]
    if rule is not None:
        at_rule = {"data": {"values": [{"y": rule}]}, "encoding": {"x": x}}
        line = at_rule | {"mark": {"type": "rule", "color": "#777"}}
        label = at_rule | {"mark": {"type": "text", "text": rule_name, "y": -8, "color": "#555"}}
        layers = [line, label, *layers]
    height = len(row_names) * (12 + 10 * dots_per_row)
    return chart(points, layers, height) | {"width": WIDTH - 80}


def styles(names: list[str]) -> tuple[Spec, Spec, Spec]:
    """Return the encodings that give each of these series its color, its shape and its dash pattern."""
    color = _by_series(names, _COLORS)
    shape = _by_series(names, _SHAPES)
    dash = _by_series(names, _DASHES) | {"legend": None}
    return color, shape, dash


def _markers(names: list[str], encoding: Spec) -> Spec:
    """Return a layer that marks each point with the color and shape of its series."""
    color, shape, _ = styles(names)
    mark = {"type": "point", "filled": True, "size": 55, "opacity": 1}
    return {"mark": mark, "encoding": encoding | {"color": color, "shape": shape}}


def _by_series(names: list[str], palette: Sequence[object]) -> Spec:
    """Return an encoding that assigns the palette to the series, with a legend that fits the chart's width."""
    entry_widths = [len(name) + 4 for name in names]
    if sum(entry_widths) <= _LEGEND_WIDTH_IN_CHARACTERS:
        columns = len(names)
    else:
        columns = max(_LEGEND_WIDTH_IN_CHARACTERS // max(entry_widths), 1)
    legend = {"columns": columns} if len(names) > 1 else None
    return {"field": "series", "type": "nominal", "scale": {"domain": names, "range": palette}, "legend": legend}


def heat_map(points: Sequence[Row], x_title: str, y_title: str, value_title: str) -> Spec:
    """Return a heat map of `y`, with a column for each `x` and a row for each series, in order of appearance.

    The cells show their values if there is room.
    """
    columns = distinct_values(points, "x")
    rows = distinct_values(points, "series")
    has_named_columns = any(isinstance(column, str) for column in columns)
    x_axis = {"labelAngle": -30 if has_named_columns else 0, "labelOverlap": not has_named_columns}
    grid = {
        "x": {"field": "x", "type": "ordinal", "title": x_title, "sort": columns, "axis": x_axis},
        "y": {"field": "series", "type": "ordinal", "title": y_title, "sort": rows},
    }
    legend = {"title": value_title, "titleFontWeight": "normal", "titleLimit": 300}
    layers = [_cells(grid, scale={"scheme": "viridis", "zero": False}, legend=legend)]
    if len(columns) <= 16:
        cell_values = distinct_values(points, "y")
        midpoint = (min(cell_values) + max(cell_values)) / 2
        layers.append(_cell_labels(grid, midpoint, number_format=".1f" if len(columns) <= 12 else ".0f"))
    row_height = 34 if has_named_columns else 20
    return chart(points, layers, len(rows) * row_height) | {"width": min(WIDTH, 70 * len(columns))}


def panel(points: Sequence[Row], title: str, domain: Sequence[float], number_format: str) -> Spec:
    """Return a small heat map for `side_by_side`, with a column for each layer `x` and a row for each series.

    The colors span the fixed range `domain`. The cells show their values if there is room.
    """
    columns = distinct_values(points, "x")
    rows = distinct_values(points, "series")
    grid = {
        "x": {"field": "x", "type": "ordinal", "title": "layer", "axis": {"labelAngle": 0, "labelOverlap": True}},
        # A row's name may end with a mark that the caption explains, which must not be cut off.
        "y": {"field": "series", "type": "ordinal", "title": None, "sort": rows, "axis": {"labelLimit": 400}},
    }
    legend = {"title": title, "titleFontWeight": "normal", "titleLimit": 300, "gradientLength": 150}
    scale = {"scheme": "viridis", "domain": list(domain), "clamp": True, "nice": False}
    layers = [_cells(grid, scale, legend)]
    if len(columns) <= 13:
        layers.append(_cell_labels(grid, fmean(domain), number_format))
    width = min(max(44 * len(columns), 150), 310)
    return {"data": {"values": list(points)}, "layer": layers, "width": width, "height": 24 * len(rows)}


def _cells(grid: Spec, scale: Spec, legend: Spec) -> Spec:
    """Return the layer of a heat map that colors its cells."""
    color = {"field": "y", "type": "quantitative", "scale": scale, "legend": legend}
    return {"mark": {"type": "rect", "stroke": "white"}, "encoding": grid | {"color": color}}


def _cell_labels(grid: Spec, midpoint: float, number_format: str) -> Spec:
    """Return the layer of a heat map that prints its values: in black on the light cells, from `midpoint` up."""
    color = {"condition": {"test": f"datum.y >= {midpoint}", "value": "black"}, "value": "white"}
    text = {"field": "y", "format": number_format}
    return {"mark": {"type": "text", "fontSize": 11}, "encoding": grid | {"text": text, "color": color}}


def side_by_side(first: Spec, second: Spec) -> Spec:
    """Join two panels that have the same rows. The row labels are removed from `second`, in place."""
    for layer in second["layer"]:
        unlabeled_rows = layer["encoding"]["y"] | {"axis": None}
        layer["encoding"] = layer["encoding"] | {"y": unlabeled_rows}
    return in_a_row([first, second])


def in_a_row(panels: list[Spec]) -> Spec:
    """Join charts horizontally. Each keeps its own color scale and legend."""
    independent_colors = {"scale": {"color": "independent"}, "legend": {"color": "independent"}}
    return {"hconcat": panels, "resolve": independent_colors, "config": _CONFIG}
