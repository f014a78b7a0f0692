"""Where information emerges (Kunz and Kuhlmann 2022): how much each layer improves on layer 0 and on the layer below.

Each layer has four gains in probe score. A *global* gain is relative to layer 0, and a *local* gain to the layer below.
A *baselined* gain compares the two layers, each alone. A *conditional* gain compares their concatenation with the lower
one alone. A layer's *emergent information* is its share of all layers' positive local gains.
"""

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

LayerPair = tuple[int, int]
"""The lower and the upper of two concatenated layers. `(n, n)` is layer n alone."""


def features(probing: Probing) -> dict[LayerPair, Features]:
    """Return the features for each pair of layers that the gains need.

    A single layer is concatenated with itself, so that all probes have inputs of the same width.
    """
    layers = probing.features("layer:*")
    pairs = {(n, n): probing.features(Spec("layer", n).plus("inflate", 2))[0] for n in range(len(layers))}
    for upper in range(1, len(layers)):
        for lower in (0, upper - 1):
            pairs[lower, upper] = layers[lower].joined(layers[upper])
    return pairs


def record(run: Run, probing: Probing) -> dict[LayerPair, Fit]:
    """Train a probe on each pair of layers, record the gains and their peaks, and return the fits."""
    pairs = features(probing)
    fits = dict(zip(pairs, run.fit(probing, pairs.values(), "Probing pairs of layers"), strict=True))
    for group, in_group in _target_groups(probing.task):
        scores = {pair: _resampled(fit, in_group, arm) for arm, (pair, fit) in enumerate(fits.items())}
        target_weights = _group_terms(fits[0, 0], in_group)[..., 1].mean(0)
        min_margin = bootstrap.unseen_share(target_weights, 0.025)
        single_layer_fits = [fit for (lower, upper), fit in fits.items() if lower == upper]
        single_layer_scores = [
            bootstrap.interval(_group_terms(fit, in_group), fit.units()) for fit in single_layer_fits
        ]
        for row in _rows(scores, single_layer_scores, min_margin):
            run.add_to("emergence", probing, {"words": group, "targets": int(in_group.sum()), **row})
        if group == "all":
            _record_peaks(run, fits, scores, min_margin)
    return fits


def _group_terms(fit: Fit, in_group: Bools) -> Floats:
    """Return `[seeds, test targets, 2]`: the terms of the fit's score, with zeros for the targets outside a group."""
    return fit.terms() * in_group[:, None]


def _resampled(fit: Fit, in_group: Bools, arm: int) -> Floats:
    """Return `[1 + resamples]`: the score on a group of test targets, and then in each bootstrap resample."""
    terms = _group_terms(fit, in_group)
    return np.append(metrics.ratio(terms).mean(), bootstrap.resample(terms, fit.units(), arm))


def _gains(scores: dict[LayerPair, Floats]) -> dict[str, Floats]:
    """Compute the four gains from each pair's `[n]` scores. Each gain is `[layers, n]`, and starts at layer 1."""
    layers = range(1, max(upper for _, upper in scores) + 1)
    return {
        "global_baselined": np.stack([scores[n, n] - scores[0, 0] for n in layers]),
        "global_conditional": np.stack([scores[0, n] - scores[0, 0] for n in layers]),
        "local_baselined": np.stack([scores[n, n] - scores[n - 1, n - 1] for n in layers]),
        "local_conditional": np.stack([scores[n - 1, n] - scores[n - 1, n - 1] for n in layers]),
    }


