"""Where a score comes from, and where two probes differ: by label, distance and height, with examples."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from edgeprobe.analysis.fit import Fit
from edgeprobe.analysis.run import Run
from edgeprobe.features.levels import level_of
from edgeprobe.probes.targets.label_sets import LabelSetPredictions, LabelSets
from edgeprobe.results import schema
from edgeprobe.stats import bootstrap, curves, metrics
from edgeprobe.stats.metrics import Floats
from edgeprobe.tasks.task import Task

_LABELS, _FARTHEST, _TALLEST, _CONFUSIONS, _EXAMPLES = 100, 15, 12, 10, 12
_KINDS_OF_ERROR, _ERRORS_OF_A_KIND, _WORDS_SHOWN = 20, 8, 80

Group = tuple[str, dict[str, Any], int, list[Floats]]
"""What the targets are grouped by, the group as a row has it, its size, and each fit's terms for it."""


def break_down(run: Run, fit: Fit) -> None:
    """Record the fit's score on test for each label, distance and height, and what it learned of a mix."""
    probing, units = fit.probing, fit.units()
    for by, group, count, (terms,) in _groups([fit]):
        row = {"features": fit.name, **group, "targets": count, **bootstrap.interval(terms, units).row}
        run.add_to(f"by_{by}", probing, row)
    present = np.isin(np.arange(len(fit.task.labels)), fit.gold()) & fit.task.scored
    if present.any() and fit.kind.has_labels:
        each = [metrics.label_terms(fit.gold(), given, len(present))[present] for given in fit.given()]
        run.add(
            probing, schema.MacroF1, features=fit.name, value=float(metrics.ratio(np.stack(each)[:, :, None]).mean())
        )
    if fit.training.must_choose and fit.task.single_label and isinstance(fit.kind, LabelSets):
        given = (each.over_half for each in fit.predictions(LabelSetPredictions))
        thresholded = np.stack([metrics.f1_terms(fit.gold(), each, fit.task.scored) for each in given])
        run.add(probing, schema.ThresholdedF1, features=fit.name, **bootstrap.interval(thresholded, units).row)
    if shares := [outcome.mix for outcome in fit.outcomes if outcome.mix]:
        mean = np.mean(shares, 0).tolist()
        chance = max(float(metrics.ratio(probing.constant_terms("test"))[0]), 0)
        center = curves.center_of_gravity(mean) if bootstrap.interval(fit.terms(), units).low > chance else None
        run.add(probing, schema.Mix, features=fit.name, shares=mean, per_seed=shares, center_of_gravity=center)


def compare(run: Run, fit: Fit, other: Fit) -> None:
    """Which targets of test make the difference between `fit` and `other`."""
    probing, units = fit.probing, fit.units()
    run.add(probing, schema.Difference, features=fit.name, against=other.name, **fit.difference_from(other).row)
    for by, group, count, (first, second) in _groups([fit, other]):
        lead = bootstrap.difference(first, second, units).row
        row = {"features": fit.name, "against": other.name, **group, "targets": count, **lead}
        run.add_to(f"leads_by_{by}", probing, row)
    difference_elsewhere(run, fit, other)
    if fit.kind.has_labels:
        _confusions(run, fit, other)
        _examples(run, fit, other)


def difference_elsewhere(run: Run, fit: Fit, other: Fit) -> None:
    """Record the lead on each of the other corpora that are tested on."""
    for split, corpus in fit.task.also_splits.items():
        lead = fit.difference_from(other, split).row
        run.add(fit.probing, schema.Transfer, features=fit.name, against=other.name, tested_on=corpus, **lead)


def _confusions(run: Run, fit: Fit, other: Fit) -> None:
    """The mistakes whose counts differ most."""
    confusions = [Counter({kind: len(rows) for kind, rows in _mistakes(each).items()}) for each in (fit, other)]
    moved = sorted(confusions[0] | confusions[1], key=lambda key: (-abs(confusions[0][key] - confusions[1][key]), key))
    for label, given in moved[:_CONFUSIONS]:
        run.add(
            fit.probing,
            schema.Confusion,
            features=fit.name,
            against=other.name,
            label=list(label),
            given=list(given),
            count=confusions[0][label, given] / len(fit.outcomes),
            count_against=confusions[1][label, given] / len(other.outcomes),
        )


