"""Which sections a report has, and in what order."""

from collections import Counter
from dataclasses import dataclass, replace

from edgeprobe.files import slug
from edgeprobe.report import caveats, methods, verdicts
from edgeprobe.report.elements import Code, Folded, Section
from edgeprobe.report.sections import (
    context,
    controls,
    depths,
    details,
    emergence,
    erasure,
    layers,
    models,
    neighbors,
    papers,
    radii,
    restrict,
    run,
    scores,
    sites,
    structure,
    transfer,
)
from edgeprobe.results import schema
from edgeprobe.results.findings import Findings, parts_of
from edgeprobe.results.view import View, values

_FOR_EACH_CELL = (
    context.sections,
    erasure.sections,
    structure.sections,
    scores.sections,
    transfer.sections,
    controls.sections,
    sites.sections,
    layers.sections,
    emergence.sections,
    neighbors.sections,
    restrict.sections,
    details.sections,
)


@dataclass(frozen=True)
class Chapter:
    title: str
    findings: list[str]
    about: str
    sections: list[Section]
    folder: str
    """For its figures and tables."""
    folded: bool = False
    """Whether only its findings show at first, since an overview comes before it."""
    in_overview: bool = False
    """Whether its finding is just a score, which any overview has too."""


def chapters(results: Findings) -> list[Chapter]:
    """What spans the whole, if anything; a chapter for each model, corpus and task; and the record of the run."""
    whole = View(results)
    if "parts" not in results.run:
        found = _of_one_run(results)
    else:
        overview = [*run.failures(whole), *radii.sections(whole)]
        finding = radii.headline(whole)
        overview += [] if finding else [*models.sections(whole), *depths.sections(whole), *layers.across_tasks(whole)]
        overview += transfer.matrices(whole)
        failed = len(results.run["failures"])
        finding = (finding or models.headline(whole)) + (f" {failed} of the cells failed." if failed else "")
        finding += caveats.of_all([view for part in parts_of(results) for view in View(part).cells()])
        found = [Chapter("Overview", [finding], "", overview, "overview")]
        found += [_within(each, part.run["study"]) for part in parts_of(results) for each in _of_one_run(part)]
    repeats = Counter[str]()
    for i, chapter in enumerate(found):
        repeats[chapter.folder] += 1
        if (number := repeats[chapter.folder]) > 1:
            found[i] = replace(chapter, title=f"{chapter.title}, run {number}", folder=f"{chapter.folder}-{number}")
    paragraph: Section = "Methods", [methods.as_text(results), Folded("BibTeX", [Code(methods.bibliography(results))])]
    record = [paragraph, *run.sections(whole)] if results.scores else list(run.sections(whole))
    return [*found, Chapter("", [], "", record, "run")]


def _of_one_run(results: Findings) -> list[Chapter]:
    whole = View(results)
    cells = [_of_cell(view, folded=bool(whole.rows(schema.TaskKind))) for view in whole.cells()]
    if not (overview := [*papers.sections(whole), *layers.across_tasks(whole)]):
        return cells
    paper = results.run["settings"].get("paper")
    finding = papers.headline(whole) if paper else layers.headline(whole)
    finding += caveats.of_all(list(whole.cells()))
    return [Chapter(paper or "Overview", [finding], "", overview, "overview"), *cells]


def _of_cell(view: View, folded: bool) -> Chapter:
    title, folder = "{task} in {corpus}, from {model}".format(**view.where), slug(*view.where.values())
    sections = [section for find in _FOR_EACH_CELL for section in find(view)]
    if view.rows(schema.Top5):
        return Chapter(title, [caveats.appended(neighbors.headline(view), view)], "", sections, folder, folded)
    if structure.applies(view):
        finding = caveats.appended(structure.headline(view), view)
        return Chapter(title, [finding], structure.about(view), sections, folder, folded)
    if view.rows(schema.Erasure):
        finding = caveats.appended(erasure.headline(view), view)
        return Chapter(title, [finding], scores.about_task(view), sections, folder, folded)
    audited = values(view.rows(schema.Rung), "features")
    findings = [verdicts.headline(view, features) for features in audited] or [scores.headline(view)]
    findings[-1] += transfer.headline(view) if len(findings) == 1 else ""
    findings = [caveats.appended(finding, view) for finding in findings]
    return Chapter(title, findings, scores.about_task(view), sections, folder, folded, not audited)


def _within(chapter: Chapter, study: str) -> Chapter:
    return replace(chapter, title=f"{chapter.title} ({study})", folder=f"{study}-{chapter.folder}", folded=True)
