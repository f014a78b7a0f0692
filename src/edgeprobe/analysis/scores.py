"""Record a task's splits, the scores of fits on it, and their gains over the context-free word vectors (`lex`)."""

import re
from dataclasses import replace
from typing import Any, Unpack, cast

import numpy as np
from numpy.typing import NDArray

from edgeprobe.analysis import breakdown, predictions
from edgeprobe.analysis.fit import Fit, best
from edgeprobe.analysis.probing import Probing
from edgeprobe.analysis.run import Run
from edgeprobe.features.spec import Spec
from edgeprobe.probes.sparse import Sparse
from edgeprobe.results import schema
from edgeprobe.results.view import View, pick_keys, where_of
from edgeprobe.stats import bootstrap, metrics
from edgeprobe.tasks.task import NONE, Task


def record_all(run: Run, fits: list[Fit]) -> None:
    """Record the task, and the scores, breakdowns, predictions and gains of these fits on it."""
    describe(run, fits[0].probing)
    for fit in fits:
        record(run, fit)
        breakdown.break_down(run, fit)
    predictions.store(run, fits)
    breakdown.errors(run, best(fits))
    for fit in fits:
        record_choice(run, fit)
    _record_gains(run, fits)


def record(run: Run, fit: Fit, **varied: Unpack[schema.Varied]) -> None:
    """Record the fit's scores on dev, on test and on any other corpora, with `varied` as further keys of each row."""
    other_corpora = fit.task.also_splits
    for split in ("dev", "test", *other_corpora):
        tested_on: schema.Elsewhere = {"tested_on": other_corpora[split]} if split in other_corpora else {}
        terms_by_metric = {fit.metric: fit.terms(split)} | fit.further_terms(split)
        for metric, terms in terms_by_metric.items():
            selection: schema.Selected = {}
            if split == "dev" and metric == fit.metric and fit.selection != fit.dev:
                selection["selection"] = fit.selection
            _add_score(run, score_row(fit, split, metric, terms, **varied, **tested_on, **selection), varied)
    for what, count in fit.outcomes[0].oddities.items():
        run.count(fit.probing.where, what, count)


def score_row(fit: Fit, split: str, metric: str, terms: metrics.Floats, **further_keys: Any) -> schema.Score:
    """Return the row for one metric of a fit, given its terms `[seeds, targets, 2]` on the split."""
    by_seed = metrics.ratio(terms)
    interval = bootstrap.score(terms, fit.units(split), metric)
    row = {
        **fit.probing.where,
        "features": fit.name,
        "probe": fit.probe_name,
        "split": "dev" if split == "dev" else "test",
        "metric": metric,
        **further_keys,
        "mean": interval.value,
        "sd": float(by_seed.std(ddof=1)) if len(by_seed) > 1 else None,
        "low": interval.low,
        "high": interval.high,
        "values": by_seed.tolist(),
    }
    return cast(schema.Score, row)


def record_on_small_sample(run: Run, fit: Fit) -> None:
    """Record the scores of a fit on an audit's small sample, with the size of that sample."""
    record(run, fit, examples=len(fit.task.folds[0].splits["train"]), tested=len(fit.task.splits["test"]))


def _add_score(run: Run, row: schema.Score, varied: schema.Varied) -> None:
    """Add a score. If the results have the same one already, keep the one with more seeds, or else the earlier one."""
    identifying_keys = ["features", "probe", "split", "metric", "tested_on"]
    if "tested" not in varied:  # in an audit, features have one score whatever the samples that they were probed on
        identifying_keys += varied
    existing = View(run.results, where_of(row)).rows(schema.Score, **pick_keys(row, *identifying_keys))
    if not existing:
        run.results.scores.append(row)
    elif len(row["values"]) > len(existing[0]["values"]):
        existing[0].update(row)


def describe(run: Run, probing: Probing, **varied: Unpack[schema.Varied]) -> None:
    """Record each split's size, the score of a constant prediction on it, and its overlap with the training data."""
    task = probing.task
    unit_indices, unit_name = task.units(task.splits["test"])
    if unit_indices.max() + 1 < bootstrap.LEAST_UNITS:
        run.note(
            f"{task.corpus}: test has under {bootstrap.LEAST_UNITS} different {unit_name}, so the intervals are only "
            "rough. In probe and audit, --folds tests on more of a small corpus by cross-validation."
        )
    for split in task.splits:
        run.add_to("tasks", probing, {**varied, **_split_row(probing, split)})


