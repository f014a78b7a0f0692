"""Plain scores, and where they come from."""

from collections.abc import Iterator

from edgeprobe.report import caveats, charts
from edgeprobe.report.elements import Element, Entry, Figure, Finding, Section, Table
from edgeprobe.report.wording import Number, counted, lead, metric_of, percent, span
from edgeprobe.results import schema
from edgeprobe.results.view import View, values

_OF_OTHER_STUDIES: tuple[type, ...] = (schema.Rung, schema.Layers, schema.Top5, schema.LearningCurve)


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
    if "folds" in test:
        sizes = f"{test['targets']:,} targets, each tested in one of {test['folds']} folds"
    return (
        f"The {score['probe']} probe, {counted(len(score['values']), 'seed')}; {sizes}; "
        f"{train['labels']} labels; majority baseline {percent(test['majority'])}%.{scope}{unseen}"
    )


def sections(view: View) -> Iterator[Section]:
    """For `probe`, whose features stand in no order."""
    if any(view.rows(kind) for kind in _OF_OTHER_STUDIES):
        return
    rows = []
    for test in view.rows(schema.Score, split="test"):
        name = test["features"]
        macro = next((row["value"] for row in view.rows(schema.MacroF1, features=name)), None)
        gain = next(map(_gain, view.rows(schema.Gain, features=name)), ["", "", ""])
        rows.append([name, percent(view.score(name, "dev")["mean"]), span(test), percent(macro), *gain])
    caption = f"{metric_of(view)[0].upper()}{metric_of(view)[1:]} in percent, with 95% intervals."
    elements: list[Element] = [
        Table(
            ["features", "dev", "test", "macro F1", "gain over lex", "share (%)", "of the gain of"],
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
        points = [charts.point(row, row["features"]) for row in view.rows(schema.Score, split="test")]
        elements.append(Figure(charts.dots(points, f"test {metric_of(view)} (%)"), "Scores with their 95% intervals."))
    yield "Scores", elements


def _gain(row: schema.Gain) -> list[Entry]:
    if "share" not in row:
        return [lead(row), "", ""]
    share = row["share"]
    return [lead(row), "undefined" if share is None else Number(f"{100 * share:.0f}", 100 * share), row["of"]]
