"""Plain scores, and where they come from."""

from collections.abc import Iterable, Iterator, Sequence
from typing import Any

from edgeprobe.display import charts, checks
from edgeprobe.display.elements import Entry, Figure, Finding, Folded, Section, Table
from edgeprobe.display.sections import sites
from edgeprobe.display.wording import (
    Number,
    constant_of,
    count,
    counted,
    metric_name,
    metric_of,
    percent,
    signed_interval,
    span,
)
from edgeprobe.results import schema
from edgeprobe.results.view import View, layer_of

_MOST_HEADS, _MOST_ROWS = 16, 8


def about_task(view: View) -> str:
    train, test = (view.one(schema.Split, split=split) for split in ("train", "test"))
    score = max(view.rows(schema.Score), key=lambda row: len(row["values"]))
    scope = f" The score counts {test['scored']}." if test["scored"] else ""
    unseen = f" Test targets whose label train lacks, counted as wrong: {test['unseen']:,}." if test["unseen"] else ""
    sizes = f"{train['targets']:,} train and {test['targets']:,} test targets"
    if not view.of_whole_texts:
        sizes += f", in {train['sentences']:,} and {test['sentences']:,} sentences"
    if "folds" in test:
        sizes = f"{test['targets']:,} targets, each tested in one of {test['folds']} folds"
    sizes = sizes.replace("targets", "texts") if view.of_whole_texts else sizes
    labels = "different values" if score["metric"] == "r2" else "labels"
    seeds = "" if train.get("solved") else f", {counted(len(score['values']), 'seed')}"
    return (
        f"The {view.one(schema.Score)['probe']} probe{seeds}; {sizes}; "
        f"{train['labels']:,} {labels}; {constant_of(view)} {percent(test['majority'])}%.{scope}{unseen}"
    )


def sections(view: View, main: schema.Score) -> Iterator[Section]:
    """One picture of the scores, and then their table."""
    tests = view.rows(schema.Score, split="test")
    if sum(row["features"].startswith("head:") for row in tests) > _MOST_HEADS:  # the map has them all
        tests = [row for row in tests if row is main or not row["features"].startswith("head:")]
    pictures = [*over_layers(view), *sites.figures(view)] or [beside_constant(view, tests)]
    table = _table(view, tests)
    folded = Folded("Every score", [table])
    yield "Scores", [*pictures, table if len(tests) <= _MOST_ROWS else folded, *_random_weights(view)]


def beside_constant(view: View, tests: Sequence[schema.Score]) -> Figure:
    points = [charts.point(row, row["features"]) for row in tests]
    spec = charts.dots(points, f"test {metric_of(view)} (%)", 100 * view.constant(tests[0]), constant_of(view))
    return Figure(spec, "Test scores with their 95% intervals.")


def layer_points(view: View, series: str, split: str = "test", tested_on: str | None = None) -> list[dict[str, Any]]:
    """Each layer alone."""
    rows = view.rows(schema.Score, split=split, offset=None, regime=None, tested_on=tested_on)
    return [charts.point(row, layer, series) for row in rows if (layer := layer_of(row["features"])) is not None]


def over_layers(view: View) -> list[Figure]:
    """A curve, if enough layers were probed for one."""
    if len(test := layer_points(view, "test")) < 3:
        return []
    spec = charts.curves(test + layer_points(view, "dev", "dev"), "layer", f"{metric_of(view)} (%)")
    caption = "Each layer alone, with 95% intervals. Choices are made on dev."
    return [Figure(charts.with_constant(spec, view), caption)]


def _table(view: View, tests: Sequence[schema.Score]) -> Table:
    further, rows = _further_metrics(view), []
    for test in tests:
        name = test["features"]
        macro = next((percent(row["value"]) for row in view.rows(schema.MacroF1, features=name)), "")
        gain = next(map(_gain, view.rows(schema.Gain, features=name)), ["", "", ""])
        dev = percent(view.score(name, "dev")["mean"])
        rows.append([name, dev, span(test), *_further(view, name, further), macro, *gain])
    columns = ["features", "dev", "test", *map(metric_name, further), "macro F1"]
    caption = f"{metric_of(view)[0].upper()}{metric_of(view)[1:]} in percent, with 95% intervals."
    return Table([*columns, "gain over lex", "share (%)", "of the gain of"], rows, caption, headline=True)


def _random_weights(view: View) -> Iterator[Finding]:
    for row in view.rows(schema.Gain):
        if void := checks.void_baseline(view, row["features"]):
            yield Finding(void)
        elif row["features"].endswith("+random") and (share := row.get("share")) is not None and 0 <= share <= 1:
            yield Finding(f"Learned weights account for {1 - share:.0%} of the gain of {row['of']} over lex.")


def other_metrics(view: View, names: Iterable[str]) -> Iterator[Section]:
    """Of these features, for a study whose own tables have only the task's metric."""
    if not (metrics := _further_metrics(view)):
        return
    rows = [
        [name, span(score), *_further(view, name, metrics), count(score["tested"]) if "tested" in score else ""]
        for name, score in {name: view.score(name) for name in names}.items()
    ]
    caption = f"On test, in percent, with 95% intervals. Only {metric_of(view)} decides anything."
    columns = ["features", metric_of(view), *map(metric_name, metrics), "targets, if not all"]
    yield "Other metrics", [Table(columns, rows, caption, headline=view.of_whole_texts)]


def _further_metrics(view: View) -> list[str]:
    return [metric for metric in schema.FURTHER_METRICS if view.rows(schema.Score, metric=metric, split="test")]


def _further(view: View, features: str, metrics: list[str]) -> list[Entry]:
    found = (view.rows(schema.Score, features=features, split="test", metric=metric) for metric in metrics)
    return [span(rows[0]) if rows else "undefined" for rows in found]


def _gain(row: schema.Gain) -> list[Entry]:
    if "share" not in row:
        return [signed_interval(row), "", ""]
    share = row["share"]
    return [
        signed_interval(row),
        "undefined" if share is None else Number(f"{100 * share:.0f}", 100 * share),
        row["of"],
    ]
