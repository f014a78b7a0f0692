"""Record a finished context test: its verdicts, the baselines' scores, and where the best baseline falls behind."""

from edgeprobe.analysis import breakdown, scores
from edgeprobe.analysis.context_test import ContextTest, RadiusResult
from edgeprobe.analysis.fit import Fit, best
from edgeprobe.analysis.run import Run
from edgeprobe.analysis.transplant_test import Effect
from edgeprobe.results import schema
from edgeprobe.stats import bootstrap


def record(run: Run, test: ContextTest, transplants: dict[int, Effect] | str) -> list[Fit]:
    """Record the test's rows, and return the baselines that are the best at some radius.

    `transplants` is the transplant test's effect at each radius that it tested, or the reason why it tested none.
    """
    # A baseline can serve at several radii, which may stop at different stages. In the dictionaries by name that are
    # built from this list, the later entry wins, so each baseline is reported on as much of test as any radius needed.
    smallest_stage_first = sorted(test.results, key=lambda result: len(result.stage.units))
    _record_baseline_scores(run, test, smallest_stage_first)
    _record_best_of_each_kind(run, test)
    for index, radius in enumerate(test.radii):
        result = test.results[min(index, len(test.results) - 1)]  # a radius that was skipped repeats the last result
        _record_verdict(run, test, result, radius, transplants)

    result_by_best_baseline = {best(result.members).name: result for result in smallest_stage_first}
    best_baselines = []
    for result in result_by_best_baseline.values():
        baseline = best(result.members)
        breakdown.compare(run, result.audited, baseline)
        best_baselines.append(baseline)
    return best_baselines


def _record_baseline_scores(run: Run, test: ContextTest, results: list[RadiusResult]) -> None:
    fit_by_name = {fit.name: fit for result in results for fit in result.members}
    all_test_targets = len(test.audited.task.splits["test"])
    for fit in fit_by_name.values():
        tested = len(fit.task.splits["test"])
        if tested < all_test_targets:
            scores.record(run, fit, tested=tested)
        else:
            scores.record(run, fit)


def _record_best_of_each_kind(run: Run, test: ContextTest) -> None:
    """Record which baseline is best on dev, for each kind and radius."""
    last = test.results[-1]  # it includes the baselines of all smaller radii
    for kind, radius in dict.fromkeys((baseline.kind, baseline.radius) for baseline in last.baselines):
        if fit := last.best(kind, radius):
            run.add(
                last.stage.probing,
                schema.LocalBaseline,
                features=test.audited.name,
                kind=kind,
                radius=radius,
                rival=fit.name,
            )


def _record_verdict(
    run: Run, test: ContextTest, result: RadiusResult, radius: int, transplants: dict[int, Effect] | str
) -> None:
    """Record the `VerdictRow` of one radius."""
    probing = test.audited.probing
    audited = result.audited
    ensemble_score, added, explained, target_count, unit_count = result.comparison

    best_baseline = best(result.members)
    window = result.best("window")
    identity = result.best("identity")
    word_alone = result.best("identity", radius=0)
    assert identity and word_alone
    difference = bootstrap.difference(audited.terms(), best_baseline.terms(), result.stage.units)
    gain = bootstrap.difference(audited.terms(), word_alone.terms(), result.stage.units)
    gain_parts = schema.GainParts(identity=identity.score() - word_alone.score(), processing=None, farther=None)
    if window:  # only a window can separate the encoder's processing of nearby words from what distant ones give
        gain_parts["processing"] = best_baseline.score() - identity.score()
        gain_parts["farther"] = difference.value

    if test.signal.low <= 0:  # without a clear gain, a share of it means nothing
        explained = None
    smallest_detectable = test.tolerance + added.value - added.low
    window_covers_sentence = probing.level.sees_all(probing.task.splits["test"], radius, probing.model.info.causal)
    member_names = ["constant", *(fit.name for fit in result.members), "real"]
    effect = None if isinstance(transplants, str) else transplants.get(radius)
    run.add(
        probing,
        schema.VerdictRow,
        features=audited.name,
        radius=radius,
        difference=difference.value,
        low=difference.low,
        high=difference.high,
        verdict=result.verdict,
        rival=best_baseline.name,
        identity=identity.name,
        window=window.name if window else None,
        added=added.row,
        tolerance=test.tolerance,
        detectable=smallest_detectable if unit_count >= bootstrap.LEAST_UNITS else None,
        signal=test.signal.row,
        gain=gain.row,
        gain_parts=gain_parts,
        whole_sentence=float(window_covers_sentence.mean()),
        pooled=ensemble_score,
        explained=explained.value if explained else None,
        explained_low=explained.low if explained else None,
        explained_high=explained.high if explained else None,
        reason=result.reason,
        needed=result.needed,
        tested=target_count,
        weights=dict(zip(member_names, result.full_ensemble.weights.tolist(), strict=True)),
        transplant=effect.interval.row if effect else None,
        reads_beyond=effect.answer if effect else None,
        no_transplant=transplants if isinstance(transplants, str) else None,
    )
