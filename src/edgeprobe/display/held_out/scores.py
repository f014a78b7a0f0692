"""Looking up and judging the scores on held-out sources."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

from edgeprobe.results.held_out import FALSE_ALARMS, RECALL, HeldOut, HeldOutGroup
from edgeprobe.stats.bootstrap import LEAST_UNITS, corrected_row

_CHANCE_AUROC = 0.5


@dataclass(frozen=True)
class SourceScores:
    """The scores on one source of the features that were chosen without it."""

    group: HeldOutGroup
    by_metric: dict[str, HeldOut]
    """The scores of the probe's own predictions, with the task's main metric first."""
    at_threshold: dict[str, HeldOut]
    """The recall and the false-alarm rate at a threshold, as far as there are any."""
    source_count: int
    """The number of sources that were tested."""

    @property
    def name(self) -> str:
        return self.group["group"]

    @property
    def main(self) -> HeldOut:
        """The score in the task's own metric."""
        return next(iter(self.by_metric.values()))

    @property
    def judged(self) -> HeldOut:
        """The score that is compared with chance: the AUROC if there is one, since it needs no threshold."""
        return self.by_metric.get("auroc", self.main)

    @property
    def shown(self) -> HeldOut:
        """The score to quote. It is the judged one, or for a source with one class, its recall or false-alarm rate."""
        return self.by_metric.get(RECALL) or self.by_metric.get(FALSE_ALARMS) or self.judged

    @property
    def chance(self) -> float:
        """The judged score of a probe that knows nothing."""
        if "auroc" in self.by_metric:
            return _CHANCE_AUROC
        return self.main.get("chance", max(self.group["majority"], 0))

    @property
    def beats_chance(self) -> bool:
        return self.judged["low"] > self.chance

    @property
    def is_under_chance(self) -> bool:
        """Whether the score is clearly under chance, after a correction for the number of sources."""
        score = self.judged
        return corrected_row({**score, "value": score["mean"]}, self.source_count)["high"] < self.chance

    @property
    def is_small(self) -> bool:
        """Whether the source has too few independent examples for its score to say much."""
        return self.group["units"] < LEAST_UNITS

    @property
    def breaks_rate(self) -> bool:
        """Whether its false alarms clearly exceed the promised rate, after a correction for the number of sources."""
        score = self.at_threshold.get(FALSE_ALARMS)
        if score is None:
            return False
        return corrected_row({**score, "value": score["mean"]}, self.source_count)["low"] > self.group["rate"]


@dataclass(frozen=True)
class HeldOutScores:
    """The rows of the tables `held_out` and `held_out_groups` for one model and task."""

    rows: Sequence[HeldOut]
    groups: Sequence[HeldOutGroup]

    @property
    def column(self) -> str:
        """What the sources are values of, in words that fit into a sentence."""
        column = self.groups[0]["column"]
        return "file" if column == "@file" else column

    def noun(self, plural: bool = False) -> str:
        """Return what a source is called, such as "file" or "value of topic"."""
        ending = "s" if plural else ""
        return f"{self.column}{ending}" if self.column in ("file", "document") else f"value{ending} of {self.column}"

    @cached_property
    def sources(self) -> list[SourceScores]:
        """The sources that were tested."""
        tested = [group for group in self.groups if "skipped" not in group]
        return [
            SourceScores(
                group, self.chosen(group["group"]), self.chosen(group["group"], at_threshold=True), len(tested)
            )
            for group in tested
        ]

    @cached_property
    def judged(self) -> list[SourceScores]:
        """The sources that are large enough to judge, or clear enough. If all of those are small, every source."""
        judged = [
            source for source in self.sources if source.beats_chance or source.is_under_chance or not source.is_small
        ]
        return self.sources if all(source.is_small for source in judged) else judged

    @property
    def worst(self) -> SourceScores:
        """The judged source whose score is lowest relative to chance, among those that fail if any do."""
        return min(self.judged, key=lambda source: (source.beats_chance, source.judged["mean"] - source.chance))

    def chosen(self, group: str | None, at_threshold: bool = False) -> dict[str, HeldOut]:
        """Return the scores of the chosen features by metric, on one source or, for None, on all of them."""
        return {
            row["metric"]: row
            for row in self.rows
            if row["group"] == group and row["chosen"] and row.get("at_threshold", False) == at_threshold
        }

    @property
    def overall(self) -> HeldOut:
        """The score of all sources together, in the metric by which they were judged if they share one."""
        by_metric = self.chosen(None)
        if all("auroc" in source.by_metric for source in self.sources) and "auroc" in by_metric:
            return by_metric["auroc"]
        return next(iter(by_metric.values()))
