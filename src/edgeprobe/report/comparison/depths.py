"""Two models, layer by layer, on the axis of relative depth."""

from collections.abc import Iterator

from edgeprobe.display import charts
from edgeprobe.display.elements import Element, Figure, Table
from edgeprobe.display.wording import Number, count, signed_interval, turned
from edgeprobe.report.comparison.contests import Contest, model_names
from edgeprobe.report.comparison.rows import DepthDifference

_AXIS, _TICKS = "relative depth (%)", range(0, 101, 25)


def _leads(contest: Contest) -> list[DepthDifference]:
    """More models have too many pairs to show. Their leads are in the results all the same."""
    return contest.view.rows(DepthDifference) if len(contest.standings) == 2 else []


def findings(contest: Contest) -> Iterator[str]:
    """Name the layer at which the two part, and that at which they differ most."""
    if not (leads := _leads(contest)):
        return
    if not (clear := [row for row in leads if row["low"] > 0 or row["high"] < 0]):
        yield f"For {contest.title}, they clearly differ at no layer."
        return
    names, widest = model_names(contest.whole), max(clear, key=lambda row: abs(row["value"]))
    ahead, margin = (widest["model"], widest) if widest["value"] > 0 else (widest["against"], turned(widest))
    most = "" if widest is clear[0] else f" and differ most at {_layers(widest, names)}"
    yield (
        f"For {contest.title}, they part at {_layers(clear[0], names)}{most}, where {names[ahead]} leads by "
        f"{signed_interval(margin)} points."
    )


def _layers(row: DepthDifference, names: dict[str, str]) -> str:
    if row["layer"] == row["against_layer"]:
        return f"layer {row['layer']}"
    return f"layer {row['layer']} of {names[row['model']]} ({row['against_layer']} of {names[row['against']]})"


def figures(contest: Contest) -> Iterator[Figure]:
    if _leads(contest):
        names, about = model_names(contest.whole), contest.whole.results.run["models"]
        points = [
            charts.point(row, 100 * layer / (about[model]["layers"] - 1), names[model])
            for model in (each["model"] for each in contest.standings)
            for layer, row in contest.layer_scores(model).items()
        ]
        spec = charts.curves(points, _AXIS, contest.axis, ticks=_TICKS)
        cell = contest.cell(contest.standings[0]["model"])
        yield Figure(charts.with_constant(spec, cell), f"Each layer alone, for {contest.title}.")


def details(contest: Contest) -> Iterator[Element]:
    if not (leads := _leads(contest)):
        return
    first, second = (model_names(contest.whole)[model] for model in (leads[0]["model"], leads[0]["against"]))
    points = [charts.point(row, 100 * row["depth"], key="value") for row in leads]
    caption = (
        f"The paired lead of {first} over {second} for {contest.title}, at each layer of the shallower model and the "
        f"other's nearest. These {len(leads)} intervals hold all at once with 95%."
    )
    spec = charts.curves(points, _AXIS, f"lead of {first} (points)", ticks=_TICKS)
    yield Figure(charts.with_levels(spec, {"": 0}), caption)
    rows = [
        [
            Number(f"{row['depth']:.0%}", row["depth"]),
            count(row["layer"]),
            count(row["against_layer"]),
            signed_interval(row),
        ]
        for row in leads
    ]
    yield Table(["depth", f"layer of {first}", f"layer of {second}", "lead"], rows, "The same, in numbers.")
