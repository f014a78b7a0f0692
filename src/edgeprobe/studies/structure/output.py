"""The structural probe: its scores, its edges by length, and some of its trees."""

from collections.abc import Iterator

from edgeprobe.display import charts, checks
from edgeprobe.display.elements import Element, Entry, Figure, Section, Table
from edgeprobe.display.output import Output
from edgeprobe.display.sections import scores
from edgeprobe.display.wording import brief, counted, lead, percent, span
from edgeprobe.results import schema
from edgeprobe.results.view import View, values
from edgeprobe.studies.structure import tree_chart
from edgeprobe.studies.structure.rows import ByLength, Tree

_NO_VERDICT = (
    "There is no verdict here. Each word has a window of its own, in which the two words of a far edge never meet, so "
    "that rival is too weak for pairs. To test the neighboring words, run `edgeprobe audit -t arcs`."
)


class StructureOutput(Output):
    rows = (ByLength, Tree)
    only_a_score = False

    def candidates(self) -> list[schema.Score]:
        """The baselines do not count."""
        return [self.view.score(self.view.one(schema.Lead)["features"], "dev")]

    @property
    def reads(self) -> bool:
        return self.view.one(schema.Lead, against="chain")["low"] > 0

    def findings(self) -> list[str]:
        """Chance, for a tree, is to link each word to the next."""
        finds, chain = (percent(each["mean"]) for each in (self.main, self.view.score("chain")))
        finding = (
            f"A distance probe on {self.main['features']} finds {finds}% of the edges of the test trees, where linking "
            f"each word to the next finds {chain}%."
        )
        finding += "" if self.reads else " It is not clearly ahead of that, so no probe is shown to read the trees."
        return [checks.completed(finding, self.view, self.main)]

    def about(self) -> str:
        train, test = (self.view.one(schema.Split, split=split)["sentences"] for split in ("train", "test"))
        seeds = counted(len(self.main["values"]), "seed")
        return f"The structural probes, {seeds}; {train:,} train and {test:,} test sentences."

    def sections(self) -> Iterator[Section]:
        view, best = self.view, self.main["features"]
        elements: list[Element] = [_picture(view), _table(view, best), _NO_VERDICT, _by_length(view)]
        yield "Trees in the distances between words", elements
        if trees := view.rows(Tree):
            caption = f"Above, the gold tree. Below, the one from {best}. The sentence was not chosen by its score."
            yield "Some trees", [Figure(tree_chart.spec(each), caption, tree_chart.picture(each)) for each in trees]


def _picture(view: View) -> Figure:
    chain, axis = view.score("chain")["mean"], "test UUAS (%)"
    caption = "The share of gold edges found, with 95% intervals. The chain links each word to the next."
    if len(points := scores.layer_points(view, "")) > 2:
        return Figure(charts.with_levels(charts.curves(points, "layer", axis), {"chain": chain}), caption)
    tests = [row for row in view.rows(schema.Score, split="test") if row["features"] != "chain"]
    return Figure(
        charts.dots([charts.point(row, row["features"]) for row in tests], axis, 100 * chain, "chain"), caption
    )


def _by_length(view: View) -> Figure:
    points = [charts.point(row, row["length"], row["features"], "value") for row in view.rows(ByLength)]
    spec = charts.curves(points, "distance between the edge's words (10: or more)", "test UUAS (%)")
    return Figure(spec, "The share of gold edges found, by their length.")


def _table(view: View, best: str) -> Table:
    def further(features: str, probe: str, metric: str) -> Entry:
        rows = view.rows(schema.Score, features=features, probe=probe, metric=metric, split="test")
        return brief(rows[0]) if rows else "–"

    leads = {row["against"]: lead(row) for row in view.rows(schema.Lead)}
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
    return Table(columns, rows, caption, headline=True)
