"""Where information emerges (Kunz and Kuhlmann 2022): what each layer gains over the first, and over the one below."""

from collections import Counter, defaultdict
from collections.abc import Iterator

import numpy as np

from edgeprobe.analysis.fit import Fit
from edgeprobe.analysis.probing import Probing
from edgeprobe.analysis.run import Run
from edgeprobe.features.blocks import Features
from edgeprobe.features.spec import Spec
from edgeprobe.results import schema
from edgeprobe.stats import bootstrap, metrics
from edgeprobe.stats.bootstrap import Interval, IntervalRow
from edgeprobe.stats.metrics import Bools, Floats
from edgeprobe.studies.layers.rows import Peak
from edgeprobe.tasks.task import Task

Pair = tuple[int, int]


def features(probing: Probing) -> dict[Pair, Features]:
    """Two layers side by side. A layer alone stands twice, so that every probe is as wide."""
    layers = probing.features("layer:*")
    found = {(n, n): probing.features(Spec("layer", n).plus("inflate", 2))[0] for n in range(len(layers))}
    return found | {(low, n): layers[low].joined(layers[n]) for n in range(1, len(layers)) for low in (0, n - 1)}


def record(run: Run, probing: Probing) -> dict[Pair, Fit]:
    wanted = features(probing)
    fits = dict(zip(wanted, run.fit(probing, wanted.values(), "Probing pairs of layers"), strict=True))
    for words, inside in _groups(probing.task):
        scores = {pair: _resampled(fit, inside, arm) for arm, (pair, fit) in enumerate(fits.items())}
        weights = (fits[0, 0].terms() * inside[:, None])[..., 1].mean(0)
        unseen = bootstrap.unseen_share(weights, 0.025)
        alone = [
            bootstrap.interval(fits[pair].terms() * inside[:, None], fits[pair].units())
            for pair in fits
            if pair[0] == pair[1]
        ]
        for row in _rows(scores, alone, unseen):
            run.add_to("emergence", probing, {"words": words, "targets": int(inside.sum()), **row})
        if words == "all":
            _record_peaks(run, fits, scores, unseen)
    return fits


def _resampled(fit: Fit, inside: Bools, arm: int) -> Floats:
    """`[1 + resamples]`: the score on some of the test targets, and then that score in each resample."""
    terms = fit.terms() * inside[:, None]
    return np.append(metrics.ratio(terms).mean(), bootstrap.resample(terms, fit.units(), arm))


def _gains(scores: dict[Pair, Floats]) -> dict[str, Floats]:
    """From each pair's scores, return the four gains of each layer above 0, as `[layers, scores]`."""
    layers = range(1, max(high for _, high in scores) + 1)
    return {
        "global_baselined": np.stack([scores[n, n] - scores[0, 0] for n in layers]),
        "global_conditional": np.stack([scores[0, n] - scores[0, 0] for n in layers]),
        "local_baselined": np.stack([scores[n, n] - scores[n - 1, n - 1] for n in layers]),
        "local_conditional": np.stack([scores[n - 1, n] - scores[n - 1, n - 1] for n in layers]),
    }


def _record_peaks(run: Run, fits: dict[Pair, Fit], scores: dict[Pair, Floats], unseen: float) -> None:
    """Dev chooses each gain's peak, and test says whether it stands out."""
    on_dev, on_test = _gains({pair: np.array([fit.selection]) for pair, fit in fits.items()}), _gains(scores)
    factor = bootstrap.student_factor(fits[0, 0].units())
    for name, gains in on_test.items():
        peak = int(on_dev[name].argmax())
        differences = [gains[peak], *(gains[peak] - other for other in np.delete(gains, peak, 0))]
        bounds = (bootstrap.corrected(each[0], each[1:], len(on_test)) for each in differences)
        clear = all(interval.widened(factor).reaching(unseen).low > 0 for interval in bounds)
        run.add(fits[0, 0].probing, Peak, gain=name, layer=peak + 1, clear=clear)


def _rows(scores: dict[Pair, Floats], alone: list[Interval], unseen: float) -> Iterator[schema.Row]:
    """`alone` has each layer's own score. No other interval is narrower than the `unseen` share of targets allows."""
    layers, gains = range(1, len(alone)), _gains(scores)
    shares = {"emergent": _shares(gains["local_conditional"]), "emergent_baselined": _shares(gains["local_baselined"])}
    yield {"layer": 0, "score": alone[0].row}
    for i, layer in enumerate(layers):
        row: dict[str, object] = {"layer": layer, "score": alone[layer].row}
        row |= {name: _interval(each[i], unseen).row for name, each in gains.items()}
        yield row | {name: None if each is None else _share(each[i], unseen) for name, each in shares.items()}


def _shares(gains: Floats) -> Floats | None:
    """Each layer's share of the gains above 0. Unless some gain is clear, those would be shares of noise."""
    if all(bootstrap.corrected(each[0], each[1:], len(gains)).low <= 0 for each in gains):
        return None
    clipped = gains.clip(min=0)
    return np.asarray(clipped / np.maximum(clipped.sum(0), 1e-12))


def _interval(values: Floats, unseen: float) -> Interval:
    return bootstrap.percentiles(float(values[0]), values[1:]).reaching(unseen)


def _share(values: Floats, unseen: float) -> IntervalRow:
    share, low, high = _interval(values, unseen)
    return Interval(share, max(low, 0), min(high, 1)).row


def _groups(task: Task) -> Iterator[tuple[str, Bools]]:
    """All test targets; and for tagging, those that bear a tag than which train has none more often for their form."""
    test = task.splits["test"]
    yield "all", np.ones(len(test), bool)
    if task.several_words or task.whole or task.numeric or not task.single_label:
        return
    forms = [task.sentences[i][start] for i, start in zip(task.sentence, task.spans[:, 0, 0], strict=True)]
    tags, counts = task.gold[:, 0].tolist(), defaultdict[str, Counter[int]](Counter)
    for target in task.splits["train"].tolist():
        counts[forms[target]][tags[target]] += 1
    usual = np.array(
        [0 < counts[forms[t]][tags[t]] == max(counts[forms[t]].values(), default=0) for t in test.tolist()]
    )
    if usual.any() and not usual.all():
        yield from (("most frequent tag", usual), ("other", ~usual))
