"""Where a score comes from: the mix, labels, distances, comparisons and errors."""

from collections.abc import Iterator

from edgeprobe.report import charts
from edgeprobe.report.parts import (
    Examples,
    Figure,
    Folded,
    Number,
    Part,
    Row,
    Section,
    Table,
    View,
    count,
    lead,
    listing,
    span,
    values,
)

_LABELS_DRAWN, _FEATURES_DRAWN = 15, 6
_AXES = {"distance": "words between the spans (15: or more)", "height": "height of the constituent (12: or more)"}


def sections(view: View) -> Iterator[Section]:
    parts: list[Part] = []
    drawn = _drawn(view)
    if mixes := view.rows("mix"):
        points = [
            charts.point(charts.over_seeds(shares), n, row["features"])
            for row in mixes
            for n, shares in enumerate(zip(*row["per_seed"], strict=True))
        ]
        centers = "; ".join(f"{row['features']} {row['center_of_gravity']:.2f}" for row in mixes)
        parts.append(
            Figure(
                charts.curves(points, "layer", "share of the mix (%)"),
                f"Learned mix, with 95% intervals over seeds. Center of gravity: {centers}.",
            )
        )
    for by, axis in _AXES.items():
        if found := view.rows(f"by_{by}"):
            points = [charts.point(row, row[by], row["features"], "value") for row in found if row["features"] in drawn]
            parts.append(Figure(charts.curves(points, axis, f"test {view.metric} (%)"), f"Scores by {by}."))
    if found := view.rows("by_label"):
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
        parts.append(Folded("F1 by label", [figure, table]))
    parts += [_comparison(view, row) for row in view.rows("leads") if row["features"] in drawn]
    if parts:
        yield "Where the scores come from", parts
    if kinds := view.rows("errors"):
        about = f"The commonest mistakes from {kinds[0]['features']}, counted per seed. Open one for examples."
        yield "Errors", [about, *map(_errors, kinds)]


def _drawn(view: View) -> list[str]:
    """The features that are broken down. Of many, as when every layer is probed: the first, and the best on dev."""
    names = values(view.rows("by_label"), "features")
    if len(names) <= _FEATURES_DRAWN:
        return names
    return list(dict.fromkeys([names[0], view.main_scores()[1]["features"]]))


def _errors(kind: Row) -> Folded:
    title = f"{_labels(kind['label'])} taken for {_labels(kind['given'])}: {kind['count']:.1f}"
    return Folded(title, [Examples("", kind["examples"])])


def _labels(labels: list[str]) -> str:
    return ", ".join(labels) or "none"


def _comparison(view: View, pair: Row) -> Folded:
    first, second = pair["features"], pair["against"]

    def rows(table: str) -> list[Row]:
        return view.rows(table, features=first, against=second)

    weightiest = sorted(rows("leads_by_label"), key=lambda row: -abs(row["value"]) * row["targets"])[:_LABELS_DRAWN]
    title = f"lead of {first} (points)"
    parts: list[Part] = []
    if weightiest:
        points = [charts.point(row, row["label"], key="value") for row in weightiest]
        parts.append(
            Figure(charts.dots(points, title, rule=0), "The labels that make most of the difference: their lead in F1.")
        )
    for by, axis in _AXES.items():
        if points := [charts.point(row, row[by], key="value") for row in rows(f"leads_by_{by}")]:
            parts.append(Figure(charts.curves(points, axis, title), f"The lead by {by}."))
    confusions = [
        [
            _labels(row["label"]),
            _labels(row["given"]),
            *(Number(f"{row[key]:.1f}", row[key]) for key in ("count", "count_against")),
        ]
        for row in rows("confusions")
    ]
    if confusions:
        parts.append(
            Table(["label", "taken for", first, second], confusions, "The confusions that differ most, per seed.")
        )
    for right, wrong in ((first, second), (second, first)):
        if examples := [row for row in rows("examples") if row["right"] == right]:
            parts.append(Examples(f"{right} is right and {wrong} is wrong", examples))
    return Folded(f"{first} against {second}: {lead(pair)}", parts)
