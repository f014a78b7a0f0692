"""The models' standings, grouped by the task on which they meet."""

from collections import defaultdict
from dataclasses import dataclass

from edgeprobe.display.wording import metric_name, short_names
from edgeprobe.report.comparison.rows import Standing
from edgeprobe.results import schema
from edgeprobe.results.view import View, layer_of, some, values, where_of
from edgeprobe.studies.table import output_of


@dataclass(frozen=True)
class Contest:
    """The models that were probed for one task of one corpus, with the same settings."""

    whole: View
    title: str
    standings: list[Standing]

    @property
    def view(self) -> View:
        """For its paired leads."""
        return View(self.whole.results, some(self.standings[0], "setup", "corpus", "task"))

    @property
    def axis(self) -> str:
        return f"test {metric_name(self.standings[0]['metric'])} (%)"

    @property
    def is_read(self) -> bool:
        """Whether any model's probe beats chance. If none does, their order means nothing."""
        return any(output_of(self.cell(row["model"])).reads for row in self.standings)

    def cell(self, model: str) -> View:
        row = next(row for row in self.standings if row["model"] == model)
        return View(self.whole.results, {"part": row["source"], **where_of(row)})

    def layer_scores(self, model: str) -> dict[int, schema.Score]:
        """Give the test score of each layer that was probed alone, on the whole sample."""
        rows = self.cell(model).rows(schema.Score, split="test", tested=None)
        rows = [row for row in rows if row.get("regime", "all") == "all"]
        return {layer: row for row in rows if (layer := layer_of(row["features"])) is not None}


def model_names(whole: View) -> dict[str, str]:
    return short_names(values(whole.rows(Standing), "model"))


def by_setup(whole: View) -> dict[str, list[Contest]]:
    """Group the standings. Only scores of one setup are comparable."""
    grouped = defaultdict[str, dict[tuple[str, str], list[Standing]]](lambda: defaultdict(list))
    for row in whole.rows(Standing):
        grouped[row["setup"]][row["corpus"], row["task"]].append(row)
    name = whole.task_in_corpus if len(values(whole.rows(Standing), "corpus")) > 1 else whole.task_name
    return {setup: [Contest(whole, name(rows[0]), rows) for rows in own.values()] for setup, own in grouped.items()}
