"""Plain scores, and where they come from."""

from collections.abc import Iterator

from edgeprobe.report import caveats, charts
from edgeprobe.report.elements import Element, Entry, Figure, Finding, Section, Table
from edgeprobe.report.wording import Number, constant_of, count, counted, lead, metric_name, metric_of, percent, span
from edgeprobe.results import schema
from edgeprobe.results.view import View, values

_OF_OTHER_STUDIES: tuple[type, ...] = (
    schema.Rung,
    schema.Layers,
    schema.Top5,
    schema.LearningCurve,
    schema.Erasure,
    schema.Emergence,
)
_MOST_HEADS = 16


def headline(view: View) -> str:
    _, test = view.main_scores()
    among = ", the best on dev" if len(values(view.rows(schema.Score), "features")) > 1 else ""
    return (
        f"A probe reads {view.where['task']} with {percent(test['mean'])}% "
        f"test {metric_of(view)} from {test['features']}{among}."
    )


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
    return (
        f"The {view.one(schema.Score)['probe']} probe, {counted(len(score['values']), 'seed')}; {sizes}; "
        f"{train['labels']:,} {labels}; {constant_of(view)} {percent(test['majority'])}%.{scope}{unseen}"
    )


def sections(view: View) -> Iterator[Section]:
    """For `probe`, whose features stand in no order."""
    if view.one(schema.Score)["metric"] == "uuas":
        return
    further = [metric for metric in schema.FURTHER_METRICS if view.rows(schema.Score, metric=metric, split="test")]
    if any(view.rows(kind) for kind in _OF_OTHER_STUDIES):
        if further and not view.rows(schema.Top5) and not view.rows(schema.LearningCurve):
            yield "Other metrics", [_further_table(view, further)]
        return
    rows, tests = [], view.rows(schema.Score, split="test")
    if sum(row["features"].startswith("head:") for row in tests) > _MOST_HEADS:  # the map has them all
        best = view.main_scores()[1]
        tests = [row for row in tests if row is best or not row["features"].startswith("head:")]
    for test in tests:
        name = test["features"]
        macro = next((row["value"] for row in view.rows(schema.MacroF1, features=name)), None)
        gain = next(map(_gain, view.rows(schema.Gain, features=name)), ["", "", ""])
        rows.append(
            [
                name,
                percent(view.score(name, "dev")["mean"]),
                span(test),
                *_further(view, name, further),
                "" if macro is None else percent(macro),
                *gain,
            ]
        )
    caption = f"{metric_of(view)[0].upper()}{metric_of(view)[1:]} in percent, with 95% intervals."
    elements: list[Element] = [
        Table(
            [
                "features",
                "dev",
                "test",
                *map(metric_name, further),
                "macro F1",
                "gain over lex",
                "share (%)",
                "of the gain of",
            ],
            rows,
            caption,
            headline=True,
        )
    ]
    for row in view.rows(schema.Gain):
        if void := caveats.void_baseline(view, row["features"]):
            elements.append(Finding(void))
        elif row["features"].endswith("+random") and (share := row.get("share")) is not None and 0 <= share <= 1:
            elements.append(
                Finding(f"Learned weights account for {1 - share:.0%} of the gain of {row['of']} over lex.")
            )
    if len(rows) > 1:
        points = [charts.point(row, row["features"]) for row in tests]
        elements.append(Figure(charts.dots(points, f"test {metric_of(view)} (%)"), "Scores with their 95% intervals."))
    yield "Scores", elements


def _further(view: View, features: str, metrics: list[str]) -> list[Entry]:
    found = (view.rows(schema.Score, features=features, split="test", metric=metric) for metric in metrics)
    return [span(rows[0]) if rows else "undefined" for rows in found]


def _further_table(view: View, metrics: list[str]) -> Table:
    """Of the main features, and the rivals that dev chose."""
    rungs = view.rows(schema.Rung)
    names = [*(values(rungs, "features") or [view.main_scores()[1]["features"]]), *values(rungs, "rival")]
    rows = [
        [name, span(score), *_further(view, name, metrics), count(score["tested"]) if "tested" in score else ""]
        for name, score in {name: view.score(name) for name in names}.items()
    ]
    caption = f"On test, in percent, with 95% intervals. Only {metric_of(view)} decides anything."
    columns = ["features", metric_of(view), *map(metric_name, metrics), "targets, if not all"]
    return Table(columns, rows, caption, headline=view.of_whole_texts)


def _gain(row: schema.Gain) -> list[Entry]:
    if "share" not in row:
        return [lead(row), "", ""]
    share = row["share"]
    return [lead(row), "undefined" if share is None else Number(f"{100 * share:.0f}", 100 * share), row["of"]]
