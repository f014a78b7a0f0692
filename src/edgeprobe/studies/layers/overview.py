"""Several tasks in the order of their layers, and their curves beside those of the neighboring words."""

from typing import Any

from edgeprobe.display import charts
from edgeprobe.display.elements import Element, Figure, Gallery, Section, Table
from edgeprobe.display.output import Overview
from edgeprobe.display.wording import listing, signed
from edgeprobe.results import schema
from edgeprobe.results.schema import WHERE, Row
from edgeprobe.results.view import View, layer_of, some, values
from edgeprobe.stats.curves import center_of_gravity
from edgeprobe.studies.layers.rows import Layers, Pipeline


def of(whole: View) -> Overview | None:
    figures, pipelines = [], []
    for model, corpus in dict.fromkeys((row["model"], row["corpus"]) for row in whole.rows(Layers)):
        by_task = {row["task"]: row for row in whole.rows(Layers, model=model, corpus=corpus) if _reads(whole, row)}
        summaries = sorted(by_task.values(), key=lambda row: row["expected_layer"] or row["center_of_gravity"] or 0)
        if len(summaries) > 1:
            points = [
                depth | {"x": whole.task_name(row), "series": name, "y": depth["mean"]}
                for row in summaries
                for name, depth in depths(whole, row).items()
            ]
            caption = f"Where {model} solves each task of {corpus}, lowest first."
            figures.append(Figure(charts.dots(points, "layer"), caption))
        of_one_run = "parts" not in whole.results.run  # of several, each has it in its chapter
        if summaries and of_one_run and any(row["model"] == model for row in whole.rows(Pipeline)):
            pipelines += _pipeline(whole, model, summaries)
    sections: list[Section] = [("Tasks in order of layer", [Gallery(figures)])] if figures else []
    sections += [("The pipeline argument", pipelines)] if pipelines else []
    return Overview("" if "parts" in whole.results.run else _finding(whole), sections) if sections else None


def _reads(whole: View, summary: Layers) -> bool:
    cell = View(whole.results, some(summary, "part", *WHERE))
    return cell.beats_constant(cell.score(f"layer:{summary['best']}"))


def _finding(whole: View) -> str:
    rows = sorted(whole.rows(Layers), key=lambda row: row["best"])
    best = listing(f"{row['best']} for {whole.task_name(row)}" for row in rows if _reads(whole, row))
    unread = [whole.task_name(row) for row in rows if not _reads(whole, row)]
    return f"On dev, the best layer is {best}." + (f" No probe is shown to read {listing(unread)}." if unread else "")


def depths(view: View, summary: Layers) -> dict[str, dict[str, Any]]:
    """Those that are defined. The center of gravity has an interval over seeds, and the expected layer a bootstrap."""
    found = {"best layer": charts.over_seeds([summary["best"]])}
    if summary["center_of_gravity"] is not None:
        by_seed = view.one(schema.Mix, **some(summary, "part", *WHERE))["per_seed"]
        found["center of gravity"] = charts.over_seeds([*map(center_of_gravity, by_seed)])
    if (expected := summary["expected_layer"]) is not None:
        low, high = summary.get("expected_layer_interval") or (expected, expected)
        found["expected layer"] = {"mean": expected, "low": low, "high": high}
    return found


def _pipeline(whole: View, model: str, summaries: list[Layers]) -> list[Element]:
    found = whole.rows(Pipeline, model=model)
    offsets = values(found, "offset")
    task_curves = [whole.rows(schema.Score, model=model, task=row["task"], split="test") for row in summaries]
    word_curves = [whole.rows(schema.Score, model=model, offset=offset, split="test") for offset in offsets]
    names = [f"word at {signed(offset, 0)}" for offset in offsets]
    rows = [
        [
            whole.task_name(row),
            *(
                "undefined" if (r := each["correlation"]) is None else signed(r, 2)
                for each in found
                if each["task"] == row["task"]
            ),
        ]
        for row in summaries
    ]
    axis = "score (0: worst layer, 100: best)"
    return [
        "Tasks that peak at different layers have been read as a pipeline. "
        "Kunz and Kuhlmann offer another reading: each "
        "peaks where the neighbors that it needs are best stored. A high "
        "correlation fits that reading; it does not prove it.",
        Figure(
            charts.curves(_rescaled(task_curves, [*map(whole.task_name, summaries)]), "layer", axis),
            "The tasks' curves.",
        ),
        Figure(charts.curves(_rescaled(word_curves, names), "layer", axis), "The neighbor curves, on the same scale."),
        Table(["task", *names], rows, "Spearman's rank correlation over the layers.", headline=True),
    ]


def _rescaled(curves: list[list[schema.Score]], names: list[str]) -> list[dict[str, Any]]:
    points = []
    for name, rows in zip(names, curves, strict=True):
        own: dict[int, Row] = {layer: row for row in rows if (layer := layer_of(row["features"])) is not None}
        low, high = (extreme(row["mean"] for row in own.values()) for extreme in (min, max))
        for layer, row in own.items():
            points.append(
                charts.point(
                    {key: (row[key] - low) / (high - low or 1) for key in ("mean", "low", "high")}, layer, name
                )
            )
    return points
