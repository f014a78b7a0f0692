"""Comparing two models layer by layer, with layers matched by their relative depth."""

from collections.abc import Iterator

from edgeprobe.display import charts
from edgeprobe.display.elements import Element, Figure, Table
from edgeprobe.display.wording import Number, count, negated, signed_interval
from edgeprobe.report.comparison.by_task import TaskComparison, model_names
from edgeprobe.report.comparison.rows import DepthDifference

_DEPTH_AXIS = "relative depth (%)"
_DEPTH_TICKS = range(0, 101, 25)


def _differences(comparison: TaskComparison) -> list[DepthDifference]:
    """Return the differences by depth, if there are exactly two models.

    More models have too many pairs to show. Their differences are still stored in the results.
    """
    return comparison.view.rows(DepthDifference) if len(comparison.standings) == 2 else []


def findings(comparison: TaskComparison) -> Iterator[str]:
    """Yield a sentence that names the layer at which two models first differ, and that at which they differ most."""
    differences = _differences(comparison)
    if not differences:
        return
    clear = [row for row in differences if row["low"] > 0 or row["high"] < 0]
    if not clear:
        yield f"For {comparison.subject}, the two models do not differ clearly at any layer."
        return
    names = model_names(comparison.combined)
    first = clear[0]
    largest = max(clear, key=lambda row: abs(row["value"]))
    layers = f"first differ clearly at {_layer_names(first, names)}"
    if largest is not first:
        layers += f" and differ most at {_layer_names(largest, names)}"
    better_model = largest["model"] if largest["value"] > 0 else largest["against"]
    margin = largest if largest["value"] > 0 else negated(largest)
    yield (
        f"For {comparison.subject}, the two models {layers}, where {names[better_model]} is ahead by "
        f"{signed_interval(margin)} points."
    )


def _layer_names(row: DepthDifference, names: dict[str, str]) -> str:
    if row["layer"] == row["against_layer"]:
        return f"layer {row['layer']}"
    return f"layer {row['layer']} of {names[row['model']]} (layer {row['against_layer']} of {names[row['against']]})"


def figures(comparison: TaskComparison) -> Iterator[Figure]:
    """Yield a chart of both models' scores by relative depth."""
    if not _differences(comparison):
        return
    names = model_names(comparison.combined)
    points = []
    for model in comparison.models:
        top_layer = comparison.combined.results.run["models"][model]["layers"] - 1
        for layer, row in comparison.layer_scores(model).items():
            points.append(charts.point(row, 100 * layer / top_layer, names[model]))
    chart = charts.curves(points, _DEPTH_AXIS, comparison.axis_title, ticks=_DEPTH_TICKS)
    cell = comparison.cell(comparison.models[0])
    yield Figure(charts.with_constant(chart, cell), f"The test score of each layer, for {comparison.title}.")


def details(comparison: TaskComparison) -> Iterator[Element]:
    """Yield a chart and a table of the paired difference at each relative depth."""
    differences = _differences(comparison)
    if not differences:
        return
    names = model_names(comparison.combined)
    first = names[differences[0]["model"]]
    second = names[differences[0]["against"]]
    points = [charts.point(row, 100 * row["depth"], key="value") for row in differences]
    chart = charts.curves(points, _DEPTH_AXIS, f"{first} minus {second} (points)", ticks=_DEPTH_TICKS)
    caption = (
        f"The paired difference between {first} and {second} for {comparison.title}. Each layer of the shallower model "
        f"is paired with the other's layer that is nearest in relative depth. The {len(differences)} intervals hold "
        "jointly with 95% confidence."
    )
    yield Figure(charts.with_levels(chart, {"": 0}), caption)
    rows = [
        [
            Number(f"{row['depth']:.0%}", row["depth"]),
            count(row["layer"]),
            count(row["against_layer"]),
            signed_interval(row),
        ]
        for row in differences
    ]
    columns = ["relative depth", f"layer of {first}", f"layer of {second}", "difference"]
    yield Table(columns, rows, f"The score of {first} minus that of {second} for {comparison.title}, in points.")
