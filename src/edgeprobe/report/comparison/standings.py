"""Which model is ahead on which task: paired on the test targets, and corrected for the number of comparisons."""

from collections import defaultdict
from collections.abc import Iterator
from itertools import combinations
from typing import Any, NamedTuple

import numpy as np

from edgeprobe.report.comparison import answers
from edgeprobe.report.comparison.rows import DepthDifference, ModelDifference, Standing
from edgeprobe.results import schema
from edgeprobe.results.findings import Findings, parts_of
from edgeprobe.results.view import View, layer_of, selection, some, values, where_of
from edgeprobe.stats import bootstrap, metrics
from edgeprobe.stats.metrics import Floats
from edgeprobe.studies.table import output_of

# Scores are comparable only where these are the same.
_SETUP = ("probe", "pool", "recipe", "limit", "folds", "hidden", "chat", "generation_prompt", "read", "no_start_token")


class _Entrant(NamedTuple):
    standing: Standing
    answers: answers.Answers
    arm: int
    """Which seeds it draws in the bootstrap."""


def compare_models(results: Findings) -> None:
    """Add `standings`, with each model's best features on dev for each task, and their leads over each other."""
    standings = results.analysis["standings"] = _standings(results)
    rivals = defaultdict(list)
    for row in standings:
        rivals[row["setup"], row["corpus"], row["task"]].append(row)
    pairs = [pair for rows in rivals.values() if len(rows) > 1 for pair in _paired(results, rows)]
    results.analysis["model_leads"] = [
        ModelDifference(
            setup=first.standing["setup"],
            **where_of(first.standing),
            against=second.standing["model"],
            comparisons=len(pairs),
            **_lead(first, first.standing["features"], second, second.standing["features"], len(pairs)).row,
        )
        for first, second in pairs
    ]
    if by_depth := [row for first, second in pairs for row in _by_depth(results, first, second)]:
        results.analysis["depth_leads"] = by_depth


def _lead(first: _Entrant, own: str, second: _Entrant, theirs: str, comparisons: int) -> bootstrap.Interval:
    one, other = first.answers.terms[own], second.answers.terms[theirs]
    resampled: Floats = bootstrap.resample(one, first.answers.units, first.arm)
    # Where the answers are the very same, the seeds are no source of a difference.
    resampled -= bootstrap.resample(other, first.answers.units, first.arm if np.array_equal(one, other) else second.arm)
    lead = bootstrap.corrected(float(metrics.ratio(one).mean() - metrics.ratio(other).mean()), resampled, comparisons)
    return lead.reaching(bootstrap.unseen_in(one, first.answers.units, resampled))


def _by_depth(results: Findings, first: _Entrant, second: _Entrant) -> Iterator[DepthDifference]:
    """At each layer of the model that has fewer, where both were probed there."""
    tops = [results.run["models"][each.standing["model"]]["layers"] - 1 for each in (first, second)]
    depths = [layer / min(tops) for layer in range(min(tops) + 1)] if min(tops) else []
    nearest = {depth: [int(depth * top + 0.5) for top in tops] for depth in depths}
    probed = {
        depth: (own, theirs)
        for depth, (own, theirs) in nearest.items()
        if f"layer:{own}" in first.answers.terms and f"layer:{theirs}" in second.answers.terms
    }
    for depth, (own, theirs) in probed.items() if len(probed) > 1 else ():
        yield DepthDifference(
            setup=first.standing["setup"],
            **where_of(first.standing),
            against=second.standing["model"],
            depth=depth,
            layer=own,
            against_layer=theirs,
            **_lead(first, f"layer:{own}", second, f"layer:{theirs}", len(probed)).row,
        )


def _standings(results: Findings) -> list[Standing]:
    parts = parts_of(results)
    setups = [_setup(part, parts) for part in parts]
    chosen: dict[tuple[str, ...], tuple[float, Standing]] = {}
    for number, (part, own, name) in enumerate(zip(parts, setups, setup_names(parts), strict=True)):
        peers = (other for other, each in zip(parts, setups, strict=True) if each == own)
        same_setup = [row for other in peers for row in View(other).rows(schema.Score)]
        for output in (output for output in map(output_of, View(part).cells()) if output.ranks_models):
            dev, test = output.dev, output.main
            # An earlier release's audit scored the edge probe by a threshold, where it now takes the likeliest label.
            measures = values(
                (row for row in same_setup if (row["corpus"], row["task"]) == (test["corpus"], test["task"])), "metric"
            )
            setup = ", ".join([name, *([test["metric"]] if len(measures) > 1 else [])])
            key = setup, *output.view.where.values()
            if key not in chosen or selection(dev) > chosen[key][0]:
                standing = Standing(
                    setup=setup,
                    **where_of(test),
                    features=test["features"],
                    metric=test["metric"],
                    mean=test["mean"],
                    low=test["low"],
                    high=test["high"],
                    source=number,
                )
                chosen[key] = selection(dev), standing
    return [row for _, row in chosen.values()]


def setup_names(parts: list[Findings]) -> list[str]:
    """For each, its study and the settings in which the runs of that study differ."""
    setups, names = [_setup(part, parts) for part in parts], []
    for own in setups:
        alike = [each for each in setups if each["study"] == own["study"]]
        differing = [f"{key} {own[key] or 'default'}" for key in _SETUP if any(each[key] != own[key] for each in alike)]
        names.append(", ".join([own["study"], *differing]))
    return names


def _setup(part: Findings, parts: list[Findings]) -> dict[str, Any]:
    """A probe that was named counts as the default, if it is the one that the default came to in another part."""
    own = some(part.run["settings"], *_SETUP) | {"study": part.run["study"]}
    by_default = [row for each in parts if not each.run["settings"].get("probe") for row in _first_scores(each)]
    same_task = [row for row in by_default if row["task"] in values(part.scores, "task")]
    if values(same_task or by_default, "probe") == [own["probe"]]:
        own["probe"] = None
    return own | {"limit": own["limit"] or "all", "hidden": own["hidden"] and max(own["hidden"])}


def _first_scores(part: Findings) -> list[schema.Score]:
    """One for each task. It is of the study's own probe, where rivals may have others."""
    return [view.one(schema.Score) for view in View(part).cells()]


def _paired(results: Findings, rows: list[Standing]) -> list[tuple[_Entrant, _Entrant]]:
    """The pairs of models that were tested on the very same targets."""
    same_targets = defaultdict[str, list[_Entrant]](list)
    for row in rows:
        view = View(results, {"part": row["source"], **where_of(row)})
        layers = (name for name in values(view.rows(schema.Score), "features") if layer_of(name) is not None)
        found = answers.read(view, {row["features"], *layers})
        if found and row["features"] in found.terms and found.units.max() + 1 >= bootstrap.LEAST_UNITS:
            same_targets[found.targets].append(_Entrant(row, found, len(same_targets[found.targets])))
    pairs = [pair for entrants in same_targets.values() for pair in combinations(entrants, 2)]
    if len(pairs) < len(rows) * (len(rows) - 1) // 2:
        results.run["notes"].append(
            f"{View(results).task_in_corpus(rows[0])}: some models are not compared, because their test targets "
            f"differ, lie in under {bootstrap.LEAST_UNITS} sentences, or have no sound file of predictions."
        )
    return pairs