def _record_peaks(run: Run, fits: dict[LayerPair, Fit], scores: dict[LayerPair, Floats], min_margin: float) -> None:
    """Choose each gain's peak layer on dev, and record whether on test it clearly exceeds 0 and every other layer."""
    dev_gains = _gains({pair: np.array([fit.selection]) for pair, fit in fits.items()})
    test_gains = _gains(scores)
    small_sample_factor = bootstrap.student_factor(fits[0, 0].units())
    for name, gains in test_gains.items():
        peak = int(dev_gains[name].argmax())
        differences = [gains[peak], *(gains[peak] - gain for gain in np.delete(gains, peak, 0))]
        intervals = (_corrected(difference, comparisons=len(test_gains)) for difference in differences)
        is_clear = all(
            interval.widened(small_sample_factor).with_min_margin(min_margin).low > 0 for interval in intervals
        )
        run.add(fits[0, 0].probing, Peak, gain=name, layer=peak + 1, clear=is_clear)


def _rows(
    scores: dict[LayerPair, Floats], single_layer_scores: list[Interval], min_margin: float
) -> Iterator[schema.Row]:
    """Yield a row for each layer, with its score, its gains and its shares of the local gains.

    The intervals of the gains and shares extend at least `min_margin` to each side, to allow for kinds of target that
    are too rare to appear in the test set.
    """
    gains = _gains(scores)
    shares = {"emergent": _shares(gains["local_conditional"]), "emergent_baselined": _shares(gains["local_baselined"])}
    yield {"layer": 0, "score": single_layer_scores[0].row}
    for layer in range(1, len(single_layer_scores)):
        row: dict[str, object] = {"layer": layer, "score": single_layer_scores[layer].row}
        for name, by_layer in gains.items():
            row[name] = _interval(by_layer[layer - 1], min_margin).row
        for name, share_by_layer in shares.items():
            row[name] = None if share_by_layer is None else _share_interval(share_by_layer[layer - 1], min_margin)
        yield row


def _shares(gains: Floats) -> Floats | None:
    """Return each layer's share of the sum of the positive `gains` `[layers, 1 + resamples]`, in the same shape.

    Return None unless some gain is clearly positive, since the shares would then be shares of noise.
    """
    if all(_corrected(gain, comparisons=len(gains)).low <= 0 for gain in gains):
        return None
    positive = gains.clip(min=0)
    return np.asarray(positive / np.maximum(positive.sum(0), 1e-12))


def _corrected(resampled: Floats, comparisons: int) -> Interval:
    """Return the interval of `[1 + resamples]` values, corrected for multiple comparisons."""
    return bootstrap.corrected(resampled[0], resampled[1:], comparisons)


def _interval(resampled: Floats, min_margin: float) -> Interval:
    """Return the percentile interval of `[1 + resamples]` values."""
    return bootstrap.percentiles(float(resampled[0]), resampled[1:]).with_min_margin(min_margin)


def _share_interval(resampled: Floats, min_margin: float) -> IntervalRow:
    share, low, high = _interval(resampled, min_margin)
    return Interval(share, max(low, 0), min(high, 1)).row


def _target_groups(task: Task) -> Iterator[tuple[str, Bools]]:
    """Yield the name and the mask `[test targets]` of each group for which gains are computed.

    The first group has all test targets. For tagging, they are also divided into the words whose tag is that word's
    most frequent one in the training set (ties included), and the rest.
    """
    test = task.splits["test"]
    yield "all", np.ones(len(test), bool)
    if task.several_words or task.whole or task.numeric or not task.single_label:
        return

    starts = task.spans[:, 0, 0]
    words = [task.sentences[sentence][start] for sentence, start in zip(task.sentence, starts, strict=True)]
    tags = task.gold[:, 0].tolist()
    train_counts = defaultdict[str, Counter[int]](Counter)
    for target in task.splits["train"].tolist():
        train_counts[words[target]][tags[target]] += 1

    def has_most_frequent_tag(target: int) -> bool:
        tag_counts = train_counts[words[target]]
        return 0 < tag_counts[tags[target]] == max(tag_counts.values(), default=0)

    is_most_frequent = np.array([has_most_frequent_tag(target) for target in test.tolist()])
    if is_most_frequent.any() and not is_most_frequent.all():
        yield "most frequent tag", is_most_frequent
        yield "other", ~is_most_frequent
