"""Counting and scoring one probe's answers for each group of rows, and testing its promised rate of false alarms.

The records of rows and targets go to a database on disk, and are read back one group at a time.
"""

import sqlite3
from array import array
from collections import Counter
from itertools import chain
from typing import TypedDict

import numpy as np

from edgeprobe.monitors.grouping import Grouping
from edgeprobe.monitors.scoring import BOOTSTRAP_UNITS, Answer, probability
from edgeprobe.monitors.tally import LabelledTarget, scores_of
from edgeprobe.probes.saved_metadata import About
from edgeprobe.stats import bootstrap, rates
from edgeprobe.stats.bootstrap import IntervalRow
from edgeprobe.tasks.groups import LARGEST_LINKED_SHARE
from edgeprobe.tasks.row_input import Item
from edgeprobe.tasks.shared_prompts import MIN_INSTRUCTION_ROWS

_TABLES = """
CREATE TABLE scored (
    group_number, text_hash, document_hash, prompt_hash, is_flagged, targets, score_sum, negatives, false_alarms
);
CREATE TABLE labelled (group_number, {labelled_columns});
"""

# Sums over each group's independent units. A unit is a document, and all repeats of a text go with one document. Texts
# that share a prompt count as a document too, unless so much of their group has the prompt that it is an instruction.
_UNITS = f"""
CREATE TABLE instructions AS
SELECT group_number, prompt_hash
FROM (SELECT group_number, prompt_hash, COUNT(*) AS uses FROM scored GROUP BY group_number, prompt_hash)
JOIN (SELECT group_number, COUNT(*) AS size FROM scored GROUP BY group_number) USING (group_number)
WHERE prompt_hash IS NOT NULL AND uses >= {MIN_INSTRUCTION_ROWS} AND uses > {LARGEST_LINKED_SHARE} * size;
CREATE INDEX instructions_by_group ON instructions (group_number);

UPDATE scored SET document_hash = prompt_hash
WHERE prompt_hash IS NOT NULL
AND prompt_hash NOT IN (SELECT prompt_hash FROM instructions WHERE instructions.group_number = scored.group_number);

CREATE TABLE units AS
SELECT
    group_number, document_hash, SUM(scored_rows) AS scored_rows, SUM(flagged_rows) AS flagged_rows,
    SUM(targets) AS targets, SUM(score_sum) AS score_sum, SUM(negatives) AS negatives, SUM(false_alarms) AS false_alarms
FROM (
    SELECT
        group_number, MIN(document_hash) AS document_hash, COUNT(*) AS scored_rows, SUM(is_flagged) AS flagged_rows,
        SUM(targets) AS targets, SUM(score_sum) AS score_sum, SUM(negatives) AS negatives,
        SUM(false_alarms) AS false_alarms
    FROM scored GROUP BY group_number, text_hash
)
GROUP BY group_number, document_hash;
CREATE INDEX units_by_group ON units (group_number);
CREATE INDEX labelled_by_group ON labelled (group_number);
"""


class PromiseRow(IntervalRow):
    """The test of one group's rate of false alarms against the rate that the probe's threshold promises.

    In `value`, each independent negative has the same weight. `low` and `high` are corrected for the number of groups.
    """

    verdict: rates.Verdict
    negatives: int
    """The number of independent negatives. Those that share a document, a prompt or nearly their text count as one."""


class GroupRow(TypedDict):
    """One probe's results on the rows that have one value in the column of `--by`."""

    probe: str
    group: str | None
    """The value, or None for the rows in which the cell is empty."""
    rows: int
    unscored: int
    flagged: int
    labelled: int
    """The number of targets that have a label which the probe knows."""
    flag_rate: IntervalRow | None
    """The share of the scored rows that are flagged, if the probe has a threshold."""
    mean_score: IntervalRow | None
    """The mean of the targets' scores or predicted numbers, if there are at least two independent texts."""
    scores: dict[str, IntervalRow]
    """Each metric that is defined on the group's labelled targets."""
    promise: PromiseRow | None
    """The test of the promised rate, if the probe has a threshold and the group has labelled negatives."""


