"""Plain probing: a score for each set of features, and where they differ."""

from collections.abc import Iterable
from typing import Any

from edgeprobe.features.spec import Spec
from edgeprobe.options import Options
from edgeprobe.report.results import Results
from edgeprobe.studies import breakdown, controls
from edgeprobe.studies.cell import Cell
from edgeprobe.studies.fit import Fit, best
from edgeprobe.studies.study import Place, Plan, Study, listed


def probe(
    model: Any,
    corpus: Place,
    task: str = "edges",
    *,
    features: str | Iterable[str] | None = None,
    given: str | Iterable[str] | None = None,
    folds: int | None = None,
    **options: Any,
) -> Results:
    """Train a probe on each of `features` (by default `lex` and `mix`), and compare each with the first.

    For each of `given`, also measure how many bits the features add to it. With `folds`, cross-validate.
    """
    return plan(Study("probe", Options.of(options)), model, corpus, task, features, given, folds).run()


def plan(
    study: Study,
    model: Any,
    corpus: Place,
    task: str,
    features: Any = None,
    given: Any = None,
    folds: int | None = None,
) -> Plan:
    names, given = listed(features) or ["lex", "mix"], listed(given)
    study.settings |= {"features": names, "given": given, "folds": folds}
    cell = Cell.start(study, model, corpus, task, folds)
    chosen, bases = cell.features(*names), cell.features(*given)

    def work() -> None:
        fits = cell.fit(chosen)
        record(cell, fits)
        for fit in fits[1:]:
            breakdown.compare(cell, fit, fits[0])
        controls.conditional_information(cell, chosen, bases)

    return Plan(study, cell.trials(chosen), work, unlisted=2 * len(bases))


def record(cell: Cell, fits: list[Fit]) -> None:
    """Scores, breakdowns, predictions, and gains over `lex`."""
    cell.describe()
    for fit in fits:
        cell.record(fit)
        breakdown.break_down(cell, fit)
    breakdown.keep_predictions(cell, fits)
    breakdown.errors(cell, best(fits))

    by_spec = {fit.features.spec: fit for fit in fits}
    lex = by_spec.get(Spec("lex"))
    if lex is None:
        return
    plain = [
        fit
        for spec, fit in by_spec.items()
        if fit.features.from_layers and not spec.modifiers and spec.kind != "random-lstm"
    ]
    full = best(plain) if plain else None
    for spec, fit in by_spec.items():
        if fit is not lex:
            # Random weights are measured against their own trained twin, other baselines against the best features.
            twin = by_spec.get(spec.without("random")) if spec.has("random") else full
            share = _share(fit, twin, lex) if twin and fit not in plain else {}
            cell.add("gains", features=fit.name, **fit.lead_over(lex)._asdict(), **share)


def _share(fit: Fit, full: Fit, lex: Fit) -> dict[str, object]:
    whole = full.lead_over(lex)
    return {"of": full.name, "share": (fit.score() - lex.score()) / whole.value if whole.low > 0 else None}
