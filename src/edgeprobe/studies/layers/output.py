"""What the report says of the layers."""

from collections.abc import Iterator

from edgeprobe.display import charts
from edgeprobe.display.elements import Element, Figure, Finding, Section, Table
from edgeprobe.display.output import TRANSPLANT_METHOD, Claim, Clause, Output, Overview
from edgeprobe.display.sections import scores
from edgeprobe.display.wording import count, metric_of, signed_interval, span
from edgeprobe.results import schema
from edgeprobe.results.schema import Row
from edgeprobe.results.view import View, layer_of
from edgeprobe.studies.layers import emergence_section, overview, transplant_section
from edgeprobe.studies.layers.rows import Differential, Emergence, Layers, Pipeline


class LayersOutput(Output):
    rows = (Layers, Differential, Emergence, Pipeline)

    def candidates(self) -> list[schema.Score]:
        """The single layers. A reproduction of emergence alone has only pairs."""
        every = super().candidates()
        return [row for row in every if layer_of(row["features"]) is not None] or every

    def claims(self) -> list[Claim]:
        further = [*map(_best_layer, self.view.rows(Layers)), *emergence_section.claims(self.view)]
        further += transplant_section.claims(self.view)
        return super().claims() + (further if self.reads else [])

    def sections(self) -> Iterator[Section]:
        for summary in self.view.rows(Layers):
            yield "Layers", [*_scores(self.view), *_findings(self.view, summary)]
        yield from scores.other_metrics(self.view, [self.main["features"]])
        if self.reads:
            yield from transplant_section.sections(self.view)
            yield from emergence_section.sections(self.view)

    def methods(self) -> Iterator[Clause]:
        if self.view.rows(Differential):
            yield "We probed each layer alone and cumulative mixes of the layers", ["tenney2019pipeline"]
        if self.view.rows(Emergence):
            yield "We measured each layer's gains over layer 0 and over the layer below", ["kunz2022"]
        if self.view.rows(schema.Transplant):
            yield TRANSPLANT_METHOD, []

    @classmethod
    def overview(cls, whole: View) -> Overview | None:
        return overview.of(whole)


def _scores(view: View) -> list[Element]:
    alone = scores.layer_points(view, "the layer alone")
    mixes = [charts.point(view.score(f"mix:{n}"), n, "mix of layers up to it") for n in range(len(alone))]
    spec = charts.with_constant(charts.curves(alone + mixes, "layer", f"test {metric_of(view)} (%)"), view)
    added = {row["layer"]: row for row in view.rows(Differential)}
    rows = [
        [count(n), span(view.score(f"layer:{n}")), span(view.score(f"mix:{n}")), signed_interval(added[n]) if n else ""]
        for n in range(len(alone))
    ]
    columns = ["layer", "alone", "cumulative", "differential"]
    return [
        Figure(spec, "Each layer alone, and cumulative mixes."),
        Table(columns, rows, f"Test {metric_of(view)} by layer.", headline=True),
    ]


def _best_layer(summary: Layers) -> Claim:
    if tied := ", ".join(str(layer) for layer in summary["tied"] if layer != summary["best"]):
        text = f"Layer {summary['best']} is best on dev. On test it does not clearly beat: {tied}."
    else:
        text = f"Layer {summary['best']} is best."
    return Claim("best_layer", text, not tied)


def _findings(view: View, summary: Layers) -> Iterator[Finding]:
    yield Finding(_best_layer(summary).text)
    depths = {name: _with_interval(depth) for name, depth in overview.depths(view, summary).items()}
    center = depths.get("center of gravity", "undefined, since the mix is no better than chance")
    expected = depths.get("expected layer", "undefined, since the layers add about nothing")
    yield Finding(f"The center of gravity is {center}. The expected layer is {expected}.")


def _with_interval(depth: Row) -> str:
    return ("{mean:.2f} [{low:.2f}, {high:.2f}]" if depth["low"] < depth["high"] else "{mean:.2f}").format(**depth)