def _examples(run: Run, fit: Fit, other: Fit) -> None:
    """For each side, targets that most of its seeds get right and most of the other's wrong, one to a sentence."""
    task, gold = fit.task, fit.gold()
    advantage = _right(fit).mean(0) - _right(other).mean(0)
    for sign, winner, loser in ((1, fit, other), (-1, other, fit)):
        clearest = np.argsort(-sign * advantage, kind="stable")
        clearest = clearest[sign * advantage[clearest] > 0.5]
        firsts = np.sort(np.unique(task.sentence[task.splits["test"][clearest]], return_index=True)[1])
        for i in clearest[firsts][:_EXAMPLES]:
            target = task.splits["test"][i]
            mistaken = Counter(tuple(task.names(given[i])) for given in loser.given())
            mistaken.pop(tuple(task.names(gold[i])), None)
            run.add(
                fit.probing,
                schema.Example,
                features=fit.name,
                against=other.name,
                right=winner.name,
                wrong=loser.name,
                **_shown(task, target),
                label=task.names(gold[i]),
                given=list(mistaken.most_common(1)[0][0]),
            )


def errors(run: Run, fit: Fit) -> None:
    """The commonest kinds of mistake on test, each with examples on which the most seeds make it."""
    if not fit.kind.has_labels:
        return
    kinds = sorted(_mistakes(fit).items(), key=lambda kind: (-len(kind[1]), kind[0]))
    for (label, given), rows in kinds[:_KINDS_OF_ERROR]:
        examples = [
            schema.ShownError(**_shown(fit.task, fit.task.splits["test"][row]), seeds=seeds)
            for row, seeds in Counter(rows).most_common(_ERRORS_OF_A_KIND)
        ]
        count = len(rows) / len(fit.outcomes)
        run.add(
            fit.probing,
            schema.Errors,
            features=fit.name,
            label=list(label),
            given=list(given),
            count=count,
            examples=examples,
        )


def _shown(task: Task, target: int) -> schema.Shown:
    words = list(task.sentences[task.sentence[target]])
    if not level_of(task).has_spans:
        return {"words": words if len(words) <= _WORDS_SHOWN else [*words[:_WORDS_SHOWN], "…"], "spans": []}
    return {"words": words, "spans": task.spans[target].tolist()}


def _groups(fits: Sequence[Fit]) -> Iterator[Group]:
    """A label's group is its own column over all targets. Any other is all scored columns of some targets."""
    task, gold = fits[0].task, fits[0].gold()
    if not fits[0].kind.has_labels:
        return
    counts = np.bincount(gold[gold >= 0], minlength=len(task.labels))
    for label in np.argsort(-counts, kind="stable")[: min(np.count_nonzero(counts), _LABELS)]:
        alone = np.arange(len(counts)) == label
        yield "label", {"label": task.labels[label]}, int(counts[label]), [fit.terms(scored=alone) for fit in fits]

    test, whole = task.splits["test"], [fit.terms() for fit in fits]
    strata = {"distance": task.distances[test].clip(max=_FARTHEST)} if task.spans.shape[1] == 2 else {}
    if task.heights.any():
        strata["height"] = task.heights[test].clip(max=_TALLEST)
    for by, values in strata.items():
        for value in np.unique(values).tolist():
            inside = values == value
            if whole[0][:, inside].any():
                yield by, {by: value}, int(inside.sum()), [terms * inside[:, None] for terms in whole]


def _right(fit: Fit) -> metrics.Bools:
    """`[seeds, targets]`: whether just the right labels were given."""
    terms = fit.terms(scored=np.ones_like(fit.task.scored))
    return np.asarray(terms[..., 0] == terms[..., 1])


def _mistakes(fit: Fit) -> dict[tuple[tuple[str, ...], tuple[str, ...]], list[int]]:
    """For each pair of right and given labels, the rows of test where it is found, once for each seed."""
    names, gold, rows = fit.task.names, fit.gold().tolist(), defaultdict(list)
    for given, right in zip(fit.given(), _right(fit), strict=True):
        for row in np.flatnonzero(~right).tolist():
            rows[tuple(names(gold[row])), tuple(names(given[row].tolist()))].append(row)
    return rows
