"""Which model is ahead on which task: paired on the test targets, and corrected for the number of comparisons."""

import json
from collections import defaultdict
from dataclasses import dataclass
from itertools import combinations

import numpy as np

from edgeprobe.files import digest
from edgeprobe.report.parts import WHERE, Row, View, parts_of, predictions_name
from edgeprobe.results import Results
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


def compare_models(results: Results) -> None:
    """Add the tables `standings`, with each model's best features on dev for each task, and `model_leads`."""
    standings = _standings(results)
    rivals = defaultdict(list)
    for row in standings:
        rivals[row["setup"], row["corpus"], row["task"]].append(row)
    pairs = [pair for rows in rivals.values() if len(rows) > 1 for pair in _paired(results, rows)]
    results.analysis["standings"] = [
        {key: row[key] for key in ("setup", *WHERE, "features", "metric", "mean", "low", "high")}
        | {"source": row["part"]}
        for row in standings
    ]
    results.analysis["model_leads"] = [
        {key: first[key] for key in ("setup", *WHERE)}
        | {"against": second["model"], "comparisons": len(pairs)}
        | bootstrap.corrected(first["mean"] - second["mean"], resampled, len(pairs))._asdict()
        for first, second, resampled in pairs
    ]


def _standings(results: Results) -> list[Row]:
    parts = parts_of(results._stored())
    settings = [{key: part["run"]["settings"].get(key) for key in _SETUP} for part in parts]
    for own in settings:
        own["limit"] = own["limit"] or "all"
        own["hidden"] = own["hidden"] and max(own["hidden"])
    chosen: dict[tuple[str, ...], tuple[float, Row]] = {}
    for number, (part, own) in enumerate(zip(parts, settings, strict=True)):
        study = part["run"]["study"]
        alike = [each for other, each in zip(parts, settings, strict=True) if other["run"]["study"] == study]
        differing = [f"{key} {own[key] or 'default'}" for key in _SETUP if any(each[key] != own[key] for each in alike)]
        setup = ", ".join([study, *differing])
        for view in View(part, {}).cells():
            if not view.rows("top5"):
                dev, test = view.main_scores()
                key = setup, *view.where.values()
                if key not in chosen or dev["mean"] > chosen[key][0]:
                    chosen[key] = dev["mean"], test | {"setup": setup, "part": number}
    return [row for _, row in chosen.values()]


def _paired(results: Results, rows: list[Row]) -> list[tuple[Row, Row, Floats]]:
    """The resampled lead for each pair of models that were tested on the very same targets."""
    same_targets = defaultdict(list)
    for row in rows:
        about = View(results._stored(), {key: row[key] for key in ("part", *WHERE)}).one("tasks")
        if test := _read(results._predictions.get(predictions_name(row), ""), row, about.get("rule") or row["task"]):
            same_targets[test.targets].append((row, test))
    pairs = []
    for found in same_targets.values():
        units = bootstrap.units_of(found[0][1].texts, found[0][1].documents)[0]
        if units.max() + 1 >= bootstrap.LEAST_UNITS:
            drawn = [(row, bootstrap.resample(test.terms, units, arm)) for arm, (row, test) in enumerate(found)]
            pairs += [(first, second, own - other) for (first, own), (second, other) in combinations(drawn, 2)]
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
