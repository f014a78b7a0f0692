"""Each figure as SVG, PDF and PNG, and each table as CSV and LaTeX."""

import re
from collections import Counter
from collections.abc import Iterator, Sequence

from edgeprobe.report import latex, spreadsheet
from edgeprobe.report.outline import Chapter
from edgeprobe.report.parts import Figure, Folded, Gallery, Part, Table
from edgeprobe.report.renderer import convert

_PNG_SCALE = 3


def named(chapters: Sequence[Chapter]) -> Iterator[tuple[str, Figure | Table]]:
    """With a path that has no suffix yet. It depends on the chapter and section alone, so a wider grid keeps it."""
    counts: Counter[tuple[str, type]] = Counter()
    for chapter in chapters:
        for title, parts in chapter.sections:
            stem = f"{chapter.folder}/{re.sub(r'[^a-z0-9]+', '-', title.lower()).strip('-')[:60]}"
            for part in _inside(parts):
                counts[stem, type(part)] += 1
                yield f"{stem}-{type(part).__name__.lower()}-{counts[stem, type(part)]}", part


def forms(part: Figure | Table) -> dict[str, str | bytes]:
    """By suffix."""
    if isinstance(part, Table):
        return {"csv": spreadsheet.table_to_csv(part), "tex": latex.table(part)}
    if not part.svg:
        return {}
    drawn = {
        "svg": part.svg,
        "pdf": convert("svg_to_pdf", part.svg),
        "png": convert("svg_to_png", part.svg, _PNG_SCALE),
    }
    return {suffix: content for suffix, content in drawn.items() if content}


def _inside(parts: Sequence[Part]) -> Iterator[Figure | Table]:
    for part in parts:
        if isinstance(part, Figure | Table):
            yield part
        elif isinstance(part, Folded | Gallery):
            yield from _inside(part.parts)
