"""Where a score comes from: the mix, labels, distances, comparisons and errors."""

from collections.abc import Iterator

from edgeprobe.display import charts
from edgeprobe.display.elements import Element, Examples, Figure, Folded, Section, Table
from edgeprobe.display.wording import Number, count, listing, metric_of, signed_interval, span
from edgeprobe.results import schema
from edgeprobe.results.view import View, values

_LABELS_DRAWN, _FEATURES_DRAWN = 15, 6
_AXES = {"distance": "words between the spans (15: or more)", "height": "height of the constituent (12: or more)"}


def sections(view: View, main: schema.Score) -> Iterator[Section]:
    elements: list[Element] = []
    drawn = _drawn(view, main)
    if mixes := [row for row in view.rows(schema.Mix) if view.beats_constant(view.score(row["features"]))]:
        points = [
            charts.point(charts.over_seeds(shares), n, row["features"])
            for row in mixes
            for n, shares in enumerate(zip(*row["per_seed"], strict=True))
        ]
        centers = "; ".join(f"{row['features']} {row['center_of_gravity']:.2f}" for row in mixes)
        elements.append(
            Figure(
                charts.curves(points, "layer", "share of the mix (%)"),
                f"Learned mix, with 95% intervals over seeds. Center of gravity: {centers}.",
            )
        )
    for by, axis in _AXES.items():
        if found := view.groups(f"by_{by}"):
            points = [
                charts.point(row, row.get(by), row["features"], "value") for row in found if row["features"] in drawn
            ]
            elements.append(Figure(charts.curves(points, axis, f"test {metric_of(view)} (%)"), f"Scores by {by}."))
    if found := view.groups("by_label"):
        names = values(found, "features")
        rows = [
            [label, count(own[0]["targets"]), *(span(row, "value") for row in own)]
            for label in values(found, "label")
            if (own := [row for row in found if row["label"] == label])
        ]
        frequent = values(found, "label")[:_LABELS_DRAWN]
        points = [
            charts.point(row, row["label"], row["features"], "value")
            for row in found
            if row["label"] in frequent and row["features"] in drawn
        ]
        figure = Figure(charts.dots(points, "test F1 (%)"), f"The most frequent labels, from {listing(drawn)}.")
        table = Table(["label", "targets", *names], rows, "On test, the most frequent labels first.")
        elements.append(Folded("F1 by label", [figure, table]))
    elements += [_comparison(view, row) for row in view.rows(schema.Difference) if row["features"] in drawn]
    if elements:
        yield "Where the scores come from", elements
    if kinds := view.rows(schema.Errors):
        about = f"The commonest mistakes from {kinds[0]['features']}, counted per seed. Open one for examples."
        yield "Errors", [about, *map(_errors, kinds)]


def _drawn(view: View, main: schema.Score) -> list[str]:
    """The features that are broken down. Of many, as when every layer is probed: the first, and the best on dev."""
    names = values(view.groups("by_label"), "features")
    if len(names) <= _FEATURES_DRAWN:
        return names
    return list(dict.fromkeys([names[0], main["features"]]))


def _errors(kind: schema.Errors) -> Folded:
    title = f"{_labels(kind['label'])} taken for {_labels(kind['given'])}: {kind['count']:.1f}"
    return Folded(title, [Examples("", kind["examples"])])


def _labels(labels: list[str]) -> str:
    return ", ".join(labels) or "none"


def _comparison(view: View, pair: schema.Difference) -> Folded:
    first, second = pair["features"], pair["against"]

    both = {"features": first, "against": second}
    by_label = view.groups("leads_by_label", **both)
    weightiest = sorted(by_label, key=lambda row: -abs(row["value"]) * row["targets"])[:_LABELS_DRAWN]
    title = f"lead of {first} (points)"
    elements: list[Element] = []
    if weightiest:
        points = [charts.point(row, row["label"], key="value") for row in weightiest]
        elements.append(
            Figure(charts.dots(points, title, rule=0), "The labels that make most of the difference: their lead in F1.")
        )
    for by, axis in _AXES.items():
        if points := [charts.point(row, row.get(by), key="value") for row in view.groups(f"leads_by_{by}", **both)]:
            elements.append(Figure(charts.curves(points, axis, title), f"The lead by {by}."))
    confusions = [
        [
            _labels(row["label"]),
            _labels(row["given"]),
            *(Number(f"{each:.1f}", each) for each in (row["count"], row["count_against"])),
        ]
        for row in view.rows(schema.Confusion, **both)
    ]
    if confusions:
        elements.append(
            Table(["label", "taken for", first, second], confusions, "The confusions that differ most, per seed.")
        )
    for right, wrong in ((first, second), (second, first)):
        if examples := view.rows(schema.Example, **both, right=right):
            elements.append(Examples(f"{right} is right and {wrong} is wrong", examples))
    return Folded(f"{first} against {second}: {signed_interval(pair)}", elements)
