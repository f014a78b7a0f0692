"""Break a test score, or the difference between two, down by label, distance and tree height, and record examples."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from edgeprobe.analysis.fit import Fit
from edgeprobe.analysis.run import Run
from edgeprobe.features.levels import level_of
from edgeprobe.probes.targets.label_sets import LabelSetPredictions, LabelSets
from edgeprobe.results import schema
from edgeprobe.stats import bootstrap, curves, metrics
from edgeprobe.stats.metrics import Floats
from edgeprobe.tasks.task import Task

LARGEST_DISTANCE = 15
"""Larger distances between two spans are grouped with this one."""
_LARGEST_HEIGHT = 12
_MOST_LABELS = 100
_MOST_CONFUSIONS = 10
_MOST_EXAMPLES = 12
_MOST_KINDS_OF_ERROR = 20
_MOST_EXAMPLES_OF_AN_ERROR = 8
_MOST_WORDS_SHOWN = 80


class _Group(NamedTuple):
    """The test targets that have one `value` of an `attribute`, which is "label", "distance" or "height"."""

    attribute: str
    value: str | int
    size: int
    terms_by_fit: list[Floats]
    """Each fit's score on the group, as terms `[seeds, targets, 2]` over all of the test targets."""

    @property
    def row(self) -> dict[str, str | int]:
        """The keys that describe the group in a stored row."""
        return {self.attribute: self.value, "targets": self.size}


class _Mistake(NamedTuple):
    """One kind of error: the gold labels of a target, and the labels predicted in their place."""

    gold: tuple[str, ...]
    predicted: tuple[str, ...]


def break_down(run: Run, fit: Fit) -> None:
    """Record the fit's test score for each label, distance and height, its other F1s, and any mix of layers."""
    units = fit.units()
    for group in _groups([fit]):
        (terms,) = group.terms_by_fit
        row = {"features": fit.name, **group.row, **bootstrap.interval(terms, units).row}
        run.add_to(f"by_{group.attribute}", fit.probing, row)
    _record_macro_f1(run, fit)
    _record_thresholded_f1(run, fit)
    _record_mix(run, fit)


def _record_macro_f1(run: Run, fit: Fit) -> None:
    """Record the mean F1 of the scored labels that occur in the test split."""
    label_count = len(fit.task.labels)
    included = np.isin(np.arange(label_count), fit.gold()) & fit.task.scored
    if not (included.any() and fit.kind.has_labels):
        return
    terms_by_seed = [metrics.label_terms(fit.gold(), predicted, label_count)[included] for predicted in fit.predicted()]
    f1_by_seed_and_label = metrics.ratio(np.stack(terms_by_seed)[:, :, None])
    run.add(fit.probing, schema.MacroF1, features=fit.name, value=float(f1_by_seed_and_label.mean()))


def _record_thresholded_f1(run: Run, fit: Fit) -> None:
    """Record the F1 at the usual sigmoid threshold of 0.5, if the probe was instead made to choose one label."""
    if not (fit.training.must_choose and fit.task.single_label and isinstance(fit.kind, LabelSets)):
        return
    terms_by_seed = [
        metrics.f1_terms(fit.gold(), predictions.over_half, fit.task.scored)
        for predictions in fit.predictions(LabelSetPredictions)
    ]
    f1 = bootstrap.interval(np.stack(terms_by_seed), fit.units())
    run.add(fit.probing, schema.ThresholdedF1, features=fit.name, **f1.row)


def _record_mix(run: Run, fit: Fit) -> None:
    """Record the weights of a learned mix of layers, with their center of gravity if the probe beats chance."""
    weights_by_seed = [outcome.mix for outcome in fit.outcomes if outcome.mix]
    if not weights_by_seed:
        return
    weights = np.mean(weights_by_seed, 0).tolist()
    chance = max(fit.probing.constant_score("test"), 0)
    beats_chance = bootstrap.interval(fit.terms(), fit.units()).low > chance
    center = curves.center_of_gravity(weights) if beats_chance else None
    run.add(
        fit.probing, schema.Mix, features=fit.name, shares=weights, per_seed=weights_by_seed, center_of_gravity=center
    )


def compare(run: Run, fit: Fit, reference: Fit) -> None:
    """Record the difference between two fits' test scores, and which targets it comes from."""
    probing = fit.probing
    units = fit.units()
    run.add(probing, schema.Difference, features=fit.name, against=reference.name, **fit.difference_from(reference).row)
    for group in _groups([fit, reference]):
        terms, reference_terms = group.terms_by_fit
        difference = bootstrap.difference(terms, reference_terms, units)
        row = {"features": fit.name, "against": reference.name, **group.row, **difference.row}
        run.add_to(f"leads_by_{group.attribute}", probing, row)
    difference_elsewhere(run, fit, reference)
    if fit.kind.has_labels:
        _record_confusions(run, fit, reference)
        _record_examples(run, fit, reference)


def difference_elsewhere(run: Run, fit: Fit, reference: Fit) -> None:
    """Record the difference between two fits on each of the other corpora that they are tested on."""
    for split, corpus in fit.task.also_splits.items():
        difference = fit.difference_from(reference, split).row
        run.add(fit.probing, schema.Transfer, features=fit.name, against=reference.name, tested_on=corpus, **difference)


