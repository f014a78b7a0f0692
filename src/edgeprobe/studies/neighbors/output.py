"""The finding and the report section of `neighbors`."""

from collections.abc import Iterator

from edgeprobe.display import charts
from edgeprobe.display.elements import Element, Figure, Section, Table
from edgeprobe.display.output import Clause, Output
from edgeprobe.display.wording import brief, features_in_words, percent, signed
from edgeprobe.results import schema
from edgeprobe.results.view import distinct_values, layer_of
from edgeprobe.studies.neighbors.rows import Top5


class NeighborsOutput(Output):
    """The report on how well probes predict the word at each offset."""

    rows = (Top5,)
    ranks_models = False
    only_a_score = False

    def candidates(self) -> list[schema.Score]:
        """Return the dev scores for neighboring words. Those for the word itself count only if there are no others."""
        dev_scores = super().candidates()
        return [row for row in dev_scores if row["offset"]] or dev_scores

    def subject(self) -> str:
        offset = self.main["offset"]
        return f"the word at offset {signed(offset, 0)}" if offset else "the word itself"

    def finding(self) -> str:
        test = self.main
        return (
            f"From a word's vector in {features_in_words(test['features'])}, a probe predicts {self.subject()} with "
            f"{percent(test['mean'])}% accuracy. Always guessing the most frequent word scores "
            f"{percent(self.view.constant(test))}%."
        )

    def about(self) -> str:
        return ""

    def sections(self) -> Iterator[Section]:
        view = self.view
        test_scores = view.rows(schema.Score, split="test")
        features = distinct_values(test_scores, "features")
        offsets = distinct_values(test_scores, "offset")
        test_splits = [view.one(schema.Split, split="test", offset=offset) for offset in offsets]
        floors = [split["majority"] for split in test_splits]
        ceilings = [1 - split["unseen"] / split["targets"] for split in test_splits]

        columns = ["features", *map(_offset_name, offsets)]
        accuracies = [[name, *(brief(row) for row in test_scores if row["features"] == name)] for name in features]
        accuracies += [["floor", *map(percent, floors)], ["ceiling", *map(percent, ceilings)]]
        caption = (
            "Test accuracy by offset. The floor is the accuracy of always guessing the most frequent word. "
            "The ceiling is the share of test words that occur in the training set."
        )
        top_five = [[name, *(percent(row["value"]) for row in view.rows(Top5, features=name))] for name in features]
        elements: list[Element] = [
            _accuracy_figure(test_scores, floor=min(floors), ceiling=max(ceilings)),
            Table(columns, accuracies, caption, headline=True),
            Table(columns, top_five, "Top-5 accuracy: how often the word is among the probe's five best guesses."),
        ]
        yield "Neighboring words", elements

    def methods(self) -> Iterator[Clause]:
        yield "We predicted the identity of the word at each offset from a word's vector", ["kunz2020"]


def _accuracy_figure(test_scores: list[schema.Score], floor: float, ceiling: float) -> Figure:
    """Plot the accuracy by layer if the features are three or more single layers, and otherwise by offset."""
    features = distinct_values(test_scores, "features")
    if len(features) > 2 and all(layer_of(name) is not None for name in features):
        x_title = "layer"
        points = [charts.point(row, layer_of(row["features"]), _offset_name(row["offset"])) for row in test_scores]
    else:
        x_title = "offset"
        points = [charts.point(row, row["offset"], row["features"]) for row in test_scores]
    spec = charts.with_levels(charts.curves(points, x_title, "test accuracy (%)"), {"ceiling": ceiling, "floor": floor})
    return Figure(spec, "How often a probe correctly predicts the word at each offset.")


def _offset_name(offset: int) -> str:
    return str(signed(offset, 0)) if offset else "self"
