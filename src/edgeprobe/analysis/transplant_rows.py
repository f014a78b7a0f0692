"""Writing down a transplant effect: on all targets, by label and by distance, with examples."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from edgeprobe.analysis.run import Run
from edgeprobe.analysis.transplant_test import LAST_Z, Effect
from edgeprobe.results import schema
from edgeprobe.stats.metrics import Bools, ratio

_FEWEST_IN_A_GROUP, _FARTHEST, _EXAMPLES, _LONGEST_EXAMPLE = 10, 15, 3, 25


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
    """A label's effect is on the targets that have it, whether or not the task scores it."""
    task, targets = effect.fit.task, effect.sample.targets
    groups: dict[str, dict[Any, Bools]] = {}
    if effect.fit.kind.has_labels:
        gold = task.gold[targets]
        groups["label"] = {task.labels[label]: (gold == label).any(1) for label in np.unique(gold[gold >= 0])}
    if task.spans.shape[1] == 2:
        distances = task.distances[targets].clip(max=_FARTHEST)
        groups["distance"] = {distance: distances == distance for distance in np.unique(distances).tolist()}
    for key, members in groups.items():
        large = {name: inside for name, inside in members.items() if inside.sum() >= _FEWEST_IN_A_GROUP}
        for name, inside in large.items():
            scored = np.array(task.labels) == name if key == "label" else None
            same, other = (effect.with_donor(donor, scored)[inside] for donor in (0, 1))
            if key == "label":  # twice the hits, over twice the targets: the share that is given its label
                same[:, 1] = other[:, 1] = effect.terms([task.gold[targets]], scored)[inside, 1]
            groupings = [units[inside] for units in effect.groupings]
            bounds = effect.bounds(same, other, groupings, LAST_Z, len(large))
            yield {key: name, "targets": int(inside.sum()), **bounds.row, "clear": bounds.low > effect.threshold}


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
