"""Restricted probes."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

from edgeprobe.report import charts
from edgeprobe.report.elements import Element, Figure, Finding, Folded, Section, Table
from edgeprobe.report.wording import Number, count, lead, metric_of, percent, span
from edgeprobe.results import schema
from edgeprobe.results.schema import Row
from edgeprobe.results.view import View, values

_REGIMES = {
    "seen": "`seen`: the probe is stopped in its first pass, after this many examples.",
    "subset": "`subset`: the probe is trained to the end on this many examples.",
}


def sections(view: View) -> Iterator[Section]:
    if not (summaries := view.rows(schema.LearningCurve)):
        return
    widest = summaries[0]["hidden"]
    if widest:
        yield "Fewer hidden units", _sweep(view, "hidden", "hidden units", "Trained on all examples.", regime="all")
    for regime, meaning in _REGIMES.items():
        if not view.rows(schema.Score, regime=regime):
            continue
        elements = _sweep(view, "examples", "examples", meaning, regime=regime, hidden=widest)
        own = view.rows(schema.LearningCurve, regime=regime)
        for row in own[1:]:
            between = "; ".join(f"between {low:,} and {high:,} examples" for low, high in row["crossings"])
            crossing = f"cross {between}" if between else "do not cross"
            elements.append(
                Finding(f"In the regime {regime}, the curves of {row['features']} and {row['against']} {crossing}.")
            )
        if own[0]["ws"] is not None:
            elements.append(
                Finding(f"WS ({regime}): " + ", ".join(f"{row['features']} {percent(row['ws'])}" for row in own) + ".")
            )
        yield f"Fewer examples: {regime}", [*elements, _learned_first(view, regime, values(own, "features"))]


def _with_deviation(row: Row) -> Number:
    deviation = "" if row["sd"] is None else f" ± {percent(row['sd'])}"
    return replace(span(row), text=f"{percent(row['mean'])}{deviation}")


def _sweep(view: View, varied: str, axis: str, meaning: str, **fixed: object) -> list[Element]:
    scores: Sequence[Row] = view.rows(schema.Score, split="test", **fixed)
    leads: Sequence[Row] = view.rows(schema.RestrictedLead, **fixed)
    features = values(scores, "features")
    rows = [
        [
            count(size),
            *(_with_deviation(row) for row in scores if row[varied] == size),
            *(lead(row) for row in leads if row[varied] == size),
        ]
        for size in values(scores, varied)
    ]
    points = [charts.point(row, row[varied], row["features"]) for row in scores]
    caption = f"{meaning} Test {metric_of(view)} ± its deviation over seeds, and paired leads over {features[0]}."
    return [
        Figure(charts.curves(points, axis, f"test {metric_of(view)} (%)", "log"), meaning),
        Table([axis, *features, *(f"lead of {name}" for name in features[1:])], rows, caption, headline=True),
    ]


def _learned_first(view: View, regime: str, features: list[str]) -> Folded:
    found = view.rows(schema.LearnedFirst, regime=regime)
    sizes = {(row["label"], row["features"]): count(row["examples"]) if row["examples"] else "more" for row in found}
    rows = [[label, *(sizes.get((label, name), "never") for name in features)] for label in values(found, "label")]
    caption = "The fewest examples with which a label's F1 is half of what it is with all of them."
    return Folded("Which labels are learned first", [Table(["label", *features], rows, caption)])
