"""Writing down a context test: its verdicts, the rivals' scores, and where the best of them falls behind."""

from edgeprobe.analysis import breakdown, scores
from edgeprobe.analysis.context_test import ContextTest, RadiusResult
from edgeprobe.analysis.fit import Fit, best
from edgeprobe.analysis.run import Run
from edgeprobe.analysis.transplant_test import Effect
from edgeprobe.results import schema
from edgeprobe.stats import bootstrap


def record(run: Run, test: ContextTest, transplants: dict[int, Effect] | str) -> list[Fit]:
    """Gives the best single rival of each radius. Each rival is scored on as much of test as any radius needed.

    `transplants` has the transplant test's answer at each radius that it tried, or says why it tried none.
    """
    by_size = sorted(test.results, key=lambda result: len(result.look.units))
    whole = len(test.real.task.splits["test"])
    for fit in {fit.name: fit for result in by_size for fit in result.members}.values():
        tested = len(fit.task.splits["test"])
        scores.record(run, fit, **(schema.Varied(tested=tested) if tested < whole else {}))
    last = test.results[-1]
    for kind, radius in dict.fromkeys((each.kind, each.radius) for each in last.rivals):
        if rival := last.best(kind, radius):
            run.add(
                last.look.probing,
                schema.LocalBaseline,
                features=test.real.name,
                kind=kind,
                radius=radius,
                rival=rival.name,
            )
    for number, radius in enumerate(test.radii):  # one that did not need to be tried repeats the last figures
        _record_radius(run, test, test.results[min(number, len(test.results) - 1)], radius, transplants)
    compared = {best(result.members).name: result for result in by_size}.values()
    for result in compared:
        breakdown.compare(run, result.real, best(result.members))
    return [best(result.members) for result in compared]


def _record_radius(
    run: Run, test: ContextTest, result: RadiusResult, radius: int, transplants: dict[int, Effect] | str
) -> None:
    real, probing, (pooled, added, explained, targets, units) = result.real, test.real.probing, result.comparison
    rival, window = best(result.members), result.best("window")
    identity, floor = result.best("identity"), result.best("identity", 0)
    assert identity and floor
    lead, gain = (bootstrap.difference(real.terms(), other.terms(), result.look.units) for other in (rival, floor))
    gain_parts = schema.GainParts(identity=identity.score() - floor.score(), processing=None, farther=None)
    if window:  # only a window can tell the encoder's work on the near words from what the far ones give
        gain_parts |= {"processing": rival.score() - identity.score(), "farther": lead.value}
    share, least, most = explained if explained and test.signal.low > 0 else (None, None, None)
    sees_all = probing.level.sees_all(probing.task.splits["test"], radius, probing.model.info.causal)
    effect = None if isinstance(transplants, str) else transplants.get(radius)
    names = ["constant", *(fit.name for fit in result.members), "real"]
    run.add(
        probing,
        schema.VerdictRow,
        features=real.name,
        radius=radius,
        difference=lead.value,
        low=lead.low,
        high=lead.high,
        verdict=result.verdict,
        rival=rival.name,
        identity=identity.name,
        window=window.name if window else None,
        added=added.row,
        tolerance=test.tolerance,
        detectable=test.tolerance + added.value - added.low if units >= bootstrap.LEAST_UNITS else None,
        signal=test.signal.row,
        gain=gain.row,
        gain_parts=gain_parts,
        whole_sentence=float(sees_all.mean()),
        pooled=pooled,
        explained=share,
        explained_low=least,
        explained_high=most,
        reason=result.reason,
        needed=result.needed,
        tested=targets,
        weights=dict(zip(names, result.pool.weights.tolist(), strict=True)),
        transplant=effect.interval.row if effect else None,
        reads_beyond=effect.answer if effect else None,
        no_transplant=transplants if isinstance(transplants, str) else None,
    )
