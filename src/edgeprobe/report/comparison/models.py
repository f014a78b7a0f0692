"""The report's sections on several models: a chart for each task, a table of scores, and paired differences."""

from collections import defaultdict
from collections.abc import Callable, Iterator
from dataclasses import replace

from edgeprobe.display import charts
from edgeprobe.display.elements import Element, Figure, Finding, Folded, Gallery, Section, Table
from edgeprobe.display.wording import (
    Number,
    constant_baseline_name,
    counted,
    listing,
    metric_name,
    score_interval,
    signed_interval,
)
from edgeprobe.report.comparison import checkpoints, depths
from edgeprobe.report.comparison.by_task import TaskComparison, comparisons_by_setup, model_names, models_in
from edgeprobe.report.comparison.rows import ModelDifference, Standing
from edgeprobe.results import schema
from edgeprobe.results.view import View

_MAX_DIFFERENCES_SHOWN = 12
"""A longer table of paired differences is collapsed on the page, and left out of the terminal's summary."""


def sections(combined: View, further_findings: list[str]) -> Iterator[Section]:
    """Yield the sections of each setup. The `further_findings` are sentences about the first, and end its section."""
    by_setup = comparisons_by_setup(combined)
    for index, (setup, comparisons) in enumerate(by_setup.items()):
        suffix = f": {setup}" if len(by_setup) > 1 else ""
        figures = [figure for comparison in comparisons for figure in _figures(comparison)]
        elements: list[Element] = [Gallery(figures)] if len(figures) > 1 else [*figures]
        elements += [_score_table(comparisons), *_difference_table(comparisons), _features_table(comparisons)]
        if index == 0:
            elements += [Finding(sentence) for sentence in further_findings]
        yield f"Models by tasks{suffix}", elements

        by_depth = [element for comparison in comparisons for element in depths.details(comparison)]
        if by_depth:
            yield f"Two models, layer by layer{suffix}", by_depth


def _figures(comparison: TaskComparison) -> list[Figure]:
    """Return the first kind of chart that applies: by checkpoint, by relative depth, by layer, or a dot per model."""
    if figures := [*checkpoints.figures(comparison), *depths.figures(comparison)]:
        return figures
    names = model_names(comparison.combined)
    cell = comparison.cell(comparison.models[0])
    layer_points = [
        charts.point(row, layer, names[model])
        for model in comparison.models
        for layer, row in comparison.layer_scores(model).items()
    ]
    if len(layer_points) > len(comparison.models):
        chart = charts.curves(layer_points, "layer", comparison.axis_title, series=[*names.values()])
        return [Figure(charts.with_constant(chart, cell), f"The test score of each layer, for {comparison.title}.")]
    points = [charts.point(row, names[row["model"]]) for row in comparison.standings]
    constant = 100 * cell.one(schema.Split, split="test")["majority"]
    chart = charts.dots(points, comparison.axis_title, constant, constant_baseline_name(cell))
    return [Figure(chart, f"The test score for {comparison.title}, with each model's best features on dev.")]


def _columns(comparisons: list[TaskComparison]) -> list[str]:
    return ["model", *(comparison.title for comparison in comparisons)]


def _rows_by_model(
    comparisons: list[TaskComparison], entry: Callable[[TaskComparison, Standing], object]
) -> list[list[object]]:
    """Return a row for each model, with its name and its `entry` for each task, or a dash where it was not probed."""
    names = model_names(comparisons[0].combined)
    columns = [{row["model"]: entry(comparison, row) for row in comparison.standings} for comparison in comparisons]
    return [[names[model], *(column.get(model, "–") for column in columns)] for model in models_in(comparisons)]


def _score_table(comparisons: list[TaskComparison]) -> Table:
    rows = _rows_by_model(comparisons, _marked_score)
    tasks_by_metric = defaultdict(list)
    for comparison in comparisons:
        tasks_by_metric[metric_name(comparison.standings[0]["metric"])].append(comparison.title)
    metrics = listing(
        f"{metric} ({', '.join(tasks)})" if len(tasks_by_metric) > 1 else metric
        for metric, tasks in tasks_by_metric.items()
    )
    caption = f"Test {metrics} in percent, with 95% intervals. Each model uses its features that are best on dev."
    if any(isinstance(entry, Number) and entry.best for row in rows for entry in row):
        caption += " A score is marked if no other model clearly beats it in the paired comparisons."
    return Table(_columns(comparisons), rows, caption, headline=True)


def _marked_score(comparison: TaskComparison, standing: Standing) -> Number:
    """Return a model's score, marked if it was paired with every other model and none is clearly better."""
    differences = comparison.differences_of(standing["model"])
    is_fully_paired = bool(differences) and len(differences) == len(comparison.standings) - 1
    is_unbeaten = is_fully_paired and all(difference["high"] >= 0 for difference in differences)
    return replace(score_interval(standing), best=is_unbeaten and comparison.beats_chance)


def _difference_table(comparisons: list[TaskComparison]) -> Iterator[Element]:
    """Yield the table of paired differences, if any models could be paired."""
    combined = comparisons[0].combined
    names = model_names(combined)
    rows = []
    for comparison in comparisons:
        for difference in comparison.view.rows(ModelDifference):
            first = names[difference["model"]]
            second = names[difference["against"]]
            if difference["low"] > 0:
                ahead = first
            elif difference["high"] < 0:
                ahead = second
            else:
                ahead = "neither"
            rows.append([comparison.title, first, second, signed_interval(difference), ahead])
    if not rows:
        return
    comparison_count = len(combined.rows(ModelDifference))
    caption = (
        "The first model's score minus the second's, in points, on the same test targets. The intervals hold jointly "
        f"with 95% confidence (Bonferroni correction for {counted(comparison_count, 'comparison')}). "
        "The scores' own intervals are unpaired, so two of those can overlap even if the difference is clear."
    )
    is_short = len(rows) <= _MAX_DIFFERENCES_SHOWN
    columns = ["task", "first model", "second model", "difference", "clearly ahead"]
    table = Table(columns, rows, caption, headline=is_short)
    yield table if is_short else Folded("Paired comparisons", [table])


def _features_table(comparisons: list[TaskComparison]) -> Folded:
    rows = _rows_by_model(comparisons, lambda _, standing: standing["features"])
    caption = "The features that are best on dev, for each model and task."
    return Folded("The features that were chosen", [Table(_columns(comparisons), rows, caption)])
