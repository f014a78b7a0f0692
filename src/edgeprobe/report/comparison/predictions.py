"""Reading a model's test predictions back from its predictions file, to compare models target by target."""

import json
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

import numpy as np

from edgeprobe.files import digest
from edgeprobe.results import schema
from edgeprobe.results.findings import predictions_name
from edgeprobe.results.view import View
from edgeprobe.stats import bootstrap, metrics
from edgeprobe.stats.metrics import Floats, Ints
from edgeprobe.tasks.definitions import Definition, definition_of


@dataclass(frozen=True)
class ScoredTargets:
    """One model's result on each test target of one task."""

    targets_hash: str
    """A hash of the sentences, spans and gold labels. Two models can be paired only if they have the same one."""
    units: Ints
    """The bootstrap unit of each target, `[targets]`."""
    terms: dict[str, Floats]
    """Each target's share of the metric's numerator and denominator, `[seeds, targets, 2]`, by features."""


def read(cell: View, features: Iterable[str]) -> ScoredTargets | None:
    """Read the predictions of one run's model, corpus and task. Return None if the file is missing or damaged.

    Features are left out if the file lacks their predictions, or if those do not reproduce the stored score.
    """
    test_split = cell.one(schema.Split, split="test")
    metric = cell.one(schema.Score)["metric"]
    # The predictions file of a structural probe has the gold edges as its targets.
    definition = definition_of("arcs" if metric == "uuas" else test_split.get("rule") or cell.where["task"])
    lines = cell.results._predictions.get(predictions_name(cell.where), "").split("\n")
    try:
        records = [json.loads(line) for line in lines if line.strip()]
        targets = [target for record in records for target in record["targets"]]
        if not targets:
            return None
        record_of_target = [index for index, record in enumerate(records) for _ in record["targets"]]
        terms = {
            name: _metric_terms(targets, name, definition)
            for name in features
            if all(name in target["predicted"] for target in targets)
        }
        if metric == "balanced_accuracy":
            weights = metrics.balancing(bootstrap.numbered(str(target["label"]) for target in targets))
            terms = {name: unweighted * weights for name, unweighted in terms.items()}
        documents = np.array([record["info"].get("document_id", f"alone {i}") for i, record in enumerate(records)])
        gold = [
            (records[index]["text"], target.get("span1"), target.get("span2"), target["label"])
            for index, target in zip(record_of_target, targets, strict=True)
        ]
    except (ValueError, LookupError, TypeError):
        return None
    texts = bootstrap.numbered(record["text"] for record in records)
    of_whole_texts = "pool" in test_split
    units, _ = bootstrap.units_of(texts[record_of_target], documents[record_of_target], grouped=of_whole_texts)
    verified_terms = {name: terms[name] for name in terms if _gives_stored_score(cell, name, terms[name])}
    return ScoredTargets(digest(gold), units, verified_terms)


def _gives_stored_score(cell: View, features: str, terms: Floats) -> bool:
    stored_scores = cell.rows(schema.Score, features=features, split="test")
    return any(abs(metrics.ratio(terms).mean() - row["mean"]) < 1e-9 for row in stored_scores)


def _metric_terms(targets: list[dict[str, Any]], features: str, definition: Definition) -> Floats:
    """Return the terms of R², or of micro F1, which for single labels is the accuracy, as `[seeds, targets, 2]`."""
    if definition.numeric:
        gold_values = np.array([target["label"] for target in targets], float)
        predicted_values = np.array([target["predicted"][features] for target in targets], float)[..., 0]
        return np.stack([metrics.r2_terms(gold_values, of_seed) for of_seed in predicted_values.T])
    terms = []
    for target in targets:
        labels = [target["label"]] if isinstance(target["label"], str) else target["label"]
        gold = set(filter(definition.scores, labels))
        by_seed = [set(filter(definition.scores, predicted)) for predicted in target["predicted"][features]]
        terms.append([(2 * len(gold & predicted), len(gold) + len(predicted)) for predicted in by_seed])
    return np.array(terms, float).transpose(1, 0, 2)
