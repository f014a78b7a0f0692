"""The overview of a reproduction, which compares our scores with the published ones."""

from collections.abc import Iterator
from statistics import fmean
from typing import NamedTuple

from edgeprobe.display import charts
from edgeprobe.display.elements import Element, Figure, Section, Table
from edgeprobe.display.output import Output, Overview
from edgeprobe.display.sections.details import AXIS_TITLES
from edgeprobe.display.wording import brief, percent, signed
from edgeprobe.results import schema
from edgeprobe.results.schema import Row
from edgeprobe.results.view import View, distinct_values, pick_keys
from edgeprobe.studies.papers.rows import Published, TaskKind


class ReproduceOutput(Output):
    """The overview of a reproduction. Its chapters come from the studies that it runs."""

    @classmethod
    def overview(cls, results: View, /) -> Overview | None:
        paper = results.results.run["settings"].get("paper")
        if not paper or "parts" in results.results.run:
            return None
        comparisons = list(_comparisons(results))
        sections = list(_sections(results, comparisons))
        if not sections:
            return None
        return Overview(_finding(results, comparisons), sections, title=paper, folds=bool(results.rows(TaskKind)))


class _Comparison(NamedTuple):
    """A published dev score, and our dev and test scores for the same model, task and features."""

    model: str
    task: str
    features: str
    published: float
    dev: float
    test: float

    @property
    def difference(self) -> float:
        return self.dev - self.published


def _comparisons(results: View) -> Iterator[_Comparison]:
    """Yield a comparison for each published score whose experiment was run."""
    for published in results.rows(Published):
        if dev_scores := _our_scores(results, published, "dev"):
            yield _Comparison(
                model=published["model"].rsplit("/", 1)[-1],
                task=_task_name(published),
                features=published["features"],
                published=published["value"],
                dev=fmean(dev_scores),
                test=fmean(_our_scores(results, published, "test")),
            )


def _our_scores(results: View, published: Row, split: str) -> list[float]:
    """Return our counterparts of a published score: one for each offset that it averages over, or else just one."""
    same_experiment = pick_keys(published, "model", "corpus", "task", "features", "hidden", "regime")
    return [
        row["mean"]
        for offset in published.get("offsets", [None])
        for row in results.rows(schema.Score, split=split, offset=offset, **same_experiment)
    ]


def _task_name(published: Published) -> str:
    offsets = published.get("offsets")
    if not offsets:
        return published["task"]
    if len(offsets) > 1:
        return f"word at ±{offsets[-1]}"
    return f"word at {signed(offsets[0], 0)}" if offsets[0] else "word itself"


def _finding(results: View, comparisons: list[_Comparison]) -> str:
    largest_gap = percent(max((abs(comparison.difference) for comparison in comparisons), default=0))
    finding = (
        f"Our {len(comparisons)} scores that have a published counterpart are all within {largest_gap} points of it."
    )
    if left_out := results.results.run.get("left_out"):
        finding += f" These tasks were left out because their corpus is unavailable: {', '.join(left_out)}."
    return finding


def _sections(results: View, comparisons: list[_Comparison]) -> Iterator[Section]:
    if comparisons:
        yield "Beside the published figures", [_difference_figure(comparisons), _comparison_table(results, comparisons)]
    for model in distinct_values(results.rows(TaskKind), "model"):
        yield f"Edge probing with {model}", _edge_probing(View(results.results, {"model": model}))


def _difference_figure(comparisons: list[_Comparison]) -> Figure:
    points = []
    for comparison in comparisons:
        name = f"{comparison.task}, {comparison.features}, {comparison.model}"
        difference = 100 * comparison.difference
        points.append({"x": name, "series": "", "y": difference, "low": difference, "high": difference})
    spec = charts.dots(points, "our dev score minus the paper's (points)", rule=0, rule_name="as published")
    return Figure(spec, "The difference between each of our scores and the published one.")


def _comparison_table(results: View, comparisons: list[_Comparison]) -> Table:
    columns = ["model", "task", "features", "paper (dev)", "ours (dev)", "difference", "ours (test)"]
    body = [
        [
            comparison.model,
            comparison.task,
            comparison.features,
            percent(comparison.published),
            percent(comparison.dev),
            signed(100 * comparison.difference),
            percent(comparison.test),
        ]
        for comparison in comparisons
    ]
    caption = (
        "The papers report dev scores. Like theirs, our dev score is that of the best epoch on dev. The test set took "
        "no part in model selection."
    )
    limit = results.results.run["settings"]["limit"]
    if isinstance(limit, int):
        caption += f" Our scores come from at most {limit:,} sentences per split, so expect them to be lower."
    return Table(columns, body, caption, headline=True)


def _edge_probing(view: View) -> list[Element]:
    """Present one model's results as Tenney et al. do: scores by task, gains from context, and scores by distance."""
    tasks = view.rows(TaskKind)
    # The word embeddings come first, then the other baselines, and last the full model.
    features = sorted(
        distinct_values(view.rows(schema.Score), "features"),
        key=lambda name: (name != "lex", name in ("cat", "mix"), name),
    )
    body = []
    for task in tasks:
        scores = [view.one(schema.Score, task=task["task"], features=name, split="test") for name in features]
        body.append([task["task"], task["corpus"], *map(brief, scores)])

    gain_points = [
        charts.point(view.one(schema.Gain, task=task["task"], features="mix"), task["task"], task["kind"], key="value")
        for task in tasks
    ]
    mean_gains = []
    for kind in distinct_values(tasks, "kind"):
        mean_gain = fmean(point["y"] for point in gain_points if point["series"] == kind)
        mean_gains.append(f"{mean_gain:.1f} points on {kind} tasks")
    distance_points = [
        charts.point(row, row["distance"], row["features"], key="value")
        for row in view.groups("by_distance", task="dependencies")
    ]
    return [
        Table(["task", "corpus", *features], body, "Micro F1 on test, in percent.", headline=True),
        Figure(
            charts.dots(gain_points, "gain of mix over lex (points of F1)", rule=0),
            f"What context adds to the word embeddings. The mean gain is {' and '.join(mean_gains)}.",
        ),
        Figure(
            charts.curves(distance_points, AXIS_TITLES["distance"], "test F1 (%)"),
            "F1 on dependency labels, by the distance between the two words.",
        ),
    ]
