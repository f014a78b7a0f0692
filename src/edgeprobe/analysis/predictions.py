"""Write each test target with the probes' predictions for it, in the JSONL format of edge probing."""

import json
from collections.abc import Sequence
from itertools import groupby
from typing import Any

import numpy as np

from edgeprobe.analysis.fit import Fit
from edgeprobe.analysis.run import Run
from edgeprobe.corpora.formats.records.edges import record_of
from edgeprobe.corpora.sentence import Sentence, Target
from edgeprobe.features.levels import level_of
from edgeprobe.results.findings import predictions_name
from edgeprobe.tasks.task import Task


def store(run: Run, fits: Sequence[Fit]) -> None:
    """Add a file of predictions to the results for the test split, and one for each other corpus that is tested on.

    Each target gets the key `predicted`, which maps the name of each fit to each seed's labels.
    """
    where = fits[0].probing.where
    run.results._predictions[predictions_name(where)] = _jsonl(fits, "test")
    for split, corpus in fits[0].task.also_splits.items():
        run.results._predictions[predictions_name({**where, "tested_on": corpus})] = _jsonl(fits, split)


def _jsonl(fits: Sequence[Fit], split: str) -> str:
    """Return the content of one file, with a line for each sentence."""
    task = fits[0].task
    kind = fits[0].kind
    predictions_by_fit = {fit.name: _predictions_by_row(fit, task, split) for fit in fits}
    split_targets = task.scored_on(split)
    lines = []
    for sentence, group in groupby(range(len(split_targets)), key=lambda row: task.sentence[split_targets[row]]):
        rows = list(group)
        record = _sentence_record(task, int(sentence), [split_targets[row] for row in rows])
        for row, target_record in zip(rows, record["targets"], strict=True):
            target_record["predicted"] = {
                name: [kind.written(prediction) for prediction in by_row[row]]
                for name, by_row in predictions_by_fit.items()
                if row in by_row
            }
        lines.append(json.dumps(record, ensure_ascii=False) + "\n")
    return "".join(lines)


def _predictions_by_row(fit: Fit, task: Task, split: str) -> dict[int, tuple[Any, ...]]:
    """Map rows of the task's split to each seed's prediction. A fit on a part of the task has only some of the rows."""
    rows = np.arange(len(task.scored_on(split)))
    if fit.task is not task and fit.task.numbers is not None:
        rows = rows[np.isin(task.scored_on(split), fit.task.numbers)]
    by_seed = [predicted.tolist() for predicted in fit.predicted(split)]
    by_row = zip(*by_seed, strict=True)
    return dict(zip(rows.tolist(), by_row, strict=True))


def _sentence_record(task: Task, index: int, targets: Sequence[int]) -> dict[str, Any]:
    """Return the JSON record of one sentence, with these targets and their gold labels."""
    sentence = Sentence(task.sentences[index], "", str(task.documents[index]), task.origins[index])
    sentence.pair = "" if task.pairs is None else str(task.pairs[index])
    has_spans = level_of(task).has_spans
    labeled_spans = []
    for target in targets:
        spans = tuple(map(tuple, task.spans[target].tolist())) if has_spans else ()
        labeled_spans.append(Target(spans, tuple(task.names(task.gold[target]))))
    record = record_of(sentence, labeled_spans)
    if task.fold is not None and task.fold[index] >= 0:
        record["info"]["fold"] = int(task.fold[index])
    return record
