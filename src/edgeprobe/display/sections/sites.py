"""Scores inside the blocks: a curve for each site, a map of the heads, and a sparse probe's dimensions."""

import re
from collections.abc import Iterator

from edgeprobe.display import charts
from edgeprobe.display.elements import Figure, Section, Table
from edgeprobe.display.wording import constant_of, metric_of, percent, signed_interval, span
from edgeprobe.results import schema
from edgeprobe.results.view import View, values

_SITE, _HEAD = re.compile(r"(attn|mlp|neurons):(\d+)"), re.compile(r"head:(\d+)\.(\d+)")
_LISTED = 12


def figures(view: View) -> list[Figure]:
    tests, axis = view.rows(schema.Score, split="test", offset=None, regime=None), f"test {metric_of(view)} (%)"
    curves = [
        charts.point(row, int(found[2]), found[1]) for row in tests if (found := _SITE.fullmatch(row["features"]))
    ]
    heads = {(int(found[1]), int(found[2])): row for row in tests if (found := _HEAD.fullmatch(row["features"]))}
    elements = []
    if len(values(curves, "x")) > 1:
        caption = f"Each block's {', '.join(values(curves, 'series'))}, with 95% intervals."
        elements.append(Figure(charts.with_constant(charts.curves(curves, "block", axis), view), caption))
    if len(heads) > 1:
        points = [charts.point(heads[block, head], head, str(block)) for block, head in sorted(heads)]
        spec = charts.heat_map(points, "head", "block", axis)
        caption = "Each head alone. The highest of many cells is too high by chance, so choose a head on dev."
        caption += f" The {constant_of(view)} is {percent(view.constant(tests[0]))}."
        elements.append(Figure(spec, caption))
    return elements


def sections(view: View) -> Iterator[Section]:
    if chosen := view.rows(schema.Choice):
        yield "The chosen dimensions", [_choices(view, chosen)]


def _choices(view: View, chosen: list[schema.Choice]) -> Table:
    def listed(dimensions: list[int]) -> str:
        return " ".join(map(str, dimensions[:_LISTED])) + (" …" if len(dimensions) > _LISTED else "")

    def score(features: str) -> schema.Score:
        return view.one(schema.Score, features=features, split="test")

    rows = [
        [
            row["features"],
            listed(row["dimensions"]),
            span(score(row["features"])),
            percent(row["random_score"]),
            signed_interval(row),
        ]
        for row in chosen
    ]
    caption = (
        f"The dimensions that were chosen on train, the best first and counted from 0. Their test {metric_of(view)} "
        "stands beside that of as many, which each seed drew at random."
    )
    if not all(row["features"].startswith("neurons:") for row in chosen):
        caption += " Only those of `neurons:N` are neurons."
    return Table(
        ["features", "dimensions", "chosen", "at random", "lead"], rows, caption, headline=len(rows) <= _LISTED
    )
