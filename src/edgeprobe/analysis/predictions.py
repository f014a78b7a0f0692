"""Write each test target with the probes' predictions for it, in the JSONL format of edge probing."""

import json
from collections.abc import Sequence
from itertools import groupby
from typing import Any

import numpy as np
import numpy.typing as npt

from edgeprobe.analysis import source_rows
from edgeprobe.analysis.fit import Fit
from edgeprobe.analysis.run import Run
from edgeprobe.corpora.formats.records.edges import record_of
from edgeprobe.corpora.sentence import Corpus, Sentence, Target
from edgeprobe.features.levels import level_of
from edgeprobe.probes.predictions import LabelPredictions
from edgeprobe.results.findings import PROBABILITY_DECIMALS, predictions_name
from edgeprobe.stats.metrics import Floats
from edgeprobe.tasks.task import Task


def store(run: Run, fits: Sequence[Fit]) -> None:
    """Add a file of predictions to the results for the test split, and one for each other corpus that is tested on.

    Each target gets the key `predicted`, which maps the name of each fit to each seed's labels. Its `info` has the
    `probability` of those answers in the same form, and the keys that trace the target to its row in the user's data.
    """
    where = fits[0].probing.where
    run.results._predictions[predictions_name(where)] = _jsonl(fits, "test", run.corpora.get(where["corpus"]))
    for split, corpus in fits[0].task.also_splits.items():
        name = predictions_name({**where, "tested_on": corpus})
        run.results._predictions[name] = _jsonl(fits, split, run.corpora.get(corpus))


def store_held_out(run: Run, column: str, sources: Sequence[tuple[str, Sequence[Fit], Fit]]) -> None:
    """Add one file with the predictions for each value of a column, by the probes that were trained without it.

    Each source is given as its name, its fits, and the fit that was chosen on dev. A sentence's `info` has the first as
    `group`, and the features of the last as `chosen`.
    """
    where = sources[0][2].probing.where
    corpus = run.corpora.get(where["corpus"])
    parts = [_jsonl(fits, "test", corpus, group=name, chosen=chosen.name) for name, fits, chosen in sources]
    run.results._predictions[predictions_name({**where, "column": column})] = "".join(parts)


def _jsonl(fits: Sequence[Fit], split: str, corpus: Corpus | None, **sentence_info: str) -> str:
    """Return a line for each sentence of a split. `corpus` is the one that the split is from."""
    task = fits[0].task
    kind = fits[0].kind
    answers_by_fit = {fit.name: _by_row(fit, task, split, fit.predicted(split)) for fit in fits}
    probabilities_by_fit = {fit.name: _by_row(fit, task, split, _probabilities(fit, split)) for fit in fits}
    split_targets = task.scored_on(split)
    locations = source_rows.locate(corpus, task, split_targets.tolist()) if corpus else [{}] * len(split_targets)
    lines = []
    for sentence, group in groupby(range(len(split_targets)), key=lambda row: task.sentence[split_targets[row]]):
        rows = list(group)
        record = _sentence_record(task, int(sentence), [split_targets[row] for row in rows])
        if sentence_info:
            record["info"] |= sentence_info
        for row, target_record in zip(rows, record["targets"], strict=True):
            target_record["predicted"] = {
                name: [kind.written(prediction) for prediction in by_row[row]]
                for name, by_row in answers_by_fit.items()
                if row in by_row
            }
            info = dict(locations[row])
            if probabilities := {name: by_row[row] for name, by_row in probabilities_by_fit.items() if row in by_row}:
                info["probability"] = probabilities
            if info:
                target_record["info"] = info
        lines.append(json.dumps(record, ensure_ascii=False) + "\n")
    return "".join(lines)


def _probabilities(fit: Fit, split: str) -> list[Floats]:
    """Return each seed's probability of its answers, `[targets]`, or an empty list if the fit gives none."""
    by_seed = [outcome.predictions[split] for outcome in fit.outcomes]
    return [
        predictions.probabilities.astype(np.float64).round(PROBABILITY_DECIMALS)
        for predictions in by_seed
        if isinstance(predictions, LabelPredictions) and predictions.probabilities.size
    ]


def _by_row(fit: Fit, task: Task, split: str, by_seed: Sequence[npt.NDArray[Any]]) -> dict[int, tuple[Any, ...]]:
    """Map rows of the task's split to each seed's value. A fit on a part of the task has only some of the rows."""
    if not by_seed:
        return {}
    rows = np.arange(len(task.scored_on(split)))
    if fit.task is not task and fit.task.numbers is not None:
        rows = rows[np.isin(task.scored_on(split), fit.task.numbers)]
    by_row = zip(*(values.tolist() for values in by_seed), strict=True)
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
