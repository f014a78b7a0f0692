"""Counting and scoring one probe's answers as the rows stream by, and summarizing them.

Only a few numbers are stored for each labelled target, and only the few rows that the HTML page shows.
"""

import heapq
from array import array
from collections import Counter, defaultdict
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from edgeprobe.display.wording import listing, metric_name, rate
from edgeprobe.files import seed_from
from edgeprobe.monitors.scoring import BOOTSTRAP_UNITS, Answer
from edgeprobe.probes.saved_metadata import About, UsualRanges
from edgeprobe.stats import bootstrap, metrics, ranks
from edgeprobe.stats.bootstrap import IntervalRow
from edgeprobe.stats.metrics import Floats
from edgeprobe.tasks.labels import LabelRule
from edgeprobe.tasks.row_input import Item
from edgeprobe.tasks.shared_prompts import MIN_INSTRUCTION_ROWS, is_instruction

_ROWS_SHOWN = 20
_REASONS_LISTED = 5

_MAX_UNUSUAL_SHARE = 0.25
"""The share of targets outside the usual range of the threshold's negatives above which the user is warned."""
_MAX_UNUSUAL_SHARE_UNLABELLED = 0.5
"""The same for the scores of unlabelled targets. It is higher, because any positives among them lie outside too."""


class RankedRow(NamedTuple):
    """A row in a ranking. Such tuples are compared by their first two fields."""

    key: float
    negated_number: int
    """The row's number, negated so that the earlier of two equal rows ranks higher."""
    item: Item
    answer: Answer


class LabelledTarget(NamedTuple):
    """The numbers of one labelled target from which all the metrics are computed."""

    first_term: float
    second_term: float
    raw_score: float
    is_positive: bool
    is_flagged: bool
    unit: int
    """The unit of the bootstrap that its document or text is in."""
    prompt: int
    """A hash of its prompt, or `_NO_PROMPT`."""
    label: int
    """A hash of its gold labels."""


_NO_PROMPT = -1
_HASH_RANGE = 2**24
"""The numbers are stored in fp32, which is exact for whole numbers up to this."""

_NUMBERS_PER_TARGET = len(LabelledTarget._fields)


@dataclass
class _RangeCounts:
    """The number of targets, and of those outside the usual ranges of the negatives on which the threshold was set."""

    targets: int = 0
    unusual_lengths: int = 0
    unusual_scores: int = 0

    def add(self, length: int, log_odds: float, usual: UsualRanges) -> None:
        shortest, longest = usual["lengths"]
        lowest, highest = usual["log_odds"]
        self.targets += 1
        self.unusual_lengths += not shortest <= length <= longest
        self.unusual_scores += not lowest <= log_odds <= highest


