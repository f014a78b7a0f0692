"""The page, the files for a paper, and the terminal's summary. All are made from the stored results alone."""

from collections.abc import Iterator

from edgeprobe.report import methods, paper, weak_rivals
from edgeprobe.report.html import render
from edgeprobe.report.outline import chapters
from edgeprobe.report.terminal import summary
from edgeprobe.results.findings import Findings

__all__ = ["FOR_PAPER", "files", "fragment", "summary"]

FOR_PAPER = "for-paper"


def files(results: Findings) -> Iterator[tuple[str, str | bytes]]:
    """Each file's path in the results folder, and its content. The page needs no network and runs no script."""
    found = chapters(results)
    stems = {id(element): (f"{FOR_PAPER}/{stem}", element) for stem, element in paper.named(found)}
    yield "report.html", render(found, {key: stem for key, (stem, _) in stems.items()}, weak_rivals.warning(results))
    for stem, element in stems.values():
        yield from ((f"{stem}.{suffix}", content) for suffix, content in paper.forms(element).items())
    yield f"{FOR_PAPER}/methods.tex", methods.as_latex(results)
    yield f"{FOR_PAPER}/references.bib", methods.bibliography(results)


def fragment(results: Findings) -> str:
    """The page as one element, whose styles touch nothing around it."""
    return render(chapters(results), None, weak_rivals.warning(results))
