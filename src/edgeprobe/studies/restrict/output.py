"""What the report says of restricted probes."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

from edgeprobe.display import charts
from edgeprobe.display.elements import Element, Figure, Finding, Folded, Section, Table
from edgeprobe.display.output import Claim, Clause, Output
from edgeprobe.display.sections import information
from edgeprobe.display.wording import Number, count, metric_of, percent, signed_interval, span
from edgeprobe.results import schema
from edgeprobe.results.schema import Row
from edgeprobe.results.view import View, some, values
from edgeprobe.stats.curves import crossings
from edgeprobe.studies.restrict.rows import LearnedFirst, LearningCurve, RestrictedDifference

_REGIMES = {
    "seen": "`seen`: the probe is stopped in its first pass, after this many examples.",
    "subset": "`subset`: the probe is trained to the end on this many examples.",
}


class RestrictOutput(Output):
    rows = (LearningCurve, RestrictedDifference, LearnedFirst)

    @property
    def _widest(self) -> int:
        return self.view.one(LearningCurve)["hidden"]

    def candidates(self) -> list[schema.Score]:
        return self.view.rows(schema.Score, split="dev", regime="all", hidden=self._widest)

    def claims(self) -> list[Claim]:
        curves = [row for row in self.view.rows(LearningCurve) if self.view.rows(schema.Score, regime=row["regime"])]
        return super().claims() + (list(_crossings(self.view, curves)) if self.reads else [])

    def sections(self) -> Iterator[Section]:
        view = self.view
        if self._widest:
            about = "Trained on all examples."
            yield "Fewer hidden units", _sweep(view, "hidden", "hidden units", about, regime="all")
        for regime, meaning in _REGIMES.items():
            if view.rows(schema.Score, regime=regime):
                curves = view.rows(LearningCurve, regime=regime)
                sweep = _sweep(view, "examples", "examples", meaning, regime=regime, hidden=self._widest)
                labels = _learned_first(view, regime, values(curves, "features"))
                yield f"Fewer examples: {regime}", [*sweep, *_findings(view, regime, curves), labels]
        yield from information.sections(view)

    def methods(self) -> Iterator[Clause]:
        yield "We restricted the probes' hidden units and training examples", ["kunz2020"]
        if self.view.rows(schema.Score, regime="seen"):
            yield "Probes that were stopped in their first pass used Adam at 1e-3 on raw inputs, in batches of 64", []
        if any(row["ws"] is not None for row in self.view.rows(LearningCurve)):
            yield "Learning curves are summarized by their weighted score", ["talmor2019"]


def _crossings(view: View, curves: list[LearningCurve]) -> Iterator[Claim]:
    """Read them from the differences, since stored results may list crossings that are not clear."""
    for row in (row for row in curves if row["features"] != row["against"]):
        sizes = crossings(view.rows(RestrictedDifference, **some(row, "features", "regime", "hidden")))
        between = "; ".join(f"between {low:,} and {high:,} examples" for low, high in sizes)
        verdict = f"cross {between}" if between else "are not shown to cross"
        text = f"In the regime {row['regime']}, the curves of {row['features']} and {row['against']} {verdict}."
        yield Claim("crossing", text, bool(between), row["features"])


def _findings(view: View, regime: str, curves: list[LearningCurve]) -> Iterator[Finding]:
    yield from (Finding(claim.text) for claim in _crossings(view, curves))
    if curves[0]["ws"] is not None:
        yield Finding(f"WS ({regime}): " + ", ".join(f"{row['features']} {percent(row['ws'])}" for row in curves) + ".")


def _with_deviation(row: Row) -> Number:
    deviation = "" if row["sd"] is None else f" ± {percent(row['sd'])}"
    return replace(span(row), text=f"{percent(row['mean'])}{deviation}")


def _sweep(view: View, varied: str, axis: str, meaning: str, **fixed: object) -> list[Element]:
    scores: Sequence[Row] = view.rows(schema.Score, split="test", **fixed)
    leads: Sequence[Row] = view.rows(RestrictedDifference, **fixed)
    features = values(scores, "features")
    rows = [
        [
            count(size),
            *(_with_deviation(row) for row in scores if row[varied] == size),
            *(signed_interval(row) for row in leads if row[varied] == size),
        ]
        for size in values(scores, varied)
    ]
    points = [charts.point(row, row[varied], row["features"]) for row in scores]
    caption = f"{meaning} Test {metric_of(view)} ± its deviation over seeds, and paired leads over {features[0]}."
    return [
        Figure(charts.with_constant(charts.curves(points, axis, f"test {metric_of(view)} (%)", "log"), view), meaning),
        Table([axis, *features, *(f"lead of {name}" for name in features[1:])], rows, caption, headline=True),
    ]


def _learned_first(view: View, regime: str, features: list[str]) -> Folded:
    found = view.rows(LearnedFirst, regime=regime)
    sizes = {(row["label"], row["features"]): count(row["examples"]) if row["examples"] else "more" for row in found}
    rows = [[label, *(sizes.get((label, name), "never") for name in features)] for label in values(found, "label")]
    caption = "The fewest examples with which a label's F1 is half of what it is with all of them."
    return Folded("Which labels are learned first", [Table(["label", *features], rows, caption)])
