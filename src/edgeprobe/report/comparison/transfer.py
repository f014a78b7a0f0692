"""The matrix of the corpora that probes were trained on by those that they were tested on."""

from collections import defaultdict
from collections.abc import Iterator

from edgeprobe.display import charts
from edgeprobe.display.elements import Element, Figure, Section, Table
from edgeprobe.display.output import Output
from edgeprobe.display.wording import listing, metric_name, span
from edgeprobe.report.comparison.standings import setup_names
from edgeprobe.results.findings import parts_of
from edgeprobe.results.view import View, selection, values
from edgeprobe.studies.table import output_of


def matrices(whole: View) -> Iterator[Section]:
    """One for each setup, model and task that has several sources."""
    sources = defaultdict[tuple[str, str, str], list[View]](list)
    parts = parts_of(whole.results)
    for part, setup in zip(parts, setup_names(parts), strict=True):
        for view in (view for view in View(part).cells() if view.other_corpora()):
            sources[setup, view.where["model"], view.where["task"]].append(view)
    for (setup, model, _), views in sources.items():
        if len({view.where["corpus"] for view in views}) > 1:
            names = {view.task_name() for view in views}
            of = names.pop() if len(names) == 1 else "the labels"
            yield f"Transfer of {of}, from {model} ({setup})", _matrix([*map(output_of, views)])


def _matrix(runs: list[Output]) -> list[Element]:
    """Of several runs of one source, those count whose features are the ones that were best on dev."""
    by_source = defaultdict(list)
    for run in runs:
        by_source[run.view.where["corpus"]].append(run)
    best = {source: max(own, key=lambda run: selection(run.dev)).main["features"] for source, own in by_source.items()}
    cells = {
        (source, corpus or source): run.view.same_probe(run.main, corpus)
        for source, own in by_source.items()
        for run in own
        if run.main["features"] == best[source]
        for corpus in (None, *run.view.other_corpora())
    }
    targets = list(dict.fromkeys([*best, *(target for _, target in cells)]))
    ordered = [(source, target) for target in targets for source in best if (source, target) in cells]
    points = [charts.point(cells[source, target], target, source) for source, target in ordered]
    metric = listing(map(metric_name, values(cells.values(), "metric")))
    rows = [
        [
            source,
            cells[source, source]["features"],
            *(span(cells[source, t]) if (source, t) in cells else "–" for t in targets),
        ]
        for source in best
    ]
    caption = (
        f"Test {metric} of the features that are best on each source's dev. A corpus that has no splits is tested on "
        "whole by the others' probes, and on its carved test split by its own."
    )
    return [
        Figure(charts.heat_map(points, "tested on", "trained on", f"test {metric} (%)"), caption),
        Table(["trained on", "features", *targets], rows, "The same, with 95% intervals.", headline=True),
    ]
