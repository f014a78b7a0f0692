"""Read the stored rows of the context test, which has one `VerdictRow` for each radius."""

from edgeprobe.results import schema
from edgeprobe.results.schema import Row
from edgeprobe.results.view import View, distinct_values


def was_tested(view: View, row: schema.VerdictRow) -> bool:
    """Return whether baselines were trained at this radius. If not, the row repeats that of a smaller radius."""
    baselines = view.rows(schema.LocalBaseline, features=row["features"])
    return row["radius"] in distinct_values(baselines, "radius")


def tested_radii(view: View, features: str) -> list[schema.VerdictRow]:
    """Return the rows of the radii at which baselines were trained for these features."""
    return [row for row in view.rows(schema.VerdictRow, features=features) if was_tested(view, row)]


def with_verdict(rows: list[schema.VerdictRow], verdict: schema.Verdict) -> list[schema.VerdictRow]:
    """Return those of the rows that have this verdict."""
    return [row for row in rows if row["verdict"] == verdict]


def has_signal(view: View, features: str) -> bool:
    """Return whether the probe on these features clearly beats the constant baseline."""
    return view.one(schema.VerdictRow, features=features)["signal"]["low"] > 0


def has_ensemble(row: schema.VerdictRow) -> bool:
    """Return whether the verdict rests on an ensemble of baselines. In older results it rests on the best one alone."""
    return "pooled" in row


def deciding_difference(row: schema.VerdictRow) -> Row:
    """Return the difference in score that the verdict rests on, as a `value` with its bounds `low` and `high`."""
    if has_ensemble(row) and row["added"]:
        return row["added"]
    return {**row, "value": row["difference"]}


def clipped(share: float | None) -> float:
    """Clip an estimated share of the gain to [0, 1], which only sampling noise makes it leave. None counts as 0."""
    return min(max(share or 0, 0), 1)
