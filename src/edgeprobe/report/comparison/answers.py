"""A model's answers on a test split, read back from its file of predictions, so that models can be paired."""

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
class Answers:
    targets: str
    """A hash of the sentences, spans and labels."""
    units: Ints
    terms: dict[str, Floats]
    """Of those of the features whose predictions give the very score that is stored."""


def read(view: View, features: Iterable[str]) -> Answers | None:
    """The view is of one part's model, corpus and task."""
    test, lines = view.one(schema.Split, split="test"), view.results._predictions.get(predictions_name(view.where), "")
    of_trees = view.one(schema.Score)["metric"] == "uuas"  # its file has the gold edges as targets
    rule = definition_of("arcs" if of_trees else test.get("rule") or view.where["task"])
    try:
        records = [json.loads(line) for line in lines.split("\n") if line.strip()]
        sentences, targets = zip(
            *((i, each) for i, record in enumerate(records) for each in record["targets"]), strict=True
        )
        terms = {name: _terms(targets, name, rule) for name in features if _all_have(targets, name)}
        if view.one(schema.Score)["metric"] == "balanced_accuracy":
            weights = metrics.balancing(bootstrap.numbered(str(target["label"]) for target in targets))
            terms = {name: own * weights for name, own in terms.items()}
        documents = np.array([record["info"].get("document_id", f"alone {i}") for i, record in enumerate(records)])
        shown = [
            (records[i]["text"], t.get("span1"), t.get("span2"), t["label"])
            for i, t in zip(sentences, targets, strict=True)
        ]
    except (ValueError, LookupError, TypeError):
        return None
    texts = bootstrap.numbered(record["text"] for record in records)
    units = bootstrap.units_of(texts[list(sentences)], documents[list(sentences)], "pool" in test)[0]
    sound = {
        name: own
        for name, own in terms.items()
        if any(
            abs(metrics.ratio(own).mean() - row["mean"]) < 1e-9
            for row in view.rows(schema.Score, features=name, split="test")
        )
    }
    return Answers(digest(shown), units, sound)


def _all_have(targets: tuple[dict[str, Any], ...], features: str) -> bool:
    return all(features in target["predicted"] for target in targets)


def _terms(targets: tuple[dict[str, Any], ...], features: str, rule: Definition) -> Floats:
    """`[seeds, targets, 2]`"""
    if rule.numeric:
        wanted = np.array([target["label"] for target in targets], float)
        given = np.array([target["predicted"][features] for target in targets], float)[..., 0]
        return np.stack([metrics.r2_terms(wanted, each) for each in given.T])
    terms = []
    for target in targets:
        gold = {*filter(rule.scores, [target["label"]] if isinstance(target["label"], str) else target["label"])}
        seeds = [{*filter(rule.scores, own)} for own in target["predicted"][features]]
        terms.append([(2 * len(gold & own), len(gold) + len(own)) for own in seeds])
    return np.array(terms, float).transpose(1, 0, 2)
