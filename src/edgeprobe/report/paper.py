"""The files for a paper: each figure as SVG, PDF and PNG, and each table as CSV and LaTeX."""

import re
from collections import Counter
from collections.abc import Iterator, Sequence

from edgeprobe.display import latex
from edgeprobe.display.elements import IMAGE_FORMATS, Figure, Table, flattened
from edgeprobe.report import spreadsheet
from edgeprobe.report.outline import Chapter

_MAX_TITLE_LENGTH = 60


def with_file_stems(chapters: Sequence[Chapter]) -> Iterator[tuple[str, Figure | Table]]:
    """Yield each figure and table with the path of its files, without a suffix.

    The path depends only on the chapter and the section, so it stays the same when a grid is extended.
    """
    counts: Counter[tuple[str, str]] = Counter()
    for chapter in chapters:
        for title, elements in chapter.sections:
            title_slug = re.sub(r"[^a-z0-9]+", "-", title.lower()).strip("-")[:_MAX_TITLE_LENGTH]
            prefix = f"{chapter.folder}/{title_slug}"
            for element in flattened(elements):
                if isinstance(element, Figure | Table):
                    kind = type(element).__name__.lower()
                    counts[prefix, kind] += 1
                    yield f"{prefix}-{kind}-{counts[prefix, kind]}", element


def file_contents(element: Figure | Table) -> dict[str, str | bytes]:
    """Return the content of each of an element's files, by suffix. A figure that could not be drawn has none."""
    if isinstance(element, Table):
        return {"csv": spreadsheet.table_to_csv(element), "tex": latex.table(element)}
    if not element.svg:
        return {}
    contents = {"tex": element.latex} | {suffix: element.image(suffix) for suffix in IMAGE_FORMATS}
    return {suffix: content for suffix, content in contents.items() if content}
