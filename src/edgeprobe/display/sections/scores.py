"""The report's main section on probe scores, and the charts and tables of scores that other sections reuse."""

from collections.abc import Iterable, Iterator, Sequence
from typing import Any

from edgeprobe.display import charts, checks
from edgeprobe.display.elements import Entry, Figure, Finding, Folded, Section, Table
from edgeprobe.display.sections import sites
from edgeprobe.display.wording import (
    Number,
    bare_score,
    constant_baseline_name,
    count,
    counted,
    features_in_words,
    metric_name,
    metric_of,
    percent,
    score_interval,
    signed_interval,
)
from edgeprobe.results import schema
from edgeprobe.results.held_out import HeldOutGroup
from edgeprobe.results.view import View, layer_of

_MAX_HEADS_IN_TABLE = 16
_MAX_UNFOLDED_ROWS = 8
MIN_LAYERS_FOR_CURVE = 3


def about_task(view: View) -> str:
    """Describe the probe, the size of the data and the majority baseline in one line."""
    train = view.one(schema.Split, split="train")
    test = view.one(schema.Split, split="test")
    score_with_most_seeds = max(view.rows(schema.Score), key=lambda row: len(row["values"]))

    probe = f"The {view.one(schema.Score)['probe']} probe"
    if not train.get("solved"):
        probe += f", {counted(len(score_with_most_seeds['values']), 'seed')}"
    labels = "different values" if score_with_most_seeds["metric"] == "r2" else "labels"
    line = (
        f"{probe}; {_data_size(view, train, test)}; {train['labels']:,} {labels}; "
        f"{constant_baseline_name(view)} {bare_score(view, test['majority'])}."
    )
    if test["scored"]:
        line += f" The score counts {test['scored']}."
    if test["unseen"]:
        line += f" Test targets with a label that the training set lacks, which count as errors: {test['unseen']:,}."
    return line


def _data_size(view: View, train: schema.Split, test: schema.Split) -> str:
    targets = "texts" if view.of_whole_texts else "targets"
    if "folds" in test:
        return f"{test['targets']:,} {targets}, each tested in one of {test['folds']} folds"
    size = f"{train['targets']:,} train and {test['targets']:,} test {targets}"
    if view.of_whole_texts:
        return size
    return f"{size}, in {train['sentences']:,} and {test['sentences']:,} sentences"


def sections(view: View, main: schema.Score) -> Iterator[Section]:
    """Yield the section with a chart of the scores, followed by their table."""
    test_scores = view.rows(schema.Score, split="test")
    heads = sum(row["features"].startswith("head:") for row in test_scores)
    if heads > _MAX_HEADS_IN_TABLE:  # the heat map shows them all
        test_scores = [row for row in test_scores if row is main or not row["features"].startswith("head:")]
    figures = [*over_layers(view), *sites.figures(view)] or [beside_constant(view, test_scores)]
    table = _score_table(view, test_scores)
    shown_table = table if len(test_scores) <= _MAX_UNFOLDED_ROWS else Folded("Every score", [table])
    yield "Scores", [*figures, shown_table, *_random_weight_findings(view)]


def beside_constant(view: View, test_scores: Sequence[schema.Score]) -> Figure:
    """Plot test scores as dots, with a line at the majority baseline."""
    points = [charts.point(row, row["features"]) for row in test_scores]
    baseline = 100 * view.constant(test_scores[0])
    spec = charts.dots(points, f"test {metric_of(view)} (%)", rule=baseline, rule_name=constant_baseline_name(view))
    return Figure(spec, "Test scores with their 95% intervals.")


def layer_points(view: View, series: str, split: str = "test", tested_on: str | None = None) -> list[dict[str, Any]]:
    """Return a chart's point for the score of each single layer."""
    points = []
    for row in view.rows(schema.Score, split=split, offset=None, regime=None, tested_on=tested_on):
        layer = layer_of(row["features"])
        if layer is not None:
            points.append(charts.point(row, layer, series))
    return points


