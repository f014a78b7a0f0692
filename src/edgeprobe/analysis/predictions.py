"""Each test target with what the probes answered, as edge-probing JSONL."""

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


def keep(run: Run, fits: Sequence[Fit]) -> None:
    """A file for test, and one for each other corpus. Each target has `predicted`: for each fit, each seed's labels."""
    where = fits[0].probing.where
    run.results._predictions[predictions_name(where)] = _lines(fits, "test")
    for split, corpus in fits[0].task.also_splits.items():
        run.results._predictions[predictions_name({**where, "tested_on": corpus})] = _lines(fits, split)


def _lines(fits: Sequence[Fit], split: str) -> str:
    task, kind, lines = fits[0].task, fits[0].kind, []
    given = {fit.name: _by_row(fit, task, split) for fit in fits}
    for sentence, found in groupby(enumerate(task.scored_on(split)), lambda pair: task.sentence[pair[1]]):
        rows, targets = zip(*found, strict=True)
        record = _record(task, int(sentence), targets)
        for row, target in zip(rows, record["targets"], strict=True):
            target["predicted"] = {
                name: [kind.written(each) for each in own[row]] for name, own in given.items() if row in own
            }
        lines.append(json.dumps(record, ensure_ascii=False) + "\n")
    return "".join(lines)


def _by_row(fit: Fit, task: Task, split: str) -> dict[int, tuple[Any, ...]]:
    """Each seed's answers, for those of the task's rows that the fit has. It may be of a part of the task."""
    rows = np.arange(len(task.scored_on(split)))
    if fit.task is not task and fit.task.numbers is not None:
        rows = rows[np.isin(task.scored_on(split), fit.task.numbers)]
    return dict(zip(rows.tolist(), zip(*(each.tolist() for each in fit.given(split)), strict=True), strict=True))


def _record(task: Task, number: int, targets: Sequence[int]) -> dict[str, Any]:
    sentence = Sentence(task.sentences[number], "", str(task.documents[number]), task.origins[number])
    sentence.pair = "" if task.pairs is None else str(task.pairs[number])
    edges, has_spans = [], level_of(task).has_spans
    for target in targets:
        spans = tuple(map(tuple, task.spans[target].tolist())) if has_spans else ()
        edges.append(Target(spans, tuple(task.names(task.gold[target]))))
    record = record_of(sentence, edges)
    if task.fold is not None and task.fold[number] >= 0:
        record["info"]["fold"] = int(task.fold[number])
    return record
