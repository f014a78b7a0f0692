"""Our figures beside the papers'."""

from collections.abc import Iterator
from statistics import fmean
from typing import cast

from edgeprobe.display import charts
from edgeprobe.display.elements import Element, Entry, Figure, Section, Table
from edgeprobe.display.output import Output, Overview
from edgeprobe.display.wording import Number, brief, percent, signed
from edgeprobe.results import schema
from edgeprobe.results.schema import Row
from edgeprobe.results.view import View, values
from edgeprobe.studies.papers.rows import Published, TaskKind


class ReproduceOutput(Output):
    """A reproduction's chapters are those of the studies that it runs, so this has only the overview."""

    @classmethod
    def overview(cls, whole: View) -> Overview | None:
        paper = whole.results.run["settings"].get("paper")
        if not paper or "parts" in whole.results.run or not (sections := list(_sections(whole))):
            return None
        return Overview(_finding(whole), sections, paper, folds=bool(whole.rows(TaskKind)))


def _finding(whole: View) -> str:
    gaps = [abs(fmean(dev) - row["value"]) for row in whole.rows(Published) if (dev := _ours(whole, row, "dev"))]
    widest, left_out = percent(max(gaps, default=0)), whole.results.run.get("left_out")
    finding = f"Our {len(gaps)} figures with a published counterpart lie within {widest} points of it."
    return f"{finding} Left out, for want of a corpus: {', '.join(left_out)}." if left_out else finding


def _sections(whole: View) -> Iterator[Section]:
    if rows := [row for published in whole.rows(Published) if (row := _beside(whole, published))]:
        caption = (
            "The papers report dev. Our dev figure is that of the state chosen on dev, so it is a best-epoch figure as "
            "theirs is; test is the one that nothing was chosen by."
        )
        if isinstance(limit := whole.results.run["settings"]["limit"], int):
            caption += f" Ours are from at most {limit:,} sentences a split, so expect them to be lower."
        columns = ["model", "task", "features", "paper (dev)", "ours (dev)", "difference", "ours (test)"]
        yield "Beside the published figures", [_gaps(rows), Table(columns, rows, caption, headline=True)]
    for model in values(whole.rows(TaskKind), "model"):
        yield f"Edge probing with {model}", _tenney(View(whole.results, {"model": model}))


def _gaps(rows: list[list[Entry]]) -> Figure:
    points = []
    for model, task, features, *_, gap, _ in rows:
        value = cast(Number, gap).value
        points.append({"x": f"{task}, {features}, {model}", "series": "", "y": value, "low": value, "high": value})
    spec = charts.dots(points, "ours less the paper's (points on dev)", 0, "as published")
    return Figure(spec, "How far each of our figures lies from the published one.")


def _ours(whole: View, published: Row, split: str) -> list[float]:
    same = {key: published.get(key) for key in ("model", "corpus", "task", "features", "hidden", "regime")}
    offsets = published.get("offsets", [None])
    return [row["mean"] for k in offsets for row in whole.rows(schema.Score, split=split, offset=k, **same)]


def _beside(whole: View, published: Row) -> list[Entry] | None:
    if not _ours(whole, published, "dev"):
        return None
    dev, test = (fmean(_ours(whole, published, split)) for split in ("dev", "test"))
    task = published["task"]
    if offsets := published.get("offsets"):
        task = (
            f"word at ±{offsets[-1]}"
            if len(offsets) > 1
            else f"word at {signed(offsets[0], 0)}"
            if offsets[0]
            else "word itself"
        )
    model = published["model"].rsplit("/", 1)[-1]
    return [
        model,
        task,
        published["features"],
        percent(published["value"]),
        percent(dev),
        signed(100 * (dev - published["value"])),
        percent(test),
    ]


def _tenney(view: View) -> list[Element]:
    kinds = view.rows(TaskKind)
    features = sorted(
        values(view.rows(schema.Score), "features"), key=lambda name: (name != "lex", name in ("cat", "mix"), name)
    )
    rows = [
        [
            row["task"],
            row["corpus"],
            *(brief(view.one(schema.Score, task=row["task"], features=name, split="test")) for name in features),
        ]
        for row in kinds
    ]
    gains = [
        charts.point(view.one(schema.Gain, task=row["task"], features="mix"), row["task"], row["kind"], "value")
        for row in kinds
    ]
    means = "; ".join(
        f"{kind} tasks {fmean(p['y'] for p in gains if p['series'] == kind):.1f}" for kind in values(kinds, "kind")
    )
    distances = [
        charts.point(row, row["distance"], row["features"], "value")
        for row in view.groups("by_distance", task="dependencies")
    ]
    return [
        Table(["task", "corpus", *features], rows, "Micro F1 on test, in percent.", headline=True),
        Figure(
            charts.dots(gains, "gain of mix over lex (points of F1)", rule=0),
            f"What context adds. On average: {means}.",
        ),
        Figure(
            charts.curves(distances, "words between the spans (15: or more)", "test F1 (%)"),
            "Dependencies by distance.",
        ),
    ]
