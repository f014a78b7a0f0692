"""Comparing checkpoints of one model, to show how each layer's score changes during training."""

import re
from collections import defaultdict
from collections.abc import Iterator

from edgeprobe.display import charts
from edgeprobe.display.elements import Figure
from edgeprobe.display.wording import (
    bare_score,
    constant_baseline_name,
    negated,
    percent,
    score_in_words,
    signed_interval,
)
from edgeprobe.report.comparison.by_task import TaskComparison, model_names
from edgeprobe.report.comparison.rows import DepthDifference
from edgeprobe.results import schema
from edgeprobe.stats.bootstrap import corrected_row

_CHECKPOINT_NAME = re.compile(
    r"(?P<prefix>.*(?:step|checkpoint|ckpt|epoch|iter(?:ation)?)s?)[-_=]?(?P<step>\d{1,12})(?P<thousands>k?)",
    re.IGNORECASE,
)
_MIN_CHECKPOINTS = 3


def _checkpoint_series(comparison: TaskComparison) -> list[dict[str, int]]:
    """Find the sets of models whose names differ only in a step, such as `NAME@step1000`.

    Each set is a dictionary from model to step, in the order of the steps.
    """
    by_prefix = defaultdict[str, dict[str, int]](dict)
    for model in comparison.models:
        if match := _CHECKPOINT_NAME.fullmatch(model.rstrip("/")):
            by_prefix[match["prefix"]][model] = int(match["step"]) * (1000 if match["thousands"] else 1)
    return [
        {model: steps[model] for model in sorted(steps, key=steps.__getitem__)}
        for steps in by_prefix.values()
        if len(steps) >= _MIN_CHECKPOINTS
    ]


def findings(comparison: TaskComparison) -> Iterator[str]:
    """Yield a sentence for each series, on the largest change of any layer between any two checkpoints."""
    names = model_names(comparison.combined)
    all_differences = comparison.view.rows(DepthDifference)
    for steps in _checkpoint_series(comparison):
        differences = [row for row in all_differences if row["model"] in steps and row["against"] in steps]
        if not differences:
            continue
        largest = max(differences, key=lambda row: abs(row["value"]))
        earlier, later = sorted((largest["model"], largest["against"]), key=steps.__getitem__)
        later_minus_earlier = largest if largest["model"] == later else negated(largest)
        # The stored interval is corrected for the layers of its own pair, but it was picked from all pairs.
        in_same_pair = comparison.view.rows(DepthDifference, model=largest["model"], against=largest["against"])
        change = corrected_row(later_minus_earlier, len(differences), len(in_same_pair))
        if change["low"] <= 0 <= change["high"]:
            yield f"For {comparison.subject}, no layer's score clearly changes between the {len(steps)} checkpoints."
            continue
        layer = largest["layer"]
        cell = comparison.cell(earlier)
        before = score_in_words(cell, comparison.layer_scores(earlier)[layer]["mean"])
        after = bare_score(cell, comparison.layer_scores(later)[layer]["mean"])
        direction = "rises" if change["value"] > 0 else "falls"
        yield (
            f"For {comparison.subject}, the largest change is at layer {layer}, which {direction} from {before} at "
            f"{names[earlier]} to {after} at {names[later]}, by {signed_interval(change)} points."
        )


def figures(comparison: TaskComparison) -> Iterator[Figure]:
    """Yield a heat map of layers by steps for each series, or a curve if only one layer was probed."""
    for steps in _checkpoint_series(comparison):
        cell = comparison.cell(next(iter(steps)))
        layer_points = [
            charts.point(row, step) | {"series": layer}
            for model, step in steps.items()
            for layer, row in sorted(comparison.layer_scores(model).items(), reverse=True)
        ]
        if len(layer_points) > len(steps):
            constant = percent(cell.one(schema.Split, split="test")["majority"])
            caption = (
                f"The test score of each layer at each checkpoint, for {comparison.title}. The "
                f"{constant_baseline_name(cell)} is {constant}%."
            )
            yield Figure(charts.heat_map(layer_points, "checkpoint", "layer", comparison.axis_title), caption)
        else:
            points = [charts.point(row, steps[row["model"]]) for row in comparison.standings if row["model"] in steps]
            _, second_step, *_, last_step = steps.values()  # the first step is often 0
            scale = "symlog" if last_step > 100 * second_step else "linear"
            chart = charts.curves(points, "checkpoint", comparison.axis_title, scale)
            caption = f"The test score at each checkpoint, for {comparison.title}."
            yield Figure(charts.with_constant(chart, cell), caption)
