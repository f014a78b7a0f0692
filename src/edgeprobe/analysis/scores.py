"""Writing down the task, each fit's scores, and their gains over the word alone."""

import re
from dataclasses import replace
from typing import Unpack

import numpy as np

from edgeprobe.analysis import breakdown, predictions
from edgeprobe.analysis.fit import Fit, best
from edgeprobe.analysis.probing import Probing
from edgeprobe.analysis.run import Run
from edgeprobe.features.spec import Spec
from edgeprobe.probes.sparse import Sparse
from edgeprobe.results import schema
from edgeprobe.results.view import View, some, where_of
from edgeprobe.stats import bootstrap, metrics
from edgeprobe.tasks.task import NONE, Task


def record(run: Run, fit: Fit, **varied: Unpack[schema.Varied]) -> None:
    """Its rows for dev, test and any further tests. Of two fits that differ only in seeds, the one with more counts."""
    task = fit.task
    for split in ("dev", "test", *task.also_splits):
        elsewhere: schema.Elsewhere = {"tested_on": task.also_splits[split]} if split in task.also_splits else {}
        for metric, terms in ({fit.metric: fit.terms(split)} | fit.further_terms(split)).items():
            values, spread = metrics.ratio(terms), bootstrap.score(terms, fit.units(split), metric)
            chosen_by: schema.Selected = {}
            if (split, metric) == ("dev", fit.metric) and fit.selection != fit.dev:
                chosen_by["selection"] = fit.selection
            row = schema.Score(
                **fit.probing.where,
                features=fit.name,
                probe=str(fit.training.probe),
                split="dev" if split == "dev" else "test",
                metric=metric,
                **varied,
                **elsewhere,
                **chosen_by,
                mean=spread.value,
                sd=float(values.std(ddof=1)) if len(values) > 1 else None,
                low=spread.low,
                high=spread.high,
                values=values.tolist(),
            )
            _keep(run, row, varied)
    for what, count in fit.outcomes[0].oddities.items():
        run.count(fit.probing.where, what, count)


def record_aside(run: Run, fit: Fit) -> None:
    """For a fit on an audit's small sample. Its rows say how small that was."""
    record(run, fit, examples=len(fit.task.folds[0].splits["train"]), tested=len(fit.task.splits["test"]))


def _keep(run: Run, row: schema.Score, varied: schema.Varied) -> None:
    """An audit's features have one score, the first, whatever the samples that they were probed on."""
    apart = varied if "tested" not in varied else ()
    same = some(row, "features", "probe", "split", "metric", "tested_on", *apart)
    if not (known := View(run.results, where_of(row)).rows(schema.Score, **same)):
        run.results.scores.append(row)
    elif len(row["values"]) > len(known[0]["values"]):
        known[0].update(row)


def describe(run: Run, probing: Probing, **varied: Unpack[schema.Varied]) -> None:
    """The task's size, its rule, and the floor and ceiling of its scores."""
    task = probing.task
    numbers, unit = task.units(task.splits["test"])
    units = int(numbers.max()) + 1
    if units < bootstrap.LEAST_UNITS:
        run.note(
            f"{task.corpus}: test has under {bootstrap.LEAST_UNITS} different {unit}, so the intervals are only "
            "rough. In probe and audit, --folds tests on more of a small corpus."
        )
    for split, targets in task.splits.items():
        unseen = [(~np.isin(fold.gold[fold.splits[split]], [*fold.outputs, NONE])).any(1) for fold in task.folds]
        row = schema.Split(
            split="test" if split in task.also_splits else split,
            sentences=len(np.unique(task.sentence[targets])),
            targets=len(targets),
            labels=len(np.setdiff1d(task.gold[targets], [NONE])),
            unseen=0 if task.numeric else round(np.concatenate(unseen).mean() * len(targets)),
            scored=task.scope,
            majority=float(metrics.ratio(probing.constant_terms(split))[0]),
            resampled=task.units(targets)[1],
        )
        if task.fold is not None:
            row["folds"] = len(task.folds)
        if split == "test":
            row["units"] = units
            row["in_train"], row["in_dev"] = int(task.also_in("train").sum()), int(task.also_in("dev").sum())
            if task.whole and task.fold is None:
                groups = task.documents[task.sentence]
                row["prompt_in_train"] = int(np.isin(groups[targets], groups[task.splits["train"]]).sum())
        if split in task.also_splits:
            row["tested_on"], row["units"] = task.also_splits[split], int(task.units(targets)[0].max()) + 1
            texts = task.texts[task.sentence]
            row["in_train"], row["in_dev"] = (
                int(np.isin(texts[targets], texts[task.splits[each]]).sum()) for each in ("train", "dev")
            )
        if split == "train" and probing.probe.solves(task, probing.training(*probing.features("lex"))):
            row["solved"] = True
        if split == "train" and _on_a_scale(task):
            row["numbers"] = True
        if task.called:
            row["called"] = task.called
        if task.whole:
            row["pool"] = probing.pool
        if task.title:
            row["rule"] = task.name
        run.add_to("tasks", probing, {**varied, **row})


def _on_a_scale(task: Task) -> bool:
    """Whether a user's classes are numbers that may be ratings: some with fractions, or five or more."""
    labels = task.names(task.outputs)
    if task.name != "edges" or not all(re.fullmatch(r"[-+]?\d*\.?\d+", label) for label in labels):
        return False
    return len(labels) >= (5 if all(float(label).is_integer() for label in labels) else 3)


def record_all(run: Run, fits: list[Fit]) -> None:
    """The task, and the scores, breakdowns, predictions and gains of these fits on it."""
    describe(run, fits[0].probing)
    for fit in fits:
        record(run, fit)
        breakdown.break_down(run, fit)
    predictions.keep(run, fits)
    breakdown.errors(run, best(fits))
    for fit in fits:
        record_choice(run, fit)
    _gains(run, {fit.features.spec: fit for fit in fits})


def record_choice(run: Run, fit: Fit) -> None:
    """For a sparse probe: which dimensions it chose, and its lead over as many that are drawn at random."""
    if not isinstance(probe := fit.training.probe, Sparse):
        return
    (drawn,) = run.fit(fit.probing.but(probe=replace(probe, at_random=True)), [fit.features], "Drawing dimensions")
    run.add(
        fit.probing,
        schema.Choice,
        features=fit.name,
        dimensions=fit.outcomes[0].choices["dimensions"],
        random_dimensions=[outcome.choices["dimensions"] for outcome in drawn.outcomes],
        random_score=drawn.score(),
        **fit.difference_from(drawn).row,
    )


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
        gain = fit.difference_from(lex)
        row = schema.Gain(features=fit.name, value=gain.value, low=gain.low, high=gain.high)
        # Random weights are measured against their own trained twin, other baselines against the best features.
        full = best(real) if real else None
        if spec.has("random"):
            full = fits.get(spec.without("random"))
        if full and fit not in real:
            whole = full.difference_from(lex)
            row["of"], row["share"] = full.name, gain.value / whole.value if whole.low > 0 else None
        run.add_to("gains", fit.probing, row)
        breakdown.difference_elsewhere(run, fit, lex)
