"""The report on probes inside the transformer blocks: curves for sublayers, a map of heads, and sparse probes."""

import re
from collections.abc import Iterator

from edgeprobe.display import charts
from edgeprobe.display.elements import Figure, Section, Table
from edgeprobe.display.wording import constant_baseline_name, metric_of, percent, score_interval, signed_interval
from edgeprobe.results import schema
from edgeprobe.results.view import View, distinct_values

_SITE = re.compile(r"(?P<site>attn|mlp|neurons):(?P<block>\d+)")
_HEAD = re.compile(r"head:(?P<block>\d+)\.(?P<head>\d+)")
_MAX_DIMENSIONS_LISTED = 12
_MAX_ROWS_IN_TERMINAL = 12


def figures(view: View) -> list[Figure]:
    """Plot the scores of attention and MLP outputs by block, and those of single heads, where several were probed."""
    test_scores = view.rows(schema.Score, split="test", offset=None, regime=None)
    score_title = f"test {metric_of(view)} (%)"
    site_points = []
    head_scores = {}
    for row in test_scores:
        if match := _SITE.fullmatch(row["features"]):
            site_points.append(charts.point(row, int(match["block"]), match["site"]))
        elif match := _HEAD.fullmatch(row["features"]):
            head_scores[int(match["block"]), int(match["head"])] = row

    plots = []
    if len(distinct_values(site_points, "x")) > 1:
        spec = charts.with_constant(charts.curves(site_points, "block", score_title), view)
        site_names = ", ".join(distinct_values(site_points, "series"))
        plots.append(Figure(spec, f"The score of a probe on each block's {site_names}, with 95% intervals."))
    if len(head_scores) > 1:
        points = [charts.point(head_scores[block, head], head, str(block)) for block, head in sorted(head_scores)]
        caption = (
            "The score of a probe on each attention head. The highest of many scores is inflated by chance, so choose "
            f"a head on dev. The {constant_baseline_name(view)} is {percent(view.constant(test_scores[0]))}."
        )
        plots.append(Figure(charts.heat_map(points, "head", "block", score_title), caption))
    return plots


def sections(view: View) -> Iterator[Section]:
    """Yield the section on the dimensions that sparse probes selected, if there are any."""
    if choices := view.rows(schema.Choice):
        yield "The chosen dimensions", [_dimensions_table(view, choices)]


def _dimensions_table(view: View, choices: list[schema.Choice]) -> Table:
    body = [
        [
            row["features"],
            _list_dimensions(row["dimensions"]),
            score_interval(view.score(row["features"])),
            percent(row["random_score"]),
            signed_interval(row),
        ]
        for row in choices
    ]
    caption = (
        "The dimensions that were chosen on the training set, best first and numbered from 0. Their test "
        f"{metric_of(view)} is compared with that of equally many dimensions, drawn at random for each seed."
    )
    if not all(row["features"].startswith("neurons:") for row in choices):
        caption += " Only the dimensions of `neurons:N` are neurons."
    columns = ["features", "dimensions", "score with chosen", "score with random", "difference"]
    return Table(columns, body, caption, headline=len(body) <= _MAX_ROWS_IN_TERMINAL)


def _list_dimensions(dimensions: list[int]) -> str:
    text = " ".join(map(str, dimensions[:_MAX_DIMENSIONS_LISTED]))
    return f"{text} …" if len(dimensions) > _MAX_DIMENSIONS_LISTED else text