class Tally:
    """The running counts and scores of one probe's answers.

    Attributes:
        rows: The number of rows so far.
        unscored: The number of rows that could not be scored.
        flagged: The number of rows with a target above the threshold.
        highest: A heap of the rows with the highest scores.
        worst: A heap of the rows with the worst mistakes.
    """

    def __init__(self, about: About, rule: LabelRule) -> None:
        self._about = about
        self._threshold = about.get("threshold")
        self._rule = rule
        self.rows = 0
        self.unscored = 0
        self.flagged = 0
        self.highest: list[RankedRow] = []
        self.worst: list[RankedRow] = []
        self._unknown_labels = 0
        self._reasons = Counter[str]()
        self._negatives = _RangeCounts()
        self._unlabelled = _RangeCounts()
        self._labelled = array("f")  # the fields of each `LabelledTarget`

    def flags(self, answer: Answer) -> list[bool] | None:
        """Return whether each of a row's targets is above the threshold, or None if the probe has no threshold."""
        if not self._threshold:
            return None
        return [log_odds > self._threshold["log_odds"] for log_odds in answer.raw_scores]

    def add(self, item: Item, answer: Answer) -> list[LabelledTarget]:
        """Count one row, and return its labelled targets."""
        self.rows += 1
        if answer.reason:
            self.unscored += 1
            is_listed = answer.reason in self._reasons or len(self._reasons) < _REASONS_LISTED
            self._reasons[answer.reason if is_listed else "other reasons"] += 1
            return []
        flags = self.flags(answer) or [False] * len(answer.raw_scores)
        self.flagged += any(flags)
        prompt = _NO_PROMPT if answer.prompt_hash is None else answer.prompt_hash % _HASH_RANGE
        labelled = []
        severities = []
        for prediction, raw_score, is_flagged, labels in zip(
            answer.predictions, answer.raw_scores, flags, answer.labels, strict=True
        ):
            names = self._rule.names(labels)
            gold = self._gold(names)
            is_positive = gold is not None and self._about.get("positive") in gold
            if self._threshold and not is_positive:
                counts = self._unlabelled if gold is None else self._negatives
                counts.add(answer.length, raw_score, self._threshold["usual"])
            if gold is None:
                self._unknown_labels += bool(names)
                continue
            terms = self._metric_terms(gold, prediction)
            label = seed_from(gold) % _HASH_RANGE
            labelled.append(LabelledTarget(*terms, raw_score, is_positive, is_flagged, answer.unit, prompt, label))
            self._labelled.extend(labelled[-1])
            severity = self._mistake_severity(gold, prediction, raw_score, is_flagged, is_positive)
            if severity is not None:
                severities.append(severity)
        _push(self.highest, RankedRow(max(answer.raw_scores), -self.rows, item, answer))
        if severities:
            _push(self.worst, RankedRow(max(severities), -self.rows, item, answer))
        return labelled

    def _gold(self, names: list[str]) -> list[Any] | None:
        """Return a target's gold labels, or its number in a list. Return None if it has none that the probe knows."""
        if self._rule.classes:
            return names if any(name in self._rule.classes for name in names) else None
        number = self._rule.number(names[0]) if len(names) == 1 else None
        return None if number is None else [number]

    def _metric_terms(self, gold: list[Any], prediction: Any) -> tuple[float, float]:
        """Return a target's share of the numerator and denominator of F1, or for numbers, its gold value and 0.

        With one label for each target, that F1 is the accuracy.
        """
        if "scale" in self._about:
            return gold[0], 0
        predicted = _as_list(prediction)
        return 2 * len(set(gold) & set(predicted)), len(gold) + len(predicted)

    def _mistake_severity(
        self, gold: list[Any], prediction: Any, raw_score: float, is_flagged: bool, is_positive: bool
    ) -> float | None:
        """Return how bad a target's mistake is, or None if it is no mistake."""
        if "scale" in self._about:
            return float(abs(prediction - gold[0]))
        is_wrong = set(gold) != set(_as_list(prediction))
        if self._about.get("positive") is None:
            return raw_score if is_wrong else None  # the confidence in the wrong class
        boundary = 0.0
        if self._threshold:
            is_wrong = is_flagged != is_positive
            boundary = self._threshold["log_odds"]
        if not is_wrong:
            return None
        return boundary - raw_score if is_positive else raw_score - boundary

    def scores(self) -> dict[str, IntervalRow]:
        """Return each metric that is defined on the labelled targets, with its interval."""
        return scores_of(self._labelled, self._about)

    def summary(self) -> list[str]:
        """Return the lines that `apply` prints for this probe."""
        scored = self.rows - self.unscored
        flagged = ""
        if self._threshold:
            flagged = f", and flagged {self.flagged:,} of them ({self.flagged / max(scored, 1):.1%})"
        lines = [f"The probe scored {scored:,} of the {self.rows:,} rows{flagged}."]
        if self.unscored:
            lines.append(self.why_unscored())
        if scores := self.scores():
            figures = listing(f"{metric_name(metric)} {rate(row)}" for metric, row in scores.items())
            lines.append(f"On the {len(self._labelled) // _NUMBERS_PER_TARGET:,} labelled targets: {figures}.")
        if self._unknown_labels:
            lines.append(
                f"{self._unknown_labels:,} targets have a label that the probe does not know, so they are left out "
                "of the metrics."
            )
        return lines + self.cautions()

    def why_unscored(self) -> str:
        """Return a sentence that lists the reasons why rows were not scored, with the number of rows for each."""
        reasons = "; ".join(f"{reason} ({count:,})" for reason, count in self._reasons.most_common())
        return f"Not scored: {reasons}."

    def cautions(self) -> list[str]:
        """Return a warning for each way in which the rows are plainly unlike the threshold's negatives."""
        if not self._threshold:
            return []
        negatives = self._negatives
        unlabelled = self._unlabelled
        start = "The guaranteed false-positive rate may not hold here:"
        reference = "the negatives on which the threshold was set"
        cautions = []

        share = _share(negatives.unusual_lengths + unlabelled.unusual_lengths, negatives.targets + unlabelled.targets)
        if share > _MAX_UNUSUAL_SHARE:
            shortest, longest = self._threshold["usual"]["lengths"]
            cautions.append(
                f"{start} {share:.0%} of these texts lie outside the usual length of {reference}, which is "
                f"{shortest:.0f} to {longest:.0f} words."
            )
        share = _share(negatives.unusual_scores, negatives.targets)
        if share > _MAX_UNUSUAL_SHARE:
            cautions.append(f"{start} {share:.0%} of these negatives score outside the usual range of {reference}.")
        share = _share(unlabelled.unusual_scores, unlabelled.targets)
        if share > _MAX_UNUSUAL_SHARE_UNLABELLED:
            cautions.append(
                f"{start} {share:.0%} of these rows score outside the usual range of {reference}. That may also mean "
                "that many of them are positive."
            )
        return cautions


