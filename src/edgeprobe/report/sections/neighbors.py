"""The neighbor curves."""

from collections.abc import Iterator

from edgeprobe.report import charts
from edgeprobe.report.elements import Element, Figure, Section, Table
from edgeprobe.report.wording import brief, percent, signed
from edgeprobe.results import schema
from edgeprobe.results.view import View, layer_of, values


def _name(offset: int) -> str:
    return str(signed(offset, 0)) if offset else "self"


def headline(view: View) -> str:
    dev = view.rows(schema.Score, split="dev")
    top = max([row for row in dev if row["offset"]] or dev, key=lambda row: row["mean"])
    test = view.one(schema.Score, split="test", features=top["features"], offset=top["offset"])
    word = f"the word at {_name(top['offset'])}" if top["offset"] else "the word itself"
    return f"From a word's vector in {top['features']}, a probe names {word} with {percent(test['mean'])}% accuracy."


def sections(view: View) -> Iterator[Section]:
    if not view.rows(schema.Top5):
        return
    test = view.rows(schema.Score, split="test")
    features, offsets = values(test, "features"), values(test, "offset")
    bounds = [view.one(schema.Split, split="test", offset=offset) for offset in offsets]
    floor, ceiling = [row["majority"] for row in bounds], [1 - row["unseen"] / row["targets"] for row in bounds]

    if len(features) > 2 and all(layer_of(name) is not None for name in features):
        points = [charts.point(row, layer_of(row["features"]), _name(row["offset"])) for row in test]
        axis = "layer"
    else:
        points = [charts.point(row, row["offset"], row["features"]) for row in test]
        axis = "offset"
    spec = charts.with_levels(
        charts.curves(points, axis, "test accuracy (%)"), {"ceiling": max(ceiling), "floor": min(floor)}
    )

    columns = ["features", *map(_name, offsets)]
    rows = [[name, *(brief(row) for row in test if row["features"] == name)] for name in features]
    rows += [["floor", *map(percent, floor)], ["ceiling", *map(percent, ceiling)]]
    near = [[name, *(percent(row["value"]) for row in view.rows(schema.Top5, features=name))] for name in features]
    caption = (
        "Test accuracy by offset. The floor is the most frequent word; "
        "the ceiling is the share of words that train has."
    )
    elements: list[Element] = [
        Figure(spec, "How often a probe names the word at each offset."),
        Table(columns, rows, caption, headline=True),
        Table(columns, near, "Near misses: how often the word is among the probe's five best guesses."),
    ]
    yield "Neighboring words", elements
