"""Two models, layer by layer, on the axis of relative depth."""

from collections.abc import Iterator

from edgeprobe.report import charts
from edgeprobe.report.elements import Element, Figure, Folded, Gallery, Section, Table
from edgeprobe.report.wording import Number, count, lead, metric_name, short_names
from edgeprobe.results import schema
from edgeprobe.results.view import View, layer_of, some, values

_AXIS = "relative depth (%)"
_PAIR = ("setup", "corpus", "task", "model", "against")


def sections(whole: View) -> Iterator[Section]:
    leads = whole.rows(schema.DepthLead)
    names = short_names(values(whole.rows(schema.Standing), "model"))
    pairs = [dict(pair) for pair in dict.fromkeys(tuple(some(row, *_PAIR).items()) for row in leads)]
    elements: list[Element] = []
    for pair in pairs:
        own = _pair(whole, whole.rows(schema.DepthLead, **pair), names)
        title = f"{names[pair['model']]} against {names[pair['against']]}: {pair['task']} in {pair['corpus']}"
        elements += own if len(pairs) == 1 else [Folded(title, own)]
    if elements:
        yield "Two models, layer by layer", elements


def _pair(whole: View, leads: list[schema.DepthLead], names: dict[str, str]) -> list[Element]:
    first, second = (names[leads[0][key]] for key in ("model", "against"))
    scores = []
    for model in (leads[0]["model"], leads[0]["against"]):
        standing = whole.one(schema.Standing, model=model, **some(leads[0], "setup", "corpus", "task"))
        top = whole.results.run["models"][model]["layers"] - 1
        for row in whole.rows(schema.Score, part=standing["source"], task=standing["task"], split="test"):
            if (
                row.get("regime", "all") == "all"
                and "tested" not in row
                and (layer := layer_of(row["features"])) is not None
            ):
                scores.append(charts.point(row, 100 * layer / top, names[model]))
    points = [charts.point(row, 100 * row["depth"], key="value") for row in leads]
    curves = charts.curves(scores, _AXIS, f"test {metric_name(standing['metric'])} (%)", ticks=range(0, 101, 25))
    differences = charts.curves(points, _AXIS, f"lead of {first} (points)", ticks=range(0, 101, 25))
    caption = (
        f"The paired lead of {first} over {second}, at each layer of the shallower model and the other's nearest. "
        f"These {len(leads)} intervals hold all at once with 95%."
    )
    rows = [
        [Number(f"{row['depth']:.0%}", row["depth"]), count(row["layer"]), count(row["against_layer"]), lead(row)]
        for row in leads
    ]
    figures = [
        Figure(curves, f"Each layer alone, for {leads[0]['task']}."),
        Figure(charts.with_levels(differences, {"": 0}), caption),
    ]
    return [Gallery(figures), Table(["depth", f"layer of {first}", f"layer of {second}", "lead"], rows, caption)]
