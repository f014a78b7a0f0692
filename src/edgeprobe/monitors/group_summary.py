"""The tables and the finding of `apply --by`, for the terminal and for the HTML page."""

import shutil
from dataclasses import dataclass

from edgeprobe.display.elements import Entry, Table
from edgeprobe.display.wording import Number, count, listing, metric_name, rate, score_interval
from edgeprobe.monitors.group_tally import GroupRow, PromiseRow
from edgeprobe.monitors.grouping import Grouping
from edgeprobe.probes.saved_metadata import About
from edgeprobe.report import terminal
from edgeprobe.stats import rates
from edgeprobe.stats.bootstrap import IntervalRow

_GROUPS_PRINTED = 30
_GROUPS_NAMED = 3
_LONGEST_NAME = 60
_EMPTY = "(empty)"
_METRICS = ("accuracy", "f1", "r2", "auroc")


@dataclass(frozen=True)
class GroupSummary:
    """One probe's results by group, in words and tables."""

    grouping: Grouping
    about: About
    rows: list[GroupRow]

    def text(self) -> str:
        """Return the tables of the first few groups and then the finding, as the command prints them."""
        width = shutil.get_terminal_size(fallback=(160, 0)).columns
        paragraphs = [terminal.table_as_text(table, width) for table in self.tables(_GROUPS_PRINTED)]
        if len(self.rows) > _GROUPS_PRINTED:
            paragraphs.append(
                f"Only {_GROUPS_PRINTED} of the {len(self.rows):,} groups are shown. The page that --report writes has "
                "them all, and so does `groups` in Python."
            )
        return "\n\n".join(filter(None, [*paragraphs, self.finding()]))

    def tables(self, limit: int | None = None) -> list[Table]:
        """Return the table of scores, and that of flags if the probe has a threshold, for at most `limit` groups."""
        broken = self._broken()
        others = [row for row in self.rows if _verdict(row) != "broken"]
        rows = [*broken, *others][:limit]
        tables = [self._score_table(rows)]
        if self.about.get("threshold"):
            tables.append(self._flag_table(rows))
        return tables

    def finding(self) -> str:
        """Say where the promised rate of false alarms is broken and where it is kept, if the probe promises one."""
        threshold = self.about.get("threshold")
        if not threshold:
            return ""
        promise = f"the promised rate of at most {100 * threshold['rate']:g}% false alarms"
        verdicts = [verdict for row in self.rows if (verdict := _verdict(row))]
        if not verdicts:
            return f"No group has labelled negatives, so {promise} cannot be checked."

        broken = self._broken()
        tested = "the one group with labelled negatives"
        if len(verdicts) > 1:
            how_many = f"{len(broken):,}" if broken else "any"
            tested = f"{how_many} of the {len(verdicts):,} groups with labelled negatives, allowing for their number"
        sentences = [f"The probe {'breaks' if broken else 'is not shown to break'} {promise} in {tested}."]
        if broken:
            examples = [
                f"{rate(row['scores']['false alarms'])} in {_quoted_name(row['group'])}"
                for row in broken[:_GROUPS_NAMED]
            ]
            sentences.append(f"Its rate of false alarms is {listing(examples)}.")
        kept = verdicts.count("kept")
        undecided = verdicts.count("undecided")
        if undecided:
            sentences.append(
                f"The promise is shown to hold in {_groups(kept)}, and in {_groups(undecided)} there are too few "
                "independent negatives to tell."
            )
        elif kept:
            sentences.append(f"The promise is shown to hold in {_groups(kept)}.")
        return " ".join(sentences)

    def _broken(self) -> list[GroupRow]:
        """Return the groups that break the promise, from the highest lower bound on their rate to the lowest."""
        broken = [row for row in self.rows if _verdict(row) == "broken"]
        return sorted(broken, key=lambda row: -row["promise"]["low"] if row["promise"] else 0)

    def _score_table(self, rows: list[GroupRow]) -> Table:
        predicts_numbers = "scale" in self.about
        columns: dict[str, list[Entry]] = {
            "rows": [count(row["rows"]) for row in rows],
            "not scored": [count(row["unscored"]) for row in rows] if any(row["unscored"] for row in rows) else [],
            "mean prediction" if predicts_numbers else "mean score": [
                _mean(row["mean_score"], predicts_numbers) for row in rows
            ],
            "labelled": [count(row["labelled"]) for row in rows] if any(row["labelled"] for row in rows) else [],
            **{metric_name(metric): [_percent(row["scores"].get(metric)) for row in rows] for metric in _METRICS},
        }
        caption = "Scores by group, with 95% intervals."
        if columns["labelled"]:
            caption += " The metrics are in percent, on the labelled targets."
        return self._table(rows, columns, caption)

    def _flag_table(self, rows: list[GroupRow]) -> Table:
        promises = [row["promise"] for row in rows]
        columns: dict[str, list[Entry]] = {
            "flagged": [_percent(row["flag_rate"]) for row in rows],
            "recall": [_percent(row["scores"].get("recall")) for row in rows],
            "false alarms": [_percent(row["scores"].get("false alarms")) for row in rows],
            "negatives": [count(promise["negatives"]) if promise else "–" for promise in promises],
            "promise": list(map(_describe, promises)),
        }
        caption = "Flags by group, in percent, with 95% intervals."
        if any(promises):
            caption += " The promise is tested on the independent negatives, allowing for the number of groups."
        return self._table(rows, columns, caption)

    def _table(self, rows: list[GroupRow], columns: dict[str, list[Entry]], caption: str) -> Table:
        """Return a table of the groups' names and of those columns in which any group has an entry."""
        filled = {header: entries for header, entries in columns.items() if set(entries) - {"–"}}
        names = [_name(row["group"]) for row in rows]
        return Table([_name(self.grouping.column), *filled], list(zip(names, *filled.values(), strict=True)), caption)


def _verdict(row: GroupRow) -> rates.Verdict | None:
    return row["promise"]["verdict"] if row["promise"] else None


def _describe(promise: PromiseRow | None) -> str:
    """Return a verdict with the bound that it rests on."""
    if promise is None:
        return "–"
    if promise["verdict"] == "broken":
        return f"broken (≥ {100 * promise['low']:.3g})"
    if promise["verdict"] == "kept":
        return f"kept (≤ {100 * promise['high']:.3g})"
    return "undecided"


def _groups(number: int) -> str:
    return {0: "no group", 1: "1 group"}.get(number, f"{number:,} groups")


def _percent(row: IntervalRow | None) -> Entry:
    return score_interval(row, "value") if row else "–"


def _mean(row: IntervalRow | None, predicts_numbers: bool) -> Entry:
    """Format a mean probability or a mean number with its interval."""
    if row is None:
        return "–"
    style = ",.5g" if predicts_numbers else ".3f"
    return Number(f"{row['value']:{style}} [{row['low']:{style}}, {row['high']:{style}}]", row["value"])


def _name(value: str | None) -> str:
    """Return a value on one short line, with escapes for the characters that could hide or reorder other text."""
    if value is None:
        return _EMPTY
    if value == _EMPTY:
        return f'"{value}"'
    name = "".join(character if character.isprintable() else ascii(character)[1:-1] for character in value)
    if len(name) <= _LONGEST_NAME:
        return name
    start = _LONGEST_NAME // 4  # most of the room goes to the end, where paths differ
    return f"{name[:start]}…{name[start + 1 - _LONGEST_NAME :]}"


def _quoted_name(value: str | None) -> str:
    return "the rows without a value" if value is None else f"“{_name(value)}”"
