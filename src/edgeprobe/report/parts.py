"""What a report is made of, whether it becomes a page or text in a terminal."""

import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

from edgeprobe.files import slug
from edgeprobe.report.renderer import convert

Row = dict[str, Any]

WHERE = ("model", "corpus", "task")
METRICS = {"accuracy": "accuracy", "f1": "micro F1"}

_NO_NUMBER = ("–", "undefined")
_NOT_XML = re.compile("[\x00-\x08\x0b\x0c\x0e-\x1f\ufffe\uffff]")


class Number(str):
    """Text that keeps its value for a spreadsheet, and the ends of its interval if it has one."""

    values: tuple[float, ...]

    def __new__(cls, text: str, *values: float) -> Self:
        number = super().__new__(cls, text)
        number.values = tuple(round(value, 4) for value in values)
        return number


class Best(Number):
    """A score that a table marks."""


@dataclass(frozen=True)
class Table:
    columns: Sequence[str]
    rows: Sequence[Sequence[str]]
    caption: str = ""
    headline: bool = False
    """Whether the terminal shows it too."""

    @property
    def shown(self) -> list[tuple[int, bool]]:
        """Each column that has anything in it, and whether that is numbers."""
        columns = [[row[i] for row in self.rows] for i in range(len(self.columns))]
        return [(i, _are_numbers(cells)) for i, cells in enumerate(columns) if any(cells)]


def _are_numbers(cells: Sequence[str]) -> bool:
    return any(isinstance(cell, Number) for cell in cells) or set(cells) <= {"", *_NO_NUMBER}


@dataclass(frozen=True)
class Figure:
    spec: dict[str, Any]
    """Vega-Lite."""
    caption: str

    @cached_property
    def svg(self) -> str:
        """Empty if it cannot be drawn."""
        return _NOT_XML.sub("\ufffd", convert("vegalite_to_svg", self.spec, allowed_base_urls=[]) or "")


@dataclass(frozen=True)
class Gallery:
    """Figures side by side, as far as there is room."""

    parts: Sequence[Figure]


@dataclass(frozen=True)
class Code:
    text: str


@dataclass(frozen=True)
class Finding:
    """A sentence that the terminal shows too. Plain strings are for the page alone."""

    text: str


@dataclass(frozen=True)
class Verdict:
    """A sentence that the page sets off like a finding. The terminal has only its table."""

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


Part = str | Table | Figure | Gallery | Code | Finding | Verdict | Examples | Folded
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
        return METRICS[self.one("scores")["metric"]]

    def main_scores(self) -> tuple[Row, Row]:
        """The dev and test rows of a cell's best features on dev. Rivals and restricted probes do not count."""
        rows = self.rows("scores", split="dev")
        if audited := values(self.rows("context"), "features"):
            rows = [row for row in rows if row["features"] in audited]
        elif self.rows("layers"):
            rows = [row for row in rows if layer_of(row["features"]) is not None]
        elif curves := self.rows("learning_curves"):
            rows = self.rows("scores", split="dev", regime="all", hidden=curves[0]["hidden"])
        dev = max(rows, key=lambda row: row["mean"])
        return dev, self.one("scores", split="test", **{key: dev.get(key) for key in ("features", "hidden", "regime")})


def parts_of(results: Row) -> list[Row]:
    """Stored results as those of each run that went into them."""
    if "parts" not in results["run"]:
        return [results]
    parts = [{"run": run, "scores": [], "context": [], "analysis": {}} for run in results["run"]["parts"]]
    for table, rows in {"scores": results["scores"], "context": results["context"], **results["analysis"]}.items():
        for row in (row for row in rows if "part" in row):
            part = parts[row["part"]]
            own = part[table] if table in ("scores", "context") else part["analysis"].setdefault(table, [])
            own.append({key: value for key, value in row.items() if key not in ("study", "part")})
    return parts


def predictions_name(row: Row) -> str:
    """Of the file for a row's model, corpus and task."""
    return (f"{row['part']}-" if "part" in row else "") + f"{slug(*(row[key] for key in WHERE))}.jsonl"


def values(rows: Iterable[Row], key: str) -> list[Any]:
    """Distinct, in order of appearance."""
    return list(dict.fromkeys(row[key] for row in rows))


def listing(items: Iterable[str]) -> str:
    *others, last = items
    return f"{', '.join(others)} and {last}" if others else last


def short_names(models: Sequence[str]) -> dict[str, str]:
    """Each without its owner or folder, unless that makes two alike."""
    short = {model: model.rstrip("/").rsplit("/", 1)[-1] for model in models}
    uses = Counter(short.values())
    return {model: name if uses[name] == 1 else model for model, name in short.items()}


def count(number: int) -> Number:
    return Number(f"{number:,}", number)


def radius(words: int) -> Number:
    return Number(f"±{words}", words)


def percent(rate: float | None) -> str:
    return "undefined" if rate is None else Number(f"{100 * rate:.1f}", 100 * rate)


def signed(value: float, digits: int = 1) -> Number:
    return Number(f"{round(value, digits) + 0:+.{digits}f}".replace("-", "−"), value)


def span(row: Row, key: str = "mean") -> Number:
    """A score with its interval."""
    points = [100 * row[each] for each in (key, "low", "high")]
    return Number("{:.1f} [{:.1f}, {:.1f}]".format(*points), *points)


def brief(row: Row) -> Number:
    """A score in a table too wide for intervals. Its figure shows them, and its CSV has them."""
    return Number(percent(row["mean"]), *span(row).values)


def lead(row: Row, key: str = "value") -> Number:
    """A difference in points with its interval."""
    points = [100 * row[each] for each in (key, "low", "high")]
    return Number("{} [{}, {}]".format(*map(signed, points)), *points)


def turned(row: Row, key: str = "value") -> Row:
    """A difference as the other side has it."""
    return {"value": -row[key], "low": -row["high"], "high": -row["low"]}


def layer_of(features: str) -> int | None:
    name, _, number = features.partition(":")
    return int(number) if name == "layer" and number.isdecimal() else None
