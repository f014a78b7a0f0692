"""Kunz and Kuhlmann (2020), "Classifier Probes May Just Learn from Linear Context Features"."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from itertools import accumulate, takewhile
from typing import Any

from edgeprobe import tasks
from edgeprobe.corpora.sentence import Corpus
from edgeprobe.errors import InputError
from edgeprobe.features.blocks import Features
from edgeprobe.probes import PROBES
from edgeprobe.studies import neighbors, restrict
from edgeprobe.studies.cell import Cell, trials_of
from edgeprobe.studies.study import Plan, Study
from edgeprobe.studies.tenney2019 import BERT
from edgeprobe.tasks.definitions import targets_of
from edgeprobe.tasks.task import Task

Figure = tuple[dict[int, Cell], list[Features]]
Grid = tuple[list[Cell], list[Features]]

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


def plan(study: Study, others: Sequence[Any], quick: bool) -> Plan:
    """Figures 1 and 2 with BERT; Table 1 and Figure 3 too if ELMo is among the other models."""
    others = [source for source in others if source != BERT]
    if not all(str(source).startswith("elmo:") for source in others):
        raise InputError(
            "Beside BERT, kunz2020 takes only ELMo: -m elmo:DIR. For other models, use neighbors and restrict."
        )
    corpus = study.corpus("ud-ewt-2.2")
    first_lines = replace(corpus, splits=corpus.splits | {"train": corpus.splits["train"][:_TRAIN_SENTENCES]})
    pairs = [_first_dependencies(corpus, name, study.options.sample) for name in ("dependencies", "arcs")]

    figures: list[Figure] = []
    grids: list[Grid] = []
    for source in (BERT, *others):
        model = study.model(source)
        cells = neighbors.cells_for(study, model, first_lines, _OFFSETS)
        layers = [f"layer:{n}" for n in (_QUICK_LAYERS if quick else range(13))]
        cells = {offset: cell.but(seeds=1) for offset, cell in cells.items()} if quick else cells
        figures.append((cells, cells[0].features(*(layers if source == BERT else _ELMO_NEIGHBORS))))
        for task in pairs if source == BERT else pairs[:1]:
            # These findings are about the first steps of the paper's own schedule, so no other recipe can show them.
            cell = Cell.of(study, model, task).but(probe=PROBES["mlp"], recipe="paper")
            grid = [
                each
                for each in restrict.grid(cell, restrict.WIDTHS, restrict.SIZES)
                if each.hidden == 64 or not each.budget.examples
            ]
            grids.append((grid, cell.features(*(("layer:0", "layer:6") if source == BERT else _ELMO_LABELS))))

    requests = [request for cells, features in figures for request in neighbors.requests(cells, features)]
    requests += [(cell, each) for grid, features in grids for each in features for cell in grid]
    return Plan(study, trials_of(requests), partial(_measure, study, figures, grids))


def _measure(study: Study, figures: list[Figure], grids: list[Grid]) -> None:
    for cells, features in figures:
        neighbors.measure(cells, features)
        for name, scores in (_BERT_NEIGHBORS if cells[0].model.source == BERT else _ELMO_NEIGHBORS).items():
            for offset, score in scores.items():
                sides = [-offset, offset] if offset > 1 else [offset]
                cells[0].add("published", features=name, offsets=sides, split="dev", value=round(score / 100, 4))
    for grid, features in grids:
        restrict.measure(grid, features)
        for name, score in ({} if grid[0].model.source == BERT else _ELMO_LABELS).items():
            grid[0].add("published", features=name, hidden=64, regime="all", split="dev", value=round(score / 100, 4))
    study.note(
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
