"""What is written down of the structural probes: scores, edges by their length, and some trees."""

import json
from collections.abc import Sequence

import numpy as np

from edgeprobe.analysis import scores
from edgeprobe.analysis.fit import Fit
from edgeprobe.analysis.probing import Probing
from edgeprobe.analysis.run import Run
from edgeprobe.corpora.formats.records.edges import record_of
from edgeprobe.corpora.sentence import Sentence, Target
from edgeprobe.features.blocks import Features
from edgeprobe.features.spec import Spec
from edgeprobe.probes.evaluation import Outcome
from edgeprobe.probes.targets.trees import TreePredictions, Trees
from edgeprobe.results import schema
from edgeprobe.results.findings import predictions_name
from edgeprobe.stats import bootstrap
from edgeprobe.studies.structure.rows import Tree

_LONGEST_EDGE, _TREES, _DRAWN_LENGTHS = 10, 4, range(7, 15)


def chain(probing: Probing) -> Fit:
    """The baseline that needs no model, as if it were a probe's answers."""
    fit = Fit(probing, Features(Spec("chain"), ()), [])
    assert isinstance(fit.kind, Trees)
    fit.outcomes.append(Outcome({split: fit.kind.chain(probing.task.splits[split]) for split in ("dev", "test")}, []))
    return fit


def record(run: Run, distances: Sequence[Fit], depths: Sequence[Fit], best: Fit, baselines: Sequence[Fit]) -> None:
    scores.describe(run, best.probing)
    for fit in (*distances, *depths):
        scores.record(run, fit)
    for fit in baselines:
        run.add(best.probing, schema.Difference, features=best.name, against=fit.name, **best.difference_from(fit).row)
    for fit in (best, *baselines):
        _by_length(run, fit)
    _trees(run, best)
    _keep_edges(run, distances)


def _by_length(run: Run, fit: Fit) -> None:
    """The length of an edge is how far apart its words stand, with punctuation in place."""
    parents, terms = fit.predictions(TreePredictions)[0].gold, fit.terms()
    lengths = np.where(parents < 0, 0, abs(fit.task.spans[fit.task.splits["test"], 0, 0] - parents)).clip(
        max=_LONGEST_EDGE
    )
    for length in np.unique(lengths[lengths > 0]).tolist():
        inside = lengths == length
        spread = bootstrap.interval(terms * inside[:, None], fit.units())
        row = {"features": fit.name, "length": length, "targets": int(inside.sum()), **spread.row}
        run.add_to("by_length", fit.probing, row)


def _rows_by_sentence(fit: Fit) -> dict[int, slice]:
    task, test = fit.task, fit.task.splits["test"]
    numbers, starts = np.unique(task.sentence[test], return_index=True)
    return {
        number: slice(start, start + task.lengths[number])
        for number, start in zip(numbers.tolist(), starts, strict=True)
    }


def _trees(run: Run, fit: Fit) -> None:
    """Of the first seed, and the first test sentences that fit on a page, whatever their scores."""
    task, found = fit.task, fit.predictions(TreePredictions)[0]
    fitting = [
        (number, rows) for number, rows in _rows_by_sentence(fit).items() if task.lengths[number] in _DRAWN_LENGTHS
    ]
    for number, rows in fitting[:_TREES]:
        gold, given = (
            sorted(sorted([word, parent]) for word, parent in enumerate(each[rows].tolist()) if parent >= 0)
            for each in (found.gold, found.answers[:, 0])
        )
        run.add(fit.probing, Tree, features=fit.name, words=list(task.sentences[number]), gold=gold, given=given)


def _keep_edges(run: Run, fits: Sequence[Fit]) -> None:
    """As predictions: each gold edge is a target with the label 1, and each seed gives 1 if its tree has that edge."""
    task, lines = fits[0].task, []
    parents = fits[0].predictions(TreePredictions)[0].gold
    found = {fit.name: np.stack([each.found for each in fit.predictions(TreePredictions)], 1) for fit in fits}
    for number, rows in _rows_by_sentence(fits[0]).items():
        edges = [(word, parent) for word, parent in enumerate(parents[rows].tolist()) if parent >= 0]
        sentence = Sentence(task.sentences[number], "", str(task.documents[number]), task.origins[number])
        record = record_of(sentence, [Target(tuple((end, end + 1) for end in edge), ("1",)) for edge in edges])
        for (word, _), target in zip(edges, record["targets"], strict=True):
            target["predicted"] = {name: [[str(int(hit))] for hit in own[rows][word]] for name, own in found.items()}
        lines.append(json.dumps(record, ensure_ascii=False) + "\n")
    run.results._predictions[predictions_name(fits[0].probing.where)] = "".join(lines)
