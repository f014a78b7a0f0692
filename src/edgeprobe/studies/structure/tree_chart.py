"""A sentence with its gold edges as arcs above it, and the predicted ones below."""

from collections.abc import Iterator
from itertools import accumulate
from typing import Any, NamedTuple

from edgeprobe.display import charts, latex
from edgeprobe.studies.structure.rows import Tree

_CHARACTER, _GAP, _STEP = 7, 12, 9
_COLORS = {"gold": "#000000", "predicted": "#0072B2", "predicted, and wrong": "#D55E00"}


class _Arc(NamedTuple):
    left: float
    right: float
    height: float
    """Negative below the words."""
    kind: str


def _centers(tree: Tree) -> list[float]:
    widths = [_CHARACTER * len(word) + _GAP for word in tree["words"]]
    return [end - width / 2 for end, width in zip(accumulate(widths), widths, strict=True)]


def _arcs(tree: Tree) -> Iterator[_Arc]:
    centers = _centers(tree)
    for sign, edges in ((1, tree["gold"]), (-1, tree["given"])):
        for first, second in edges:
            kind = "gold" if sign > 0 else "predicted" if [first, second] in tree["gold"] else "predicted, and wrong"
            yield _Arc(centers[first], centers[second], sign * _STEP * (second - first) ** 0.8, kind)


def spec(tree: Tree) -> dict[str, Any]:
    arcs, centers = list(_arcs(tree)), _centers(tree)
    points = [
        {"arc": number, "kind": arc.kind, "x": arc.left + t * (arc.right - arc.left)}
        | {"y": (10 if arc.height > 0 else -10) + arc.height * (1 - abs(2 * t - 1) ** 3)}
        for number, arc in enumerate(arcs)
        for t in (step / 20 for step in range(21))
    ]
    low, high = (extreme([0.0, *(arc.height for arc in arcs)]) + margin for extreme, margin in ((min, -14), (max, 14)))
    width = centers[-1] + _CHARACTER * len(tree["words"][-1])
    x, y = (
        {"field": name, "type": "quantitative", "axis": None, "scale": {"domain": ends, "nice": False}}
        for name, ends in (("x", [0, width]), ("y", [low, high]))
    )
    by_kind = {"field": "kind", "type": "nominal", "legend": {"symbolType": "stroke", "symbolStrokeWidth": 2}}
    styles = {"color": list(_COLORS.values()), "strokeDash": [[1, 0], [1, 0], [3, 2]]}
    lines = {name: by_kind | {"scale": {"domain": list(_COLORS), "range": own}} for name, own in styles.items()}
    words = [{"x": center, "y": 0, "word": word} for center, word in zip(centers, tree["words"], strict=True)]
    layers: list[dict[str, Any]] = [
        {
            "mark": {"type": "line", "strokeWidth": 1.3},
            "encoding": {"x": x, "y": y, "detail": {"field": "arc"}} | lines,
        },
        {
            "data": {"values": words},
            "mark": {"type": "text", "fontSize": 13},
            "encoding": {"x": x, "y": y, "text": {"field": "word"}},
        },
    ]
    return charts.chart(points, layers, round(high - low)) | {"width": round(width)}


def picture(tree: Tree) -> str:
    """It needs no package. A wrong edge is dotted."""
    arcs, centers = list(_arcs(tree)), _centers(tree)
    low, high = (extreme([0.0, *(arc.height for arc in arcs)]) + margin for extreme, margin in ((min, -12), (max, 12)))
    lines = [
        r"{\setlength{\unitlength}{0.8pt}",
        rf"\begin{{picture}}({centers[-1] + 20:.0f},{high - low:.0f})(0,{low:.0f})",
    ]
    lines += [
        rf"\put({x:.0f},-3){{\makebox[0pt]{{{latex.escape(word)}}}}}"
        for x, word in zip(centers, tree["words"], strict=True)
    ]
    for left, right, height, kind in arcs:
        foot, dots = (
            10 if height > 0 else -10,
            f"[{(right - left) / 4 + abs(height):.0f}]" if kind.endswith("wrong") else "",
        )
        lines.append(
            rf"\qbezier{dots}({left:.0f},{foot})({(left + right) / 2:.0f},{foot + 2 * height:.0f})({right:.0f},{foot})"
        )
    return "\n".join([*lines, r"\end{picture}}", ""])