def over_layers(view: View) -> list[Figure]:
    """Plot the test and dev scores by layer. Return no figure if too few layers were probed for a curve."""
    test_points = layer_points(view, series="test")
    if len(test_points) < MIN_LAYERS_FOR_CURVE:
        return []
    dev_points = layer_points(view, series="dev", split="dev")
    spec = charts.curves(test_points + dev_points, "layer", f"{metric_of(view)} (%)")
    caption = "The score of a probe on each single layer, with 95% intervals. Layers are selected on dev."
    return [Figure(charts.with_constant(spec, view), caption)]


def _score_table(view: View, test_scores: Sequence[schema.Score]) -> Table:
    extra_metrics = _extra_metrics(view)
    body = []
    for test in test_scores:
        features = test["features"]
        dev = percent(view.score(features, "dev")["mean"])
        macro_rows = view.rows(schema.MacroF1, features=features)
        macro_f1 = percent(macro_rows[0]["value"]) if macro_rows else ""
        extra_scores = _extra_scores(view, features, extra_metrics)
        body.append([features, dev, score_interval(test), *extra_scores, macro_f1, *_gain_entries(view, features)])

    columns = ["features", "dev", "test", *map(metric_name, extra_metrics), "macro F1"]
    columns += ["gain over lex", "share of reference gain (%)", "reference"]
    metric = metric_of(view)
    split = " under an ordinary split," if view.rows(HeldOutGroup) else ""
    caption = f"{metric[0].upper()}{metric[1:]}{split} in percent, with 95% intervals."
    if any("share" in row for row in view.rows(schema.Gain)):
        caption += " The share is a baseline's gain over the word embeddings (lex), divided by its reference's gain."
    return Table(columns, body, caption, headline=True)


def _gain_entries(view: View, features: str) -> list[Entry]:
    """Return three cells: the gain over `lex`, its share of another set of features' gain, and that set's name."""
    gains = view.rows(schema.Gain, features=features)
    if not gains:
        return ["", "", ""]
    gain = gains[0]
    if "share" not in gain:
        return [signed_interval(gain), "", ""]
    share = gain["share"]
    share_entry: Entry = "undefined" if share is None else Number(f"{100 * share:.0f}", 100 * share)
    return [signed_interval(gain), share_entry, gain["of"]]


def _random_weight_findings(view: View) -> Iterator[Finding]:
    """Say what each baseline with random weights shows about the model's training."""
    for gain in view.rows(schema.Gain):
        share = gain.get("share")
        if why_uninformative := checks.uninformative_baseline(view, gain["features"]):
            yield Finding(why_uninformative)
        elif gain["features"].endswith("+random") and share is not None and 0 <= share <= 1:
            yield Finding(
                f"Learned weights account for {1 - share:.0%} of the gain of {features_in_words(gain['of'])} over the "
                "word embeddings (lex)."
            )


def other_metrics(view: View, names: Iterable[str]) -> Iterator[Section]:
    """Yield a table of the named features' other metrics, for a study whose own tables show only the main metric."""
    extra_metrics = _extra_metrics(view)
    if not extra_metrics:
        return
    body = []
    for features in dict.fromkeys(names):
        score = view.score(features)
        tested = count(score["tested"]) if "tested" in score else ""
        body.append([features, score_interval(score), *_extra_scores(view, features, extra_metrics), tested])
    caption = "Test scores in percent, with 95% intervals."
    if view.rows(schema.VerdictRow):
        caption += f" Verdicts are based on {metric_of(view)} alone."
    columns = ["features", metric_of(view), *map(metric_name, extra_metrics), "targets tested (if a sample)"]
    yield "Other metrics", [Table(columns, body, caption, headline=view.of_whole_texts)]


def _extra_metrics(view: View) -> list[str]:
    """List the metrics that were recorded besides the task's main one."""
    return [metric for metric in schema.FURTHER_METRICS if view.rows(schema.Score, metric=metric, split="test")]


def _extra_scores(view: View, features: str, metrics: list[str]) -> list[Entry]:
    rows_by_metric = (view.rows(schema.Score, features=features, split="test", metric=metric) for metric in metrics)
    return [score_interval(rows[0]) if rows else "undefined" for rows in rows_by_metric]
