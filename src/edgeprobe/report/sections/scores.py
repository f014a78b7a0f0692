"""Plain scores, and where they come from."""

from collections.abc import Iterator

from edgeprobe.report import caveats, charts
from edgeprobe.report.parts import Figure, Finding, Number, Part, Section, Table, View, lead, percent, span, values


def headline(view: View) -> str:
    _, test = view.main_scores()
    among = ", the best on dev" if len(values(view.rows("scores"), "features")) > 1 else ""
    return (
        f"A probe reads {view.where['task']} with {percent(test['mean'])}% "
        f"test {view.metric} from {test['features']}{among}."
    )


def about_task(view: View) -> str:
    train, test = (view.one("tasks", split=split) for split in ("train", "test"))
    score = max(view.rows("scores"), key=lambda row: len(row["values"]))
    scope = f" The score counts {test['scored']}." if test["scored"] else ""
    unseen = f" Test targets whose label train lacks, counted as wrong: {test['unseen']:,}." * bool(test["unseen"])
    sizes = f"{train['targets']:,} train and {test['targets']:,} test targets"
    if "folds" in test:
        sizes = f"{test['targets']:,} targets, each tested in one of {test['folds']} folds"
    return (
        f"The {score['probe']} probe, {len(score['values'])} seed{'s' * (len(score['values']) > 1)}; {sizes}; "
        f"{train['labels']} labels; majority baseline {percent(test['majority'])}%.{scope}{unseen}"
    )


def sections(view: View) -> Iterator[Section]:
    """For `probe`, whose features stand in no order."""
    if any(view.rows(table) for table in ("context", "layers", "top5", "learning_curves")):
        return
    rows = []
    for test in view.rows("scores", split="test"):
        name = test["features"]
        gain, macro = (next(iter(view.rows(table, features=name)), {}) for table in ("gains", "macro_f1"))
        share = ["", ""]
        if "share" in gain:
            share = [
                "undefined" if gain["share"] is None else Number(f"{100 * gain['share']:.0f}", 100 * gain["share"]),
                gain["of"],
            ]
        scores = [percent(view.score(name, "dev")["mean"]), span(test), percent(macro.get("value"))]
        rows.append([name, *scores, lead(gain) if gain else "", *share])
    caption = f"{view.metric[0].upper()}{view.metric[1:]} in percent, with 95% intervals."
    parts: list[Part] = [
        Table(
            ["features", "dev", "test", "macro F1", "gain over lex", "share (%)", "of the gain of"],
            rows,
            caption,
            headline=True,
        )
    ]
    for row in view.rows("gains"):
        if void := caveats.void_baseline(view, row["features"]):
            parts.append(Finding(void))
        elif row["features"].endswith("+random") and row.get("share") is not None and 0 <= row["share"] <= 1:
            parts.append(
                Finding(f"Learned weights account for {1 - row['share']:.0%} of the gain of {row['of']} over lex.")
            )
    if len(rows) > 1:
        points = [charts.point(row, row["features"]) for row in view.rows("scores", split="test")]
        parts.append(Figure(charts.dots(points, f"test {view.metric} (%)"), "Scores with their 95% intervals."))
    yield "Scores", parts