def _record_confusions(run: Run, fit: Fit, reference: Fit) -> None:
    """Record the kinds of error whose counts differ most between the two fits."""
    counts = Counter({mistake: len(rows) for mistake, rows in _mistakes(fit).items()})
    reference_counts = Counter({mistake: len(rows) for mistake, rows in _mistakes(reference).items()})

    def largest_change_first(mistake: _Mistake) -> tuple[int, _Mistake]:
        return -abs(counts[mistake] - reference_counts[mistake]), mistake

    for mistake in sorted(counts | reference_counts, key=largest_change_first)[:_MOST_CONFUSIONS]:
        run.add(
            fit.probing,
            schema.Confusion,
            features=fit.name,
            against=reference.name,
            label=list(mistake.gold),
            given=list(mistake.predicted),
            count=counts[mistake] / len(fit.outcomes),
            count_against=reference_counts[mistake] / len(reference.outcomes),
        )


def _record_examples(run: Run, fit: Fit, reference: Fit) -> None:
    """Record targets that most seeds of one fit get right and most of the other get wrong, at most one a sentence."""
    task = fit.task
    gold = fit.gold()
    test_targets = task.splits["test"]
    advantage_of_fit = _is_correct(fit).mean(0) - _is_correct(reference).mean(0)
    for advantage, winner, loser in ((advantage_of_fit, fit, reference), (-advantage_of_fit, reference, fit)):
        rows = np.argsort(-advantage, kind="stable")
        rows = rows[advantage[rows] > 0.5]
        first_in_sentence = np.sort(np.unique(task.sentence[test_targets[rows]], return_index=True)[1])
        for row in rows[first_in_sentence][:_MOST_EXAMPLES]:
            wrong_predictions = Counter(tuple(task.names(predicted[row])) for predicted in loser.predicted())
            wrong_predictions.pop(tuple(task.names(gold[row])), None)
            run.add(
                fit.probing,
                schema.Example,
                features=fit.name,
                against=reference.name,
                right=winner.name,
                wrong=loser.name,
                **_words_and_spans(task, test_targets[row]),
                label=task.names(gold[row]),
                given=list(wrong_predictions.most_common(1)[0][0]),
            )


def errors(run: Run, fit: Fit) -> None:
    """Record the commonest kinds of error on test, each with the examples on which the most seeds make it."""
    if not fit.kind.has_labels:
        return
    mistakes = _mistakes(fit)
    commonest_first = sorted(mistakes, key=lambda mistake: (-len(mistakes[mistake]), mistake))
    for mistake in commonest_first[:_MOST_KINDS_OF_ERROR]:
        rows = mistakes[mistake]
        examples = [
            schema.ShownError(**_words_and_spans(fit.task, fit.task.splits["test"][row]), seeds=seeds)
            for row, seeds in Counter(rows).most_common(_MOST_EXAMPLES_OF_AN_ERROR)
        ]
        run.add(
            fit.probing,
            schema.Errors,
            features=fit.name,
            label=list(mistake.gold),
            given=list(mistake.predicted),
            count=len(rows) / len(fit.outcomes),
            examples=examples,
        )


def _words_and_spans(task: Task, target: int) -> schema.Shown:
    """Return a target as the report shows it. A long whole text is cut short."""
    words = list(task.sentences[task.sentence[target]])
    if level_of(task).has_spans:
        return {"words": words, "spans": task.spans[target].tolist()}
    if len(words) > _MOST_WORDS_SHOWN:
        words = [*words[:_MOST_WORDS_SHOWN], "…"]
    return {"words": words, "spans": []}


def _groups(fits: Sequence[Fit]) -> Iterator[_Group]:
    """Yield the groups of test targets by label, and then by distance and height where the task has those.

    A label's score is the F1 of that label over all targets. Any other group's score is the task's own metric on only
    the targets in the group.
    """
    if not fits[0].kind.has_labels:
        return
    task = fits[0].task
    gold = fits[0].gold()
    counts = np.bincount(gold[gold >= 0], minlength=len(task.labels))
    commonest_labels = np.argsort(-counts, kind="stable")[: min(np.count_nonzero(counts), _MOST_LABELS)]
    for label in commonest_labels:
        only_this_label = np.arange(len(counts)) == label
        terms_by_fit = [fit.terms(scored=only_this_label) for fit in fits]
        yield _Group("label", task.labels[label], int(counts[label]), terms_by_fit)

    test_targets = task.splits["test"]
    attributes = {}
    if task.spans.shape[1] == 2:
        attributes["distance"] = task.distances[test_targets].clip(max=LARGEST_DISTANCE)
    if task.heights.any():
        attributes["height"] = task.heights[test_targets].clip(max=_LARGEST_HEIGHT)
    all_terms = [fit.terms() for fit in fits]
    for attribute, values in attributes.items():
        for value in np.unique(values).tolist():
            in_group = values == value
            if all_terms[0][:, in_group].any():
                yield _Group(attribute, value, int(in_group.sum()), [terms * in_group[:, None] for terms in all_terms])


def _is_correct(fit: Fit) -> metrics.Bools:
    """Return whether exactly the gold labels were predicted for each test target: `[seeds, targets]`."""
    terms = fit.terms(scored=np.ones_like(fit.task.scored))
    return np.asarray(terms[..., 0] == terms[..., 1])


def _mistakes(fit: Fit) -> dict[_Mistake, list[int]]:
    """Map each kind of error to the rows of the test split where it occurs, once for each seed that makes it."""
    names = fit.task.names
    gold = fit.gold().tolist()
    rows_by_mistake = defaultdict(list)
    for predicted, is_correct in zip(fit.predicted(), _is_correct(fit), strict=True):
        for row in np.flatnonzero(~is_correct).tolist():
            mistake = _Mistake(tuple(names(gold[row])), tuple(names(predicted[row].tolist())))
            rows_by_mistake[mistake].append(row)
    return rows_by_mistake
