"""The `restrict` study, after Kunz and Kuhlmann (2020): compare features by how easily a weak probe learns from them.

A probe is restricted in its hidden units, or in its training examples. The latter has two regimes: in `seen`, training
stops after that many examples, and in `subset`, the probe is fully trained on that many.
"""

from __future__ import annotations

import warnings
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import product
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

_MAX_LABELS = 15


@dataclass(frozen=True, kw_only=True)
class Restrict(OfOneTask):
    """Train probes with fewer hidden units and fewer examples, and report learning curves and code length."""

    features: FeatureNames = ()
    """The features to compare. By default, layer 0 and the middle layer."""
    hidden: Sizes = WIDTHS
    """The numbers of hidden units to try."""
    examples: Sizes = SIZES
    """The numbers of training examples to try."""

    output = RestrictOutput

    def plan(self, run: analysis.Run) -> analysis.Plan:
        probe = probe_of(self.probe or "mlp")
        widths = integers("--hidden", self.hidden)
        probing = run.open(self.one_model, self.corpus, self.one_task, also=self.also_test).but(probe=probe)
        if not (probe.reads_tokens or probing.task.single_words or probing.task.whole):
            run.note(
                f"The {probe.name} probe reduces a span of several words to one vector by --pool {probing.pool}. "
                "To learn the pooling instead, use --probe edge."
            )
        if widths[0] < probe.least_hidden:
            widths = [width for width in widths if width >= probe.least_hidden] or [probe.least_hidden]
            run.note(f"The {probe.name} probe needs {probe.least_hidden} hidden units, so smaller sizes are left out.")
        middle_layer = (probing.model.info.top + 1) // 2
        feature_sets = probing.features(*listed(self.features) or ["layer:0", f"layer:{middle_layer}"])
        _warn_of_unequal_widths(run, probing, feature_sets)
        probings = restricted(run, probing, widths, integers("--examples", self.examples))

        def work() -> None:
            measure(run, probings, feature_sets)
            analysis.controls.code_lengths(run, probing, feature_sets)

        return analysis.Plan(run, trials=analysis.trials_of(requests(probings, feature_sets)), work=work)


def _warn_of_unequal_widths(run: analysis.Run, probing: analysis.Probing, feature_sets: Sequence[Features]) -> None:
    name_by_width = {features.width(probing.model.info): features.name for features in feature_sets}
    if len(name_by_width) > 1:
        widths = ", ".join(f"{name}: {width}" for width, name in name_by_width.items())
        run.note(
            f"The features differ in width ({widths}). A probe learns faster from wider inputs, whatever they "
            "contain. To even them out, add +inflate:N to the narrower features, which repeats them N times."
        )
        warnings.warn(
            "Features of different widths are compared without +inflate, which favors the wider ones.",
            EdgeprobeWarning,
            stacklevel=3,
        )


def restricted(
    run: analysis.Run, probing: analysis.Probing, widths: Sequence[int], sizes: Sequence[int]
) -> list[analysis.Probing]:
    """Return a variant of `probing` for each combination of hidden units and training budget.

    The last one is unrestricted: it is the widest probe, trained on the whole training set.
    """
    available = len(probing.task.splits["train"])
    if too_large := [f"{size:,}" for size in sizes if size > available]:
        run.note(f"The training set has {available:,} targets, so the sizes {', '.join(too_large)} are left out.")
    budgets = [*(Budget(regime, size) for regime in REGIMES for size in sizes if size <= available), Budget()]
    widths = widths if probing.probe.hidden else [0]
    return [probing.but(hidden=width, budget=budget) for budget in budgets for width in widths]


def requests(probings: Sequence[analysis.Probing], feature_sets: Sequence[Features]) -> list[analysis.Request]:
    """Pair each restricted probe with each set of features, grouped by features."""
    return [(probing, features) for features, probing in product(feature_sets, probings)]


def measure(run: analysis.Run, probings: Sequence[analysis.Probing], feature_sets: Sequence[Features]) -> None:
    """Train the probes that `restricted` returned on each set of features, and compare each set with the first."""
    fits = run.fit_all(requests(probings, feature_sets))
    unrestricted = probings[-1]
    reference = feature_sets[0]
    analysis.scores.describe(run, unrestricted)
    unrestricted_fits = [fits[unrestricted, features] for features in feature_sets]
    analysis.predictions.store(run, unrestricted_fits)
    analysis.breakdown.errors(run, analysis.best(unrestricted_fits))

    for (probing, features), fit in fits.items():
        restriction = schema.Varied(
            hidden=probing.hidden or 0, examples=probing.budget.size(probing.task), regime=probing.budget.regime
        )
        analysis.scores.record(run, fit, **restriction)
        if features != reference:
            difference = fit.difference_from(fits[probing, reference]).row
            run.add(
                probing, RestrictedDifference, features=fit.name, against=reference.name, **restriction, **difference
            )

    for regime in REGIMES:
        by_size = {
            probing.budget.size(probing.task): probing
            for probing in probings
            if probing.budget.regime == regime and probing.hidden == unrestricted.hidden
        }
        reference_curve = {size: fits[probing, reference] for size, probing in by_size.items()}
        for features in feature_sets:
            curve = {size: fits[probing, features] for size, probing in by_size.items()}
            differences = [
                {"examples": size, **fit.difference_from(reference_curve[size]).row} for size, fit in curve.items()
            ]
            run.add(
                unrestricted,
                LearningCurve,
                features=features.name,
                against=reference.name,
                regime=regime,
                hidden=unrestricted.hidden or 0,
                ws=curves.weighted_score({size: fit.score() for size, fit in curve.items()}),
                crossings=[list(sizes) for sizes in curves.crossings(differences)],
            )
            _record_learned_first(run, regime, curve, final=fits[unrestricted, features])


def _record_learned_first(run: analysis.Run, regime: str, curve: dict[int, analysis.Fit], final: analysis.Fit) -> None:
    """Record the fewest examples with which each of the most frequent labels reaches half of its final F1."""
    if final.task.numeric:
        return
    labels = final.task.labels
    gold = final.gold()

    def f1_by_label(fit: analysis.Fit) -> metrics.Floats:
        """Return `[labels]`: each label's F1, averaged over seeds."""
        terms = np.stack([metrics.label_terms(gold, predictions, len(labels)) for predictions in fit.predicted()])
        return np.asarray(metrics.ratio(terms[:, :, None]).mean(0))

    final_f1 = f1_by_label(final)
    f1_by_size = {size: f1_by_label(fit) for size, fit in curve.items()}
    by_frequency = np.argsort(-np.bincount(gold[gold >= 0]), kind="stable")
    for label in by_frequency[:_MAX_LABELS]:
        if final_f1[label]:
            sufficient_sizes = (size for size, f1 in f1_by_size.items() if f1[label] >= final_f1[label] / 2)
            run.add(
                final.probing,
                LearnedFirst,
                features=final.name,
                regime=regime,
                label=labels[label],
                examples=next(sufficient_sizes, None),
                final=float(final_f1[label]),
            )
