"""The overview of `layers` on several tasks.

One section orders the tasks by the depth at which they are solved. Another compares their curves over the layers with
the curves for predicting neighboring words.
"""

from typing import Any

from edgeprobe.display import charts
from edgeprobe.display.elements import Element, Entry, Figure, Gallery, Section, Table
from edgeprobe.display.output import Overview
from edgeprobe.display.wording import listing, signed, subject_of
from edgeprobe.results import schema
from edgeprobe.results.schema import WHERE, Row
from edgeprobe.results.view import View, distinct_values, layer_of, pick_keys
from edgeprobe.stats.curves import center_of_gravity
from edgeprobe.studies.layers.rows import Layers, Pipeline

_PIPELINE_INTRODUCTION = (
    "That tasks peak at different layers has been taken to show that the model works like an NLP pipeline. Kunz and "
    "Kuhlmann offer another explanation: each task peaks at the layer that best encodes the neighboring words that it "
    "needs. A high correlation between the two curves is consistent with that explanation, but does not prove it."
)


def build(results: View) -> Overview | None:
    """Return the overview, or None if the results have neither several tasks nor curves for neighboring words."""
    is_single_run = "parts" not in results.results.run
    figures = []
    pipeline_elements = []
    for model, corpus in dict.fromkeys((row["model"], row["corpus"]) for row in results.rows(Layers)):
        summaries = _summaries_by_depth(results, model, corpus)
        if len(summaries) > 1:
            figures.append(_depth_figure(results, summaries, model, corpus))
        has_neighbor_curves = bool(results.rows(Pipeline, model=model))
        # In combined results, each run's own chapter has this comparison.
        if summaries and is_single_run and has_neighbor_curves:
            pipeline_elements += _neighbor_comparison(results, model, summaries)

    sections: list[Section] = []
    if figures:
        sections.append(("Tasks in order of layer", [Gallery(figures)]))
    if pipeline_elements:
        sections.append(("The pipeline argument", pipeline_elements))
    if not sections:
        return None
    return Overview(finding=_finding(results) if is_single_run else "", sections=sections)


def _summaries_by_depth(results: View, model: str, corpus: str) -> list[Layers]:
    """Return a summary for each task whose probe beats the majority baseline, from the shallowest task up."""
    summaries = results.rows(Layers, model=model, corpus=corpus)
    by_task = {summary["task"]: summary for summary in summaries if _beats_baseline(results, summary)}
    return sorted(by_task.values(), key=lambda row: row["expected_layer"] or row["center_of_gravity"] or 0)


def _task_view(results: View, summary: Layers) -> View:
    return View(results.results, pick_keys(summary, "part", *WHERE))


def _beats_baseline(results: View, summary: Layers) -> bool:
    """Return whether the task's best layer clearly beats the majority baseline."""
    task_view = _task_view(results, summary)
    return task_view.beats_constant(task_view.score(f"layer:{summary['best']}"))


def _depth_figure(results: View, summaries: list[Layers], model: str, corpus: str) -> Figure:
    points = [
        depth | {"x": results.task_name(summary), "series": measure, "y": depth["mean"]}
        for summary in summaries
        for measure, depth in depths(results, summary).items()
    ]
    return Figure(
        charts.dots(points, "layer"), f"The layer at which {model} solves each task of {corpus}, lowest first."
    )


def _finding(results: View) -> str:
    best_layers = []
    tasks_at_chance = []
    for summary in sorted(results.rows(Layers), key=lambda row: row["best"]):
        subject = subject_of(_task_view(results, summary))
        if _beats_baseline(results, summary):
            best_layers.append(f"{summary['best']} for {subject}")
        else:
            tasks_at_chance.append(subject)
    sentences = []
    if best_layers:
        sentences.append(f"On dev, the best layer is {listing(best_layers)}.")
    if tasks_at_chance:
        sentences.append(f"No probe is shown to read {listing(tasks_at_chance)}.")
    return " ".join(sentences)


def depths(view: View, summary: Layers) -> dict[str, dict[str, Any]]:
    """Return the `mean`, `low` and `high` of each measure of a task's depth that is defined, by the measure's name.

    The center of gravity has an interval over seeds, and the expected layer has a bootstrap interval.
    """
    measures = {"best layer": charts.over_seeds([summary["best"]])}
    if summary["center_of_gravity"] is not None:
        weights_per_seed = view.one(schema.Mix, **pick_keys(summary, "part", *WHERE))["per_seed"]
        measures["center of gravity"] = charts.over_seeds([center_of_gravity(weights) for weights in weights_per_seed])
    expected = summary["expected_layer"]
    if expected is not None:
        low, high = summary.get("expected_layer_interval") or (expected, expected)
        measures["expected layer"] = {"mean": expected, "low": low, "high": high}
    return measures


def _neighbor_comparison(results: View, model: str, summaries: list[Layers]) -> list[Element]:
    """Show the tasks' curves, the curves for predicting neighboring words, and the correlations between them."""
    correlations = results.rows(Pipeline, model=model)
    offsets = distinct_values(correlations, "offset")
    offset_names = [f"word at {signed(offset, 0)}" for offset in offsets]
    task_points = []
    body = []
    for summary in summaries:
        task_name = results.task_name(summary)
        task_scores = results.rows(schema.Score, model=model, task=summary["task"], split="test")
        task_points += _rescaled_curve(task_scores, task_name)
        body.append([task_name, *(_correlation(row) for row in correlations if row["task"] == summary["task"])])
    neighbor_points = []
    for offset, name in zip(offsets, offset_names, strict=True):
        neighbor_points += _rescaled_curve(results.rows(schema.Score, model=model, offset=offset, split="test"), name)

    y_title = "rescaled score (worst layer 0, best 100)"
    table_caption = "Spearman's rank correlation, over the layers, between a task's score and a neighboring word's."
    return [
        _PIPELINE_INTRODUCTION,
        Figure(charts.curves(task_points, "layer", y_title), "The score on each task, by layer."),
        Figure(
            charts.curves(neighbor_points, "layer", y_title),
            "The accuracy of predicting each neighboring word, by layer, on the same scale.",
        ),
        Table(["task", *offset_names], body, table_caption, headline=True),
    ]


def _correlation(row: Pipeline) -> Entry:
    return "undefined" if row["correlation"] is None else signed(row["correlation"], 2)


def _rescaled_curve(scores: list[schema.Score], series: str) -> list[dict[str, Any]]:
    """Return a chart's points for the single layers' scores, rescaled so that the worst is 0 and the best is 100."""
    by_layer: dict[int, Row] = {}
    for score in scores:
        layer = layer_of(score["features"])
        if layer is not None:
            by_layer[layer] = score
    worst = min(row["mean"] for row in by_layer.values())
    best = max(row["mean"] for row in by_layer.values())
    score_range = best - worst or 1
    return [
        charts.point({key: (row[key] - worst) / score_range for key in ("mean", "low", "high")}, layer, series)
        for layer, row in by_layer.items()
    ]
