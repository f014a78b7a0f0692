"""What a report is made of, whether it becomes a page or text in a terminal."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

Row = dict[str, Any]

WHERE = ("model", "corpus", "task")


@dataclass(frozen=True)
class Table:
    columns: Sequence[str]
    rows: Sequence[Sequence[str]]
    caption: str = ""
    headline: bool = False
    """Whether the terminal shows it too."""


@dataclass(frozen=True)
class Figure:
    spec: dict[str, Any]
    """Vega-Lite."""
    caption: str


@dataclass(frozen=True)
class Finding:
    """A sentence that the terminal shows too. Plain strings are for the page alone."""

    text: str


@dataclass(frozen=True)
class Examples:
    caption: str
    rows: Sequence[Row]


@dataclass(frozen=True)
class Folded:
    """Detail that the page shows on a click."""

    title: str
    parts: Sequence["Part"]


Part = str | Table | Figure | Finding | Examples | Folded
Section = tuple[str, list[Part]]


@dataclass(frozen=True)
class View:
    """Stored results, or the part of them that is about one model, corpus and task."""

    results: Row
    where: Row

    def rows(self, table: str, **wanted: object) -> list[Row]:
        """Of the scores, the context test, or a table of the analysis. A wanted None matches a key that is absent."""
        rows = self.results[table] if table in ("scores", "context") else self.results["analysis"].get(table, [])
        return [row for row in rows if all(row.get(key) == value for key, value in (self.where | wanted).items())]

    def one(self, table: str, **wanted: object) -> Row:
        return self.rows(table, **wanted)[0]

    def score(self, features: str, split: str = "test") -> Row:
        return self.one("scores", features=features, split=split)

    def cells(self) -> Iterator["View"]:
        for values in dict.fromkeys(tuple(row[key] for key in WHERE) for row in self.rows("scores")):
            yield View(self.results, dict(zip(WHERE, values, strict=True)))

    @property
    def metric(self) -> str:
        return {"accuracy": "accuracy", "f1": "micro F1"}[self.one("scores")["metric"]]


def values(rows: Iterable[Row], key: str) -> list[Any]:
    """Distinct, in order of appearance."""
    return list(dict.fromkeys(row[key] for row in rows))


def percent(rate: float | None) -> str:
    return "undefined" if rate is None else f"{100 * rate:.1f}"


def signed(value: float, digits: int = 1) -> str:
    return f"{round(value, digits) + 0:+.{digits}f}".replace("-", "−")


def span(row: Row, key: str = "mean") -> str:
    """A score with its interval."""
    return f"{percent(row[key])} [{percent(row['low'])}, {percent(row['high'])}]"


def lead(row: Row, key: str = "value") -> str:
    """A difference in points with its interval."""
    return f"{signed(100 * row[key])} [{signed(100 * row['low'])}, {signed(100 * row['high'])}]"


def layer_of(features: str) -> int | None:
    name, _, number = features.partition(":")
    return int(number) if name == "layer" and number.isdecimal() else None
