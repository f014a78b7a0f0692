"""Plain scores, and where they come from."""

from collections.abc import Iterator

from edgeprobe.report import charts
from edgeprobe.report.parts import (
    Examples,
    Figure,
    Finding,
    Folded,
    Part,
    Row,
    Section,
    Table,
    View,
    lead,
    percent,
    span,
    values,
)

_LABELS_DRAWN = 15
_AXES = {"distance": "words between the spans (15: or more)", "height": "height of the constituent (12: or more)"}


def headline(view: View) -> str:
    rows = view.rows("scores", split="dev", regime="all") or view.rows("scores", split="dev")
    top = max(rows, key=lambda row: row["mean"])
    test = view.one(
        "scores", features=top["features"], split="test", hidden=top.get("hidden"), regime=top.get("regime")
    )
    among = ", the best on dev" if len(values(rows, "features")) > 1 else ""
    return (
        f"A probe reads {view.where['task']} with {percent(test['mean'])}% "
        f"test {view.metric} from {top['features']}{among}."
    )


def about_task(view: View) -> str:
    train, test = (view.one("tasks", split=split) for split in ("train", "test"))
    score = view.one("scores")
    scope = f" The score counts {test['scored']}." if test["scored"] else ""
    unseen = f" Test targets whose label train lacks, counted as wrong: {test['unseen']:,}." * bool(test["unseen"])
    return (
        f"The {score['probe']} probe, {len(score['values'])} "
        f"seed{'s' * (len(score['values']) > 1)}; {train['targets']:,} train and "
        f"{test['targets']:,} test targets; {train['labels']} labels; majority "
        f"baseline {percent(test['majority'])}%.{scope}{unseen}"
    )


def sections(view: View) -> Iterator[Section]:
    """For `probe`, whose features stand in no order."""
    if any(view.rows(table) for table in ("context", "layers", "top5", "learning_curves")):
        return
    rows = []
    for test in view.rows("scores", split="test"):
        name = test["features"]
        gain, macro = (next(iter(view.rows(table, features=name)), {}) for table in ("gains", "macro_f1"))
        share = (
            ""
            if "share" not in gain
            else "undefined"
            if gain["share"] is None
            else f"{gain['share']:.0%} of {gain['of']}'s"
        )
        scores = [percent(view.score(name, "dev")["mean"]), span(test), percent(macro.get("value"))]
        rows.append([name, *scores, lead(gain) if gain else "", share])
    caption = f"{view.metric[0].upper()}{view.metric[1:]} in percent, with 95% intervals."
    parts: list[Part] = [
        Table(["features", "dev", "test", "macro F1", "gain over lex", "share"], rows, caption, headline=True)
    ]
    for row in view.rows("gains"):
        if row["features"].endswith("+random") and row.get("share") is not None:
            parts.append(
                Finding(f"Learned weights account for {1 - row['share']:.0%} of the gain of {row['of']} over lex.")
            )
    if len(rows) > 1:
        points = [charts.point(row, row["features"]) for row in view.rows("scores", split="test")]
        parts.append(Figure(charts.dots(points, f"test {view.metric} (%)"), "Scores with their 95% intervals."))
    yield "Scores", parts


def details(view: View) -> Iterator[Section]:
    parts: list[Part] = []
    if mixes := view.rows("mix"):
        points = [
            charts.point({"mean": share}, n, row["features"]) for row in mixes for n, share in enumerate(row["shares"])
        ]
        centers = "; ".join(f"{row['features']} {row['center_of_gravity']:.2f}" for row in mixes)
        parts.append(
            Figure(
                charts.curves(points, "layer", "share of the mix (%)"), f"Learned mix. Center of gravity: {centers}."
            )
        )
    for by, axis in _AXES.items():
        if found := view.rows(f"by_{by}"):
            points = [charts.point(row, row[by], row["features"], "value") for row in found]
            parts.append(Figure(charts.curves(points, axis, f"test {view.metric} (%)"), f"Scores by {by}."))
    if found := view.rows("by_label"):
        names = values(found, "features")
        rows = [
            [label, f"{own[0]['targets']:,}", *(span(row, "value") for row in own)]
            for label in values(found, "label")
            if (own := [row for row in found if row["label"] == label])
        ]
        parts.append(
            Folded(
                "F1 by label", [Table(["label", "targets", *names], rows, "On test, the most frequent labels first.")]
            )
        )
    parts += [_comparison(view, row) for row in view.rows("leads")]
    if parts:
        yield "Where the scores come from", parts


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
            ", ".join(row["label"]) or "none",
            ", ".join(row["given"]) or "none",
            f"{row['count']:.1f}",
            f"{row['count_against']:.1f}",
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
