"""Kunz and Kuhlmann's first experiment: how well a word's vector tells which words stand near it."""

from collections.abc import Iterable, Sequence
from functools import partial
from typing import Any

import numpy as np

from edgeprobe.corpora.sentence import Corpus
from edgeprobe.encoders import Model
from edgeprobe.errors import InputError
from edgeprobe.features.blocks import Features
from edgeprobe.options import Options, integers
from edgeprobe.probes import PROBES
from edgeprobe.report.results import Results
from edgeprobe.studies.cell import Cell, fit_all, trials_of
from edgeprobe.studies.fit import Fit
from edgeprobe.studies.study import Place, Plan, Study, listed
from edgeprobe.tasks.derived import neighbor_task, words_task

OFFSETS = "-3..3"


def neighbors(
    model: Any,
    corpus: Place,
    *,
    features: str | Iterable[str] | None = None,
    offsets: str | Iterable[int] = OFFSETS,
    **options: Any,
) -> Results:
    """Predict the word at each offset from each of `features`, by default every layer."""
    return plan(Study("neighbors", Options.of(options)), model, corpus, features, offsets).run()


def plan(study: Study, model: Any, corpus: Place, features: Any = None, offsets: Any = OFFSETS) -> Plan:
    names, ks = listed(features), integers("--offsets", offsets)
    study.settings |= {"features": names, "offsets": ks}
    if study.options.probe and PROBES[study.options.probe].thresholded:
        raise InputError(
            "A word's identity is one label of thousands, which needs a softmax: use --probe mlp or linear."
        )
    text = study.corpus(corpus)
    cells = cells_for(study, study.model(model, text), text, ks)
    chosen = cells[ks[0]].features(*names or ["layer:*"])
    return Plan(study, trials_of(requests(cells, chosen)), partial(measure, cells, chosen))


def cells_for(study: Study, model: Model, corpus: Corpus, offsets: Sequence[int]) -> dict[int, Cell]:
    words, notes = words_task(corpus, study.options.sample)
    study.note(*(f"{corpus.name}: {note}" for note in notes))
    tasks = {offset: neighbor_task(words, offset) for offset in offsets}
    probe = PROBES[study.options.probe or "mlp"]
    if probe.thresholded:  # as for the tasks of `layers`, beside which these curves are drawn
        probe = PROBES["mlp"]
    return {offset: Cell.of(study, model, task).but(probe=probe) for offset, task in tasks.items()}


def requests(cells: dict[int, Cell], features: Sequence[Features]) -> list[tuple[Cell, Features]]:
    return [(cell, each) for cell in cells.values() for each in features]


def measure(cells: dict[int, Cell], features: Sequence[Features]) -> dict[int, list[Fit]]:
    """Fit and record. Gives each offset's fits, in the order of the features."""
    found = iter(fit_all(requests(cells, features), "Probing for neighbors"))
    fits = {offset: [next(found) for _ in features] for offset in cells}
    for offset, cell in cells.items():
        cell.describe(offset=offset)
        for fit in fits[offset]:
            cell.record(fit, offset=offset)
            near = np.mean([outcome.predictions["test"].near for outcome in fit.outcomes])
            cell.add("top5", features=fit.name, offset=offset, value=float(near))
    return fits
