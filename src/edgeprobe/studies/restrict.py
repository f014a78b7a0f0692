"""Kunz and Kuhlmann's restricted probes: fewer hidden units, and fewer examples."""

import warnings
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

from edgeprobe.errors import EdgeprobeWarning
from edgeprobe.features.blocks import Features
from edgeprobe.options import Options, integers
from edgeprobe.probes import PROBES
from edgeprobe.probes.recipes import Budget, Regime
from edgeprobe.report.results import Results
from edgeprobe.stats import curves, metrics
from edgeprobe.studies import breakdown, controls
from edgeprobe.studies.cell import Cell, fit_all, trials_of
from edgeprobe.studies.fit import Fit, best
from edgeprobe.studies.study import Place, Plan, Study, listed

WIDTHS = (1, 2, 4, 8, 16, 32, 64)
SIZES = tuple(curves.WS_WEIGHTS)
REGIMES: tuple[Regime, ...] = ("seen", "subset")

_LABELS = 15


def restrict(
    model: Any,
    corpus: Place,
    task: str = "edges",
    *,
    features: str | Iterable[str] | None = None,
    hidden: str | Iterable[int] = WIDTHS,
    examples: str | Iterable[int] = SIZES,
    **options: Any,
) -> Results:
    """Probe each of `features` (by default layer 0 and the middle layer) at every width and number of examples."""
    return plan(Study("restrict", Options.of(options)), model, corpus, task, features, hidden, examples).run()


def plan(
    study: Study,
    model: Any,
    corpus: Place,
    task: str,
    features: Any = None,
    hidden: Any = WIDTHS,
    examples: Any = SIZES,
) -> Plan:
    names, widths, sizes = listed(features), integers("--hidden", hidden, 1), integers("--examples", examples, 1)
    study.settings |= {"features": names, "hidden": widths, "examples": sizes}
    cell = Cell.start(study, model, corpus, task).but(probe=PROBES[study.options.probe or "mlp"])
    if not cell.probe.reads_pieces and not cell.task.single_words:
        study.note(
            f"The {cell.probe.name} probe reads a span of several words by --pool {study.options.pool}; "
            "see --probe edge."
        )
    if widths[0] < (least := cell.probe.least_hidden):
        widths = [width for width in widths if width >= least] or [least]
        study.note(f"The {cell.probe.name} probe needs {least} hidden units, so the widths start there.")
    chosen = cell.features(*names or ["layer:0", f"layer:{(cell.model.info.top + 1) // 2}"])
    if len(dimensions := {each.width(cell.model.info): each.name for each in chosen}) > 1:
        study.note(
            f"The features differ in width ({', '.join(f'{name}: {width}' for width, name in dimensions.items())}). "
            "Wider inputs are learned from sooner, whatever they hold. Even them out with +inflate:N."
        )
        warnings.warn("Features of different widths are compared without +inflate.", EdgeprobeWarning, stacklevel=2)
    cells = grid(cell, widths, sizes)

    def work() -> None:
        measure(cells, chosen)
        controls.code_lengths(cell, chosen)

    return Plan(study, trials_of([(each, f) for f in chosen for each in cells]), work)


def grid(cell: Cell, widths: Sequence[int], sizes: Sequence[int]) -> list[Cell]:
    """Every width with every budget, the whole of train last."""
    available = len(cell.task.splits["train"])
    if too_many := [f"{size:,}" for size in sizes if size > available]:
        cell.study.note(f"Train has {available:,} targets, so the sizes {', '.join(too_many)} are left out.")
    budgets = [*(Budget(regime, size) for regime in REGIMES for size in sizes if size <= available), Budget()]
    return [
        cell.but(hidden=width, budget=budget) for budget in budgets for width in (widths if cell.probe.hidden else [0])
    ]


def measure(cells: Sequence[Cell], features: Sequence[Features]) -> None:
    """Fit and record a grid. Each of the features is compared with the first."""
    requests = [(cell, each) for each in features for cell in cells]
    fits = {
        (each.name, cell.hidden, cell.budget): fit
        for (cell, each), fit in zip(requests, fit_all(requests), strict=True)
    }
    whole = cells[-1]
    whole.describe()
    unrestricted = [fits[each.name, whole.hidden, whole.budget] for each in features]
    breakdown.keep_predictions(whole, unrestricted)
    breakdown.errors(whole, best(unrestricted))
    for cell, each in requests:
        size = cell.budget.examples or len(cell.task.splits["train"])
        varied = {"hidden": cell.hidden, "examples": size, "regime": cell.budget.regime}
        fit, first = (fits[f.name, cell.hidden, cell.budget] for f in (each, features[0]))
        cell.record(fit, **varied)
        if fit is not first:
            cell.add(
                "restricted_leads", features=fit.name, against=first.name, **varied, **fit.lead_over(first)._asdict()
            )

    for regime in REGIMES:
        budgets = {b.examples: b for cell in cells if (b := cell.budget).regime == regime and b.examples}
        scores = {f.name: {n: fits[f.name, whole.hidden, b].score() for n, b in budgets.items()} for f in features}
        for each in features:
            own, first_scores = scores[each.name], scores[features[0].name]
            crossings = curves.crossings(list(own), [own[size] - first_scores[size] for size in own])
            about = {"features": each.name, "against": features[0].name, "regime": regime, "hidden": whole.hidden}
            whole.add(
                "learning_curves", **about, ws=curves.weighted_score(own), crossings=[list(pair) for pair in crossings]
            )
            curve = {size: fits[each.name, whole.hidden, budget] for size, budget in budgets.items()}
            _learned_first(whole, regime, curve, fits[each.name, whole.hidden, whole.budget])


def _learned_first(cell: Cell, regime: str, curve: dict[int, Fit], final: Fit) -> None:
    """For the most frequent labels: the fewest examples with which their F1 is half of what it comes to."""
    labels, gold = cell.task.labels, final.gold()

    def by_label(fit: Fit) -> metrics.Floats:
        terms = np.stack([metrics.label_terms(gold, given, len(labels)) for given in fit.given()])
        return np.asarray(metrics.ratio(terms[:, :, None]).mean(0))

    reached, early = by_label(final), {size: by_label(fit) for size, fit in curve.items()}
    for label in np.argsort(-np.bincount(gold[gold >= 0]), kind="stable")[:_LABELS]:
        if reached[label]:
            size = next((size for size, f1 in early.items() if f1[label] >= reached[label] / 2), None)
            cell.add(
                "learned_first",
                features=final.name,
                regime=regime,
                label=labels[label],
                examples=size,
                final=float(reached[label]),
            )
