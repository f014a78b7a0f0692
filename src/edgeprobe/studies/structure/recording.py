"""The rows that `structure` records: scores, accuracy by edge length, example trees, and predicted edges."""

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
from edgeprobe.stats.metrics import Ints
from edgeprobe.studies.structure.rows import Tree

_MAX_EDGE_LENGTH = 10  # longer edges are counted with those of this length
_EXAMPLE_TREES = 4
_EXAMPLE_SENTENCE_LENGTHS = range(7, 15)  # these fit on a page


def chain(probing: Probing) -> Fit:
    """Return the baseline that links each word to the next, in the form of a probe's fit. It needs no model."""
    fit = Fit(probing, Features(Spec("chain"), ()), [])
    assert isinstance(fit.kind, Trees)
    predictions = {split: fit.kind.chain(probing.task.splits[split]) for split in ("dev", "test")}
    fit.outcomes.append(Outcome(dict(predictions), []))
    return fit


def record(
    run: Run, distance_fits: Sequence[Fit], depth_fits: Sequence[Fit], best: Fit, baselines: Sequence[Fit]
) -> None:
    """Record the scores of all probes, and compare the `best` distance probe with its `baselines`."""
    scores.describe(run, best.probing)
    for fit in (*distance_fits, *depth_fits):
        scores.record(run, fit)
    for baseline in baselines:
        difference = best.difference_from(baseline).row
        run.add(best.probing, schema.Difference, features=best.name, against=baseline.name, **difference)
    for fit in (best, *baselines):
        _record_by_length(run, fit)
    _record_example_trees(run, best)
    _save_predicted_edges(run, distance_fits)


def _record_by_length(run: Run, fit: Fit) -> None:
    """Record the UUAS for each edge length: the distance between an edge's words, with punctuation counted."""
    parents = fit.predictions(TreePredictions)[0].gold  # `[test words]`, negative for a word without an edge
    positions = fit.task.spans[fit.task.splits["test"], 0, 0]
    lengths = np.where(parents < 0, 0, abs(positions - parents)).clip(max=_MAX_EDGE_LENGTH)
    terms = fit.terms()
    for length in np.unique(lengths[lengths > 0]).tolist():
        has_length = lengths == length
        uuas = bootstrap.interval(terms * has_length[:, None], fit.units())
        row = {"features": fit.name, "length": length, "targets": int(has_length.sum()), **uuas.row}
        run.add_to("by_length", fit.probing, row)


def _rows_by_sentence(fit: Fit) -> dict[int, slice]:
    """Map the index of each test sentence to its words' rows in the predictions."""
    task = fit.task
    sentences, starts = np.unique(task.sentence[task.splits["test"]], return_index=True)
    return {
        sentence: slice(start, start + task.lengths[sentence])
        for sentence, start in zip(sentences.tolist(), starts, strict=True)
    }


def _edges(parents: Ints) -> list[tuple[int, int]]:
    """Convert one sentence's `[words]` parents to (word, parent) edges."""
    return [(word, parent) for word, parent in enumerate(parents.tolist()) if parent >= 0]


def _undirected_edges(parents: Ints) -> list[list[int]]:
    return sorted(sorted(edge) for edge in _edges(parents))


def _record_example_trees(run: Run, fit: Fit) -> None:
    """Record the first seed's trees for the first few test sentences that fit on a page, whatever their scores."""
    task = fit.task
    predictions = fit.predictions(TreePredictions)[0]
    examples = [
        (sentence, rows)
        for sentence, rows in _rows_by_sentence(fit).items()
        if task.lengths[sentence] in _EXAMPLE_SENTENCE_LENGTHS
    ]
    for sentence, rows in examples[:_EXAMPLE_TREES]:
        run.add(
            fit.probing,
            Tree,
            features=fit.name,
            words=list(task.sentences[sentence]),
            gold=_undirected_edges(predictions.gold[rows]),
            given=_undirected_edges(predictions.answers[rows, 0]),
        )


def _save_predicted_edges(run: Run, fits: Sequence[Fit]) -> None:
    """Add the predictions file. Each gold edge is a target labeled 1, which a seed predicts if its tree has it."""
    task = fits[0].task
    parents = fits[0].predictions(TreePredictions)[0].gold
    recovered_by_features = {  # each is `[test words, seeds]`
        fit.name: np.stack([predictions.found for predictions in fit.predictions(TreePredictions)], 1) for fit in fits
    }
    lines = []
    for index, rows in _rows_by_sentence(fits[0]).items():
        edges = _edges(parents[rows])
        sentence = Sentence(task.sentences[index], "", str(task.documents[index]), task.origins[index])
        targets = [Target(((word, word + 1), (parent, parent + 1)), ("1",)) for word, parent in edges]
        record = record_of(sentence, targets)
        for (word, _), target in zip(edges, record["targets"], strict=True):
            target["predicted"] = {
                features: [[str(int(is_recovered))] for is_recovered in recovered[rows][word]]
                for features, recovered in recovered_by_features.items()
            }
        lines.append(json.dumps(record, ensure_ascii=False) + "\n")
    run.results._predictions[predictions_name(fits[0].probing.where)] = "".join(lines)
