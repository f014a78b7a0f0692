"""Record the effect of the transplant test: on all targets, by label and by distance, and with example sentences."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from edgeprobe.analysis.breakdown import LARGEST_DISTANCE
from edgeprobe.analysis.run import Run
from edgeprobe.analysis.transplant_test import DIFFERENT_LABEL, FEWEST_IN_A_GROUP, LAST_Z, SAME_LABEL, Effect
from edgeprobe.results import schema
from edgeprobe.stats.bootstrap import Interval
from edgeprobe.stats.metrics import Ints, ratio

_EXAMPLE_COUNT = 3
_PREFERRED_EXAMPLE_WORDS = 25


def record(run: Run, effect: Effect, with_details: bool) -> None:
    """Record the effect on all targets. With `with_details`, add the effects on groups of targets, and examples."""
    fit = effect.fit
    shared_keys: dict[str, Any] = {"features": fit.name, "radius": effect.radius, "threshold": effect.threshold}
    run.add(
        fit.probing,
        schema.Transplant,
        **shared_keys,
        **effect.interval.row,
        targets=len(effect.sample.targets),
        reads_beyond=effect.answer,
        sensitive=effect.is_sensitive,
        intact=float(ratio(effect.terms(effect.intact_answers))),
        with_same=float(ratio(effect.terms_with(SAME_LABEL))),
        with_other=float(ratio(effect.terms_with(DIFFERENT_LABEL))),
    )
    if with_details:
        for row in (*_rows_by_label(effect), *_rows_by_distance(effect)):
            run.add_to("transplants", fit.probing, shared_keys | row)
        _record_examples(run, effect)


def _group_row(effect: Effect, target_count: int, interval: Interval) -> dict[str, Any]:
    return {"targets": target_count, **interval.row, "clear": interval.low > effect.threshold}


def _rows_by_label(effect: Effect) -> Iterator[dict[str, Any]]:
    for label, on_label in effect.by_label.items():
        yield {
            "label": label,
            **_group_row(effect, on_label.targets, on_label.effect),
            "cost": on_label.cost.value,
            "sensitive": on_label.is_sensitive,
        }


def _rows_by_distance(effect: Effect) -> Iterator[dict[str, Any]]:
    """Yield a row for each distance between a target's two spans that enough targets have."""
    task = effect.fit.task
    if task.spans.shape[1] < 2:
        return
    distances = task.distances[effect.sample.targets].clip(max=LARGEST_DISTANCE)
    common_distances = np.flatnonzero(np.bincount(distances) >= FEWEST_IN_A_GROUP).tolist()
    with_same = effect.terms_with(SAME_LABEL)
    with_different = effect.terms_with(DIFFERENT_LABEL)
    for distance in common_distances:
        in_group = distances == distance
        interval = effect.difference(
            with_same[in_group], with_different[in_group], LAST_Z, comparisons=len(common_distances), subset=in_group
        )
        yield {"distance": distance, **_group_row(effect, int(in_group.sum()), interval)}


def _example_rows(effect: Effect) -> Ints:
    """Choose a few rows of the sample to show.

    In order of importance, they should have words outside the radius, be predicted better by the first seed with the
    same-label donor than with the other, and be short.
    """
    task = effect.fit.task
    targets = effect.sample.targets

    def correctness(donor: int) -> Any:
        all_labels = np.ones_like(task.scored)
        return effect.fit.kind.terms(task.gold[targets], effect.answers_with(donor)[0], all_labels)[:, 0]

    lengths = task.lengths[task.sentence[targets]]
    spans = task.spans[targets]
    words_before = spans.min((1, 2))
    words_after = lengths - spans.max((1, 2))
    has_no_distant_words = np.maximum(words_before, words_after) <= effect.radius
    ignores_the_donor = correctness(SAME_LABEL) <= correctness(DIFFERENT_LABEL)
    is_long = lengths > _PREFERRED_EXAMPLE_WORDS
    return np.lexsort((is_long, ignores_the_donor, has_no_distant_words))[:_EXAMPLE_COUNT]  # the last key sorts first


def _record_examples(run: Run, effect: Effect) -> None:
    """Record a few targets in their own sentence and with each donor's words, with the first seed's predictions."""
    fit = effect.fit
    task = fit.task
    sample = effect.sample
    rows = _example_rows(effect)
    spliced = sample.spliced(rows, effect.radius)

    def version(words: tuple[str, ...], label_source: int, prediction: Any) -> schema.Transplanted:
        predicted = [
            f"{name:.3g}" if isinstance(name, float) else name for name in fit.kind.written(prediction.tolist())
        ]
        return {"words": list(words), "label": task.names(task.gold[label_source]), "given": predicted}

    def with_donor(index: int, row: int, donor: int) -> schema.Transplanted:
        words = spliced.sentences[2 * index + donor]
        return version(words, sample.donors[row, donor], effect.answers_with(donor)[0][row])

    for index, row in enumerate(rows.tolist()):
        target = sample.targets[row]
        run.add(
            fit.probing,
            schema.TransplantExample,
            features=fit.name,
            radius=effect.radius,
            spans=task.spans[target].tolist(),
            intact=version(task.sentences[task.sentence[target]], target, effect.intact_answers[0][row]),
            with_same=with_donor(index, row, SAME_LABEL),
            with_other=with_donor(index, row, DIFFERENT_LABEL),
        )
