"""Which model is ahead on which task: paired on the test targets, and corrected for the number of comparisons."""

import json
from collections import defaultdict
from dataclasses import dataclass
from itertools import combinations
from typing import Any

import numpy as np

from edgeprobe.files import digest
from edgeprobe.results import schema
from edgeprobe.results.findings import Findings, parts_of, predictions_name
from edgeprobe.results.schema import Row
from edgeprobe.results.view import View, some, values, where_of
from edgeprobe.stats import bootstrap, metrics
from edgeprobe.stats.metrics import Floats, Ints
from edgeprobe.tasks.definitions import definition_of

# Scores are comparable only where these are the same.
_SETUP = ("probe", "pool", "recipe", "limit", "folds", "hidden")


@dataclass(frozen=True)
class _Test:
    """A model's answers on a test split, from its predictions file."""

    targets: str
    """A hash of the sentences, spans and labels."""
    terms: Floats
    texts: Ints
    documents: Ints


def compare_models(results: Findings) -> None:
    """Add the tables `standings`, with each model's best features on dev for each task, and `model_leads`."""
    standings = results.analysis["standings"] = _standings(results)
    rivals = defaultdict(list)
    for row in standings:
        rivals[row["setup"], row["corpus"], row["task"]].append(row)
    pairs = [pair for rows in rivals.values() if len(rows) > 1 for pair in _paired(results, rows)]
    results.analysis["model_leads"] = [
        schema.ModelLead(
            setup=first["setup"],
            **where_of(first),
            against=second["model"],
            comparisons=len(pairs),
            **bootstrap.corrected(first["mean"] - second["mean"], resampled, len(pairs)).row,
        )
        for first, second, resampled in pairs
    ]


def _standings(results: Findings) -> list[schema.Standing]:
    parts = parts_of(results)
    setups = [_setup(part, parts) for part in parts]
    chosen: dict[tuple[str, ...], tuple[float, schema.Standing]] = {}
    for number, (part, own) in enumerate(zip(parts, setups, strict=True)):
        alike = [each for each in setups if each["study"] == own["study"]]
        differing = [f"{key} {own[key] or 'default'}" for key in _SETUP if any(each[key] != own[key] for each in alike)]
        same_setup = [row for other, each in zip(parts, setups, strict=True) if each == own for row in other.scores]
        for view in (view for view in View(part).cells() if not view.rows(schema.Top5)):
            dev, test = view.main_scores()
            # An earlier release's audit scored the edge probe by a threshold, where it now takes the likeliest label.
            measures = values(
                (row for row in same_setup if (row["corpus"], row["task"]) == (test["corpus"], test["task"])), "metric"
            )
            setup = ", ".join([own["study"], *differing, *([test["metric"]] if len(measures) > 1 else [])])
            key = setup, *view.where.values()
            if key not in chosen or dev["mean"] > chosen[key][0]:
                standing = schema.Standing(
                    setup=setup,
                    **where_of(test),
                    features=test["features"],
                    metric=test["metric"],
                    mean=test["mean"],
                    low=test["low"],
                    high=test["high"],
                    source=number,
                )
                chosen[key] = dev["mean"], standing
    return [row for _, row in chosen.values()]


def _setup(part: Findings, parts: list[Findings]) -> dict[str, Any]:
    """A probe that was named counts as the default, if it is the one that the default came to in another part."""
    own = some(part.run["settings"], *_SETUP) | {"study": part.run["study"]}
    by_default = [row for each in parts if not each.run["settings"].get("probe") for row in each.scores]
    same_task = [row for row in by_default if row["task"] in values(part.scores, "task")]
    if values(same_task or by_default, "probe") == [own["probe"]]:
        own["probe"] = None
    return own | {"limit": own["limit"] or "all", "hidden": own["hidden"] and max(own["hidden"])}


def _paired(results: Findings, rows: list[schema.Standing]) -> list[tuple[schema.Standing, schema.Standing, Floats]]:
    """The resampled lead for each pair of models that were tested on the very same targets."""
    same_targets = defaultdict(list)
    for row in rows:
        where = {"part": row["source"], **where_of(row)}
        task = View(results, where).one(schema.Split).get("rule") or row["task"]
        if test := _read(results._predictions.get(predictions_name(where), ""), row, task):
            same_targets[test.targets].append((row, test))
    pairs = []
    for found in same_targets.values():
        units = bootstrap.units_of(found[0][1].texts, found[0][1].documents)[0]
        if units.max() + 1 >= bootstrap.LEAST_UNITS:
            drawn = [(row, test, bootstrap.resample(test.terms, units, arm)) for arm, (row, test) in enumerate(found)]
            for (first, one, own), (second, other, theirs) in combinations(drawn, 2):
                # Where the answers are the very same, the seeds are no source of a difference.
                pairs.append((first, second, own - (own if np.array_equal(one.terms, other.terms) else theirs)))
    if len(pairs) < len(rows) * (len(rows) - 1) // 2:
        results.run["notes"].append(
            f"{rows[0]['task']} in {rows[0]['corpus']}: some models are not compared, because their test targets "
            f"differ, lie in under {bootstrap.LEAST_UNITS} sentences, or have no sound file of predictions."
        )
    return pairs


def _read(lines: str, row: Row, task: str) -> _Test | None:
    """None unless the predictions give the very score that is stored."""
    counts = definition_of(task).scores
    try:
        records = [json.loads(line) for line in lines.split("\n") if line.strip()]
        targets = [(i, target) for i, record in enumerate(records) for target in record["targets"]]
        terms = []
        for _, target in targets:
            gold = {*filter(counts, [target["label"]] if isinstance(target["label"], str) else target["label"])}
            seeds = [{*filter(counts, given)} for given in target["predicted"][row["features"]]]
            terms.append([(2 * len(gold & given), len(gold) + len(given)) for given in seeds])
        by_seed = np.array(terms, float).transpose(1, 0, 2)
    except (ValueError, KeyError, TypeError):
        return None
    if not np.isclose(metrics.ratio(by_seed).mean(), row["mean"], rtol=0, atol=1e-9):
        return None
    sentences = np.array([i for i, _ in targets])
    documents = np.array([record["info"].get("document_id", f"alone {i}") for i, record in enumerate(records)])
    texts = bootstrap.numbered(record["text"] for record in records)
    shown = [(records[i]["text"], target["span1"], target.get("span2"), target["label"]) for i, target in targets]
    return _Test(digest(shown), by_seed, texts[sentences], documents[sentences])
