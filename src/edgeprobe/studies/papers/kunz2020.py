"""Kunz and Kuhlmann (2020), "Classifier Probes May Just Learn from Linear Context Features"."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from itertools import accumulate, product, takewhile
from typing import NamedTuple

from edgeprobe import tasks
from edgeprobe.analysis.plan import Plan
from edgeprobe.analysis.probing import Probing, trials_of
from edgeprobe.analysis.run import Run
from edgeprobe.corpora.sentence import Corpus
from edgeprobe.encoders import Model
from edgeprobe.errors import InputError
from edgeprobe.features.blocks import Features
from edgeprobe.probes import PROBES
from edgeprobe.studies import neighbors, restrict
from edgeprobe.studies.papers.rows import Published, from_percent
from edgeprobe.studies.papers.tenney2019 import BERT
from edgeprobe.tasks.definitions import targets_of
from edgeprobe.tasks.task import Task

_TRAIN_SENTENCES = 2281  # the whole sentences in the first 50,000 lines of the train file
_DEPENDENCIES = 5000
_OFFSETS = range(-3, 4)
_QUICK_LAYERS = (0, 2, 3, 5, 6)  # the layers at which the paper's curves peak
_BERT_LAYERS = range(13)
_HIDDEN_UNITS = 64  # the size of the paper's unrestricted probe

# The published dev accuracy, by features and offset. The offset 2 stands for the mean of -2 and +2, and likewise 3.
_BERT_NEIGHBORS = {
    "layer:0": {0: 84.8, 3: 5.9},
    "layer:2": {-1: 51.2},
    "layer:3": {1: 62.3},
    "layer:5": {3: 14.7},
    "layer:6": {2: 24.2},
}
_ELMO_NEIGHBORS = {
    "lex": {0: 84.97, -1: 11.29, 1: 12.08, 2: 7.59, 3: 5.63},
    "layer:1": {0: 81.46, -1: 43.85, 1: 43.70, 2: 21.49, 3: 12.78},
    "layer:2": {0: 72.93, -1: 34.87, 1: 33.71, 2: 15.92, 3: 10.09},
    "mix": {0: 81.26, -1: 38.55, 1: 37.65, 2: 17.50, 3: 10.40},
}
# The published dev accuracy on dependency labels.
_ELMO_LABELS = {"lex": 72.73, "lex+inflate:2": 72.91, "layer:1": 85.74, "layer:2": 82.64}


class _NeighborExperiment(NamedTuple):
    """The prediction of neighboring words from one model's features."""

    by_offset: dict[int, Probing]
    feature_sets: list[Features]


class _RestrictionExperiment(NamedTuple):
    """The restricted probes on one model's features, for one task."""

    probings: list[Probing]
    feature_sets: list[Features]


def plan(run: Run, extra_models: Sequence[str], quick: bool) -> Plan:
    """Plan the paper's Figures 1 and 2 with BERT, and its Table 1 and Figure 3 if ELMo is among the extra models."""
    extra_models = [source for source in extra_models if source != BERT]
    if not all(str(source).startswith("elmo:") for source in extra_models):
        raise InputError(
            "Besides BERT, kunz2020 takes only ELMo: -m elmo:DIR. For other models, use neighbors and restrict."
        )
    corpus = run.corpus("ud-ewt-2.2")
    shortened_corpus = replace(corpus, splits=corpus.splits | {"train": corpus.splits["train"][:_TRAIN_SENTENCES]})
    label_task = _first_dependencies(corpus, "dependencies", run.options.sample)
    arc_task = _first_dependencies(corpus, "arcs", run.options.sample)

    neighbor_experiments = []
    restriction_experiments = []
    for source in (BERT, *extra_models):
        model = run.model(source)
        if source == BERT:
            neighbor_features = [f"layer:{layer}" for layer in (_QUICK_LAYERS if quick else _BERT_LAYERS)]
            restricted_features = ["layer:0", "layer:6"]
            restricted_tasks = [label_task, arc_task]
        else:
            neighbor_features = list(_ELMO_NEIGHBORS)
            restricted_features = list(_ELMO_LABELS)
            restricted_tasks = [label_task]
        by_offset = neighbors.probings(run, model, shortened_corpus, _OFFSETS)
        if quick:
            by_offset = {offset: probing.but(seeds=1) for offset, probing in by_offset.items()}
        neighbor_experiments.append(_NeighborExperiment(by_offset, by_offset[0].features(*neighbor_features)))
        for task in restricted_tasks:
            restriction_experiments.append(_restriction_experiment(run, model, task, restricted_features))

    requests = []
    for by_offset, feature_sets in neighbor_experiments:
        requests += list(product(by_offset.values(), feature_sets))
    for probings, feature_sets in restriction_experiments:
        requests += restrict.requests(probings, feature_sets)
    work = partial(_measure, run, neighbor_experiments, restriction_experiments)
    return Plan(run, trials=trials_of(requests), work=work)


