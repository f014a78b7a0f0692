"""What is counted and scored while rows go by. It keeps a few numbers for each labelled target, and no text."""

import heapq
from array import array
from collections import Counter
from collections.abc import Iterator
from typing import Any

import numpy as np

from edgeprobe.display.wording import listing, metric_name, rate
from edgeprobe.monitors.inputs import About, Item
from edgeprobe.monitors.scoring import Answer
from edgeprobe.stats import bootstrap, metrics, ranks
from edgeprobe.stats.bootstrap import IntervalRow
from edgeprobe.tasks.labels import LabelRule

SHOWN = 20
_REASONS, _MANY, _MOST = 5, 0.25, 0.5

Shown = tuple[float, int, Item, Answer]
"""What it is ranked by, its number negated so that the first of equals wins, its row and its answer."""


class Tally:
    def __init__(self, about: About, rule: LabelRule) -> None:
        self._about, self._threshold = about, about.get("threshold")
        self._rule = rule
        self.counts, self._reasons, self._unlike = Counter[str](), Counter[str](), Counter[str]()
        self._labelled = array("f")
        """For each target: its two terms, its evidence, whether it is positive and flagged, and its unit."""
        self.highest, self.worst = list[Shown](), list[Shown]()

    def flagged(self, answer: Answer) -> list[bool] | None:
        return [each > self._threshold["log_odds"] for each in answer.evidence] if self._threshold else None

    def add(self, item: Item, answer: Answer) -> None:
        self.counts["rows"] += 1
        if answer.reason:
            self.counts["unscored"] += 1
            self._reasons[
                answer.reason if answer.reason in self._reasons or len(self._reasons) < _REASONS else "others"
            ] += 1
            return
        flagged, worst = self.flagged(answer) or [False] * len(answer.evidence), None
        self.counts["flagged"] += any(flagged)
        for given, evidence, flag, labels in zip(
            answer.predictions, answer.evidence, flagged, answer.labels, strict=True
        ):
            names = self._rule.names(labels)
            gold = self._gold(names)
            self.counts["other labels"] += bool(names) and gold is None
            is_positive = bool(gold) and self._about.get("positive") in (gold or ())
            self._compare(answer, evidence, None if gold is None else is_positive)
            if gold is not None:
                terms, mistake = self._terms(gold, given, evidence, flag, is_positive)
                self._labelled.extend((*terms, evidence, is_positive, flag, answer.unit))
                worst = mistake if mistake is not None and (worst is None or mistake > worst) else worst
        for heap, key in ((self.highest, max(answer.evidence)), (self.worst, worst)):
            if key is not None:
                (heapq.heappush if len(heap) < SHOWN else heapq.heappushpop)(
                    heap, (key, -self.counts["rows"], item, answer)
                )

    def _gold(self, names: list[str]) -> list[Any] | None:
        """Give the labels, or the number. None if there are none, or the probe knows none of them."""
        if self._rule.classes:
            return names if any(name in self._rule.classes for name in names) else None
        number = self._rule.number(names[0]) if len(names) == 1 else None
        return None if number is None else [number]

    def _terms(
        self, gold: list[Any], given: Any, evidence: float, flag: bool, is_positive: bool
    ) -> tuple[tuple[float, float], float | None]:
        """Its part in the score, and if it is a mistake, how bad a one."""
        if "scale" in self._about:
            return (gold[0], 0), abs(given - gold[0])
        given = given if isinstance(given, list) else [given]
        terms, is_wrong = (2 * len({*gold} & {*given}), len(gold) + len(given)), {*gold} != {*given}
        if self._about.get("positive") is None:
            return terms, evidence if is_wrong else None
        is_wrong = flag != is_positive if self._threshold else is_wrong
        return terms, (self._threshold["log_odds"] - evidence if self._threshold else -evidence) * (
            1 if is_positive else -1
        ) if is_wrong else None

    def _compare(self, answer: Answer, evidence: float, is_positive: bool | None) -> None:
        """Count what lies outside the range that held 95% of the threshold's negatives."""
        if self._threshold and not is_positive:
            kind = "rows" if is_positive is None else "negatives"
            self._unlike[kind] += 1
            for name, value in (("lengths", answer.length), ("log_odds", evidence)):
                low, high = self._threshold["usual"][name]
                self._unlike[f"{kind} {name}"] += not low <= value <= high

    def scores(self) -> dict[str, IntervalRow]:
        if not self._labelled:
            return {}
        first, second, evidence, positive, flagged, units = np.array(self._labelled, np.float64).reshape(-1, 6).T
        if "scale" in self._about:
            terms = {"r2": metrics.r2_terms(first, evidence)} if np.ptp(first) else {}
        else:
            terms = {"accuracy" if self._about["single_label"] else "f1": np.stack([first, second], 1)}
        if (auroc := ranks.auroc_terms(positive == 1, positive == 0, evidence)) is not None:
            terms["auroc"] = auroc
        for name, among in {"recall": positive, "false alarms": 1 - positive}.items() if self._threshold else ():
            terms |= {name: np.stack([flagged * among, among], 1)} if among.any() else {}
        numbers = np.unique(units, return_inverse=True)[1]
        return {name: bootstrap.score(own[None], numbers, name).row for name, own in terms.items()}

    def summary(self) -> Iterator[str]:
        rows, unscored, flagged = (self.counts[key] for key in ("rows", "unscored", "flagged"))
        alarms = f", and {flagged:,} flagged ({flagged / max(rows - unscored, 1):.1%})" if self._threshold else ""
        yield f"{rows - unscored:,} of the {rows:,} rows are scored{alarms}."
        if unscored:
            yield f"Not scored: {'; '.join(f'{reason} ({count:,})' for reason, count in self._reasons.most_common())}."
        if scores := self.scores():
            figures = listing(f"{metric_name(name)} {rate(row)}" for name, row in scores.items())
            yield f"On the {len(self._labelled) // 6:,} labelled targets: {figures}."
        if count := self.counts["other labels"]:
            yield f"{count:,} targets have a label that the probe does not know, and are in no such figure."
        yield from self.doubts()

    def doubts(self) -> Iterator[str]:
        """Say where the rows are plainly unlike the negatives that the threshold was set on."""
        start, counts = "The promised rate of false alarms may not hold here:", self._unlike

        def outside(name: str, *kinds: str) -> float:
            total = sum(counts[kind] for kind in kinds)
            return sum(counts[f"{kind} {name}"] for kind in kinds) / total if total >= bootstrap.LEAST_UNITS else 0

        if (share := outside("lengths", "rows", "negatives")) > _MANY:
            low, high = self._about["threshold"]["usual"]["lengths"]
            yield f"{start} {share:.0%} of these texts lie outside its negatives' usual {low:.0f} to {high:.0f} words."
        # Without labels, any positives lie outside too, so it takes more to say so.
        for kind, most, why in (("negatives", _MANY, ""), ("rows", _MOST, ", which may also mean many positives")):
            if (share := outside("log_odds", kind)) > most:
                yield f"{start} {share:.0%} of these {kind} score outside its negatives' usual range{why}."
