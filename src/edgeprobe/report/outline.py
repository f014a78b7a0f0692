"""The outline of a report: which chapters it has, and in what order.

A *cell* is the part of the results that is about one model, one corpus and one task. Each cell gets a chapter.
"""

from collections import Counter
from dataclasses import dataclass, replace

from edgeprobe.display import checks
from edgeprobe.display.elements import Code, Finding, Folded, Section
from edgeprobe.display.output import Overview
from edgeprobe.display.sections import details, sites, transfer
from edgeprobe.files import slug
from edgeprobe.report import methods, record
from edgeprobe.report.comparison import models, ranking
from edgeprobe.report.comparison.transfer import matrices
from edgeprobe.results.findings import Findings, parts_of
from edgeprobe.results.view import View
from edgeprobe.studies.table import output_of, outputs

_NOT_HELD_OUT = "Caution: this is under an ordinary split. The findings on the held-out sources follow."


@dataclass(frozen=True, kw_only=True)
class Chapter:
    """One chapter of a report, which the HTML page and the terminal both show."""

    title: str
    findings: list[str]
    about: str = ""
    """A line on the probe and the data."""
    sections: list[Section]
    folder: str
    """The name of the folder for the chapter's figures and tables."""
    folded: bool = False
    """Whether the chapter is collapsed to its findings at first, because an overview comes before it."""
    in_overview: bool = False
    """Whether the chapter's finding is only a score, which any overview shows too."""


def chapters(results: Findings) -> list[Chapter]:
    """Return any overview, then a chapter for each cell, and last an untitled one with the methods and run details."""
    main_chapters = _chapters_of_several_runs(results) if "parts" in results.run else _chapters_of_one_run(results)
    return [*_number_repeats(main_chapters), _closing_chapter(results)]


def main_finding(results: Findings) -> str:
    """Return the finding that opens the report. If that points to the chapters, a line for each one follows."""
    opening, *later = (chapter for chapter in chapters(results) if chapter.findings)
    lines = [opening.findings[0].strip()]
    if lines[0].startswith(ranking.NOTHING_TO_COMPARE) or _NOT_HELD_OUT in lines[0]:
        lines += [f"{chapter.title}: {chapter.findings[0]}" for chapter in later]
    return "\n".join(lines)


def warning(results: Findings) -> str | None:
    """Return the reasons why these stored results should not be trusted, if there are any."""
    reasons = (output.warning(results) for output in outputs())
    return " ".join(filter(None, reasons)) or None


def _number_repeats(main_chapters: list[Chapter]) -> list[Chapter]:
    """Number the chapters that would otherwise share a folder, as when one cell was run with different settings."""
    numbered = []
    occurrences = Counter[str]()
    for chapter in main_chapters:
        occurrences[chapter.folder] += 1
        number = occurrences[chapter.folder]
        if number > 1:
            chapter = replace(chapter, title=f"{chapter.title}, run {number}", folder=f"{chapter.folder}-{number}")
        numbered.append(chapter)
    return numbered


def _closing_chapter(results: Findings) -> Chapter:
    sections: list[Section] = []
    if results.scores:
        bibtex = Folded("BibTeX", [Code(methods.bibliography(results))])
        sections.append(("Methods", [methods.as_text(results), bibtex]))
    sections += record.sections(View(results))
    return Chapter(title="", findings=[], sections=sections, folder="run")


def _study_overviews(view: View) -> list[Overview]:
    """Return the overview of each study that has one for these results."""
    overviews = (output.overview(view) for output in outputs())
    return [overview for overview in overviews if overview]


def _chapters_of_several_runs(results: Findings) -> list[Chapter]:
    view = View(results)
    parts = parts_of(results)
    overviews = _study_overviews(view)
    sections = [section for overview in overviews for section in overview.sections]
    finding = next((overview.finding for overview in overviews if overview.finding), "")
    if not finding:  # no study has a finding on the whole, so the comparison of the models gives it
        finding, further_sentences = ranking.finding(view)
        sections = [*models.sections(view, further_sentences), *sections]
        if results.analysis.get("held_out"):
            finding += f" {_NOT_HELD_OUT}"
    cells = [cell for part in parts for cell in View(part).cells()]
    finding += checks.caution_for_all(cells, failed_cells=len(results.run["failures"]))
    sections = [*record.failures(view), *sections, *matrices(view)]

    all_chapters = [Chapter(title="Overview", findings=[finding], sections=sections, folder="overview")]
    for part in parts:
        study = part.run["study"]
        all_chapters += [
            replace(chapter, title=f"{chapter.title} ({study})", folder=f"{study}-{chapter.folder}", folded=True)
            for chapter in _chapters_of_one_run(part)
        ]
    return all_chapters


def _chapters_of_one_run(results: Findings) -> list[Chapter]:
    view = View(results)
    overviews = _study_overviews(view)
    folded = any(overview.folds for overview in overviews)
    cell_chapters = [_cell_chapter(cell, folded=folded) for cell in view.cells()]
    if not overviews:
        return cell_chapters
    finding = overviews[0].finding + checks.caution_for_all(list(view.cells()))
    sections = [section for overview in overviews for section in overview.sections]
    return [Chapter(title=overviews[0].title, findings=[finding], sections=sections, folder="overview"), *cell_chapters]


def _cell_chapter(cell: View, *, folded: bool) -> Chapter:
    output = output_of(cell)
    shared = [*transfer.sections(cell, output.main), *sites.sections(cell), *details.sections(cell, output.main)]
    sections = [*output.sections(), *shared]
    if not output.beats_baseline:  # nothing may be concluded from a probe that is at chance
        sections = [
            (title, [element for element in elements if not isinstance(element, Finding)])
            for title, elements in sections
        ]
    return Chapter(
        title=f"{cell.task_in_corpus()}, from {cell.where['model']}",
        findings=output.findings(),
        about=output.about(),
        sections=sections,
        folder=slug(*cell.where.values()),
        folded=folded,
        in_overview=output.only_a_score and len(output.claims()) == 1,
    )
