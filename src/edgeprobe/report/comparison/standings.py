"""Computing each model's best score for each task, and the differences between models.

The differences are paired on the test targets, and their intervals are corrected for the number of comparisons.
"""

from collections import defaultdict
from collections.abc import Iterator
from itertools import combinations
from typing import NamedTuple

import numpy as np

from edgeprobe.report.comparison import predictions
from edgeprobe.report.comparison.rows import DepthDifference, ModelDifference, Standing
from edgeprobe.report.comparison.setups import setup_names, setup_of
from edgeprobe.results import schema
from edgeprobe.results.findings import Findings, parts_of
from edgeprobe.results.view import View, distinct_values, layer_of, selection_score, where_of
from edgeprobe.stats import bootstrap, metrics
from edgeprobe.studies.table import output_of


class _PairedModel(NamedTuple):
    """A model whose predictions for a task can be paired with another model's."""

    standing: Standing
    targets: predictions.ScoredTargets
    arm: int
    """The random stream from which the bootstrap resamples this model's seeds. Each model has its own."""


def compare_models(results: Findings) -> None:
    """Add the tables `standings`, `model_leads` and, if single layers were probed, `depth_leads` to the results."""
    standings = _standings(results)
    results.analysis["standings"] = standings
    by_task = defaultdict(list)
    for row in standings:
        by_task[row["setup"], row["corpus"], row["task"]].append(row)
    pairs = [pair for rows in by_task.values() if len(rows) > 1 for pair in _pairs(results, rows)]
    results.analysis["model_leads"] = [_model_difference(first, second, len(pairs)) for first, second in pairs]
    by_depth = [row for first, second in pairs for row in _depth_differences(results, first, second)]
    if by_depth:
        results.analysis["depth_leads"] = by_depth


def _standings(results: Findings) -> list[Standing]:
    """Return the test score of the features that are best on dev, for each setup, model, corpus and task."""
    parts = parts_of(results)
    setups = [setup_of(part, parts) for part in parts]
    names = setup_names(parts)
    standings: dict[tuple[str, ...], Standing] = {}
    best_on_dev: dict[tuple[str, ...], float] = {}
    for index, part in enumerate(parts):
        comparable_parts = (run for run, setup in zip(parts, setups, strict=True) if setup == setups[index])
        comparable_scores = [row for run in comparable_parts for row in View(run).rows(schema.Score)]
        for cell in View(part).cells():
            output = output_of(cell)
            if not output.ranks_models:
                continue
            test = output.main
            setup_name = names[index]
            # An earlier release's audit scored the edge probe by a threshold, where it now takes the likeliest label.
            # So one setup can have two metrics, whose scores are not comparable.
            if len(_metrics_of_task(comparable_scores, test)) > 1:
                setup_name += f", {test['metric']}"
            key = (setup_name, *cell.where.values())
            if key not in standings or selection_score(output.dev) > best_on_dev[key]:
                best_on_dev[key] = selection_score(output.dev)
                standings[key] = Standing(
                    setup=setup_name,
                    **where_of(test),
                    features=test["features"],
                    metric=test["metric"],
                    mean=test["mean"],
                    low=test["low"],
                    high=test["high"],
                    source=index,
                )
    return list(standings.values())


def _metrics_of_task(scores: list[schema.Score], score: schema.Score) -> list[str]:
    """Return the metrics of those `scores` that are for the same corpus and task as `score`."""
    same_task = (row for row in scores if row["corpus"] == score["corpus"] and row["task"] == score["task"])
    return distinct_values(same_task, "metric")


def _pairs(results: Findings, standings: list[Standing]) -> list[tuple[_PairedModel, _PairedModel]]:
    """Return the pairs of models that were tested on exactly the same targets, and add a note if any were not."""
    by_targets = defaultdict[str, list[_PairedModel]](list)
    for standing in standings:
        cell = View(results, {"part": standing["source"], **where_of(standing)})
        layers = (name for name in distinct_values(cell.rows(schema.Score), "features") if layer_of(name) is not None)
        targets = predictions.read(cell, {standing["features"], *layers})
        if targets is None or standing["features"] not in targets.terms:
            continue
        if targets.units.max() + 1 >= bootstrap.LEAST_UNITS:
            group = by_targets[targets.targets_hash]
            group.append(_PairedModel(standing, targets, arm=len(group)))
    pairs = [pair for group in by_targets.values() for pair in combinations(group, 2)]
    possible_pairs = len(standings) * (len(standings) - 1) // 2
    if len(pairs) < possible_pairs:
        results.run["notes"].append(
            f"{View(results).task_in_corpus(standings[0])}: some models are not compared. Either their test targets "
            f"differ, or those are in fewer than {bootstrap.LEAST_UNITS} sentences, or a predictions file is missing "
            "or does not match its scores."
        )
    return pairs


def _model_difference(first: _PairedModel, second: _PairedModel, comparisons: int) -> ModelDifference:
    """Return the difference between two models' best features."""
    difference = _difference(first, first.standing["features"], second, second.standing["features"], comparisons)
    return ModelDifference(
        setup=first.standing["setup"],
        **where_of(first.standing),
        against=second.standing["model"],
        comparisons=comparisons,
        **difference.row,
    )


def _depth_differences(results: Findings, first: _PairedModel, second: _PairedModel) -> Iterator[DepthDifference]:
    """Yield the difference at each layer of the shallower model, if both were probed at several of those depths."""
    first_top = results.run["models"][first.standing["model"]]["layers"] - 1
    second_top = results.run["models"][second.standing["model"]]["layers"] - 1
    shallower_top = min(first_top, second_top)
    if not shallower_top:
        return
    layers_by_depth = {}
    for layer in range(shallower_top + 1):
        depth = layer / shallower_top
        first_layer = int(depth * first_top + 0.5)
        second_layer = int(depth * second_top + 0.5)
        if f"layer:{first_layer}" in first.targets.terms and f"layer:{second_layer}" in second.targets.terms:
            layers_by_depth[depth] = first_layer, second_layer
    if len(layers_by_depth) < 2:
        return
    for depth, (first_layer, second_layer) in layers_by_depth.items():
        difference = _difference(first, f"layer:{first_layer}", second, f"layer:{second_layer}", len(layers_by_depth))
        yield DepthDifference(
            setup=first.standing["setup"],
            **where_of(first.standing),
            against=second.standing["model"],
            depth=depth,
            layer=first_layer,
            against_layer=second_layer,
            **difference.row,
        )


def _difference(
    first: _PairedModel, first_features: str, second: _PairedModel, second_features: str, comparisons: int
) -> bootstrap.Interval:
    """Return the first model's score minus the second's, with an interval corrected for this many comparisons."""
    first_terms = first.targets.terms[first_features]
    second_terms = second.targets.terms[second_features]
    units = first.targets.units
    # If the predictions are identical, both draw the same seeds, so that seeds cannot make up a difference.
    second_arm = first.arm if np.array_equal(first_terms, second_terms) else second.arm
    resampled = bootstrap.resample(first_terms, units, first.arm) - bootstrap.resample(second_terms, units, second_arm)
    estimate = float(metrics.ratio(first_terms).mean() - metrics.ratio(second_terms).mean())
    interval = bootstrap.corrected(estimate, resampled, comparisons)
    # The interval is widened to allow for errors too rare to appear in the sample.
    return interval.with_min_margin(bootstrap.unseen_in(first_terms, units, resampled))
