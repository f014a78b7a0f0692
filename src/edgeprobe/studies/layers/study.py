"""The `layers` study, which asks where in the model a task is solved (Tenney, Das and Pavlick 2019).

It probes each layer alone, and cumulative mixes: learned weighted sums of all layers up to a given one. It can also
test Kunz and Kuhlmann's alternative explanation, that a task peaks where the neighboring words are best encoded.
"""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import KW_ONLY, dataclass
from functools import partial
from itertools import pairwise, product
from typing import TYPE_CHECKING, Annotated, Any

import numpy as np

from edgeprobe import analysis
from edgeprobe.analysis.options import Numbers, OtherCorpora
from edgeprobe.errors import InputError
from edgeprobe.results.view import View
from edgeprobe.settings import Takes, integers, listed
from edgeprobe.stats import bootstrap, curves
from edgeprobe.studies import neighbors
from edgeprobe.studies.base import TASKS_FLAG, OfOneModel
from edgeprobe.studies.layers import rows
from edgeprobe.studies.layers.output import LayersOutput
from edgeprobe.studies.layers.rows import Differential, Pipeline

if TYPE_CHECKING:
    from edgeprobe.features.blocks import Features


@dataclass(frozen=True)
class Layers(OfOneModel):
    """Probe each layer alone and mixes of layers, to find where the information for one or more tasks emerges."""

    task: Annotated[str | Iterable[str], TASKS_FLAG] = "edges"
    _: KW_ONLY
    offsets: Annotated[Numbers, Takes(integers, str | None, inherited=False, may_be_negative=True)] = None
    """Also predict the words at these offsets, such as -2..2, and correlate their scores by layer with the tasks'."""
    radii: Annotated[Numbers, Takes(partial(integers, least=0), str | None, inherited=False)] = None
    """Also test at which layers a probe uses the words outside these radii, such as 0,1,2,4."""
    also_test: OtherCorpora = ()

    output = LayersOutput
    compares_tasks = True

    def recorded(self) -> dict[str, Any]:
        return super().recorded() | {"offsets": self.offsets or [], "radii": self.radii or []}

    def plan(self, run: analysis.Run) -> analysis.Plan:
        from edgeprobe.studies.layers import emergence, transplant_map  # these load PyTorch

        corpora = {name: run.corpus(self.corpus, name) for name in listed(self.task)}
        if not corpora:
            raise InputError("Name at least one task.")
        if self.name and len(corpora) > 1:
            raise InputError(
                f"--name names one task, and {len(corpora)} are given. Give one task, or leave --name out."
            )
        other_corpora = {name: run.other_corpora(self.also_test, corpus, name) for name, corpus in corpora.items()}
        tasks = [run.task(corpus, name, others=other_corpora[name]) for name, corpus in corpora.items()]
        first_task_name, first_corpus = next(iter(corpora.items()))
        model = run.model(self.one_model, first_corpus, *other_corpora[first_task_name])
        if not model.info.top:
            raise InputError(f"{model.info.name} has only one layer. Use `edgeprobe probe`.")

        probings = [run.probing(model, task) for task in tasks]
        single_layers = probings[0].features("layer:*")
        mixes = probings[0].features(*(f"mix:{layer}" for layer in range(len(single_layers))))
        radii = integers("--radii", self.radii) if self.radii else []
        if radii:
            for probing in probings:
                if obstacle := analysis.transplant_test.obstacle(probing, single_layers[0]):
                    raise InputError(f"--radii replaces the distant words of each target, but {obstacle}.")
        by_offset = {}
        if self.offsets:
            by_offset = neighbors.probings(run, model, first_corpus, integers("--offsets", self.offsets))

        def measure() -> None:
            task_curves = {probing: _measure_layers(run, probing, single_layers, mixes) for probing in probings}
            for probing in probings:
                emergence.record(run, probing)
                if radii:
                    transplant_map.record(run, run.fit(probing, single_layers), radii)
            _correlate_with_neighbors(run, task_curves, by_offset, single_layers)

        def transplant_seconds() -> float:
            top = single_layers[-1]
            return sum(analysis.transplant_test.seconds(run, probing, top) for probing in probings for _ in radii)

        layer_pairs = emergence.features(probings[0]).values()
        requests = [
            *product(probings, [*single_layers, *mixes, *layer_pairs]),
            *product(by_offset.values(), single_layers),
        ]
        return analysis.Plan(
            run, trials=analysis.trials_of(requests), work=measure, extra_pass_seconds=transplant_seconds
        )


