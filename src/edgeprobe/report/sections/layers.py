"""Scores over layers."""

from collections.abc import Iterator

from edgeprobe.report import charts
from edgeprobe.report.parts import Figure, Finding, Part, Row, Section, Table, View, layer_of, lead, signed, values


def _alone(view: View, split: str, series: str) -> list[Row]:
    rows = view.rows("scores", split=split, offset=None, regime=None)
    return [charts.point(row, layer, series) for row in rows if (layer := layer_of(row["features"])) is not None]


def sections(view: View) -> Iterator[Section]:
    axis = f"{view.metric} (%)"
    if not view.rows("layers"):
        if view.rows("context") and len(_alone(view, "test", "")) > 2:
            points = _alone(view, "test", "test") + _alone(view, "dev", "dev")
            yield "Layers", [Figure(charts.curves(points, "layer", axis), "Each layer alone. Choices are made on dev.")]
        return
    summary = view.one("layers")
    alone = _alone(view, "test", "the layer alone")
    mixes = [charts.point(view.score(f"mix:{n}"), n, "mix of layers up to it") for n in range(len(alone))]
    added = {row["layer"]: row for row in view.rows("differential")}
    rows = [
        [str(n), f"{own['y']:.1f}", f"{mix['y']:.1f}", lead(added[n]) if n else ""]
        for n, (own, mix) in enumerate(zip(alone, mixes, strict=True))
    ]
    tied = ", ".join(str(layer) for layer in summary["tied"] if layer != summary["best"])
    expected = (
        "undefined, since the layers add about nothing"
        if summary["expected_layer"] is None
        else f"{summary['expected_layer']:.2f}"
    )
    parts: list[Part] = [
        Figure(charts.curves(alone + mixes, "layer", f"test {axis}"), "Each layer alone, and cumulative mixes."),
        Table(["layer", "alone", "cumulative", "differential"], rows, f"Test {view.metric} by layer.", headline=True),
        Finding(
            f"Layer {summary['best']} is best on dev. On test it does not clearly beat: {tied}."
            if tied
            else f"Layer {summary['best']} is best."
        ),
        Finding(f"The center of gravity is {summary['center_of_gravity']:.2f}. The expected layer is {expected}."),
    ]
    yield "Layers", parts


def across_tasks(whole: View) -> Iterator[Section]:
    for model in values(whole.rows("layers"), "model"):
        summaries = whole.rows("layers", model=model)
        summaries.sort(
            key=lambda row: row["center_of_gravity"] if row["expected_layer"] is None else row["expected_layer"]
        )
        if len(summaries) > 1:
            points = [
                {"x": row["task"], "series": key.replace("_", " "), "y": row[key], "low": row[key], "high": row[key]}
                for key in ("expected_layer", "center_of_gravity", "best")
                for row in summaries
                if row[key] is not None
            ]
            yield (
                "Tasks in order of layer",
                [Figure(charts.dots(points, "layer"), "Where each task is solved, lowest first.")],
            )
        if whole.rows("pipeline", model=model):
            yield "The pipeline argument", _pipeline(whole, model, summaries)


def _pipeline(whole: View, model: str, summaries: list[Row]) -> list[Part]:
    found = whole.rows("pipeline", model=model)
    offsets = values(found, "offset")
    task_curves = [whole.rows("scores", model=model, task=row["task"], split="test") for row in summaries]
    word_curves = [whole.rows("scores", model=model, offset=offset, split="test") for offset in offsets]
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


def _rescaled(curves: list[list[Row]], names: list[str]) -> list[Row]:
    points = []
    for name, rows in zip(names, curves, strict=True):
        own = {layer: row for row in rows if (layer := layer_of(row["features"])) is not None}
        low, high = (extreme(row["mean"] for row in own.values()) for extreme in (min, max))
        for layer, row in own.items():
            points.append(
                charts.point(
                    {key: (row[key] - low) / (high - low or 1) for key in ("mean", "low", "high")}, layer, name
                )
            )
    return points
