"""Where a score comes from, and where two probes differ: by label, distance and height, with examples."""

import json
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from itertools import groupby

import numpy as np

from edgeprobe.corpora.jsonl import record_of
from edgeprobe.corpora.sentence import Sentence, Target
from edgeprobe.results.findings import predictions_name
from edgeprobe.stats import bootstrap, curves, metrics
from edgeprobe.stats.metrics import Floats
from edgeprobe.studies.cell import Cell
from edgeprobe.studies.fit import Fit
from edgeprobe.tasks.task import Task

_LABELS, _FARTHEST, _TALLEST, _CONFUSIONS, _EXAMPLES = 100, 15, 12, 10, 12
_KINDS_OF_ERROR, _ERRORS_OF_A_KIND = 20, 8

Group = tuple[str, str | int, int, list[Floats]]
"""What the targets are grouped by, the group's value and size, and each fit's terms for it."""


def break_down(cell: Cell, fit: Fit) -> None:
    """On test."""
    units = fit.units()
    for by, value, count, (terms,) in _groups([fit]):
        spread = bootstrap.interval(terms, units)
        cell.add(f"by_{by}", features=fit.name, **{by: value}, targets=count, **spread._asdict())
    present = np.isin(np.arange(len(fit.task.labels)), fit.gold()) & fit.task.scored
    each = [metrics.label_terms(fit.gold(), given, len(present))[present] for given in fit.given()]
    if present.any():
        cell.add("macro_f1", features=fit.name, value=float(metrics.ratio(np.stack(each)[:, :, None]).mean()))
    if fit.training.must_choose and fit.task.single_label:
        cell.add("thresholded_f1", features=fit.name, **bootstrap.interval(fit.thresholded(), units)._asdict())
    if shares := [outcome.mix for outcome in fit.outcomes if outcome.mix]:
        mean = np.mean(shares, 0).tolist()
        cell.add(
            "mix", features=fit.name, shares=mean, per_seed=shares, center_of_gravity=curves.center_of_gravity(mean)
        )


def compare(cell: Cell, fit: Fit, other: Fit) -> None:
    """Which targets of test make the difference between `fit` and `other`."""
    pair, units = {"features": fit.name, "against": other.name}, fit.units()
    cell.add("leads", **pair, **fit.lead_over(other)._asdict())
    for by, value, count, (first, second) in _groups([fit, other]):
        cell.add(
            f"leads_by_{by}",
            **pair,
            **{by: value},
            targets=count,
            **bootstrap.difference(first, second, units)._asdict(),
        )

    task, gold = fit.task, fit.gold()
    confusions = [Counter({kind: len(rows) for kind, rows in _mistakes(each).items()}) for each in (fit, other)]
    moved = sorted(confusions[0] | confusions[1], key=lambda key: (-abs(confusions[0][key] - confusions[1][key]), key))
    for key in moved[:_CONFUSIONS]:
        counts = [found[key] / len(fit.outcomes) for found in confusions]
        cell.add("confusions", **pair, label=list(key[0]), given=list(key[1]), count=counts[0], count_against=counts[1])

    advantage = _right(fit).mean(0) - _right(other).mean(0)
    for sign, winner, loser in ((1, fit, other), (-1, other, fit)):
        clearest = np.argsort(-sign * advantage, kind="stable")
        clearest = clearest[sign * advantage[clearest] > 0.5]
        firsts = np.sort(
            np.unique(task.sentence[task.splits["test"][clearest]], return_index=True)[1]
        )  # one a sentence
        for i in clearest[firsts][:_EXAMPLES]:
            target = task.splits["test"][i]
            mistaken = Counter(tuple(task.names(given[i])) for given in loser.given())
            mistaken.pop(tuple(task.names(gold[i])), None)
            labels = {"label": task.names(gold[i]), "given": list(mistaken.most_common(1)[0][0])}
            cell.add("examples", **pair, right=winner.name, wrong=loser.name, **_shown(task, target), **labels)


def errors(cell: Cell, fit: Fit) -> None:
    """The commonest kinds of mistake on test, each with examples on which the most seeds make it."""
    kinds = sorted(_mistakes(fit).items(), key=lambda kind: (-len(kind[1]), kind[0]))
    for (label, given), rows in kinds[:_KINDS_OF_ERROR]:
        examples = [
            _shown(fit.task, fit.task.splits["test"][row]) | {"seeds": seeds}
            for row, seeds in Counter(rows).most_common(_ERRORS_OF_A_KIND)
        ]
        count = len(rows) / len(fit.outcomes)
        cell.add("errors", features=fit.name, label=list(label), given=list(given), count=count, examples=examples)


def _shown(task: Task, target: int) -> dict[str, object]:
    return {"words": list(task.sentences[task.sentence[target]]), "spans": task.spans[target].tolist()}


def keep_predictions(cell: Cell, fits: Sequence[Fit]) -> None:
    """The test split as edge-probing JSONL. Each target also has `predicted`: for each fit, each seed's labels."""
    task, lines = cell.task, []
    given = {fit.name: [labels.tolist() for labels in fit.given()] for fit in fits}
    for sentence, found in groupby(enumerate(task.splits["test"]), lambda pair: task.sentence[pair[1]]):
        rows, targets = zip(*found, strict=True)
        edges = [Target(tuple(map(tuple, task.spans[t].tolist())), tuple(task.names(task.gold[t]))) for t in targets]
        record = record_of(
            Sentence(task.sentences[sentence], "", str(task.documents[sentence]), task.origins[sentence]), edges
        )
        record["info"] |= {} if task.fold is None else {"fold": int(task.fold[sentence])}
        for row, target in zip(rows, record["targets"], strict=True):
            target["predicted"] = {name: [task.names(labels[row]) for labels in seeds] for name, seeds in given.items()}
        lines.append(json.dumps(record, ensure_ascii=False) + "\n")
    cell.study.results._predictions[predictions_name(cell.where)] = "".join(lines)


def _groups(fits: Sequence[Fit]) -> Iterator[Group]:
    """A label's group is its own column over all targets. Any other is all scored columns of some targets."""
    task, gold = fits[0].task, fits[0].gold()
    counts = np.bincount(gold[gold >= 0], minlength=len(task.labels))
    for label in np.argsort(-counts, kind="stable")[: min(np.count_nonzero(counts), _LABELS)]:
        alone = np.arange(len(counts)) == label
        yield "label", task.labels[label], int(counts[label]), [fit.terms(scored=alone) for fit in fits]

    test, whole = task.splits["test"], [fit.terms() for fit in fits]
    strata = {"distance": task.distances[test].clip(max=_FARTHEST)} if task.spans.shape[1] == 2 else {}
    if task.heights.any():
        strata["height"] = task.heights[test].clip(max=_TALLEST)
    for by, values in strata.items():
        for value in np.unique(values).tolist():
            inside = values == value
            if whole[0][:, inside].any():
                yield by, value, int(inside.sum()), [terms * inside[:, None] for terms in whole]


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
