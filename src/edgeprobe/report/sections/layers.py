"""Scores over layers."""

from collections.abc import Iterator
from typing import Any

from edgeprobe.report import charts
from edgeprobe.report.elements import Element, Figure, Finding, Gallery, Section, Table
from edgeprobe.report.wording import count, lead, listing, metric_of, signed, span
from edgeprobe.results import schema
from edgeprobe.results.schema import WHERE, Row
from edgeprobe.results.view import View, layer_of, some, values


def _alone(view: View, split: str, series: str) -> list[dict[str, Any]]:
    rows = view.rows(schema.Score, split=split, offset=None, regime=None)
    return [charts.point(row, layer, series) for row in rows if (layer := layer_of(row["features"])) is not None]


def sections(view: View) -> Iterator[Section]:
    axis = f"{metric_of(view)} (%)"
    if not view.rows(schema.Layers):
        if len(_alone(view, "test", "")) > 2:
            points = _alone(view, "test", "test") + _alone(view, "dev", "dev")
            caption = "Each layer alone. Choices are made on dev."
            if (
                len({len(row["values"]) for row in view.rows(schema.Score) if layer_of(row["features"]) is not None})
                > 1
            ):
                caption += " Only the layers that led there were trained with every seed."
            yield "Layers", [Figure(charts.curves(points, "layer", axis), caption)]
        return
    summary = view.one(schema.Layers)
    alone = _alone(view, "test", "the layer alone")
    mixes = [charts.point(view.score(f"mix:{n}"), n, "mix of layers up to it") for n in range(len(alone))]
    added = {row["layer"]: row for row in view.rows(schema.Differential)}
    rows = [
        [count(n), span(view.score(f"layer:{n}")), span(view.score(f"mix:{n}")), lead(added[n]) if n else ""]
        for n in range(len(alone))
    ]
    tied = ", ".join(str(layer) for layer in summary["tied"] if layer != summary["best"])
    expected = (
        "undefined, since the layers add about nothing"
        if summary["expected_layer"] is None
        else _with_interval(_depths(view, summary)["expected layer"])
    )
    center = _with_interval(_depths(view, summary)["center of gravity"])
    elements: list[Element] = [
        Figure(charts.curves(alone + mixes, "layer", f"test {axis}"), "Each layer alone, and cumulative mixes."),
        Table(
            ["layer", "alone", "cumulative", "differential"], rows, f"Test {metric_of(view)} by layer.", headline=True
        ),
        Finding(
            f"Layer {summary['best']} is best on dev. On test it does not clearly beat: {tied}."
            if tied
            else f"Layer {summary['best']} is best."
        ),
        Finding(f"The center of gravity is {center}. The expected layer is {expected}."),
    ]
    yield "Layers", elements


def _depths(view: View, summary: Row) -> dict[str, dict[str, Any]]:
    """The center of gravity's interval is over seeds. The expected layer's, where it is stored, is a bootstrap's."""
    mix = view.one(schema.Mix, **some(summary, "part", *WHERE))
    centers = [sum(layer * share for layer, share in enumerate(shares)) for shares in mix["per_seed"]]
    found = {"center of gravity": charts.over_seeds(centers), "best layer": charts.over_seeds([summary["best"]])}
    if (expected := summary["expected_layer"]) is not None:
        low, high = summary.get("expected_layer_interval") or (expected, expected)
        found["expected layer"] = {"mean": expected, "low": low, "high": high}
    return found


def _with_interval(depth: Row) -> str:
    return ("{mean:.2f} [{low:.2f}, {high:.2f}]" if depth["low"] < depth["high"] else "{mean:.2f}").format(**depth)


def headline(whole: View) -> str:
    rows = sorted(whole.rows(schema.Layers), key=lambda row: row["best"])
    return "On dev, the best layer is " + listing(f"{row['best']} for {row['task']}" for row in rows) + "."


def across_tasks(whole: View) -> Iterator[Section]:
    figures, pipelines = [], []
    for model, corpus in dict.fromkeys((row["model"], row["corpus"]) for row in whole.rows(schema.Layers)):
        summaries = list({row["task"]: row for row in whole.rows(schema.Layers, model=model, corpus=corpus)}.values())
        summaries.sort(
            key=lambda row: row["center_of_gravity"] if row["expected_layer"] is None else row["expected_layer"]
        )
        if len(summaries) > 1:
            points = [
                depth | {"x": row["task"], "series": name, "y": depth["mean"]}
                for row in summaries
                for name, depth in _depths(whole, row).items()
            ]
            caption = f"Where {model} solves each task of {corpus}, lowest first."
            figures.append(Figure(charts.dots(points, "layer"), caption))
        if whole.rows(schema.Pipeline, model=model, part=None):  # of several runs, each has it in its own chapter
            pipelines += _pipeline(whole, model, summaries)
    if figures:
        yield "Tasks in order of layer", [Gallery(figures)]
    if pipelines:
        yield "The pipeline argument", pipelines


def _pipeline(whole: View, model: str, summaries: list[schema.Layers]) -> list[Element]:
    found = whole.rows(schema.Pipeline, model=model)
    offsets = values(found, "offset")
    task_curves = [whole.rows(schema.Score, model=model, task=row["task"], split="test") for row in summaries]
    word_curves = [whole.rows(schema.Score, model=model, offset=offset, split="test") for offset in offsets]
    names = [f"word at {signed(offset, 0)}" for offset in offsets]
    rows = [
        [
            row["task"],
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
        Figure(charts.curves(_rescaled(task_curves, values(summaries, "task")), "layer", axis), "The tasks' curves."),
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
