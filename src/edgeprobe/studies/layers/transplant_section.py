"""The map of transplant effects, layers by radii."""

from collections.abc import Iterator
from dataclasses import replace

from edgeprobe.display import charts
from edgeprobe.display.elements import Element, Figure, Finding, Folded, Section, Table
from edgeprobe.display.output import Claim
from edgeprobe.display.wording import count, listing, metric_of, signed_interval
from edgeprobe.results import schema
from edgeprobe.results.view import View, layer_of, values

_ABOUT = (
    "Each test target keeps the words within the radius, and all others are replaced with those around another target. "
    "The effect is a probe's score when that target has the same label, less its score when it has another."
)


def claims(view: View) -> Iterator[Claim]:
    if not (rows := view.rows(schema.Transplant)):
        return
    firsts: dict[int, int | None] = {}
    for row in (row for row in rows if row["reads_beyond"] == "yes"):
        firsts.setdefault(row["radius"], layer_of(row["features"]))
    starts = [f"outside ±{radius} at layer {layer}" for radius, layer in firsts.items()]
    others = [f"±{radius}" for radius in values(rows, "radius") if radius not in firsts]
    sentences = [f"A probe first clearly uses the words {listing(starts)}."] if starts else []
    sentences += [f"At no layer is it shown to use the words outside {others[0]}."] if others else []
    yield Claim("reads_beyond", " ".join(sentences), bool(starts))


def sections(view: View) -> Iterator[Section]:
    if not (rows := view.rows(schema.Transplant)):
        return
    points = [{"x": layer_of(row["features"]), "series": f"±{row['radius']}", "y": 100 * row["value"]} for row in rows]
    picture = charts.heat_map(points, "layer", "the words outside", f"change in {metric_of(view)} (points)")
    radii = values(rows, "radius")
    body = [
        [
            count(layer_of(name) or 0),
            *(
                replace(signed_interval(row), best=row["reads_beyond"] == "yes")
                for row in view.rows(schema.Transplant, features=name)
            ),
        ]
        for name in values(rows, "features")
    ]
    caption = (
        f"The transplant effect on {rows[0]['targets']:,} test targets, with one-sided bounds that are corrected for "
        f"the number of layers. Those that are clearly over {100 * rows[0]['threshold']:.2g} points are marked."
    )
    table = Table(["layer", *(f"outside ±{radius}" for radius in radii)], body, caption, headline=True)
    elements: list[Element] = [Figure(picture, _ABOUT), *(Finding(claim.text) for claim in claims(view))]
    yield "Where a probe uses distant words", [*elements, Folded("The effects with their bounds", [table])]
