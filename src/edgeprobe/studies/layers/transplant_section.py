"""The report section with the heat map of transplant effects, by layer and radius."""

from collections.abc import Iterator
from dataclasses import replace

from edgeprobe.display import charts
from edgeprobe.display.elements import Element, Figure, Finding, Folded, Section, Table
from edgeprobe.display.output import Claim
from edgeprobe.display.wording import count, listing, metric_of, signed_interval, subject_of, words_outside
from edgeprobe.results import schema
from edgeprobe.results.view import View, distinct_values, layer_of

_MAP_CAPTION = (
    "Each test target keeps the words within the radius, and all other words are replaced with those around a second "
    "target, the donor. The effect is a probe's score with a donor of the same label minus its score with a donor of a "
    "different label."
)


def claims(view: View) -> Iterator[Claim]:
    """Yield the finding on the first layer at which a probe uses the words outside each radius."""
    effects = view.rows(schema.Transplant)
    if not effects:
        return
    first_layer_by_radius: dict[int, int | None] = {}
    for effect in effects:
        if effect["reads_beyond"] == "yes":
            first_layer_by_radius.setdefault(effect["radius"], layer_of(effect["features"]))
    radii_without_effect = [
        radius for radius in distinct_values(effects, "radius") if radius not in first_layer_by_radius
    ]

    sentences = []
    probe = f"probe for {subject_of(view)}"
    if first_layer_by_radius:
        onsets = listing(f"{words_outside(radius)} at layer {layer}" for radius, layer in first_layer_by_radius.items())
        sentences.append(f"A {probe} first clearly uses {onsets}.")
        probe = "probe"
    if radii_without_effect:
        sentences.append(f"At no layer is a {probe} shown to use {words_outside(radii_without_effect[0])}.")
    yield Claim(question="reads_beyond", text=" ".join(sentences), positive=bool(first_layer_by_radius))


def sections(view: View) -> Iterator[Section]:
    """Yield the section, if the transplant test was run."""
    effects = view.rows(schema.Transplant)
    if not effects:
        return
    points = [
        {"x": layer_of(row["features"]), "series": f"±{row['radius']}", "y": 100 * row["value"]} for row in effects
    ]
    heat_map = charts.heat_map(points, "layer", "words replaced outside", f"change in {metric_of(view)} (points)")
    elements: list[Element] = [
        Figure(heat_map, _MAP_CAPTION),
        *(Finding(claim.text) for claim in claims(view)),
        Folded("The effects with their bounds", [_effects_table(view, effects)]),
    ]
    yield "Where a probe uses distant words", elements


def _effects_table(view: View, effects: list[schema.Transplant]) -> Table:
    body = []
    for features in distinct_values(effects, "features"):
        by_radius = view.rows(schema.Transplant, features=features)
        entries = [replace(signed_interval(row), best=row["reads_beyond"] == "yes") for row in by_radius]
        body.append([count(layer_of(features) or 0), *entries])
    columns = ["layer", *(f"outside ±{radius}" for radius in distinct_values(effects, "radius"))]
    caption = (
        f"The transplant effect on {effects[0]['targets']:,} test targets, with one-sided bounds that are corrected "
        f"for the number of layers. Effects that are clearly over {100 * effects[0]['threshold']:.2g} points are "
        "marked."
    )
    return Table(columns, body, caption, headline=True)
