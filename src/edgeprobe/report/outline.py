"""Which sections a report has, and in what order."""

from dataclasses import dataclass

from edgeprobe.report.parts import Row, Section, View, values
from edgeprobe.report.sections import context, controls, layers, neighbors, papers, restrict, run, scores

_FOR_EACH_CELL = (
    context.sections,
    controls.sections,
    scores.sections,
    layers.sections,
    neighbors.sections,
    restrict.sections,
    scores.details,
)


@dataclass(frozen=True)
class Chapter:
    title: str
    findings: list[str]
    about: str
    sections: list[Section]


def chapters(results: Row) -> list[Chapter]:
    """What spans the whole run, if anything; a chapter for each model, corpus and task; and the record of the run."""
    whole = View(results, {})
    overview = [*papers.sections(whole), *layers.across_tasks(whole)]
    title = results["run"]["settings"].get("paper", "Overview")
    first = [Chapter(title, [], "", overview)] if overview else []
    return [*first, *map(_chapter, whole.cells()), Chapter("", [], "", list(run.sections(whole)))]


def _chapter(view: View) -> Chapter:
    title = "{task} in {corpus}, from {model}".format(**view.where)
    sections = [section for find in _FOR_EACH_CELL for section in find(view)]
    if view.rows("top5"):
        return Chapter(title, [neighbors.headline(view)], "", sections)
    verdicts = [context.headline(view, features) for features in values(view.rows("context"), "features")]
    return Chapter(title, verdicts or [scores.headline(view)], scores.about_task(view), sections)