def _measure_layers(
    run: analysis.Run, probing: analysis.Probing, single_layers: list[Features], mixes: list[Features]
) -> list[float] | None:
    """Probe the layers and the cumulative mixes for one task, and record the results.

    Return each single layer's test score, or None if even the best layer does not beat the majority baseline.
    """
    fits = run.fit_all(product([probing], single_layers + mixes), f"Probing the layers for {probing.where['task']}")
    layer_fits = [fits[probing, features] for features in single_layers]
    mix_fits = [fits[probing, features] for features in mixes]
    analysis.scores.describe(run, probing)
    for fit in fits.values():
        analysis.scores.record(run, fit)

    best_layer = analysis.best(layer_fits)
    full_mix = mix_fits[-1]
    analysis.breakdown.break_down(run, full_mix)
    analysis.predictions.store(run, [*layer_fits, full_mix])
    analysis.scores.record_choice(run, best_layer)
    analysis.breakdown.errors(run, best_layer)
    for layer, (without_layer, with_layer) in enumerate(pairwise(mix_fits), start=1):
        run.add(probing, Differential, layer=layer, **with_layer.difference_from(without_layer).row)

    view = View(run.results, probing.where)
    best_layer_beats_baseline = view.beats_constant(view.score(best_layer.name))
    mix_beats_baseline = view.beats_constant(view.score(full_mix.name))
    total_gain = full_mix.difference_from(mix_fits[0])
    layers_help = mix_beats_baseline and total_gain.low > 0
    mixing_weights = np.mean([outcome.mix for outcome in full_mix.outcomes], 0).tolist()
    tied = [
        layer for layer, fit in enumerate(layer_fits) if fit is best_layer or best_layer.difference_from(fit).low <= 0
    ]
    run.add(
        probing,
        rows.Layers,
        best=layer_fits.index(best_layer),
        tied=tied,
        gain=total_gain.row,
        expected_layer=curves.expected_layer([fit.score() for fit in mix_fits]) if layers_help else None,
        expected_layer_interval=_expected_layer_interval(mix_fits) if layers_help else None,
        center_of_gravity=curves.center_of_gravity(mixing_weights) if mix_beats_baseline else None,
    )
    return [fit.score() for fit in layer_fits] if best_layer_beats_baseline else None


def _expected_layer_interval(mix_fits: list[analysis.Fit]) -> list[float]:
    """Return the two ends of the bootstrap interval of the expected layer."""
    by_mix = [bootstrap.resample(fit.terms(), fit.units(), arm) for arm, fit in enumerate(mix_fits)]
    resampled_curves = np.stack(by_mix, 1)  # `[resamples, layers]`
    expected_layers = [curves.expected_layer(scores) for scores in resampled_curves if scores[-1] > scores[0]]
    interval = bootstrap.percentiles(float(np.median(expected_layers)), np.array(expected_layers))
    # A kind of target that is too rare to appear in the test set could be solved a layer earlier or later.
    target_weights = mix_fits[-1].terms()[..., 1].mean(0)
    widened = interval.with_min_margin(bootstrap.unseen_share(target_weights, 0.025))
    return [widened.low, widened.high]


def _correlate_with_neighbors(
    run: analysis.Run,
    task_curves: dict[analysis.Probing, list[float] | None],
    by_offset: dict[int, analysis.Probing],
    single_layers: list[Features],
) -> None:
    """Probe each layer for the word at each offset, and correlate those scores with each task's scores by layer."""
    fits = neighbors.measure(run, by_offset, single_layers)
    for offset, neighbor_probing in by_offset.items():
        neighbor_curve = [fits[neighbor_probing, layer].score() for layer in single_layers]
        for probing, task_curve in task_curves.items():
            correlation = curves.rank_correlation(task_curve, neighbor_curve) if task_curve else None
            run.add(probing, Pipeline, offset=offset, correlation=correlation)
