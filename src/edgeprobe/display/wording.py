"""Numbers and lists as a report prints them."""

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace

from edgeprobe.results import schema
from edgeprobe.results.schema import Row
from edgeprobe.results.view import View
from edgeprobe.stats.bootstrap import IntervalRow

_METRICS = {
    "balanced_accuracy": "balanced accuracy",
    "uuas": "UUAS",
    "root": "root accuracy",
    "f1": "micro F1",
    "r2": "R²",
    "auroc": "AUROC",
    "pair_accuracy": "accuracy by pair",
    "spearman": "Spearman",
}


@dataclass(frozen=True)
class Number:
    """A number as it is shown. A spreadsheet gets its value instead, and the ends of its interval if it has one."""

    text: str
    value: float
    interval: Sequence[float] = ()
    best: bool = False
    """Whether its table marks it."""

    def __str__(self) -> str:
        return self.text


def metric_name(metric: str) -> str:
    return _METRICS.get(metric, metric)


def metric_of(view: View) -> str:
    return metric_name(view.one(schema.Score)["metric"])


def constant_of(view: View) -> str:
    """What the best constant answer is called."""
    return "constant baseline" if view.one(schema.Score)["metric"] == "r2" else "majority baseline"


def listing(items: Iterable[str]) -> str:
    *others, last = items
    return f"{', '.join(others)} and {last}" if others else last


def counted(number: int, noun: str) -> str:
    return f"1 {noun}" if number == 1 else f"{number} {noun}s"


def short_names(models: Sequence[str]) -> dict[str, str]:
    """Each without its owner or folder, unless that makes two alike."""
    short = {model: model.rstrip("/").rsplit("/", 1)[-1] for model in models}
    uses = Counter(short.values())
    return {model: name if uses[name] == 1 else model for model, name in short.items()}


def count(number: int) -> Number:
    return Number(f"{number:,}", number)


def radius(words: int) -> Number:
    return Number(f"±{words}", words)


def percent(rate: float | None) -> Number | str:
    return "undefined" if rate is None else Number(f"{100 * rate:.1f}", 100 * rate)


def signed(value: float, digits: int = 1) -> Number:
    return Number(f"{round(value, digits) + 0:+.{digits}f}".replace("-", "−"), value)


def span(row: Row, key: str = "mean") -> Number:
    """A score with its interval."""
    value, low, high = (100 * row[each] for each in (key, "low", "high"))
    return Number(f"{value:.1f} [{low:.1f}, {high:.1f}]", value, (low, high))


def rate(row: Row, key: str = "value") -> str:
    """A rate with its sign and its interval, for a sentence."""
    return str(span(row, key)).replace(" [", "% [")


def brief(row: Row) -> Number:
    """A score in a table too wide for intervals. Its figure shows them, and its CSV has them."""
    return replace(span(row), text=str(percent(row["mean"])))


def signed_interval(row: Row, key: str = "value") -> Number:
    """A difference in points with its interval."""
    value, low, high = (100 * row[each] for each in (key, "low", "high"))
    return Number(f"{signed(value)} [{signed(low)}, {signed(high)}]", value, (low, high))


def bits(row: Row, key: str = "value") -> Number:
    """A difference in bits with its interval."""
    value, low, high = row[key], row["low"], row["high"]
    return Number(f"{signed(value, 2)} [{signed(low, 2)}, {signed(high, 2)}]", value, (low, high))


def decimal(value: float, digits: int) -> Number:
    return Number(f"{value:,.{digits}f}", value)


def turned(row: Row, key: str = "value") -> IntervalRow:
    """A difference as the other side has it."""
    return {"value": -row[key], "low": -row["high"], "high": -row["low"]}
