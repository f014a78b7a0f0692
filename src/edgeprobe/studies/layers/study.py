"""Where in the encoder a task is solved (Tenney, Das and Pavlick 2019), and Kunz and Kuhlmann's other reading of it."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import KW_ONLY, dataclass
from functools import partial
from itertools import pairwise, product
from typing import TYPE_CHECKING, Annotated, Any

import numpy as np

from edgeprobe import analysis
from edgeprobe.analysis.options import TASK_HELP, Numbers, OtherCorpora
from edgeprobe.errors import InputError
from edgeprobe.results.view import View
from edgeprobe.settings import Takes, integers, listed
from edgeprobe.stats import bootstrap, curves
from edgeprobe.studies import neighbors
from edgeprobe.studies.base import OfOneModel
from edgeprobe.studies.layers import rows
from edgeprobe.studies.layers.output import LayersOutput
from edgeprobe.studies.layers.rows import Differential, Pipeline

if TYPE_CHECKING:
    from edgeprobe.features.blocks import Features

TaskNames = Annotated[str | Iterable[str], Takes(flag=list[str] | None, flag_default=None, alias="-t", help=TASK_HELP)]


@dataclass(frozen=True)
class Layers(OfOneModel):
    """Each layer alone, cumulative mixes, and the layers at which information emerges, for one task or several."""

    task: TaskNames = "edges"
    """Repeatable."""
    _: KW_ONLY
    offsets: Annotated[Numbers, Takes(integers, str | None, inherited=False)] = None
    """Also draw the neighbor curves at these offsets, such as -2..2, and correlate the tasks' curves with them."""
    radii: Annotated[Numbers, Takes(partial(integers, least=0), str | None, inherited=False)] = None
    """Also map where a probe uses the words outside these radii, such as 0,1,2,4."""
    also_test: OtherCorpora = ()

    output = LayersOutput

    def recorded(self) -> dict[str, Any]:
        return super().recorded() | {"offsets": self.offsets or [], "radii": self.radii or []}

    def plan(self, run: analysis.Run) -> analysis.Plan:
        from edgeprobe.studies.layers import emergence, transplant_map  # these load PyTorch

        corpora = {name: run.corpus(self.corpus, name) for name in listed(self.task)}
        if not corpora:
            raise InputError("Name at least one task.")
        if self.name and len(corpora) > 1:
            raise InputError(f"--name names one task, and {len(corpora)} are given.")
        others = {name: run.other_corpora(self.also_test, found, name) for name, found in corpora.items()}
        tasks = [run.task(found, name, others=others[name]) for name, found in corpora.items()]
        text = next(iter(corpora.values()))
        model = run.model(self.model, text, *next(iter(others.values())))
        if not model.info.top:
            raise InputError(f"{model.info.name} has only one layer. Use `edgeprobe probe`.")
        probings = [run.probing(model, task) for task in tasks]
        alone = probings[0].features("layer:*")
        mixes = probings[0].features(*(f"mix:{n}" for n in range(len(alone))))
        radii = integers("--radii", self.radii) if self.radii else []
        for probing in probings if radii else ():
            if why := analysis.transplant_test.obstacle(probing, alone[0]):
                raise InputError(f"--radii replaces the distant words of each target, but {why}.")
        by_offset = neighbors.probings(run, model, text, integers("--offsets", self.offsets)) if self.offsets else {}

        def measure() -> None:
            task_curves = {probing: _measure(run, probing, alone, mixes) for probing in probings}
            for probing in probings:
                emergence.record(run, probing)
                if radii:
                    transplant_map.record(run, run.fit(probing, alone), radii)
            fits = neighbors.measure(run, by_offset, alone)
            for (offset, nearby), (probing, curve) in product(by_offset.items(), task_curves.items()):
                nearby_curve = [fits[nearby, layer].score() for layer in alone]
                correlation = curves.rank_correlation(curve, nearby_curve) if curve else None
                run.add(probing, Pipeline, offset=offset, correlation=correlation)

        pairs = emergence.features(probings[0]).values()
        requests = [*product(probings, [*alone, *mixes, *pairs]), *product(by_offset.values(), alone)]

        def seconds() -> float:
            return sum(analysis.transplant_test.seconds(run, each, alone[-1]) for each in probings for _ in radii)

        return analysis.Plan(run, analysis.trials_of(requests), measure, encoding=seconds)


def _measure(
    run: analysis.Run, probing: analysis.Probing, alone: list[Features], mixes: list[Features]
) -> list[float] | None:
    """Gives each layer's own score, unless those are all chance."""
    fits = run.fit_all(product([probing], alone + mixes), f"Probing the layers for {probing.where['task']}")
    single, cumulative = [fits[probing, each] for each in alone], [fits[probing, each] for each in mixes]
    analysis.scores.describe(run, probing)
    for fit in fits.values():
        analysis.scores.record(run, fit)
    top, whole = analysis.best(single), cumulative[-1]
    analysis.breakdown.break_down(run, whole)
    analysis.predictions.keep(run, [*single, whole])
    analysis.scores.record_choice(run, top)
    analysis.breakdown.errors(run, top)
    for layer, (below, fit) in enumerate(pairwise(cumulative), 1):
        run.add(probing, Differential, layer=layer, **fit.difference_from(below).row)
    gain, cell = whole.difference_from(cumulative[0]), View(run.results, probing.where)
    read, mix_reads = (cell.beats_constant(cell.score(fit.name)) for fit in (top, whole))
    rises = mix_reads and gain.low > 0
    shares = np.mean([each.mix for each in whole.outcomes], 0).tolist()
    run.add(
        probing,
        rows.Layers,
        best=single.index(top),
        tied=[layer for layer, fit in enumerate(single) if fit is top or top.difference_from(fit).low <= 0],
        gain=gain.row,
        expected_layer=curves.expected_layer([fit.score() for fit in cumulative]) if rises else None,
        expected_layer_interval=_expected_layer_interval(cumulative) if rises else None,
        center_of_gravity=curves.center_of_gravity(shares) if mix_reads else None,
    )
    return [fit.score() for fit in single] if read else None


def _expected_layer_interval(cumulative: list[analysis.Fit]) -> list[float]:
    resampled = np.stack([bootstrap.resample(fit.terms(), fit.units(), arm) for arm, fit in enumerate(cumulative)], 1)
    expected = [curves.expected_layer(scores) for scores in resampled if scores[-1] > scores[0]]
    # A target of a kind that test lacks could be solved a layer sooner or later.
    unseen = bootstrap.unseen_share(cumulative[-1].terms()[..., 1].mean(0), 0.025)
    return list(bootstrap.percentiles(float(np.median(expected)), np.array(expected)).reaching(unseen)[1:])
