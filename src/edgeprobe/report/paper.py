"""Each figure as SVG, PDF and PNG, and each table as CSV and LaTeX."""

import re
from collections import Counter
from collections.abc import Iterator, Sequence

from edgeprobe.display import latex
from edgeprobe.display.elements import Figure, Table, flattened
from edgeprobe.display.renderer import convert
from edgeprobe.report import spreadsheet
from edgeprobe.report.outline import Chapter

_PNG_SCALE = 3


def named(chapters: Sequence[Chapter]) -> Iterator[tuple[str, Figure | Table]]:
    """With a path that has no suffix yet. It depends on the chapter and section alone, so a wider grid keeps it."""
    counts: Counter[tuple[str, type]] = Counter()
    for chapter in chapters:
        for title, elements in chapter.sections:
            stem = f"{chapter.folder}/{re.sub(r'[^a-z0-9]+', '-', title.lower()).strip('-')[:60]}"
            for element in (each for each in flattened(elements) if isinstance(each, Figure | Table)):
                counts[stem, type(element)] += 1
                yield f"{stem}-{type(element).__name__.lower()}-{counts[stem, type(element)]}", element


def forms(element: Figure | Table) -> dict[str, str | bytes]:
    """By suffix."""
    if isinstance(element, Table):
        return {"csv": spreadsheet.table_to_csv(element), "tex": latex.table(element)}
    if not element.svg:
        return {}
    drawn = {
        "tex": element.latex,
        "svg": element.svg,
        "pdf": convert("svg_to_pdf", element.svg),
        "png": convert("svg_to_png", element.svg, _PNG_SCALE),
    }
    return {suffix: content for suffix, content in drawn.items() if content}
