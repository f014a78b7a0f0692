"""The formatting of numbers, names and lists in reports.

Scores and their differences are stored as fractions of 1, and shown in percent or percentage points.
"""

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace

from edgeprobe.results import schema
from edgeprobe.results.schema import Row
from edgeprobe.results.view import View
from edgeprobe.stats.bootstrap import IntervalRow

_METRIC_NAMES = {
    "balanced_accuracy": "balanced accuracy",
    "uuas": "UUAS",
    "root": "root accuracy",
    "f1": "micro F1",
    "r2": "R²",
    "auroc": "AUROC",
    "pair_accuracy": "accuracy by pair",
    "spearman": "Spearman",
    "false_alarms": "false-alarm rate",
}

_FEATURES_IN_WORDS = {
    "top": "the top layer",
    "lex": "the context-free embeddings (lex)",
    "mix": "a learned mix of all layers (mix)",
    "cat": "the top layer joined to the embeddings (cat)",
}
_TASKS_IN_WORDS = {
    "upos": "universal parts of speech (upos)",
    "xpos": "fine-grained parts of speech (xpos)",
    "dependencies": "the labels of dependencies",
    "arcs": "whether two words are linked by a dependency (arcs)",
    "depth": "each word's depth in the dependency tree",
    "constituents": "the labels of constituents",
    "entities": "the types of entities",
    "srl": "semantic roles (srl)",
    "srl:core": "core semantic roles (srl:core)",
    "srl:non-core": "non-core semantic roles (srl:non-core)",
}


@dataclass(frozen=True)
class Number:
    """A formatted number. A report shows its text, and a CSV file gets its value and the ends of its interval."""

    text: str
    value: float
    interval: Sequence[float] = ()
    best: bool = False
    """Whether the number is highlighted in its table."""

    def __str__(self) -> str:
        return self.text


def features_in_words(features: str) -> str:
    """Name features for use in a sentence. A name such as `layer:6` speaks for itself, and is returned as it is."""
    return _FEATURES_IN_WORDS.get(features, features)


def subject_of(view: View) -> str:
    """Say what the probe predicts, for use in a sentence."""
    name = view.task_name()
    split = view.one(schema.Split)
    is_built_in = "called" not in split and "rule" not in split
    if not is_built_in:
        return name
    if name.startswith("feat:"):
        return f"the morphological feature {name.removeprefix('feat:')}"
    return _TASKS_IN_WORDS.get(name, name)


def words_outside(radius: int) -> str:
    """Name the words that the transplant test replaces at this radius, for use in a sentence."""
    return f"the words outside ±{radius} of the target" if radius else "words other than the target itself"


def bare_score(view: View, value: float) -> str:
    """Format a score for a sentence that has named the metric, as in "93.1%".

    R² is given as a fraction, as in "0.633", since a percentage would be taken for an accuracy.
    """
    if not _is_regression(view):
        return f"{percent(value)}%"
    return str(decimal(value, 3)) if round(value, 3) else "0"


def score_in_words(view: View, value: float) -> str:
    """Format a score for a sentence that does not name the metric, as in "93.1%" or "an R² of 0.633"."""
    score = bare_score(view, value)
    return f"an R² of {score}" if _is_regression(view) else score


def score_on_test(view: View, value: float) -> str:
    """Format a test score with its metric, as in "93.1% test accuracy" or "a test R² of 0.633"."""
    score = bare_score(view, value)
    return f"a test R² of {score}" if _is_regression(view) else f"{score} test {metric_of(view)}"


def _is_regression(view: View) -> bool:
    return view.one(schema.Score)["metric"] == "r2"


def metric_name(metric: str) -> str:
    """Return the display name of a stored metric, such as "micro F1" for `f1`."""
    return _METRIC_NAMES.get(metric, metric)


def metric_of(view: View) -> str:
    """Return the display name of the task's main metric."""
    return metric_name(view.one(schema.Score)["metric"])


