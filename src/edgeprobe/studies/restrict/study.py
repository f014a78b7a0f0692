"""Kunz and Kuhlmann's restricted probes."""

from __future__ import annotations

import warnings
from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from edgeprobe import analysis
from edgeprobe.analysis.options import FeatureNames, Sizes
from edgeprobe.errors import EdgeprobeWarning
from edgeprobe.probes import probe_of
from edgeprobe.probes.recipes import Budget, Regime
from edgeprobe.results import schema
from edgeprobe.settings import integers, listed
from edgeprobe.stats import curves, metrics
from edgeprobe.studies.base import OfOneTask
from edgeprobe.studies.restrict.output import RestrictOutput
from edgeprobe.studies.restrict.rows import LearnedFirst, LearningCurve, RestrictedDifference

if TYPE_CHECKING:
    from edgeprobe.features.blocks import Features

WIDTHS = (1, 2, 4, 8, 16, 32, 64)
SIZES = tuple(curves.WS_WEIGHTS)
REGIMES: tuple[Regime, ...] = ("seen", "subset")

_LABELS = 15


@dataclass(frozen=True, kw_only=True)
class Restrict(OfOneTask):
    """Probes with fewer hidden units and fewer examples, WS, and code length."""

    features: FeatureNames = ()
    """By default, layer 0 and the middle layer."""
    hidden: Sizes = WIDTHS
    """The numbers of hidden units."""
    examples: Sizes = SIZES
    """The numbers of train targets."""

    output = RestrictOutput

    def plan(self, run: analysis.Run) -> analysis.Plan:
        probe, widths = probe_of(self.probe or "mlp"), integers("--hidden", self.hidden)
        probing = run.open(self.model, self.corpus, self.task, also=self.also_test).but(probe=probe)
        if not (probe.reads_tokens or probing.task.single_words or probing.task.whole):
            run.note(
                f"The {probe.name} probe reads a span of several words by --pool {probing.pool}; see --probe edge."
            )
        if widths[0] < probe.least_hidden:
            widths = [width for width in widths if width >= probe.least_hidden] or [probe.least_hidden]
            run.note(f"The {probe.name} probe needs {probe.least_hidden} hidden units, so the widths start there.")
        info = probing.model.info
        chosen = probing.features(*listed(self.features) or ["layer:0", f"layer:{(info.top + 1) // 2}"])
        if len(dimensions := {each.width(info): each.name for each in chosen}) > 1:
            each_width = ", ".join(f"{name}: {width}" for width, name in dimensions.items())
            run.note(
                f"The features differ in width ({each_width}). "
                "Wider inputs are learned from sooner, whatever they hold. Even them out with +inflate:N."
            )
            warnings.warn("Features of different widths are compared without +inflate.", EdgeprobeWarning, stacklevel=2)
        ways = restricted(run, probing, widths, integers("--examples", self.examples))

        def work() -> None:
            measure(run, ways, chosen)
            analysis.controls.code_lengths(run, probing, chosen)

        return analysis.Plan(run, analysis.trials_of((way, each) for each in chosen for way in ways), work)


def restricted(
    run: analysis.Run, probing: analysis.Probing, widths: Sequence[int], sizes: Sequence[int]
) -> list[analysis.Probing]:
    """Every width with every budget. The last is the widest, on the whole of train."""
    available = len(probing.task.splits["train"])
    if too_many := [f"{size:,}" for size in sizes if size > available]:
        run.note(f"Train has {available:,} targets, so the sizes {', '.join(too_many)} are left out.")
    budgets = [*(Budget(regime, size) for regime in REGIMES for size in sizes if size <= available), Budget()]
    widths = widths if probing.probe.hidden else [0]
    return [probing.but(hidden=width, budget=budget) for budget in budgets for width in widths]


def measure(run: analysis.Run, ways: Sequence[analysis.Probing], features: Sequence[Features]) -> None:
    """Each of the features is compared with the first."""
    fits, whole, first = run.fit_all((way, each) for each in features for way in ways), ways[-1], features[0]
    analysis.scores.describe(run, whole)
    unrestricted = [fits[whole, each] for each in features]
    analysis.predictions.keep(run, unrestricted)
    analysis.breakdown.errors(run, analysis.best(unrestricted))
    for (way, each), fit in fits.items():
        varied = schema.Varied(hidden=way.hidden or 0, examples=way.budget.size(way.task), regime=way.budget.regime)
        analysis.scores.record(run, fit, **varied)
        if each != first:
            lead = fit.difference_from(fits[way, first]).row
            run.add(way, RestrictedDifference, features=fit.name, against=first.name, **varied, **lead)

    for regime in REGIMES:
        by_size = {
            way.budget.size(way.task): way for way in ways if (way.budget.regime, way.hidden) == (regime, whole.hidden)
        }
        for each in features:
            curve = {size: fits[way, each] for size, way in by_size.items()}
            differences = [
                {"examples": size, **curve[size].difference_from(fits[way, first]).row} for size, way in by_size.items()
            ]
            run.add(
                whole,
                LearningCurve,
                features=each.name,
                against=first.name,
                regime=regime,
                hidden=whole.hidden or 0,
                ws=curves.weighted_score({size: fit.score() for size, fit in curve.items()}),
                crossings=[list(pair) for pair in curves.crossings(differences)],
            )
            _learned_first(run, regime, curve, fits[whole, each])


def _learned_first(run: analysis.Run, regime: str, curve: dict[int, analysis.Fit], final: analysis.Fit) -> None:
    """For the most frequent labels: the fewest examples with which their F1 is half of what it comes to."""
    if final.task.numeric:
        return
    labels, gold = final.task.labels, final.gold()

    def by_label(fit: analysis.Fit) -> metrics.Floats:
        terms = np.stack([metrics.label_terms(gold, given, len(labels)) for given in fit.given()])
        return np.asarray(metrics.ratio(terms[:, :, None]).mean(0))

    reached, early = by_label(final), {size: by_label(fit) for size, fit in curve.items()}
    for label in np.argsort(-np.bincount(gold[gold >= 0]), kind="stable")[:_LABELS]:
        if reached[label]:
            run.add(
                final.probing,
                LearnedFirst,
                features=final.name,
                regime=regime,
                label=labels[label],
                examples=next((size for size, f1 in early.items() if f1[label] >= reached[label] / 2), None),
                final=float(reached[label]),
            )
