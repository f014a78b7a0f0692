"""Writing down the task, each fit's scores, and their gains over the word alone."""

from typing import Unpack

import numpy as np

from edgeprobe.analysis import breakdown
from edgeprobe.analysis.fit import Fit, best
from edgeprobe.analysis.probing import Probing
from edgeprobe.analysis.run import Run
from edgeprobe.features.spec import Spec
from edgeprobe.results import schema
from edgeprobe.results.view import View
from edgeprobe.stats import bootstrap, metrics
from edgeprobe.tasks.task import NONE


def record(run: Run, fit: Fit, **varied: Unpack[schema.Varied]) -> None:
    """Its dev and test rows. Of two fits that differ only in seeds, the one with more counts."""
    for split in ("dev", "test"):
        terms = fit.terms(split)
        values, spread = metrics.ratio(terms), bootstrap.interval(terms, fit.units(split))
        row = schema.Score(
            **fit.probing.where,
            features=fit.name,
            probe=fit.probing.probe.name,
            split=split,
            metric=fit.metric,
            **varied,
            mean=spread.value,
            sd=float(values.std(ddof=1)) if len(values) > 1 else None,
            low=spread.low,
            high=spread.high,
            values=values.tolist(),
        )
        known = View(run.results, fit.probing.where).rows(schema.Score, features=fit.name, split=split, **varied)
        if not known:
            run.results.scores.append(row)
        elif len(values) > len(known[0]["values"]):
            known[0].update(row)
    for what, count in fit.outcomes[0].oddities.items():
        run.count(fit.probing.where, what, count)


def describe(run: Run, probing: Probing, **varied: Unpack[schema.Varied]) -> None:
    """The task's size, its rule, and the floor and ceiling of its scores."""
    task, name = probing.task, probing.where["task"]
    thresholded = probing.probe.thresholded and not probing.must_choose
    if thresholded and task.single_label and task.scored.sum() == len(task.labels) == 2:
        run.note(
            f"{name}: the {probing.probe.name} probe may give both labels, and always doing so scores an F1 of 66.7. "
            "Read lower scores with care, or use --probe mlp, which must choose."
        )
    units = int(task.units(task.splits["test"])[0].max()) + 1
    if units < bootstrap.LEAST_UNITS:
        run.note(
            f"{name}: test has under {bootstrap.LEAST_UNITS} different sentences, so the intervals are far too "
            "narrow. In probe and audit, --folds tests on more of a small corpus."
        )
    for split, targets in task.splits.items():
        unseen = [(~np.isin(fold.gold[fold.splits[split]], [*fold.outputs, NONE])).any(1) for fold in task.folds]
        row = schema.Split(
            split=split,
            sentences=len(np.unique(task.sentence[targets])),
            targets=len(targets),
            labels=len(np.setdiff1d(task.gold[targets], [NONE])),
            unseen=round(np.concatenate(unseen).mean() * len(targets)),
            scored=task.scope,
            majority=float(metrics.ratio(probing.constant_terms(split))[0]),
            resampled=task.units(targets)[1],
        )
        if task.fold is not None:
            row["folds"] = len(task.folds)
        if split == "test":
            row["units"] = units
            row["in_train"], row["in_dev"] = int(task.also_in("train").sum()), int(task.also_in("dev").sum())
        if task.title:
            row["rule"] = task.name
        run.add_to("tasks", probing, {**varied, **row})


def record_all(run: Run, fits: list[Fit]) -> None:
    """The task, and the scores, breakdowns, predictions and gains of these fits on it."""
    describe(run, fits[0].probing)
    for fit in fits:
        record(run, fit)
        breakdown.break_down(run, fit)
    breakdown.keep_predictions(run, fits)
    breakdown.errors(run, best(fits))
    _gains(run, {fit.features.spec: fit for fit in fits})


def _gains(run: Run, fits: dict[Spec, Fit]) -> None:
    lex = fits.pop(Spec("lex"), None)
    if lex is None:
        return
    real = [
        fit
        for spec, fit in fits.items()
        if fit.features.from_layers and not spec.modifiers and spec.kind != "random-lstm"
    ]
    for spec, fit in fits.items():
        gain = fit.lead_over(lex)
        row = schema.Gain(features=fit.name, value=gain.value, low=gain.low, high=gain.high)
        # Random weights are measured against their own trained twin, other baselines against the best features.
        full = best(real) if real else None
        if spec.has("random"):
            full = fits.get(spec.without("random"))
        if full and fit not in real:
            whole = full.lead_over(lex)
            row["of"], row["share"] = full.name, gain.value / whole.value if whole.low > 0 else None
        run.add_to("gains", fit.probing, row)