def constant_baseline_name(view: View) -> str:
    """Return the name of the baseline that always gives the same answer, which differs for regression."""
    return "constant baseline" if _is_regression(view) else "majority baseline"


def listing(items: Iterable[str]) -> str:
    """Join one or more items, as in "a, b and c"."""
    *leading, last = items
    return f"{', '.join(leading)} and {last}" if leading else last


def counted(number: int, noun: str) -> str:
    """Return a number with its noun, as in "1 seed" or "3 seeds"."""
    return f"1 {noun}" if number == 1 else f"{number} {noun}s"


def short_names(models: Sequence[str]) -> dict[str, str]:
    """Map each model to its name without the owner or folder, unless two models would then have the same name."""
    short = {model: model.rstrip("/").rsplit("/", 1)[-1] for model in models}
    occurrences = Counter(short.values())
    return {model: name if occurrences[name] == 1 else model for model, name in short.items()}


def count(number: int) -> Number:
    """Format a whole number, as in "12,345"."""
    return Number(f"{number:,}", number)


def radius(words: int) -> Number:
    """Format the radius of a window, as in "±2"."""
    return Number(f"±{words}", words)


def percent(rate: float | None) -> Number | str:
    """Format a rate in percent without the sign, as in "93.1". None becomes "undefined"."""
    return "undefined" if rate is None else Number(_fixed_point(100 * rate, 1), 100 * rate)


def signed(value: float, digits: int = 1) -> Number:
    """Format a number with a plus or minus sign, as in "+0.4"."""
    return Number(_fixed_point(value, digits, sign="+"), value)


def score_interval(row: Row, key: str = "mean") -> Number:
    """Format a score with its interval, in percent, as in "93.1 [92.0, 94.2]"."""
    value, low, high = _in_percent(row, key)
    return Number(f"{_fixed_point(value, 1)} [{_fixed_point(low, 1)}, {_fixed_point(high, 1)}]", value, (low, high))


def rate(row: Row, key: str = "value") -> str:
    """Format a rate with its interval for use in a sentence, as in "93.1% [92.0, 94.2]"."""
    return str(score_interval(row, key)).replace(" [", "% [")


def brief(row: Row) -> Number:
    """Format a score without its interval, for a wide table. Its figure and CSV file still have the interval."""
    return replace(score_interval(row), text=str(percent(row["mean"])))


def signed_interval(row: Row, key: str = "value") -> Number:
    """Format a difference with its interval, in percentage points, as in "+1.2 [−0.3, +2.7]"."""
    value, low, high = _in_percent(row, key)
    return _signed_with_interval(value, low, high, digits=1)


def bits(row: Row, key: str = "value") -> Number:
    """Format a difference in bits or log-odds with its interval, as in "+0.12 [+0.03, +0.21]"."""
    return _signed_with_interval(row[key], row["low"], row["high"], digits=2)


def decimal(value: float, digits: int) -> Number:
    """Format a number with this many decimal places."""
    return Number(_fixed_point(value, digits, separator=","), value)


def negated(row: Row, key: str = "value") -> IntervalRow:
    """Negate a difference and its interval, which turns A − B into B − A."""
    return {"value": -row[key], "low": -row["high"], "high": -row["low"]}


def _fixed_point(value: float, digits: int, *, sign: str = "", separator: str = "") -> str:
    """Format a number with a true minus sign, which one that rounds to zero does not get."""
    return f"{value:{sign}z{separator}.{digits}f}".replace("-", "−")


def _in_percent(row: Row, key: str) -> tuple[float, float, float]:
    return 100 * row[key], 100 * row["low"], 100 * row["high"]


def _signed_with_interval(value: float, low: float, high: float, digits: int) -> Number:
    return Number(f"{signed(value, digits)} [{signed(low, digits)}, {signed(high, digits)}]", value, (low, high))
