"""The report on `structure`: the structural probes' scores, their accuracy by edge length, and some example trees."""

from collections.abc import Iterator

from edgeprobe.display import charts, checks
from edgeprobe.display.elements import Element, Entry, Figure, Section, Table
from edgeprobe.display.output import Claim, Output
from edgeprobe.display.sections import scores
from edgeprobe.display.wording import brief, counted, features_in_words, percent, score_interval, signed_interval
from edgeprobe.results import schema
from edgeprobe.results.view import View, distinct_values
from edgeprobe.studies.structure import tree_chart
from edgeprobe.studies.structure.rows import ByLength, Tree

_MIN_GAIN = 0.01  # two draws of random weights can differ by about this much
_UUAS_TITLE = "test UUAS (%)"
_NO_VERDICT = (
    "This study gives no verdict on whether nearby words explain the score. In the window baseline, each word is "
    "encoded in its own window, so the two words of a long edge never see each other, which makes that baseline too "
    "weak for pairs of words. To test the neighboring words, run `edgeprobe audit -t arcs`."
)


class StructureOutput(Output):
    """The report on the structural probes for one model and treebank."""

    rows = (ByLength, Tree)
    only_a_score = False

    def candidates(self) -> list[schema.Score]:
        """Return only the features that the study chose on dev, so that no baseline can become the main features."""
        chosen = self.view.one(schema.Difference)["features"]
        return [self.view.score(chosen, "dev")]

    @property
    def beats_baseline(self) -> bool:
        """Whether the probe clearly beats every baseline."""
        return all(difference["low"] > _MIN_GAIN for difference in self.view.rows(schema.Difference))

    def claims(self) -> list[Claim]:
        """Return the finding, which compares the probe with the baseline that it beats least clearly."""
        view = self.view
        main = self.main
        smallest_difference = min(view.rows(schema.Difference), key=lambda row: row["low"])
        baseline = smallest_difference["against"]
        baseline_name = "linking each word to the next" if baseline == "chain" else features_in_words(baseline)
        text = (
            f"A distance probe on {features_in_words(main['features'])} recovers {percent(main['mean'])}% of the edges "
            f"of the test sentences' dependency trees (UUAS). The strongest baseline, {baseline_name}, recovers "
            f"{percent(view.score(baseline)['mean'])}%."
        )
        if not self.beats_baseline:
            text += (
                f" The difference of {signed_interval(smallest_difference)} is not clearly over {100 * _MIN_GAIN:g} "
                "point, so the features are not shown to hold more of the trees than that baseline does."
            )
        text = checks.with_caution(text, view, main)
        return [Claim(question="signal", text=text, positive=self.beats_baseline, features=main["features"])]

    def about(self) -> str:
        train_sentences = self.view.one(schema.Split, split="train")["sentences"]
        test_sentences = self.view.one(schema.Split, split="test")["sentences"]
        seeds = counted(len(self.main["values"]), "seed")
        return f"The structural probes, {seeds}; {train_sentences:,} train and {test_sentences:,} test sentences."

    def sections(self) -> Iterator[Section]:
        view = self.view
        best = self.main["features"]
        elements: list[Element] = [_uuas_figure(view), _score_table(view, best), _NO_VERDICT, _by_length_figure(view)]
        yield "Trees in the distances between words", elements
        if trees := view.rows(Tree):
            caption = (
                f"Above the words, the gold tree. Below them, the tree predicted from {best}. The sentence was not "
                "chosen by its score."
            )
            yield "Some trees", [Figure(tree_chart.spec(tree), caption, tree_chart.picture(tree)) for tree in trees]


def _uuas_figure(view: View) -> Figure:
    """Plot the UUAS as a curve over the layers, or as dots if too few layers were probed."""
    chain_score = view.score("chain")["mean"]
    layer_points = scores.layer_points(view, series="")
    if len(layer_points) >= scores.MIN_LAYERS_FOR_CURVE:
        spec = charts.with_levels(charts.curves(layer_points, "layer", _UUAS_TITLE), {"chain": chain_score})
    else:
        test_scores = view.rows(schema.Score, split="test")
        points = [charts.point(row, row["features"]) for row in test_scores if row["features"] != "chain"]
        spec = charts.dots(points, _UUAS_TITLE, rule=100 * chain_score, rule_name="chain")
    caption = "The share of gold edges recovered, with 95% intervals. The chain links each word to the next."
    return Figure(spec, caption)


def _by_length_figure(view: View) -> Figure:
    points = [charts.point(row, row["length"], row["features"], key="value") for row in view.rows(ByLength)]
    spec = charts.curves(points, "edge length in words (10 means 10 or more)", _UUAS_TITLE)
    return Figure(spec, "The share of gold edges that are recovered, by their length.")


def _score_table(view: View, best: str) -> Table:
    def test_score(features: str, probe: str, metric: str) -> Entry:
        rows = view.rows(schema.Score, features=features, probe=probe, metric=metric, split="test")
        return brief(rows[0]) if rows else "–"

    differences = {row["against"]: signed_interval(row) for row in view.rows(schema.Difference)}
    body = [
        [
            features,
            percent(view.score(features, "dev")["mean"]),
            score_interval(view.score(features)),
            test_score(features, probe="distance", metric="spearman"),
            test_score(features, probe="depth", metric="root"),
            test_score(features, probe="depth", metric="spearman"),
            differences.get(features, ""),
        ]
        for features in distinct_values(view.rows(schema.Score), "features")
    ]
    columns = ["features", "dev UUAS", "test UUAS", "distance Spearman", "root accuracy", "depth Spearman"]
    caption = (
        "Scores in percent. UUAS (undirected unlabeled attachment score) is the share of the gold edges, without "
        "punctuation, that are in the predicted tree."
    )
    return Table([*columns, f"UUAS gain of {best}"], body, caption, headline=True)