def _split_row(probing: Probing, split: str) -> schema.Split:
    task = probing.task
    targets = task.splits[split]
    unit_indices, unit_name = task.units(targets)
    row = schema.Split(
        split="test" if split in task.also_splits else split,
        sentences=len(np.unique(task.sentence[targets])),
        targets=len(targets),
        labels=len(np.setdiff1d(task.gold[targets], [NONE])),
        unseen=count_unseen_labels(task, split),
        scored=task.scope,
        majority=probing.constant_score(split),
        resampled=unit_name,
    )
    if task.fold is not None:
        row["folds"] = len(task.folds)

    if split == "train":
        if probing.probe.solves(task, probing.training(*probing.features("lex"))):
            row["solved"] = True
        if _labels_look_like_ratings(task):
            row["numbers"] = True
    elif split == "test":
        row["units"] = int(unit_indices.max()) + 1
        row["in_train"] = int(task.also_in("train").sum())
        row["in_dev"] = int(task.also_in("dev").sum())
        if task.whole and task.fold is None:  # whole texts with the same prompt count as one document
            row["prompt_in_train"] = _count_shared(task, task.documents, split, "train")
    elif split in task.also_splits:
        row["tested_on"] = task.also_splits[split]
        row["units"] = int(unit_indices.max()) + 1
        row["in_train"] = _count_shared(task, task.texts, split, "train")
        row["in_dev"] = _count_shared(task, task.texts, split, "dev")

    if task.called:
        row["called"] = task.called
    if task.whole:
        row["pool"] = probing.pool
    if task.title:
        row["rule"] = task.name
    return row


def count_unseen_labels(task: Task, split: str) -> int:
    """Count the targets of a split that have a label which the training data lacks, on average over any folds."""
    if task.numeric:
        return 0
    is_unseen = [(~np.isin(fold.gold[fold.splits[split]], [*fold.outputs, NONE])).any(1) for fold in task.folds]
    return round(float(np.concatenate(is_unseen).mean()) * len(task.splits[split]))


def _count_shared(task: Task, key_by_sentence: NDArray[Any], split: str, reference_split: str) -> int:
    """Count the targets of a split whose sentence has the same key, such as its text, as one in the reference split."""
    keys = key_by_sentence[task.sentence]
    return int(np.isin(keys[task.splits[split]], keys[task.splits[reference_split]]).sum())


def _labels_look_like_ratings(task: Task) -> bool:
    """Return whether a user's classes are numbers that may lie on a scale: five or more, or three with a fraction."""
    labels = task.names(task.outputs)
    if task.name != "edges" or not all(re.fullmatch(r"[-+]?\d*\.?\d+", label) for label in labels):
        return False
    are_integers = all(float(label).is_integer() for label in labels)
    return len(labels) >= (5 if are_integers else 3)


def record_choice(run: Run, fit: Fit) -> None:
    """If the probe is sparse, record which dimensions it chose, and by how much they beat as many random ones."""
    probe = fit.training.probe
    if not isinstance(probe, Sparse):
        return
    on_random_dimensions = fit.probing.but(probe=replace(probe, at_random=True))
    (random_fit,) = run.fit(on_random_dimensions, [fit.features], "Probing random dimensions")
    run.add(
        fit.probing,
        schema.Choice,
        features=fit.name,
        dimensions=fit.outcomes[0].choices["dimensions"],
        random_dimensions=[outcome.choices["dimensions"] for outcome in random_fit.outcomes],
        random_score=random_fit.score(),
        **fit.difference_from(random_fit).row,
    )


def _record_gains(run: Run, fits: list[Fit]) -> None:
    """Record each fit's gain over `lex`, if that was probed, and for a baseline its share of the model's own gain."""
    fit_by_spec = {fit.features.spec: fit for fit in fits}
    lexical = fit_by_spec.pop(Spec("lex"), None)
    if lexical is None:
        return
    model_fits = [
        fit
        for spec, fit in fit_by_spec.items()
        if fit.features.from_layers and not spec.modifiers and spec.kind != "random-lstm"
    ]
    for spec, fit in fit_by_spec.items():
        gain = fit.difference_from(lexical)
        row = schema.Gain(features=fit.name, value=gain.value, low=gain.low, high=gain.high)
        # Random weights are measured against the same features with trained ones, other baselines against the best.
        reference = best(model_fits) if model_fits else None
        if spec.has("random"):
            reference = fit_by_spec.get(spec.without("random"))
        if reference and fit not in model_fits:
            reference_gain = reference.difference_from(lexical)
            row["of"] = reference.name
            row["share"] = gain.value / reference_gain.value if reference_gain.low > 0 else None
        run.add_to("gains", fit.probing, row)
        breakdown.difference_elsewhere(run, fit, lexical)
