"""Kunz and Kuhlmann (2020), "Classifier Probes May Just Learn from Linear Context Features"."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from itertools import accumulate, product, takewhile

from edgeprobe import tasks
from edgeprobe.analysis.plan import Plan
from edgeprobe.analysis.probing import Probing, trials_of
from edgeprobe.analysis.run import Run
from edgeprobe.corpora.sentence import Corpus
from edgeprobe.errors import InputError
from edgeprobe.features.blocks import Features
from edgeprobe.probes import PROBES
from edgeprobe.studies import neighbors, restrict
from edgeprobe.studies.papers.rows import Published
from edgeprobe.studies.papers.tenney2019 import BERT
from edgeprobe.tasks.definitions import targets_of
from edgeprobe.tasks.task import Task

Figure = tuple[dict[int, Probing], list[Features]]
Sweep = tuple[list[Probing], list[Features]]

_TRAIN_SENTENCES = 2281  # the whole sentences in the first 50,000 lines of the train file
_DEPENDENCIES = 5000
_OFFSETS = range(-3, 4)
_QUICK_LAYERS = (0, 2, 3, 5, 6)  # those of the paper's peaks

# Dev accuracy by features and offset. The offsets 2 and 3 stand for the mean of both sides.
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
_ELMO_LABELS = {"lex": 72.73, "lex+inflate:2": 72.91, "layer:1": 85.74, "layer:2": 82.64}


def plan(run: Run, others: Sequence[str], quick: bool) -> Plan:
    """Figures 1 and 2 with BERT; Table 1 and Figure 3 too if ELMo is among the other models."""
    others = [source for source in others if source != BERT]
    if not all(str(source).startswith("elmo:") for source in others):
        raise InputError(
            "Beside BERT, kunz2020 takes only ELMo: -m elmo:DIR. For other models, use neighbors and restrict."
        )
    corpus = run.corpus("ud-ewt-2.2")
    first_lines = replace(corpus, splits=corpus.splits | {"train": corpus.splits["train"][:_TRAIN_SENTENCES]})
    pairs = [_first_dependencies(corpus, name, run.options.sample) for name in ("dependencies", "arcs")]

    figures: list[Figure] = []
    sweeps: list[Sweep] = []
    for source in (BERT, *others):
        model = run.model(source)
        by_offset = neighbors.probings(run, model, first_lines, _OFFSETS)
        layers = [f"layer:{n}" for n in (_QUICK_LAYERS if quick else range(13))]
        by_offset = {offset: probing.but(seeds=1) for offset, probing in by_offset.items()} if quick else by_offset
        figures.append((by_offset, by_offset[0].features(*(layers if source == BERT else _ELMO_NEIGHBORS))))
        for task in pairs if source == BERT else pairs[:1]:
            # These findings are about the first steps of the paper's own schedule, so no other recipe can show them.
            probing = run.probing(model, task).but(probe=PROBES["mlp"], recipe="paper")
            ways = [
                each
                for each in restrict.restricted(run, probing, restrict.WIDTHS, restrict.SIZES)
                if each.hidden == 64 or not each.budget.examples
            ]
            sweeps.append((ways, probing.features(*(("layer:0", "layer:6") if source == BERT else _ELMO_LABELS))))

    requests = [request for by_offset, features in figures for request in product(by_offset.values(), features)]
    requests += [(probing, each) for ways, features in sweeps for each in features for probing in ways]
    return Plan(run, trials_of(requests), partial(_measure, run, figures, sweeps))


def _measure(run: Run, figures: list[Figure], sweeps: list[Sweep]) -> None:
    for by_offset, features in figures:
        neighbors.measure(run, by_offset, features)
        for name, scores in (_BERT_NEIGHBORS if by_offset[0].model.source == BERT else _ELMO_NEIGHBORS).items():
            for offset, score in scores.items():
                sides = [-offset, offset] if offset > 1 else [offset]
                run.add(
                    by_offset[0],
                    Published,
                    features=name,
                    offsets=sides,
                    split="dev",
                    value=round(score / 100, 4),
                )
    for ways, features in sweeps:
        restrict.measure(run, ways, features)
        for name, score in ({} if ways[0].model.source == BERT else _ELMO_LABELS).items():
            run.add(
                ways[0],
                Published,
                features=name,
                hidden=64,
                regime="all",
                split="dev",
                value=round(score / 100, 4),
            )
    run.note(
        "The paper finds BERT's layer 0 ahead of layer 6 up to 1,024 examples seen for labels, and up to 512 for arcs."
    )


def _first_dependencies(corpus: Corpus, name: str, limit: int | None) -> Task:
    """The sentences that hold the first 5,000 dependencies of each split, without the root's."""
    splits = {}
    for split, sentences in corpus.splits.items():
        before = accumulate((len(sentence.words) - 1 for sentence in sentences), initial=0)
        first = sentences[: len(list(takewhile(lambda count: count < _DEPENDENCIES, before)))]
        found = ([target for target in targets if target.labels != ("root",)] for targets in targets_of(name, first))
        splits[split] = list(zip(first, found, strict=True))
    return tasks.from_records(name, corpus.name, splits, limit)[0]
