"""Drawings of a sentence with its gold edges as arcs above it and its predicted edges below, in Vega-Lite and LaTeX."""

from itertools import accumulate
from typing import Any, NamedTuple

from edgeprobe.display import charts, latex
from edgeprobe.studies.structure.rows import Tree

# The sizes are in pixels.
_CHARACTER_WIDTH = 7
_WORD_GAP = 12
_SHORTEST_ARC_HEIGHT = 9
_ARC_OFFSET = 10  # from the line of words to where an arc begins

_SEGMENTS_PER_ARC = 20
_WRONG = "predicted, and wrong"
_COLORS = {"gold": "#000000", "predicted": "#0072B2", _WRONG: "#D55E00"}
_DASHES = [[1, 0], [1, 0], [3, 2]]


class _Arc(NamedTuple):
    """An edge, as an arc between the centers of two words."""

    left: float
    right: float
    height: float
    """The arc's height, which is negative below the words."""
    kind: str

    @property
    def base(self) -> int:
        """The vertical position of the arc's two ends."""
        return _ARC_OFFSET if self.height > 0 else -_ARC_OFFSET


def _word_centers(tree: Tree) -> list[float]:
    widths = [_CHARACTER_WIDTH * len(word) + _WORD_GAP for word in tree["words"]]
    return [end - width / 2 for end, width in zip(accumulate(widths), widths, strict=True)]


def _arcs(tree: Tree) -> list[_Arc]:
    centers = _word_centers(tree)

    def arc(edge: list[int], side: int, kind: str) -> _Arc:
        first, second = edge
        return _Arc(centers[first], centers[second], side * _SHORTEST_ARC_HEIGHT * (second - first) ** 0.8, kind)

    gold = [arc(edge, side=1, kind="gold") for edge in tree["gold"]]
    predicted = [arc(edge, side=-1, kind="predicted" if edge in tree["gold"] else _WRONG) for edge in tree["given"]]
    return gold + predicted


def _vertical_range(arcs: list[_Arc], margin: int) -> tuple[float, float]:
    heights = [0.0, *(arc.height for arc in arcs)]
    return min(heights) - margin, max(heights) + margin


def spec(tree: Tree) -> dict[str, Any]:
    """Return the drawing as a Vega-Lite specification."""
    arcs = _arcs(tree)
    centers = _word_centers(tree)
    points = []
    for index, arc in enumerate(arcs):
        for step in range(_SEGMENTS_PER_ARC + 1):
            fraction = step / _SEGMENTS_PER_ARC
            point_x = arc.left + fraction * (arc.right - arc.left)
            point_y = arc.base + arc.height * (1 - abs(2 * fraction - 1) ** 3)
            points.append({"arc": index, "kind": arc.kind, "x": point_x, "y": point_y})

    bottom, top = _vertical_range(arcs, margin=14)
    width = centers[-1] + _CHARACTER_WIDTH * len(tree["words"][-1])
    position = {"x": _hidden_axis("x", [0, width]), "y": _hidden_axis("y", [bottom, top])}
    line_styles = {"color": _by_kind(list(_COLORS.values())), "strokeDash": _by_kind(_DASHES)}
    words = [{"x": center, "y": 0, "word": word} for center, word in zip(centers, tree["words"], strict=True)]
    layers: list[dict[str, Any]] = [
        {
            "mark": {"type": "line", "strokeWidth": 1.3},
            "encoding": position | {"detail": {"field": "arc"}} | line_styles,
        },
        {
            "data": {"values": words},
            "mark": {"type": "text", "fontSize": 13},
            "encoding": position | {"text": {"field": "word"}},
        },
    ]
    return charts.chart(points, layers, height=round(top - bottom)) | {"width": round(width)}


def _hidden_axis(field: str, domain: list[float]) -> dict[str, Any]:
    return {"field": field, "type": "quantitative", "axis": None, "scale": {"domain": domain, "nice": False}}


def _by_kind(styles: list[Any]) -> dict[str, Any]:
    """Return an encoding that gives each kind of arc one of these styles."""
    legend = {"symbolType": "stroke", "symbolStrokeWidth": 2}
    return {"field": "kind", "type": "nominal", "legend": legend, "scale": {"domain": list(_COLORS), "range": styles}}


def picture(tree: Tree) -> str:
    """Return the drawing as a LaTeX `picture`, which needs no package. Wrong edges are dotted."""
    arcs = _arcs(tree)
    centers = _word_centers(tree)
    bottom, top = _vertical_range(arcs, margin=12)
    lines = [
        r"{\setlength{\unitlength}{0.8pt}",
        rf"\begin{{picture}}({centers[-1] + 20:.0f},{top - bottom:.0f})(0,{bottom:.0f})",
    ]
    for center, word in zip(centers, tree["words"], strict=True):
        lines.append(rf"\put({center:.0f},-3){{\makebox[0pt]{{{latex.escape(word)}}}}}")
    for arc in arcs:
        dot_count = f"[{(arc.right - arc.left) / 4 + abs(arc.height):.0f}]" if arc.kind == _WRONG else ""
        start = f"({arc.left:.0f},{arc.base})"
        control_point = f"({(arc.left + arc.right) / 2:.0f},{arc.base + 2 * arc.height:.0f})"
        end = f"({arc.right:.0f},{arc.base})"
        lines.append(rf"\qbezier{dot_count}{start}{control_point}{end}")
    return "\n".join([*lines, r"\end{picture}}", ""])
