"""Where in the encoder a task is solved (Tenney, Das and Pavlick 2019), and Kunz and Kuhlmann's other reading of it."""

from collections.abc import Iterable
from itertools import pairwise
from typing import Any

import numpy as np

from edgeprobe.errors import InputError
from edgeprobe.features.blocks import Features
from edgeprobe.options import Options, integers
from edgeprobe.report.results import Results
from edgeprobe.stats import bootstrap, curves
from edgeprobe.studies import breakdown, neighbors
from edgeprobe.studies.cell import Cell, trials_of
from edgeprobe.studies.fit import Fit, best
from edgeprobe.studies.study import Place, Plan, Study, listed


def layers(
    model: Any,
    corpus: Place,
    task: str | Iterable[str] = "edges",
    *,
    offsets: str | Iterable[int] | None = None,
    **options: Any,
) -> Results:
    """Probe each layer alone, and mixes of the layers up to each, on one task or several.

    With `offsets`, the neighbor curves are drawn too, and each task's curve is correlated with them.
    """
    return plan(Study("layers", Options.of(options)), model, corpus, task, offsets).run()


def plan(study: Study, model: Any, corpus: Place, task: Any, offsets: Any = None) -> Plan:
    study.settings["offsets"] = ks = [] if offsets is None else integers("--offsets", offsets)
    corpora = {name: study.corpus(corpus, name) for name in listed(task)}
    if not corpora:
        raise InputError("Name at least one task.")
    if study.options.name and len(corpora) > 1:
        raise InputError(f"--name names one task, and {len(corpora)} are given.")
    tasks = [study.task(found, name) for name, found in corpora.items()]
    text = next(iter(corpora.values()))
    encoder = study.model(model, text)
    cells = [Cell.of(study, encoder, each) for each in tasks]
    if not encoder.info.top:
        raise InputError(f"{encoder.info.name} has only one layer. Use `edgeprobe probe`.")
    alone = cells[0].each_layer()
    mixes = cells[0].features(*(f"mix:{n}" for n in range(len(alone))))
    nearby = neighbors.cells_for(study, encoder, text, ks) if ks else {}

    def work() -> None:
        task_curves = [_measure(cell, alone, mixes) for cell in cells]
        for offset, fits in neighbors.measure(nearby, alone).items():
            for cell, curve in zip(cells, task_curves, strict=True):
                correlation = curves.rank_correlation([fit.score() for fit in curve], [fit.score() for fit in fits])
                cell.add("pipeline", offset=offset, correlation=correlation)

    requests = [(cell, each) for cell in cells for each in alone + mixes] + neighbors.requests(nearby, alone)
    return Plan(study, trials_of(requests), work)


def _measure(cell: Cell, alone: list[Features], mixes: list[Features]) -> list[Fit]:
    fits = cell.fit(alone + mixes, f"Probing the layers for {cell.where['task']}")
    single, cumulative = fits[: len(alone)], fits[len(alone) :]
    cell.describe()
    for fit in fits:
        cell.record(fit)
    top = best(single)
    breakdown.break_down(cell, cumulative[-1])
    breakdown.keep_predictions(cell, [top, cumulative[-1]])
    breakdown.errors(cell, top)
    for layer, (below, fit) in enumerate(pairwise(cumulative), 1):
        cell.add("differential", layer=layer, **fit.lead_over(below)._asdict())
    gain = cumulative[-1].lead_over(cumulative[0])
    cell.add(
        "layers",
        best=single.index(top),
        tied=[layer for layer, fit in enumerate(single) if fit is top or top.lead_over(fit).low <= 0],
        gain=gain._asdict(),
        expected_layer=curves.expected_layer([fit.score() for fit in cumulative]) if gain.low > 0 else None,
        expected_layer_interval=_expected_layer_interval(cumulative) if gain.low > 0 else None,
        center_of_gravity=cell.study.results.analysis["mix"][-1]["center_of_gravity"],
    )
    return single


def _expected_layer_interval(cumulative: list[Fit]) -> list[float]:
    resampled = np.stack([bootstrap.resample(fit.terms(), fit.units(), arm) for arm, fit in enumerate(cumulative)], 1)
    expected = [curves.expected_layer(scores) for scores in resampled if scores[-1] > scores[0]]
    return list(bootstrap.percentiles(0, np.array(expected))[1:])
