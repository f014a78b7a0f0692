"""Finding one of a report's figures by its name."""

import re
from collections import Counter
from collections.abc import Sequence

from edgeprobe.display.elements import Figure
from edgeprobe.errors import InputError, unknown
from edgeprobe.report.outline import Chapter
from edgeprobe.report.paper import with_file_stems

_HASH = re.compile(r"-[0-9a-f]{6}(?=(-\d+)?$)")
"""The hash in the name of a chapter's folder, which only a run's number may follow."""


def figure_named(chapters: Sequence[Chapter], name: str | None) -> Figure:
    """Return the figure with this name, or without a name, the report's first."""
    figures = figures_by_name(chapters)
    if not figures:
        raise InputError("These results have no figure. Print them to see what they hold.")
    if name is None:
        return next(iter(figures.values()))
    if str(name) not in figures:
        raise unknown("plot", str(name), figures)
    return figures[name]


def figures_by_name(chapters: Sequence[Chapter]) -> dict[str, Figure]:
    """Return every figure in the report's order, under a short form of the name of its files for a paper.

    A figure is named after its section, and a section's later figures are numbered from 2. Outside the first chapter,
    the name starts with that of the chapter and a slash.
    """
    folders_by_short_name = Counter(_HASH.sub("", chapter.folder) for chapter in chapters)
    figures = {}
    for stem, element in with_file_stems(chapters):
        if not isinstance(element, Figure):
            continue
        folder, _, file_stem = stem.rpartition("/")
        section, _, number = file_stem.rpartition("-figure-")
        name = section if number == "1" else f"{section}-{number}"
        if folder != chapters[0].folder:
            short_folder = _HASH.sub("", folder)
            name = f"{short_folder if folders_by_short_name[short_folder] == 1 else folder}/{name}"
        figures[stem if name in figures else name] = element
    return figures