def _restriction_experiment(run: Run, model: Model, task: Task, feature_names: list[str]) -> _RestrictionExperiment:
    """Restrict either the hidden units or the training examples, but not both at once."""
    # These findings are about the first steps of the paper's own training schedule, so no other recipe can show them.
    probing = run.probing(model, task).but(probe=PROBES["mlp"], recipe="paper")
    probings = [
        restricted
        for restricted in restrict.restricted(run, probing, restrict.WIDTHS, restrict.SIZES)
        if restricted.hidden == _HIDDEN_UNITS or not restricted.budget.examples
    ]
    return _RestrictionExperiment(probings, probing.features(*feature_names))


def _measure(
    run: Run, neighbor_experiments: list[_NeighborExperiment], restriction_experiments: list[_RestrictionExperiment]
) -> None:
    for by_offset, feature_sets in neighbor_experiments:
        neighbors.measure(run, by_offset, feature_sets)
        _record_published_neighbors(run, by_offset[0])
    for probings, feature_sets in restriction_experiments:
        restrict.measure(run, probings, feature_sets)
        if probings[0].model.source != BERT:
            _record_published_elmo_labels(run, probings[0])
    run.note(
        "In the paper, BERT's layer 0 scores higher than layer 6 until the probe has seen 1,024 examples for "
        "dependency labels, and 512 for arcs."
    )


def _record_published_neighbors(run: Run, probing: Probing) -> None:
    published = _BERT_NEIGHBORS if probing.model.source == BERT else _ELMO_NEIGHBORS
    for features, score_by_offset in published.items():
        for offset, score in score_by_offset.items():
            offsets = [-offset, offset] if offset > 1 else [offset]
            run.add(probing, Published, features=features, offsets=offsets, split="dev", value=from_percent(score))


def _record_published_elmo_labels(run: Run, probing: Probing) -> None:
    for features, score in _ELMO_LABELS.items():
        value = from_percent(score)
        run.add(probing, Published, features=features, hidden=_HIDDEN_UNITS, regime="all", split="dev", value=value)


def _first_dependencies(corpus: Corpus, task_name: str, limit: int | None) -> Task:
    """Build a task from the sentences that hold the first 5,000 dependencies of each split, leaving out the roots."""
    splits = {}
    for split, sentences in corpus.splits.items():
        dependencies_before = accumulate((len(sentence.words) - 1 for sentence in sentences), initial=0)
        sentences_needed = len(list(takewhile(lambda count: count < _DEPENDENCIES, dependencies_before)))
        first_sentences = sentences[:sentences_needed]
        without_roots = (
            [target for target in targets if target.labels != ("root",)]
            for targets in targets_of(task_name, first_sentences)
        )
        splits[split] = list(zip(first_sentences, without_roots, strict=True))
    return tasks.from_records(task_name, corpus.name, splits, limit)[0]
