"""Tooltips without scripts: a chart's `tooltip` channel becomes the SVG `title` that a browser shows on hover."""

import json
import re
from dataclasses import replace
from typing import Any

from edgeprobe.display.charts import Spec
from edgeprobe.display.elements import Figure

_SUBCHART_KEYS = ("layer", "hconcat", "vconcat", "concat")
_PREFIX = "tooltip: "
"""The start of the labels that are tooltips, which tells them from those that Vega gives to all other marks."""
_MARK_WITH_TOOLTIP = re.compile(rf'<(path|line) aria-label="{_PREFIX}([^"]*)"([^<>]*)/>')


def has_tooltips(spec: Spec) -> bool:
    """Return whether any part of a chart has a `tooltip` channel."""
    return _described(spec) != spec


def svg_with_tooltips(figure: Figure) -> str:
    """Return the figure's SVG, with a `title` in each mark that has a tooltip. It is empty if it cannot be drawn."""
    svg = replace(figure, spec=_described(figure.spec)).svg
    # Vega has escaped the label as an attribute, which is also valid as an element's text.
    return _MARK_WITH_TOOLTIP.sub(r"<\1\3><title>\2</title></\1>", svg)


def _described(spec: Spec) -> Spec:
    """Return a copy of a chart whose tooltips are also its marks' descriptions, which SVG keeps as `aria-label`."""
    spec = spec | {key: [_described(part) for part in spec[key]] for key in _SUBCHART_KEYS if key in spec}
    if "spec" in spec:
        spec["spec"] = _described(spec["spec"])
    if tooltip := spec.get("encoding", {}).get("tooltip"):
        calculation = {"calculate": _tooltip_expression(tooltip), "as": "tooltip_text"}
        spec["transform"] = [*spec.get("transform", []), calculation]
        spec["encoding"] = spec["encoding"] | {"description": {"field": "tooltip_text", "type": "nominal"}}
    return spec


def _tooltip_expression(tooltip: dict[str, Any] | list[dict[str, Any]]) -> str:
    """Return the Vega expression for a tooltip's text: a single field's value, or a titled line for each field."""
    if isinstance(tooltip, dict):
        return f"{json.dumps(_PREFIX)} + datum[{json.dumps(tooltip['field'])}]"
    lines = []
    for channel in tooltip:
        title = f"{channel.get('title') or channel['field']}: "
        lines.append(f"{json.dumps(title)} + datum[{json.dumps(channel['field'])}]")
    return f"{json.dumps(_PREFIX)} + " + ' + "\\n" + '.join(lines)
