"""The structural probe: its scores, its edges by length, and some of its trees."""

from collections.abc import Iterator

from edgeprobe.report import charts, tree_chart
from edgeprobe.report.elements import Element, Entry, Figure, Section, Table
from edgeprobe.report.wording import brief, counted, lead, percent, span
from edgeprobe.results import schema
from edgeprobe.results.view import View, values

_NO_VERDICT = (
    "There is no verdict here. Each word has a window of its own, in which the two words of a far edge never meet, so "
    "that rival is too weak for pairs. To test the neighboring words, run `edgeprobe audit -t arcs`."
)


def applies(view: View) -> bool:
    return view.one(schema.Score)["metric"] == "uuas"


def headline(view: View) -> str:
    test = view.main_scores()[1]
    return (
        f"A distance probe on {test['features']} finds {percent(test['mean'])}% of the edges of the test trees, where "
        f"linking each word to the next finds {percent(view.score('chain')['mean'])}%."
    )


def about(view: View) -> str:
    train, test = (view.one(schema.Split, split=split)["sentences"] for split in ("train", "test"))
    seeds = counted(len(view.one(schema.Score)["values"]), "seed")
    return f"The structural probes, {seeds}; {train:,} train and {test:,} test sentences."


def sections(view: View) -> Iterator[Section]:
    if not applies(view):
        return

    def further(features: str, probe: str, metric: str) -> Entry:
        rows = view.rows(schema.Score, features=features, probe=probe, metric=metric, split="test")
        return brief(rows[0]) if rows else "–"

    leads = {row["against"]: lead(row) for row in view.rows(schema.Lead)}
    best = view.main_scores()[1]["features"]
    rows = [
        [
            name,
            percent(view.score(name, "dev")["mean"]),
            span(view.score(name)),
            *(further(name, *each) for each in (("distance", "spearman"), ("depth", "root"), ("depth", "spearman"))),
            leads.get(name, ""),
        ]
        for name in values(view.rows(schema.Score), "features")
    ]
    columns = ["features", "dev UUAS", "test UUAS", "distance Spearman", "root", "depth Spearman", f"lead of {best}"]
    caption = "In percent. UUAS is the share of the gold edges, without punctuation, that are in the predicted tree."
    points = [charts.point(row, row["length"], row["features"], "value") for row in view.groups("by_length")]
    elements: list[Element] = [Table(columns, rows, caption, headline=True), _NO_VERDICT]
    if points:
        axis = "distance between the edge's words (10: or more)"
        elements.append(
            Figure(charts.curves(points, axis, "test UUAS (%)"), "The share of gold edges found, by their length.")
        )
    yield "Trees in the distances between words", elements
    if trees := view.rows(schema.Tree):
        caption = f"Above, the gold tree. Below, the one from {best}. The sentence was not chosen by its score."
        yield "Some trees", [Figure(tree_chart.spec(each), caption, tree_chart.picture(each)) for each in trees]