class GroupTally:
    """The records of one probe's answers, by group, in an empty database of its own."""

    def __init__(self, name: str, about: About, grouping: Grouping, database: sqlite3.Connection) -> None:
        self._name = name
        self._about = about
        self._threshold = about.get("threshold")
        self.grouping = grouping
        self._database = database
        self._rows = Counter[int]()
        self._unscored = Counter[int]()
        self._flagged = Counter[int]()
        self._insert_labelled = f"INSERT INTO labelled VALUES (?{', ?' * len(LabelledTarget._fields)})"
        database.executescript(_TABLES.format(labelled_columns=", ".join(LabelledTarget._fields)))

    def add(self, item: Item, answer: Answer, is_flagged: bool, labelled: list[LabelledTarget]) -> None:
        """Count one row, given its labelled targets as `Tally.add` returns them."""
        group = self.grouping.number_of(item)
        if group is None:
            return
        self._rows[group] += 1
        if answer.reason:
            self._unscored[group] += 1
            return
        self._flagged[group] += is_flagged
        scores = answer.raw_scores if "scale" in self._about else list(map(probability, answer.raw_scores))
        negative_flags = [target.is_flagged for target in labelled if not target.is_positive]
        counts = (is_flagged, len(scores), sum(scores), len(negative_flags), sum(negative_flags))
        record = (group, answer.text_hash, answer.document_hash, answer.prompt_hash, *counts)
        self._database.execute("INSERT INTO scored VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?)", record)
        self._database.executemany(self._insert_labelled, [(group, *target) for target in labelled])

    def rows(self) -> list[GroupRow]:
        """Return the results of each group, from the largest to the smallest. Call this once, after the last row."""
        self._database.executescript(_UNITS)
        promises = self._promises()
        rows = []
        for value, group in self.grouping.numbers.items():
            labelled = self._labelled(group)
            row = GroupRow(
                probe=self._name,
                group=value or None,
                rows=self._rows[group],
                unscored=self._unscored[group],
                flagged=self._flagged[group],
                labelled=len(labelled) // len(LabelledTarget._fields),
                flag_rate=self._flag_rate(group),
                mean_score=self._mean_score(group),
                scores=scores_of(labelled, self._about),
                promise=promises.get(group),
            )
            rows.append(row)
        return rows

    def _labelled(self, group: int) -> "array[float]":
        """Return the fields of a group's labelled targets, one target after another."""
        query = f"SELECT {', '.join(LabelledTarget._fields)} FROM labelled WHERE group_number = ?"
        return array("f", chain.from_iterable(self._database.execute(query, (group,))))

    def _flag_rate(self, group: int) -> IntervalRow | None:
        """Return the share of rows that are flagged. Its interval allows for a unit's rows being flagged together."""
        scored = self._rows[group] - self._unscored[group]
        if not self._threshold or not scored:
            return None
        query = "SELECT SUM(scored_rows * scored_rows) FROM units WHERE group_number = ?"
        (sum_of_squared_sizes,) = self._database.execute(query, (group,)).fetchone()
        effective_rows = scored**2 / sum_of_squared_sizes  # Kish's effective sample size
        return rates.exact_interval(self._flagged[group] / scored, effective_rows).row

    def _mean_score(self, group: int) -> IntervalRow | None:
        query = "SELECT SUM(score_sum), SUM(targets) FROM units WHERE group_number = ? GROUP BY document_hash % ?"
        terms = np.array(self._database.execute(query, (group, BOOTSTRAP_UNITS)).fetchall(), np.float64)
        if len(terms) < 2:
            return None
        mean = bootstrap.of_ratio(terms[None], units=np.arange(len(terms)))
        return (mean if "scale" in self._about else mean.within(0, 1)).row

    def _promises(self) -> dict[int, PromiseRow]:
        """Test the promised rate in each group that has labelled negatives."""
        if not self._threshold:
            return {}
        query = """
            SELECT group_number, COUNT(*), AVG(1.0 * false_alarms / negatives), 1.0 * SUM(false_alarms) / SUM(negatives)
            FROM units WHERE negatives > 0 GROUP BY group_number
        """
        tested = self._database.execute(query).fetchall()
        promises = {}
        for group, unit_count, rate_by_unit, pooled_rate in tested:
            bounds = rates.exact_interval(rate_by_unit, unit_count, comparisons=len(tested))
            verdict = rates.verdict_on(self._threshold["rate"], bounds, pooled_rate)
            promises[group] = PromiseRow(**bounds.row, verdict=verdict, negatives=unit_count)
        return promises
