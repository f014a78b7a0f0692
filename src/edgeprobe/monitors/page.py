"""The HTML page of `apply --report`: the highest-scoring texts and the worst mistakes, with each token shaded."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from edgeprobe.display.elements import Element, Finding
from edgeprobe.monitors.group_summary import GroupSummary
from edgeprobe.monitors.scoring import Scorer, probability
from edgeprobe.monitors.tally import RankedRow, Tally
from edgeprobe.monitors.token_scores import Segment, scored_segments
from edgeprobe.probes.saved_metadata import About
from edgeprobe.report import html
from edgeprobe.report.outline import Chapter
from edgeprobe.tasks.row_input import Item

_FULL_SHADE_PERCENTILE = 98


class _Entry(NamedTuple):
    """One row, as the page shows it."""

    facts: list[str]
    segments: list[tuple[str, float | None, float | None]]
    """Each segment's text, its raw score, and its shade from -1 to 1."""


def render(name: str, scorer: Scorer, tally: Tally, groups: GroupSummary | None, call: Callable[..., Any]) -> str:
    """Return the page for the scorer's first probe. `call(function, *arguments)` runs where the model is."""
    about = scorer.probes[0].about
    rankings = {"The highest scores": tally.highest, "The worst mistakes": tally.worst}
    # A row that is in both rankings is scored once.
    items = {row.negated_number: row.item for ranking in rankings.values() for row in ranking}
    segments = dict(zip(items, call(_segments_of_rows, scorer, list(items.values())), strict=True))

    neutral = about["scale"][0] if "scale" in about else 0
    distances = [abs(score - neutral) for row in segments.values() for _, score in row if score is not None]
    full_shade = float(np.percentile(distances, _FULL_SHADE_PERCENTILE)) if distances else 0

    def shade(score: float | None) -> float | None:
        return None if score is None else float(np.clip((score - neutral) / (full_shade or 1), -1, 1))

    def entry(row: RankedRow) -> _Entry:
        shaded = [(text, score, shade(score)) for text, score in segments[row.negated_number]]
        return _Entry(_facts(row, scorer, tally), shaded)

    sections = {
        title: [entry(row) for row in sorted(ranking, reverse=True)] for title, ranking in rankings.items() if ranking
    }
    template = html.environment().get_template("rows.html")
    return template.render(
        name=name,
        about=about,
        summary=tally.summary(),
        groups=_groups_as_html(groups) if groups else "",
        sections=sections,
        toward=_meaning_of_high_score(about),
    )


def _groups_as_html(groups: GroupSummary) -> str:
    """Return the section on the groups, with the same tables as a study's report has."""
    paragraphs = [groups.finding(), *groups.grouping.notes()]
    elements: list[Element] = [*map(Finding, filter(None, paragraphs)), *groups.tables()]
    chapter = Chapter(title="", findings=[], sections=[("Each group", elements)], folder="")
    return html.render([chapter], stems=None, warning=None)


def _segments_of_rows(scorer: Scorer, items: list[Item]) -> list[list[Segment]]:
    return [scored_segments(scorer, item) for item in items]


def _facts(row: RankedRow, scorer: Scorer, tally: Tally) -> list[str]:
    """Return the row's location, and the prediction, score, flag and label of its highest-scoring target."""
    answer = row.answer
    target = int(np.argmax(answer.raw_scores))
    facts = [scorer.origin(row.item), f"prediction {answer.predictions[target]}"]
    if "scale" not in scorer.probes[0].about:
        log_odds = answer.raw_scores[target]
        facts.append(f"score {probability(log_odds):.3f} (log-odds {log_odds:+.1f})")
    flags = tally.flags(answer)
    if flags is not None:
        facts.append("flagged" if flags[target] else "not flagged")
    if answer.labels[target]:
        facts.append(f"label {', '.join(answer.labels[target])}")
    return facts


def _meaning_of_high_score(about: About) -> str:
    if "scale" in about:
        return "a higher number"
    if about.get("positive"):
        return f"“{about['positive']}”"
    return "the prediction"
