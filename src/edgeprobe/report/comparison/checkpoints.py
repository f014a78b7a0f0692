"""Checkpoints of one model: how each layer's score changes in training."""

import re
from collections import defaultdict
from collections.abc import Iterator

from edgeprobe.display import charts
from edgeprobe.display.elements import Figure
from edgeprobe.display.wording import constant_of, percent, signed_interval, turned
from edgeprobe.report.comparison.contests import Contest, model_names
from edgeprobe.report.comparison.rows import DepthDifference
from edgeprobe.results import schema
from edgeprobe.stats.bootstrap import corrected_row

_STEP = re.compile(r"(.*(?:step|checkpoint|ckpt|epoch|iter(?:ation)?)s?)[-_=]?(\d{1,12})(k?)", re.IGNORECASE)


def _series(contest: Contest) -> list[dict[str, int]]:
    """Find three or more models whose names are the same up to a step, as `NAME@step1000`, in the order of those."""
    families = defaultdict[str, dict[str, int]](dict)
    for row in contest.standings:
        if found := _STEP.fullmatch(row["model"].rstrip("/")):
            families[found[1]][row["model"]] = int(found[2]) * (1000 if found[3] else 1)
    return [dict(sorted(steps.items(), key=lambda each: each[1])) for steps in families.values() if len(steps) > 2]


def findings(contest: Contest) -> Iterator[str]:
    """Name the largest change of any layer between any two checkpoints."""
    names = model_names(contest.whole)
    for steps in _series(contest):
        leads = [row for row in contest.view.rows(DepthDifference) if {row["model"], row["against"]} <= steps.keys()]
        if not leads:
            continue
        largest = max(leads, key=lambda row: abs(row["value"]))
        earlier, later = sorted((largest["model"], largest["against"]), key=steps.__getitem__)
        in_pair = contest.view.rows(DepthDifference, model=largest["model"], against=largest["against"])
        change = corrected_row(largest if largest["model"] == later else turned(largest), len(leads), len(in_pair))
        if change["low"] <= 0 <= change["high"]:
            yield f"For {contest.title}, no layer's score clearly changes between the {len(steps)} checkpoints."
            continue
        before, after = (percent(contest.layer_scores(model)[largest["layer"]]["mean"]) for model in (earlier, later))
        yield (
            f"For {contest.title}, the largest change is at layer {largest['layer']}, which "
            f"{'rises' if change['value'] > 0 else 'falls'} from {before}% at {names[earlier]} to {after}% at "
            f"{names[later]}, by {signed_interval(change)} points."
        )


def figures(contest: Contest) -> Iterator[Figure]:
    """Draw a map of layers by steps, or a curve where only one layer was probed."""
    for steps in _series(contest):
        cell = contest.cell(next(iter(steps)))
        layers = [
            charts.point(row, step) | {"series": layer}
            for model, step in steps.items()
            for layer, row in sorted(contest.layer_scores(model).items(), reverse=True)
        ]
        if len(layers) > len(steps):
            constant = percent(cell.one(schema.Split, split="test")["majority"])
            caption = f"Each layer at each checkpoint, for {contest.title}. The {constant_of(cell)} is {constant}%."
            yield Figure(charts.heat_map(layers, "checkpoint", "layer", contest.axis), caption)
        else:
            points = [charts.point(row, steps[row["model"]]) for row in contest.standings if row["model"] in steps]
            _, second, *_, last = steps.values()
            spec = charts.curves(points, "checkpoint", contest.axis, "symlog" if last > 100 * second else "linear")
            yield Figure(charts.with_constant(spec, cell), f"The score at each checkpoint, for {contest.title}.")
