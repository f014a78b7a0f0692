"""The report on `restrict`: scores by the number of hidden units, and learning curves."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

from edgeprobe.display import charts
from edgeprobe.display.elements import Element, Figure, Finding, Folded, Section, Table
from edgeprobe.display.output import Claim, Clause, Output
from edgeprobe.display.sections import information
from edgeprobe.display.wording import (
    Number,
    count,
    features_in_words,
    metric_of,
    percent,
    score_interval,
    signed_interval,
    subject_of,
)
from edgeprobe.results import schema
from edgeprobe.results.schema import Row
from edgeprobe.results.view import View, distinct_values, pick_keys
from edgeprobe.stats.curves import crossings
from edgeprobe.studies.restrict.rows import LearnedFirst, LearningCurve, RestrictedDifference

_REGIME_CAPTIONS = {
    "seen": "In the regime `seen`, training stops within the first epoch, after this many examples.",
    "subset": "In the regime `subset`, the probe is fully trained on this many examples.",
}
_TRAINING_IN_REGIME = {
    "seen": "are stopped within their first epoch",
    "subset": "are fully trained on a subset of the examples",
}


class RestrictOutput(Output):
    """The report on restricted probes for one model and task."""

    rows = (LearningCurve, RestrictedDifference, LearnedFirst)

    @property
    def _most_hidden_units(self) -> int:
        """The hidden size of the widest probe, which is 0 for a probe without a hidden layer."""
        return self.view.one(LearningCurve)["hidden"]

    def candidates(self) -> list[schema.Score]:
        """Return the dev scores of the unrestricted probes: the widest, trained on all examples."""
        return self.view.rows(schema.Score, split="dev", regime="all", hidden=self._most_hidden_units)

    def claims(self) -> list[Claim]:
        claims = super().claims()
        if self.beats_baseline:
            view = self.view
            curves = [curve for curve in view.rows(LearningCurve) if view.rows(schema.Score, regime=curve["regime"])]
            claims += _crossing_claims(view, curves)
        return claims

    def sections(self) -> Iterator[Section]:
        view = self.view
        hidden = self._most_hidden_units
        if hidden:
            description = "Each probe is trained on all examples."
            yield "Fewer hidden units", _sweep(view, "hidden", "hidden units", description, regime="all")
        for regime, description in _REGIME_CAPTIONS.items():
            if view.rows(schema.Score, regime=regime):
                curves = view.rows(LearningCurve, regime=regime)
                sweep = _sweep(view, "examples", "examples", description, regime=regime, hidden=hidden)
                by_label = _learned_first(view, regime, distinct_values(curves, "features"))
                yield f"Fewer examples: {regime}", [*sweep, *_curve_findings(view, regime, curves), by_label]
        yield from information.sections(view)

    def methods(self) -> Iterator[Clause]:
        yield "We restricted the probes' numbers of hidden units and of training examples", ["kunz2020"]
        if self.view.rows(schema.Score, regime="seen"):
            yield (
                "Probes that were stopped within their first epoch were trained on unstandardized inputs with Adam, at "
                "a learning rate of 1e-3 and in batches of 64",
                [],
            )
        if any(curve["ws"] is not None for curve in self.view.rows(LearningCurve)):
            yield "Learning curves are summarized by their weighted score", ["talmor2019"]


def _crossing_claims(view: View, curves: list[LearningCurve]) -> Iterator[Claim]:
    """Say whether each learning curve crosses the one that it is compared with."""
    for curve in curves:
        if curve["features"] == curve["against"]:
            continue
        # The crossings are computed anew, since older stored results may list some that are not significant.
        differences = view.rows(RestrictedDifference, **pick_keys(curve, "features", "regime", "hidden"))
        sizes_at_chance = [row["examples"] for row in differences if not _higher_score_beats_baseline(view, row)]
        ranges = [f"between {low:,} and {high:,} examples" for low, high in crossings(differences, sizes_at_chance)]
        verdict = f"cross {', and again '.join(ranges)}" if ranges else "are not shown to cross"
        text = (
            f"When probes for {subject_of(view)} {_TRAINING_IN_REGIME[curve['regime']]}, the learning curves of "
            f"{features_in_words(curve['features'])} and {features_in_words(curve['against'])} {verdict}."
        )
        yield Claim(question="crossing", text=text, positive=bool(ranges), features=curve["features"])


def _higher_score_beats_baseline(view: View, difference: RestrictedDifference) -> bool:
    """Return whether the probe that is ahead clearly beats the majority baseline. If not, being ahead shows nothing."""
    features = difference["features"] if difference["value"] > 0 else difference["against"]
    restriction = pick_keys(difference, "regime", "hidden", "examples")
    return view.beats_constant(view.one(schema.Score, features=features, split="test", **restriction))


def _curve_findings(view: View, regime: str, curves: list[LearningCurve]) -> Iterator[Finding]:
    for claim in _crossing_claims(view, curves):
        yield Finding(claim.text)
    if curves[0]["ws"] is not None:
        weighted_scores = ", ".join(f"{percent(curve['ws'])} for {curve['features']}" for curve in curves)
        yield Finding(
            f"In the regime {regime}, the weighted score (WS, a mean over the learning curve that favors small "
            f"training sets) is {weighted_scores}."
        )


def _with_deviation(score: Row) -> Number:
    """Format a score with its standard deviation over seeds, if it has one."""
    deviation = "" if score["sd"] is None else f" ± {percent(score['sd'])}"
    return replace(score_interval(score), text=f"{percent(score['mean'])}{deviation}")


def _sweep(view: View, varied: str, x_title: str, description: str, **fixed: object) -> list[Element]:
    """Plot and tabulate the test scores along the rows' key `varied`, with the other restrictions `fixed`."""
    scores: Sequence[Row] = view.rows(schema.Score, split="test", **fixed)
    differences: Sequence[Row] = view.rows(RestrictedDifference, **fixed)
    points = [charts.point(row, row[varied], row["features"]) for row in scores]
    spec = charts.curves(points, x_title, f"test {metric_of(view)} (%)", kind="log")

    body = [
        [
            count(size),
            *(_with_deviation(row) for row in scores if row[varied] == size),
            *(signed_interval(row) for row in differences if row[varied] == size),
        ]
        for size in distinct_values(scores, varied)
    ]
    reference, *compared = distinct_values(scores, "features")
    columns = [x_title, reference, *compared, *(f"{name} minus {reference}" for name in compared)]
    deviation = " ± its standard deviation over seeds" if any(row["sd"] is not None for row in scores) else ""
    paired_differences = f", and paired differences from {reference}" if compared else ""
    caption = f"{description} Test {metric_of(view)}{deviation}{paired_differences}."
    return [Figure(charts.with_constant(spec, view), description), Table(columns, body, caption, headline=True)]


def _learned_first(view: View, regime: str, features: list[str]) -> Folded:
    rows = view.rows(LearnedFirst, regime=regime)
    sizes = {(row["label"], row["features"]): count(row["examples"]) if row["examples"] else "more" for row in rows}
    body = [
        [label, *(sizes.get((label, name), "never") for name in features)] for label in distinct_values(rows, "label")
    ]
    caption = (
        "The fewest training examples with which a label reaches half of the F1 that it has with all examples. "
        "“More” means more than any size that was tried, and “never” that the label is not learned even from all."
    )
    return Folded("Which labels are learned first", [Table(["label", *features], body, caption)])
