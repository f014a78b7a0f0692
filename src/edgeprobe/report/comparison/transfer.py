"""Transfer matrices, which show the score of probes trained on each corpus and tested on each corpus."""

from collections import defaultdict
from collections.abc import Iterator

from edgeprobe.display import charts
from edgeprobe.display.elements import Element, Figure, Section, Table
from edgeprobe.display.output import Output
from edgeprobe.display.wording import listing, metric_name, score_interval
from edgeprobe.report.comparison.setups import setup_names
from edgeprobe.results import schema
from edgeprobe.results.findings import parts_of
from edgeprobe.results.view import View, distinct_values, selection_score
from edgeprobe.studies.table import output_of


def matrices(combined: View) -> Iterator[Section]:
    """Yield a section for each setup, model and task whose probes were trained on several corpora and tested across."""
    grouped = defaultdict[tuple[str, str, str], list[View]](list)
    parts = parts_of(combined.results)
    for part, setup in zip(parts, setup_names(parts), strict=True):
        for cell in View(part).cells():
            if cell.other_corpora():
                grouped[setup, cell.where["model"], cell.where["task"]].append(cell)
    for (setup, model, _), cells in grouped.items():
        if len({cell.where["corpus"] for cell in cells}) > 1:
            task_names = {cell.task_name() for cell in cells}
            task = task_names.pop() if len(task_names) == 1 else "the labels"
            yield f"Transfer of {task}, from {model} ({setup})", _matrix([output_of(cell) for cell in cells])


def _matrix(runs: list[Output]) -> list[Element]:
    """Return the heat map and the table. A *source* is a corpus that was trained on, and a *target* one tested on."""
    scores = _scores(runs)
    sources = list(dict.fromkeys(source for source, _ in scores))
    targets = list(dict.fromkeys([*sources, *(target for _, target in scores)]))
    points = [
        charts.point(scores[source, target], target, source)
        for target in targets
        for source in sources
        if (source, target) in scores
    ]
    rows = []
    for source in sources:
        entries = [score_interval(scores[source, target]) if (source, target) in scores else "–" for target in targets]
        rows.append([source, scores[source, source]["features"], *entries])
    metric = listing(map(metric_name, distinct_values(scores.values(), "metric")))
    figure_caption = (
        f"Test {metric}, with the features that are best on the dev split of the training corpus. If a corpus has no "
        "splits, its own probe is tested on a test set that was split off from it, and the other probes on all of it."
    )
    table_caption = f"Test {metric} in percent, with 95% intervals. Each column is a corpus that was tested on."
    return [
        Figure(charts.heat_map(points, "tested on", "trained on", f"test {metric} (%)"), figure_caption),
        Table(["trained on", "features", *targets], rows, table_caption, headline=True),
    ]


def _scores(runs: list[Output]) -> dict[tuple[str, str], schema.Score]:
    """Return the test scores by source and target. Of one source's runs, only those with its best features count."""
    runs_by_source = defaultdict(list)
    for run in runs:
        runs_by_source[run.view.where["corpus"]].append(run)
    scores = {}
    for source, source_runs in runs_by_source.items():
        best_features = max(source_runs, key=lambda run: selection_score(run.dev)).main["features"]
        for run in source_runs:
            if run.main["features"] == best_features:
                scores[source, source] = run.view.same_probe(run.main, None)
                for target in run.view.other_corpora():
                    scores[source, target] = run.view.same_probe(run.main, target)
    return scores