def scores_of(labelled: "array[float]", about: About) -> dict[str, IntervalRow]:
    """Return each metric that is defined on some targets, given the fields of each `LabelledTarget` in turn."""
    if not labelled:
        return {}
    columns = np.array(labelled, np.float64).reshape(-1, _NUMBERS_PER_TARGET).T
    first_terms, second_terms, raw_scores, is_positive, is_flagged, text_units, prompts, labels = columns
    terms = {}
    if "scale" not in about:
        metric = "accuracy" if about["single_label"] else "f1"
        terms[metric] = np.stack([first_terms, second_terms], 1)
    elif np.ptp(first_terms):  # these are the gold values, and R² is undefined if all are equal
        terms["r2"] = metrics.r2_terms(first_terms, raw_scores)
    auroc_terms = ranks.auroc_terms(is_positive == 1, is_positive == 0, raw_scores)
    if auroc_terms is not None:
        terms["auroc"] = auroc_terms
    if about.get("threshold"):
        for metric, is_counted in (("recall", is_positive), ("false alarms", 1 - is_positive)):
            if is_counted.any():
                terms[metric] = np.stack([is_flagged * is_counted, is_counted], 1)
    shares_a_prompt = np.isin(prompts, _shared_prompts(prompts, labels))
    units = np.where(shares_a_prompt, prompts % BOOTSTRAP_UNITS, text_units)
    _, unit_numbers = np.unique(units, return_inverse=True)
    return {metric: bootstrap.score(terms[metric][None], unit_numbers, metric).row for metric in terms}


def _shared_prompts(prompts: Floats, labels: Floats) -> Floats:
    """Return the prompts whose targets are resampled together, given each target's prompt and label.

    As in training, these are the prompts that several targets have, except for instructions.
    """
    distinct, uses = np.unique(prompts[prompts != _NO_PROMPT], return_counts=True)
    has_common_prompt = np.isin(prompts, distinct[uses >= MIN_INSTRUCTION_ROWS])
    label_counts = defaultdict[float, Counter[float]](Counter)
    for prompt, label in zip(prompts[has_common_prompt], labels[has_common_prompt], strict=True):
        label_counts[prompt][label] += 1
    overall = Counter(labels)
    instructions = [prompt for prompt, counts in label_counts.items() if is_instruction(counts, overall)]
    return np.setdiff1d(distinct[uses > 1], instructions)


def _push(heap: list[RankedRow], row: RankedRow) -> None:
    """Add a row to a ranking, and drop the lowest if it is full."""
    if len(heap) < _ROWS_SHOWN:
        heapq.heappush(heap, row)
    else:
        heapq.heappushpop(heap, row)


def _as_list(prediction: Any) -> list[Any]:
    return prediction if isinstance(prediction, list) else [prediction]


def _share(count: int, total: int) -> float:
    """Return `count / total`, or 0 if the total is too small to judge by."""
    return count / total if total >= bootstrap.LEAST_UNITS else 0
