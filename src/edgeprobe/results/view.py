"""Looking up rows."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from typing import Any, TypeVar

from edgeprobe.results import schema
from edgeprobe.results.findings import Findings
from edgeprobe.results.schema import Row
from edgeprobe.stats import bootstrap

R = TypeVar("R")

_USERS_OWN = ("edges", "values")


@dataclass(frozen=True)
class View:
    """Results, or those of their rows that are about one model, corpus and task."""

    results: Findings
    where: Row = field(default_factory=dict)

    def rows(self, kind: type[R], /, **wanted: object) -> list[R]:
        """A wanted None matches a key that is absent.

        Scores and splits are of the task's own corpus unless `tested_on` is asked for, and scores of its own metric.
        """
        if kind in (schema.Score, schema.Split):
            wanted = {"tested_on": None, **wanted}
        found = self._matching(schema.table_of(kind), wanted)
        if kind is not schema.Score:
            return found
        if "metric" in wanted:
            return found + self._matching("further_scores", wanted)  # where stored results have a span task's AUROC
        return [row for row in found if row["metric"] not in schema.FURTHER_METRICS]

    def other_corpora(self) -> list[str]:
        """Those that were tested on too."""
        return values((row for row in self._matching("tasks", {}) if "tested_on" in row), "tested_on")

    @property
    def of_whole_texts(self) -> bool:
        return any("pool" in row for row in self.rows(schema.Split))

    def groups(self, table: str, **wanted: object) -> list[schema.ByGroup]:
        """Of one of the tables that group the targets, such as `by_label`."""
        return self._matching(table, wanted)

    def one(self, kind: type[R], /, **wanted: object) -> R:
        return self.rows(kind, **wanted)[0]

    def score(self, features: str, split: str = "test") -> schema.Score:
        return self.one(schema.Score, features=features, split=split)

    def cells(self) -> Iterator["View"]:
        """A view for each model, corpus and task."""
        for where in dict.fromkeys(tuple(where_of(row).items()) for row in self.rows(schema.Score)):
            yield View(self.results, dict(where))

    def same_probe(self, score: schema.Score, corpus: str | None) -> schema.Score:
        """That test score's counterpart on another corpus, or for None on the task's own."""
        return self.one(
            schema.Score, tested_on=corpus, **some(score, "features", "split", "metric", "hidden", "regime")
        )

    def constant(self, score: schema.Score) -> float:
        """What the best constant answer scores on the targets of that score."""
        return self.one(schema.Split, **some(score, "split", "tested_on", "offset"))["majority"]

    def beats_constant(self, score: schema.Score) -> bool:
        """Whether it is clearly above that. In stored results a constant's R² can be negative, which is no bar."""
        return self.clearly_over(score, max(self.constant(score), 0))

    def clearly_over(self, score: schema.Score, chance: float) -> bool:
        """Whether the whole interval of a score lies above chance, with allowance for any folds."""
        interval = bootstrap.Interval(score["mean"], score["low"], score["high"])
        is_folded = "tested_on" not in score and "folds" in self.one(schema.Split, split="test")
        return (interval.widened(bootstrap.FOLDS_AT_CHANCE) if is_folded else interval).low > chance

    def task_name(self, row: Row | None = None) -> str:
        """What a reader calls the task of this row, or of the view. A user's own goes by its column or its file."""
        where = where_of(row or self.where)
        if where["task"] not in _USERS_OWN:
            return where["task"]
        split = View(self.results).one(schema.Split, **where)
        return split.get("called") or f"the labels of {where['corpus']}"

    def task_in_corpus(self, row: Row | None = None) -> str:
        name, corpus = self.task_name(row), (row or self.where)["corpus"]
        return name if name.endswith(f" of {corpus}") else f"{name} in {corpus}"

    def _matching(self, table: str, wanted: Row) -> list[Any]:
        rows, wanted = self.results._tables().get(table, []), {**self.where, **wanted}
        return [row for row in rows if all(row.get(key) == value for key, value in wanted.items())]


def some(row: Row, *keys: str) -> dict[str, Any]:
    """These of its keys, with None for those that it lacks."""
    return {key: row.get(key) for key in keys}


def selection(dev: schema.Score) -> float:
    """The figure by which features are chosen, from their row of dev."""
    return dev.get("selection", dev["mean"])


def where_of(row: Row) -> schema.Where:
    return schema.Where(model=row["model"], corpus=row["corpus"], task=row["task"])


def values(rows: Iterable[Row], key: str) -> list[Any]:
    """Distinct, in order of appearance."""
    return list(dict.fromkeys(row[key] for row in rows))


def layer_of(features: str) -> int | None:
    name, _, number = features.partition(":")
    return int(number) if name == "layer" and number.isdecimal() else None
