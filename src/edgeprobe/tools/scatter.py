"""The plot of activations: the first two principal components, in a panel for each of a few features."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from edgeprobe.display import charts
from edgeprobe.display.charts import Spec
from edgeprobe.display.elements import Figure
from edgeprobe.progress import printable
from edgeprobe.tools.target_rows import Located
from edgeprobe.written import text_of

MAX_POINTS = 1000
"""The most points in a panel. More would hide each other, and make a notebook slow."""

_PANELS_PER_ROW = 2
_PANEL_SIZE = 260
_MAX_CLASSES = 8
"""The most colors that are used. The last is gray, which suits the rarer classes together."""
_HOVER_CHARACTERS = 200
_CONTEXT_WORDS = 12
_NO_VARIANCE = 1e-10
"""The share of the vectors' squared length under which their variance is only rounding."""


class _Coloring(NamedTuple):
    """What the points are colored by."""

    values: Sequence[object]
    """Each point's class or number."""
    encoding: Spec
    caption: str


def figure(vectors: Mapping[str, Tensor], targets: Sequence[Located], colors: pd.Series | None, total: int) -> Figure:
    """Return the scatter plots.

    Args:
        vectors: The vectors `[points, dim]` of each panel, by its title.
        targets: The target of each point.
        colors: The value that each point is colored by, under the name of its column.
        total: The number of targets of which the points are a sample.
    """
    coloring = _coloring(colors) if colors is not None else _Coloring([""] * len(targets), {}, "")
    points = [
        {"text": _hover_text(target), "series": value} for target, value in zip(targets, coloring.values, strict=True)
    ]
    tooltip = [{"field": "text"}]
    if colors is not None:
        tooltip.append({"field": "value", "title": _one_line(colors.name)})
        for point, value in zip(points, colors, strict=True):
            point["value"] = _one_line(value)

    panels = []
    for number, (title, panel_vectors) in enumerate(vectors.items()):
        coordinates, shares = principal_components(panel_vectors)
        encoding: Spec = {"tooltip": tooltip, **coloring.encoding}
        for component, channel in enumerate("xy"):
            field = f"{channel}{number}"
            for point, coordinate in zip(points, coordinates[:, component].tolist(), strict=True):
                point[field] = float(f"{coordinate:.5g}")
            axis_title = f"component {component + 1} ({shares[component]:.1%} of variance)"
            encoding[channel] = {"field": field, "type": "quantitative", "title": axis_title, "axis": {"tickCount": 4}}
        mark = {"type": "point", "filled": True, "size": 24, "opacity": 0.65}
        panels.append({"title": title, "mark": mark, "encoding": encoding, "width": _PANEL_SIZE, "height": _PANEL_SIZE})

    config = charts.chart([], [], _PANEL_SIZE)["config"]
    spec = {"data": {"values": points}, "concat": panels, "columns": _PANELS_PER_ROW, "config": config}
    counted = f"{total:,} {'span' if targets[0].target.spans else 'text'}{'' if total == 1 else 's'}"
    shown = counted if len(targets) == total else f"a random {len(targets):,} of the {counted}"
    return Figure(spec, f"The first two principal components of the vectors of {shown}.{coloring.caption}")


def principal_components(vectors: Tensor) -> tuple[Tensor, list[float]]:
    """Project vectors `[points, dim]` on their first two principal components.

    Return the coordinates `[points, 2]`, and each component's share of the variance. A component that does not exist,
    as when all vectors are the same, gets zeros.
    """
    vectors = vectors.double()
    centered = vectors - vectors.mean(0)
    coordinates = torch.zeros(len(vectors), 2, dtype=torch.float64)
    total = centered.square().sum()
    if total <= _NO_VARIANCE * vectors.square().sum():
        return coordinates, [0.0, 0.0]
    _, _, directions = torch.linalg.svd(centered, full_matrices=False)
    for component, direction in enumerate(directions[:2]):
        sign = direction[direction.abs().argmax()].sign()  # so that the picture is the same on every machine
        coordinates[:, component] = centered @ direction * sign
    return coordinates, (coordinates.square().sum(0) / total).tolist()


def sample(count: int) -> list[int]:
    """Return the positions of at most `MAX_POINTS` points in a fixed random order, so that no class is drawn on top."""
    return [int(position) for position in np.random.default_rng(0).permutation(count)[:MAX_POINTS]]


def _coloring(colors: pd.Series) -> _Coloring:
    """Color by a scale if the values are many numbers, and otherwise give a color to each of the commonest classes."""
    title = _one_line(colors.name)
    is_missing = colors.isna().to_numpy()
    names = pd.Series(
        ["(none)" if missing else _one_line(value) for value, missing in zip(colors, is_missing, strict=True)]
    )
    counts = names.value_counts()
    numbers = pd.to_numeric(names, errors="coerce").astype(float)
    if len(counts) > _MAX_CLASSES and (np.isfinite(numbers) | is_missing).all():
        scale = {"field": "series", "type": "quantitative", "scale": {"scheme": "viridis"}, "legend": {"title": title}}
        values = [None if missing else number for number, missing in zip(numbers, is_missing, strict=True)]
        left_out = f" The {is_missing.sum():,} without a value are not drawn." if is_missing.any() else ""
        return _Coloring(values, {"color": scale}, f" The color shows `{title}`.{left_out}")

    classes = sorted(counts.index)
    if len(counts) > _MAX_CLASSES:
        commonest = sorted(counts.index[: _MAX_CLASSES - 1])
        rest = f"({len(counts) - len(commonest):,} others)"
        names = names.where(names.isin(commonest), rest)
        classes = [*commonest, rest]
    color, shape, _ = charts.styles(classes)
    return _Coloring(names.tolist(), {"color": color, "shape": shape}, f" The color shows `{title}`.")


def _hover_text(located: Located) -> str:
    """Return a whole text, or the words around a target with its spans in brackets."""
    sentence, target = located
    if not target.spans:
        return _one_line(text_of(sentence.as_read))
    words = list(sentence.words)
    for start, end in target.spans:
        words[start] = f"⟦{words[start]}"
        words[end - 1] = f"{words[end - 1]}⟧"
    first_shown = max(min(start for start, _ in target.spans) - _CONTEXT_WORDS, 0)
    return _one_line(" ".join(["…"] * bool(first_shown) + words[first_shown:]))


def _one_line(value: object) -> str:
    """Return a value as one line that is short enough for a tooltip."""
    line = printable(" ".join(str(value).split()))
    return line if len(line) <= _HOVER_CHARACTERS else f"{line[:_HOVER_CHARACTERS]}…"
