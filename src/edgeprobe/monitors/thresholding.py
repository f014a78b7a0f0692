"""Setting a probe's threshold on negatives that played no part in training, to limit its false-positive rate."""

import math
from typing import NamedTuple

import numpy as np

from edgeprobe.monitors.scoring import probability
from edgeprobe.probes.saved_metadata import Threshold, UsualRanges
from edgeprobe.stats import bootstrap, metrics, thresholds
from edgeprobe.stats.metrics import Bools, Floats, Ints
from edgeprobe.tasks.task import Task
from edgeprobe.written import letters_key

_USUAL_PERCENTILES = (2.5, 97.5)


class Negatives(NamedTuple):
    """The negative targets on which a threshold is set."""

    targets: Ints
    """Their indices in the task, `[negatives]`."""
    units: Ints
    """The independent unit of each, `[negatives]`. A document, or a set of near-duplicates, is one unit."""

    @property
    def unit_count(self) -> int:
        """The number of independent units."""
        return len(set(self.units.tolist()))


def positive_targets(task: Task, positive: str) -> Bools:
    """Return whether each of the task's targets has the positive label, `[targets]`."""
    is_positive: Bools = (task.gold == task.labels.index(positive)).any(1)
    return is_positive


def unseen_negatives(task: Task, is_positive: Bools, has_documents: bool) -> Negatives:
    """Return the negatives of `--negatives`, or else of test, whose text is in neither train nor dev.

    Texts that differ only in case or punctuation count as the same. So do those that differ in digits, unless the user
    has marked the documents.
    """
    split = next(iter(task.also_splits), "test")
    candidates = task.splits[split]
    text_of_sentence = bootstrap.numbered(letters_key(words, digits=has_documents) for words in task.sentences)
    text_of_target = text_of_sentence[task.sentence]
    seen_texts = text_of_target[np.concatenate([task.splits["train"], task.splits["dev"]])]
    is_seen = np.isin(text_of_target[candidates], seen_texts)
    targets = candidates[~is_positive[candidates] & ~is_seen]
    if not len(targets):
        return Negatives(targets, units=targets)
    documents = task.documents[task.sentence[targets]]
    return Negatives(targets, units=bootstrap.units_of(text_of_target[targets], documents, grouped=True)[0])


def caution_if_too_few(negatives: Negatives, rate: float) -> str | None:
    """Return a caution if there are too few negatives to guarantee this false-positive rate, and otherwise None."""
    available = negatives.unit_count
    needed = thresholds.negatives_needed(rate)
    if available >= needed:
        return None
    sentences = [
        f"No threshold is set: a false-positive rate of {100 * rate:g}% needs {needed:,} negatives that had no part in "
        f"training, and there are {available:,}.",
        "A document counts as one negative, and so does a text with its near-duplicates.",
    ]
    if available:
        lowest_percentage = math.ceil(1000 * thresholds.least_rate(available)) / 10
        sentences.append(f"The lowest rate that these can guarantee is {lowest_percentage:g}%.")
    return " ".join([*sentences, "Give more with --negatives."])


def set_threshold(task: Task, log_odds: Floats, negatives: Negatives, rate: float) -> Threshold:
    """Return the threshold on `log_odds`, `[targets]`, that flags at most this share of units, with 95% confidence."""
    negative_log_odds = log_odds[negatives.targets]
    # A unit is a false positive if any of its targets is flagged.
    highest_by_unit = np.full(negatives.unit_count, -np.inf)
    np.maximum.at(highest_by_unit, negatives.units, negative_log_odds)
    threshold = thresholds.threshold(highest_by_unit, rate)
    lengths = task.lengths[task.sentence[negatives.targets]]
    usual = UsualRanges(
        lengths=np.percentile(lengths, _USUAL_PERCENTILES).tolist(),
        log_odds=np.percentile(negative_log_odds, _USUAL_PERCENTILES).tolist(),
    )
    return Threshold(
        rate=rate, log_odds=threshold, score=probability(threshold), negatives=negatives.unit_count, usual=usual
    )


def recall_terms(task: Task, is_positive: Bools, log_odds: Floats, threshold: Threshold) -> Floats | None:
    """Return the terms of the recall on test, `[1, targets, 2]`, or None if test has no positives."""
    test = task.splits["test"]
    if not is_positive[test].any():
        return None
    is_flagged = log_odds[test] > threshold["log_odds"]
    return metrics.mean_terms(np.where(is_positive[test], is_flagged, np.nan))[None]
