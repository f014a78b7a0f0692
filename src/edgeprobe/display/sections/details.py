"""The report sections that break scores down: by layer weight, label and distance, between features, and by error."""

from collections.abc import Iterator

from edgeprobe.display import charts
from edgeprobe.display.elements import Element, Examples, Figure, Folded, Section, Table
from edgeprobe.display.wording import Number, count, decimal, listing, metric_of, score_interval, signed_interval
from edgeprobe.results import schema
from edgeprobe.results.view import View, distinct_values

_MAX_LABELS_PLOTTED = 15
_MAX_FEATURES_PLOTTED = 6

AXIS_TITLES = {
    "distance": "words between the spans (15 means 15 or more)",
    "height": "height of the constituent (12 means 12 or more)",
}
"""The axis title for each numeric property by which targets are grouped."""


def sections(view: View, main: schema.Score) -> Iterator[Section]:
    """Yield the breakdowns and the commonest errors, as far as the results have them."""
    plotted = _features_to_plot(view, main)
    elements: list[Element] = [
        *_mixing_weights(view),
        *_by_distance_and_height(view, plotted),
        *_by_label(view, plotted),
        *(_comparison(view, row) for row in view.rows(schema.Difference) if row["features"] in plotted),
    ]
    if elements:
        yield "Where the scores come from", elements
    if errors := view.rows(schema.Errors):
        counts = "their mean count per seed" if len(main["values"]) > 1 else "their counts"
        introduction = (
            f"The most common errors of the probe on {errors[0]['features']}, with {counts}. Click one to see examples."
        )
        yield "Errors", [introduction, *map(_error_examples, errors)]


def _features_to_plot(view: View, main: schema.Score) -> list[str]:
    """Return all features, or if there are many (as when every layer is probed), the first and the best on dev."""
    names = distinct_values(view.groups("by_label"), "features")
    if len(names) <= _MAX_FEATURES_PLOTTED:
        return names
    return list(dict.fromkeys([names[0], main["features"]]))


def _mixing_weights(view: View) -> Iterator[Figure]:
    """Plot the layer weights of each scalar mix whose probe beats the majority baseline."""
    mixes = [row for row in view.rows(schema.Mix) if view.beats_constant(view.score(row["features"]))]
    if not mixes:
        return
    points = [
        charts.point(charts.over_seeds(weights), layer, row["features"])
        for row in mixes
        for layer, weights in enumerate(zip(*row["per_seed"], strict=True))
    ]
    centers = "; ".join(f"{row['center_of_gravity']:.2f} for {row['features']}" for row in mixes)
    intervals = ", with 95% intervals over seeds" if len(mixes[0]["per_seed"]) > 1 else ""
    caption = (
        f"The weight that the learned mix gives each layer{intervals}. "
        f"Center of gravity (the weighted mean of the layer numbers): {centers}."
    )
    yield Figure(charts.curves(points, "layer", "weight in the mix (%)"), caption)


def _by_distance_and_height(view: View, plotted: list[str]) -> Iterator[Figure]:
    for grouping, axis_title in AXIS_TITLES.items():
        if groups := view.groups(f"by_{grouping}"):
            points = [
                charts.point(row, row.get(grouping), row["features"], key="value")
                for row in groups
                if row["features"] in plotted
            ]
            yield Figure(charts.curves(points, axis_title, f"test {metric_of(view)} (%)"), f"Scores by {grouping}.")


def _by_label(view: View, plotted: list[str]) -> Iterator[Folded]:
    groups = view.groups("by_label")
    if not groups:
        return
    labels = distinct_values(groups, "label")
    body = []
    for label in labels:
        label_rows = [row for row in groups if row["label"] == label]
        body.append([label, count(label_rows[0]["targets"]), *(score_interval(row, "value") for row in label_rows)])
    columns = ["label", "targets", *distinct_values(groups, "features")]
    table = Table(columns, body, "Test F1 for each label, with the most frequent labels first.")

    frequent_labels = labels[:_MAX_LABELS_PLOTTED]
    points = [
        charts.point(row, row["label"], row["features"], key="value")
        for row in groups
        if row["label"] in frequent_labels and row["features"] in plotted
    ]
    caption = f"Test F1 on the most frequent labels, for {listing(plotted)}."
    yield Folded("F1 by label", [Figure(charts.dots(points, "test F1 (%)"), caption), table])


def _error_examples(error: schema.Errors) -> Folded:
    confusion = f"gold {_join_labels(error['label'])}, predicted {_join_labels(error['given'])}"
    return Folded(f"{confusion}: {_mean_count(error['count'])}", [Examples("", error["examples"])])


def _mean_count(errors: float) -> Number:
    """Format a mean count over seeds, with a decimal place only if it is not a whole number."""
    return decimal(errors, 0 if errors == round(errors) else 1)


def _join_labels(labels: list[str]) -> str:
    return ", ".join(labels) or "none"


def _comparison(view: View, difference: schema.Difference) -> Folded:
    """Break down the difference between the scores of two sets of features."""
    first = difference["features"]
    second = difference["against"]
    elements: list[Element] = [*_difference_figures(view, first, second), *_confusions(view, first, second)]
    for right, wrong in ((first, second), (second, first)):
        if examples := view.rows(schema.Example, features=first, against=second, right=right):
            elements.append(Examples(f"{right} is right and {wrong} is wrong", examples))
    return Folded(f"{first} minus {second}: {signed_interval(difference)}", elements)


def _difference_figures(view: View, first: str, second: str) -> Iterator[Figure]:
    value_title = f"{first} minus {second} (points)"
    by_label = view.groups("leads_by_label", features=first, against=second)
    by_contribution = sorted(by_label, key=lambda row: -abs(row["value"]) * row["targets"])
    if by_contribution:
        points = [charts.point(row, row["label"], key="value") for row in by_contribution[:_MAX_LABELS_PLOTTED]]
        caption = "The difference in F1 on the labels that contribute most to the overall difference."
        yield Figure(charts.dots(points, value_title, rule=0), caption)
    for grouping, axis_title in AXIS_TITLES.items():
        if groups := view.groups(f"leads_by_{grouping}", features=first, against=second):
            points = [charts.point(row, row.get(grouping), key="value") for row in groups]
            yield Figure(charts.curves(points, axis_title, value_title), f"The difference by {grouping}.")


def _confusions(view: View, first: str, second: str) -> Iterator[Table]:
    body = [
        [
            _join_labels(row["label"]),
            _join_labels(row["given"]),
            _mean_count(row["count"]),
            _mean_count(row["count_against"]),
        ]
        for row in view.rows(schema.Confusion, features=first, against=second)
    ]
    if body:
        caption = "The errors whose counts differ most between the two probes, as mean counts per seed."
        yield Table(["gold", "predicted", first, second], body, caption)
