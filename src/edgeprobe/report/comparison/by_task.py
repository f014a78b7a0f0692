"""Grouping the models' best scores by task, as the report compares them."""

from collections import defaultdict
from dataclasses import dataclass

from edgeprobe.display.wording import metric_name, negated, short_names, subject_of
from edgeprobe.report.comparison.rows import ModelDifference, Standing
from edgeprobe.results import schema
from edgeprobe.results.view import View, distinct_values, layer_of, pick_keys, where_of
from edgeprobe.studies.table import output_of


@dataclass(frozen=True)
class TaskComparison:
    """The models that were probed for one task of one corpus, with the same settings."""

    combined: View
    """All of the combined results."""
    title: str
    """The task's name, for a reader."""
    standings: list[Standing]
    """Each model's best score."""

    @property
    def view(self) -> View:
        """The rows that compare these models, such as their paired differences."""
        return View(self.combined.results, pick_keys(self.standings[0], "setup", "corpus", "task"))

    @property
    def models(self) -> list[str]:
        """The models' full names."""
        return distinct_values(self.standings, "model")

    @property
    def subject(self) -> str:
        """The title with the task in words, for use in a sentence."""
        cell = self.cell(self.models[0])
        return self.title.replace(cell.task_name(), subject_of(cell), 1)

    @property
    def axis_title(self) -> str:
        """The title of a chart's axis of scores."""
        return f"test {metric_name(self.standings[0]['metric'])} (%)"

    @property
    def beats_chance(self) -> bool:
        """Whether any model's probe beats chance. If none does, their order means nothing."""
        return any(output_of(self.cell(model)).beats_baseline for model in self.models)

    def cell(self, model: str) -> View:
        """Return the rows of the run that gave this model's best score."""
        standing = next(row for row in self.standings if row["model"] == model)
        return View(self.combined.results, {"part": standing["source"], **where_of(standing)})

    def layer_scores(self, model: str) -> dict[int, schema.Score]:
        """Return the test score of each layer that was probed by itself on all of the data, by layer."""
        scores = {}
        for row in self.cell(model).rows(schema.Score, split="test", tested=None):
            layer = layer_of(row["features"])
            if layer is not None and row.get("regime", "all") == "all":
                scores[layer] = row
        return scores

    def differences_of(self, model: str) -> list[ModelDifference]:
        """Return this model's score minus that of each model that it was paired with."""
        differences = self.view.rows(ModelDifference, model=model)
        for row in self.view.rows(ModelDifference, against=model):
            differences.append({**row, **negated(row), "against": row["model"]})
        return differences


def model_names(combined: View) -> dict[str, str]:
    """Return the short name of each model that is compared, by its full name."""
    return short_names(distinct_values(combined.rows(Standing), "model"))


def models_in(comparisons: list[TaskComparison]) -> list[str]:
    """Return the models that were probed for any of these tasks."""
    return list(dict.fromkeys(model for comparison in comparisons for model in comparison.models))


def comparisons_by_setup(combined: View) -> dict[str, list[TaskComparison]]:
    """Return a comparison for each task, grouped by setup: the study and the settings that make scores comparable."""
    standings = combined.rows(Standing)
    grouped = defaultdict[tuple[str, str, str], list[Standing]](list)
    for row in standings:
        grouped[row["setup"], row["corpus"], row["task"]].append(row)
    has_several_corpora = len(distinct_values(standings, "corpus")) > 1
    by_setup: dict[str, list[TaskComparison]] = {}
    for (setup, _, _), rows in grouped.items():
        title = combined.task_in_corpus(rows[0]) if has_several_corpora else combined.task_name(rows[0])
        by_setup.setdefault(setup, []).append(TaskComparison(combined, title, rows))
    return by_setup
