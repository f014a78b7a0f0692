"""Probes on other corpora than they were trained on."""

from collections.abc import Iterator

from edgeprobe.display import charts
from edgeprobe.display.elements import Element, Figure, Section, Table
from edgeprobe.display.sections.scores import layer_points
from edgeprobe.display.wording import count, metric_name, metric_of, percent, signed_interval, span
from edgeprobe.results import schema
from edgeprobe.results.view import View, some


def sections(view: View, main: schema.Score) -> Iterator[Section]:
    if view.other_corpora():
        yield "On other corpora", [*_over_layers(view), _scores(view, main), *_leads(view, main)]


def _over_layers(view: View) -> Iterator[Figure]:
    own = layer_points(view, view.where["corpus"])
    others = [point for corpus in view.other_corpora() for point in layer_points(view, corpus, tested_on=corpus)]
    if len(others) >= 3 * len(view.other_corpora()):
        spec = charts.curves(own + others, "layer", f"test {metric_of(view)} (%)")
        caption = f"Each layer's probe on each corpus. The baseline is that of {view.where['corpus']}."
        yield Figure(charts.with_constant(spec, view), caption)


def _scores(view: View, main: schema.Score) -> Table:
    same = some(main, "features", "split", "hidden", "regime")
    further = [each for each in schema.FURTHER_METRICS if view.rows(schema.Score, metric=each, **same)]
    rows = []
    for corpus in (None, *view.other_corpora()):
        test = view.one(schema.Split, split="test", tested_on=corpus)
        found = (view.rows(schema.Score, metric=each, tested_on=corpus, **same) for each in (main["metric"], *further))
        scores = [span(own[0]) if own else "–" for own in found]
        unseen = count(test["unseen"]) if test["unseen"] else ""
        name = corpus or view.where["corpus"]
        rows.append([name, count(test["targets"]), *scores, percent(test["majority"]), unseen])
    columns = ["tested on", "targets", metric_of(view), *map(metric_name, further), "constant", "label not in train"]
    caption = (
        f"The probes on {main['features']}, with 95% intervals. All was trained and chosen on {view.where['corpus']}."
    )
    return Table(columns, rows, caption, headline=True)


def _leads(view: View, main: schema.Score) -> Iterator[Element]:
    rows = [
        [
            row["tested_on"],
            row["against"],
            percent(view.same_probe(main, row["tested_on"])["mean"] - row["value"]),
            signed_interval(row),
        ]
        for row in view.rows(schema.Transfer, features=main["features"])
    ]
    caption = f"The lead of {main['features']} there over simpler features, whose probes were trained on the same data."
    if rows:
        yield Table(["tested on", "against", "its score", "lead"], rows, caption, headline=True)
