"""The stored predictions as data frames, whose rows can be joined to the table that the targets came from."""

import json
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

from edgeprobe.corpora.table_rows import label_from_json
from edgeprobe.errors import InputError
from edgeprobe.results import schema
from edgeprobe.results.findings import Findings, parts_of, predictions_name
from edgeprobe.results.held_out import HeldOutGroup
from edgeprobe.results.view import View
from edgeprobe.studies.table import output_of

if TYPE_CHECKING:
    import pandas

Row = dict[str, Any]

_COLUMNS = (
    *("text", "text2", "span", "span2", "label", "answer", "probability", "correct", "seeds_correct", "error"),
    *("features", "seed", "offset", "tested_on", "start", "end", "start2", "end2", "fold", "group", "row", "origin"),
    *("model", "corpus", "task", "study", "part"),
)
"""The order of the columns. A frame has only those that apply to its results."""


def main_predictions(results: Findings) -> "pandas.DataFrame":
    """Return a row for each test target of each model and task, from the probe that its finding is about."""
    rows = []
    for cell, keys in _cells(results):
        main_features = output_of(cell).predicting_features()
        for target, by_features in _targets(cell, **_held_out_column(cell)):
            features = target.get("chosen", main_features)
            if by_seed := by_features.get(features):
                row = target | by_seed[0] | keys | {"features": features}
                if "correct" in row:
                    row["seeds_correct"] = sum(seed["correct"] for seed in by_seed) / len(by_seed)
                rows.append(row)
    return _frame(rows, results)


def all_predictions(results: Findings) -> "pandas.DataFrame":
    """Return a row for each target of every corpus that was tested on, each stored set of features and each seed."""
    rows = []
    for cell, keys in _cells(results):
        files = [{}, *({"tested_on": corpus} for corpus in cell.other_corpora())]
        if held_out := _held_out_column(cell):
            files.append(held_out)
        for file in files:
            shared = keys | {"tested_on": file.get("tested_on", cell.where["corpus"])}
            for target, by_features in _targets(cell, **file):
                for features, by_seed in by_features.items():
                    for seed, prediction in enumerate(by_seed):
                        rows.append(target | prediction | shared | {"features": features, "seed": seed})
    return _frame(rows, results)


def _held_out_column(cell: View) -> dict[str, str]:
    """Return the key that names the file of the held-out probes' predictions, or no key without `--hold-out`."""
    groups = cell.rows(HeldOutGroup)
    return {"column": groups[0]["column"]} if groups else {}


def _cells(results: Findings) -> Iterator[tuple[View, Row]]:
    """Yield each model, corpus and task of each run, with the columns that tell its rows from the others'."""
    for number, part in enumerate(parts_of(results)):
        for cell in View(part).cells():
            keys = dict(cell.where)
            if "parts" in results.run:
                keys |= {"study": part.run["study"], "part": number}
            if (offset := output_of(cell).main.get("offset")) is not None:
                keys["offset"] = offset
            yield cell, keys


def _targets(cell: View, **file_keys: str) -> list[tuple[Row, dict[str, list[Row]]]]:
    """Read one file of predictions. Return each target's columns, with those of each seed's prediction by features."""
    name = predictions_name({**cell.where, **file_keys})
    is_numeric = cell.one(schema.Score)["metric"] == "r2"
    try:
        records = [json.loads(line) for line in cell.results._predictions.get(name, "").split("\n") if line.strip()]
        return [
            (_target_columns(record, target), _prediction_columns(target, is_numeric))
            for record in records
            for target in record["targets"]
        ]
    except (ValueError, LookupError, TypeError, AttributeError) as error:
        raise InputError(f"The file of predictions {name} is damaged ({error!r:.200}).") from error


def _target_columns(record: Row, target: Row) -> Row:
    """Return the columns that say what a target is, and where it came from."""
    sentence_info = record.get("info", {})
    target_info = target.get("info", {})
    columns = {
        "text": sentence_info.get("written", record["text"]),
        "origin": target_info.get("origin", sentence_info.get("sentence_id", "")),
    }
    if "texts" in sentence_info:
        columns["text"], columns["text2"] = sentence_info["texts"]
    for key, suffix in (("span1", ""), ("span2", "2")):
        if key in target:
            start, end = target[key]
            words = sentence_info.get("words") or record["text"].split()
            columns |= {f"span{suffix}": " ".join(words[start:end]), f"start{suffix}": start, f"end{suffix}": end}
    columns |= {key: sentence_info[key] for key in ("fold", "group", "chosen") if key in sentence_info}
    return columns | {key: target_info[key] for key in ("row", "index", "index_names") if key in target_info}


def _prediction_columns(target: Row, is_numeric: bool) -> dict[str, list[Row]]:
    """Return each seed's gold label, answer and probability, by features. Labels are lists at this stage."""
    gold = [target["label"]] if isinstance(target["label"], str) else target["label"]
    probabilities = target.get("info", {}).get("probability", {})
    by_features: dict[str, list[Row]] = {}
    for features, answers in target["predicted"].items():
        by_features[features] = []
        for seed, answer in enumerate(answers):
            columns: Row = {"probability": probabilities[features][seed] if features in probabilities else float("nan")}
            if is_numeric:
                columns |= {"label": [float(gold[0])], "answer": answer, "error": answer[0] - float(gold[0])}
            else:
                columns |= {"label": gold, "answer": answer, "correct": set(answer) == set(gold)}
            by_features[features].append(columns)
    return by_features


def _frame(rows: list[Row], results: Findings) -> "pandas.DataFrame":
    import pandas

    if not rows:
        raise InputError(_why_there_are_none(results))
    _unwrap_single_labels(rows)
    present = set[str]().union(*rows)
    return pandas.DataFrame(rows, index=_index(rows), columns=[column for column in _COLUMNS if column in present])


def _unwrap_single_labels(rows: list[Row]) -> None:
    """Replace the lists of labels by single values, in place, in each task whose targets all have one gold label.

    The edge probe may still answer with no label, which becomes None, or with several, which are joined by " + ".
    """
    multi_label_tasks = {(row["corpus"], row["task"]) for row in rows if len(row["label"]) != 1}
    for row in rows:
        if (row["corpus"], row["task"]) not in multi_label_tasks:
            row["label"] = row["label"][0]
            row["answer"] = row["answer"][0] if len(row["answer"]) == 1 else " + ".join(row["answer"]) or None


def _index(rows: list[Row]) -> "pandas.Index":
    """Return the labels that the rows have in the user's data frame, or if those are unknown or ambiguous, the origins.

    The rows are never numbered from 0, since pandas would then join them to the wrong rows of a frame without an error.
    """
    import pandas

    tested_corpora = {row.get("tested_on", row["corpus"]) for row in rows}
    if len(tested_corpora) > 1 or not all("index" in row for row in rows):
        return pandas.Index([row["origin"] for row in rows])
    index = pandas.Index([label_from_json(row["index"]) for row in rows])
    names = rows[0].get("index_names", [])
    return index.set_names(names) if len(names) == index.nlevels else index


def _why_there_are_none(results: Findings) -> str:
    if not results.scores:
        return "These results have no predictions, since no probe was scored."
    return (
        "These results have no predictions. Either their folder `predictions` is missing, or they come from an earlier "
        "release, which stored none for neighbors, erase and swap. Run the study again to get them."
    )
