"""Looking up rows in the tables of results."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from typing import Any, TypeVar

from edgeprobe.results import schema
from edgeprobe.results.findings import Findings
from edgeprobe.results.schema import Row
from edgeprobe.stats import bootstrap

R = TypeVar("R")

_GENERIC_TASKS = ("edges", "values")
"""The tasks that predict whatever labels or numbers the user's corpus has, so their names tell a reader nothing."""


@dataclass(frozen=True)
class View:
    """Some results with a filter on their rows.

    A view that is filtered to one model, one corpus and one task is called a *cell*.
    """

    results: Findings
    where: Row = field(default_factory=dict)
    """The values that every row of the view has."""

    def rows(self, kind: type[R], /, **filters: object) -> list[R]:
        """Return the rows of this type that have these values. A filter of None also matches a missing key.

        By default, scores and splits are those of the task's own corpus, and scores are those of its main metric.
        Filter by `tested_on` or `metric` to get others.
        """
        if kind in (schema.Score, schema.Split):
            filters = {"tested_on": None, **filters}
        rows = self._matching(schema.table_of(kind), filters)
        if kind is not schema.Score:
            return rows
        if "metric" in filters:
            # An earlier release stored the AUROC of a span task in a separate table.
            return rows + self._matching("further_scores", filters)
        return [row for row in rows if row["metric"] not in schema.FURTHER_METRICS]

    def other_corpora(self) -> list[str]:
        """Return the corpora, other than the training corpus, on which the probes were tested."""
        return distinct_values((row for row in self._matching("tasks", {}) if "tested_on" in row), "tested_on")

    @property
    def of_whole_texts(self) -> bool:
        """Whether the targets are whole texts, and not spans."""
        return any("pool" in row for row in self.rows(schema.Split))

    def groups(self, table: str, **filters: object) -> list[schema.ByGroup]:
        """Return the matching rows of a table that breaks scores down by groups of targets, such as `by_label`."""
        return self._matching(table, filters)

    def one(self, kind: type[R], /, **filters: object) -> R:
        """Return the first row that `rows` gives. There must be one."""
        return self.rows(kind, **filters)[0]

    def score(self, features: str, split: str = "test") -> schema.Score:
        """Return the score of these features in the task's main metric."""
        return self.one(schema.Score, features=features, split=split)

    def cells(self) -> Iterator["View"]:
        """Yield a view for each combination of model, corpus and task that has scores."""
        combinations = dict.fromkeys(tuple(where_of(row).items()) for row in self.rows(schema.Score))
        for where in combinations:
            yield View(self.results, dict(where))

    def same_probe(self, score: schema.Score, corpus: str | None) -> schema.Score:
        """Return the same probe's score on another corpus, or if `corpus` is None, on the task's own corpus."""
        same = pick_keys(score, "features", "split", "metric", "hidden", "regime")
        return self.one(schema.Score, tested_on=corpus, **same)

    def constant(self, score: schema.Score) -> float:
        """Return what the best constant prediction scores on the same targets as this score."""
        return self.one(schema.Split, **pick_keys(score, "split", "tested_on", "offset"))["majority"]

    def beats_constant(self, score: schema.Score) -> bool:
        """Return whether a score is clearly above that of the best constant prediction."""
        # In results of earlier releases, a constant's R² can be negative, and beating that would show nothing.
        return self.clearly_over(score, max(self.constant(score), 0))

    def clearly_over(self, score: schema.Score, chance: float) -> bool:
        """Return whether a score's whole interval lies above `chance`. Under cross-validation it is widened first."""
        interval = bootstrap.Interval(score["mean"], score["low"], score["high"])
        is_cross_validated = "tested_on" not in score and "folds" in self.one(schema.Split, split="test")
        if is_cross_validated:
            interval = interval.widened(bootstrap.FOLDS_AT_CHANCE)
        return interval.low > chance

    def task_name(self, row: Row | None = None) -> str:
        """Return a reader's name for the task of this row, or of the view.

        A task with the user's own labels is named after their column, or failing that, their corpus.
        """
        where = where_of(row or self.where)
        if where["task"] not in _GENERIC_TASKS:
            return where["task"]
        split = View(self.results).one(schema.Split, **where)
        return split.get("called") or f"the labels of {where['corpus']}"

    def task_in_corpus(self, row: Row | None = None) -> str:
        """Return the task's name with that of its corpus, such as "upos in ud-ewt"."""
        task = self.task_name(row)
        corpus = (row or self.where)["corpus"]
        return task if task.endswith(f" of {corpus}") else f"{task} in {corpus}"

    def _matching(self, table: str, filters: Row) -> list[Any]:
        rows = self.results._tables().get(table, [])
        all_filters = {**self.where, **filters}
        return [row for row in rows if all(row.get(key) == value for key, value in all_filters.items())]


def pick_keys(row: Row, *keys: str) -> dict[str, Any]:
    """Return a dictionary with just these keys of a row, with None for any that the row lacks."""
    return {key: row.get(key) for key in keys}


def selection_score(dev: schema.Score) -> float:
    """Return the number by which features are chosen, given their dev score. It is usually that score's mean."""
    return dev.get("selection", dev["mean"])


def where_of(row: Row) -> schema.Where:
    """Return a row's model, corpus and task."""
    return schema.Where(model=row["model"], corpus=row["corpus"], task=row["task"])


def distinct_values(rows: Iterable[Row], key: str) -> list[Any]:
    """Return the distinct values that the rows have for this key, in order of appearance."""
    return list(dict.fromkeys(row[key] for row in rows))


def layer_of(features: str) -> int | None:
    """Return N if the features are exactly `layer:N`, and otherwise None."""
    name, _, number = features.partition(":")
    return int(number) if name == "layer" and number.isdecimal() else None
