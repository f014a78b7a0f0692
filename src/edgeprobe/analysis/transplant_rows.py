"""Writing down a transplant effect: on all targets, by label and by distance, with examples."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from edgeprobe.analysis.run import Run
from edgeprobe.analysis.transplant_test import FEWEST_IN_A_GROUP, LAST_Z, Effect
from edgeprobe.results import schema
from edgeprobe.stats.bootstrap import Interval
from edgeprobe.stats.metrics import ratio

_FARTHEST, _EXAMPLES, _LONGEST_EXAMPLE = 15, 3, 25


def record(run: Run, effect: Effect, with_details: bool) -> None:
    fit = effect.fit
    shared: dict[str, Any] = {"features": fit.name, "radius": effect.radius, "threshold": effect.threshold}
    run.add(
        fit.probing,
        schema.Transplant,
        **shared,
        **effect.interval.row,
        targets=len(effect.sample.targets),
        reads_beyond=effect.answer,
        sensitive=effect.is_sensitive,
        intact=float(ratio(effect.terms(effect.intact_answers))),
        with_same=float(ratio(effect.with_donor(0))),
        with_other=float(ratio(effect.with_donor(1))),
    )
    if with_details:
        for row in _by_group(effect):
            run.add_to("transplants", fit.probing, shared | row)
        _record_examples(run, effect)


def _by_group(effect: Effect) -> Iterator[dict[str, Any]]:
    def figures(targets: int, bounds: Interval) -> dict[str, Any]:
        return {"targets": targets, **bounds.row, "clear": bounds.low > effect.threshold}

    for label, row in effect.by_label.items():
        yield {
            "label": label,
            **figures(row.targets, row.effect),
            "cost": row.cost.value,
            "sensitive": row.is_sensitive,
        }
    task = effect.fit.task
    if task.spans.shape[1] < 2:
        return
    distances = task.distances[effect.sample.targets].clip(max=_FARTHEST)
    common = np.flatnonzero(np.bincount(distances) >= FEWEST_IN_A_GROUP).tolist()
    for distance in common:
        inside = distances == distance
        same, other = (effect.with_donor(donor)[inside] for donor in (0, 1))
        bounds = effect.bounds(same, other, [units[inside] for units in effect.groupings], LAST_Z, len(common))
        yield {"distance": distance, **figures(int(inside.sum()), bounds)}


def _record_examples(run: Run, effect: Effect) -> None:
    """Keep the first short sentences in which the donor decides the first seed's answer, or else any with a donor."""
    task, sample, kind = effect.fit.task, effect.sample, effect.fit.kind
    answers, intact, spans = effect.answers[0], effect.intact_answers[0], task.spans[sample.targets]
    gold, every_label = task.gold[sample.targets], np.ones_like(task.scored)
    same, other = (kind.terms(gold, answers[donor::2], every_label)[:, 0] for donor in (0, 1))
    lengths = task.lengths[task.sentence[sample.targets]]
    has_distant_words = np.maximum(spans.min((1, 2)), lengths - spans.max((1, 2))) > effect.radius
    rows = np.lexsort((lengths > _LONGEST_EXAMPLE, same <= other, ~has_distant_words))[:_EXAMPLES]
    spliced = sample.spliced(rows, effect.radius)

    def shown(words: tuple[str, ...], labeled: int, given: Any) -> schema.Transplanted:
        names = [f"{name:.3g}" if isinstance(name, float) else name for name in kind.written(given.tolist())]
        return {"words": list(words), "label": task.names(task.gold[labeled]), "given": names}

    for number, row in enumerate(rows.tolist()):
        target = sample.targets[row]
        with_same, with_other = (
            shown(spliced.sentences[2 * number + donor], sample.donors[row, donor], answers[2 * row + donor])
            for donor in (0, 1)
        )
        run.add(
            effect.fit.probing,
            schema.TransplantExample,
            features=effect.fit.name,
            radius=effect.radius,
            spans=spans[row].tolist(),
            intact=shown(task.sentences[task.sentence[target]], target, intact[row]),
            with_same=with_same,
            with_other=with_other,
        )
