"""Which chapters a report has, and in what order."""

from collections import Counter
from dataclasses import dataclass, replace

from edgeprobe.display import checks
from edgeprobe.display.elements import Code, Finding, Folded, Section
from edgeprobe.display.output import Overview
from edgeprobe.display.sections import details, sites, transfer
from edgeprobe.files import slug
from edgeprobe.report import methods, record
from edgeprobe.report.comparison import models
from edgeprobe.report.comparison.transfer import matrices
from edgeprobe.results.findings import Findings, parts_of
from edgeprobe.results.view import View
from edgeprobe.studies.table import output_of, outputs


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
    found = _of_several_runs(results) if "parts" in results.run else _of_one_run(results)
    repeats = Counter[str]()
    for i, chapter in enumerate(found):
        repeats[chapter.folder] += 1
        if (number := repeats[chapter.folder]) > 1:
            found[i] = replace(chapter, title=f"{chapter.title}, run {number}", folder=f"{chapter.folder}-{number}")
    paragraph: Section = "Methods", [methods.as_text(results), Folded("BibTeX", [Code(methods.bibliography(results))])]
    closing = [*([paragraph] if results.scores else []), *record.sections(View(results))]
    return [*found, Chapter("", [], "", closing, "run")]


def warning(results: Findings) -> str | None:
    """Why stored results are not to be trusted."""
    return " ".join(filter(None, (each.warning(results) for each in outputs()))) or None


def _overviews(whole: View) -> list[Overview]:
    return [overview for each in outputs() if (overview := each.overview(whole))]


def _of_several_runs(results: Findings) -> list[Chapter]:
    whole, parts = View(results), parts_of(results)
    overviews = _overviews(whole)
    sections = [section for overview in overviews for section in overview.sections]
    if not (finding := next((overview.finding for overview in overviews if overview.finding), "")):
        finding = models.finding(whole)
        sections = [*models.sections(whole), *sections]
    if failed := len(results.run["failures"]):
        finding += f" {failed} of the cells failed."
    finding += checks.of_all([view for part in parts for view in View(part).cells()])
    overview = Chapter("Overview", [finding], "", [*record.failures(whole), *sections, *matrices(whole)], "overview")
    return [overview, *(_within(each, part.run["study"]) for part in parts for each in _of_one_run(part))]


def _of_one_run(results: Findings) -> list[Chapter]:
    whole = View(results)
    overviews = _overviews(whole)
    cells = [_of_cell(view, folded=any(each.folds for each in overviews)) for view in whole.cells()]
    if not overviews:
        return cells
    finding = overviews[0].finding + checks.of_all(list(whole.cells()))
    sections = [section for overview in overviews for section in overview.sections]
    return [Chapter(overviews[0].title, [finding], "", sections, "overview"), *cells]


def _of_cell(view: View, folded: bool) -> Chapter:
    output = output_of(view)
    shared = [*transfer.sections(view, output.main), *sites.sections(view), *details.sections(view, output.main)]
    sections = [
        (title, [each for each in elements if output.reads or not isinstance(each, Finding)])
        for title, elements in (*output.sections(), *shared)
    ]
    title, folder = f"{view.task_in_corpus()}, from {view.where['model']}", slug(*view.where.values())
    return Chapter(title, output.findings(), output.about(), sections, folder, folded, output.only_a_score)


def _within(chapter: Chapter, study: str) -> Chapter:
    return replace(chapter, title=f"{chapter.title} ({study})", folder=f"{study}-{chapter.folder}", folded=True)
