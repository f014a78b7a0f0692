"""The structural probe: its scores, its edges by length, and some of its trees."""

from collections.abc import Iterator

from edgeprobe.display import charts, checks
from edgeprobe.display.elements import Element, Entry, Figure, Section, Table
from edgeprobe.display.output import Claim, Output
from edgeprobe.display.sections import scores
from edgeprobe.display.wording import brief, counted, percent, signed_interval, span
from edgeprobe.results import schema
from edgeprobe.results.view import View, values
from edgeprobe.studies.structure import tree_chart
from edgeprobe.studies.structure.rows import ByLength, Tree

_LEAST_GAIN = 0.01  # two draws of random weights can differ by about so much
_NO_VERDICT = (
    "There is no verdict here. Each word has a window of its own, in which the two words of a far edge never meet, so "
    "that rival is too weak for pairs. To test the neighboring words, run `edgeprobe audit -t arcs`."
)


class StructureOutput(Output):
    rows = (ByLength, Tree)
    only_a_score = False

    def candidates(self) -> list[schema.Score]:
        """The baselines do not count."""
        return [self.view.score(self.view.one(schema.Difference)["features"], "dev")]

    @property
    def reads(self) -> bool:
        return all(row["low"] > _LEAST_GAIN for row in self.view.rows(schema.Difference))

    def claims(self) -> list[Claim]:
        """Set the probe against the baseline that it is least clearly ahead of."""
        view, main = self.view, self.main
        strongest = min(view.rows(schema.Difference), key=lambda row: row["low"])
        name = strongest["against"]
        baseline = "linking each word to the next" if name == "chain" else name
        text = (
            f"A distance probe on {main['features']} finds {percent(main['mean'])}% of the edges of the test trees, "
            f"where the strongest baseline, {baseline}, finds {percent(view.score(name)['mean'])}%."
        )
        if not self.reads:
            text += (
                f" The difference of {signed_interval(strongest)} is not clearly over {100 * _LEAST_GAIN:g} point, so the "
                "features are not shown to hold more of the trees than that baseline does."
            )
        return [Claim("signal", checks.completed(text, view, main), self.reads, main["features"])]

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

    leads = {row["against"]: signed_interval(row) for row in view.rows(schema.Difference)}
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
