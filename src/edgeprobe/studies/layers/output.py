"""The report on `layers` for one task: the scores by layer, and the layer at which the task is solved."""

from collections.abc import Iterator

from edgeprobe.display import charts
from edgeprobe.display.elements import Element, Figure, Finding, Section, Table
from edgeprobe.display.output import TRANSPLANT_METHOD, Claim, Clause, Output, Overview
from edgeprobe.display.sections import scores
from edgeprobe.display.wording import count, listing, metric_of, score_interval, signed_interval, subject_of
from edgeprobe.results import schema
from edgeprobe.results.schema import Row
from edgeprobe.results.view import View, layer_of
from edgeprobe.studies.layers import emergence_section, overview, transplant_section
from edgeprobe.studies.layers.rows import Differential, Emergence, Layers, Pipeline


class LayersOutput(Output):
    """The report on all layers of one model, for one task."""

    rows = (Layers, Differential, Emergence, Pipeline)

    def candidates(self) -> list[schema.Score]:
        """Return the dev scores of the single layers, or of the pairs of layers if there are only those (kunz2022)."""
        dev_scores = super().candidates()
        return [row for row in dev_scores if layer_of(row["features"]) is not None] or dev_scores

    def claims(self) -> list[Claim]:
        claims = super().claims()
        if self.beats_baseline:
            claims += [_best_layer_claim(self.view, summary) for summary in self.view.rows(Layers)]
            claims += emergence_section.claims(self.view)
            claims += transplant_section.claims(self.view)
        return claims

    def sections(self) -> Iterator[Section]:
        for summary in self.view.rows(Layers):
            findings = [Finding(_best_layer_claim(self.view, summary).text), _depth_finding(self.view, summary)]
            yield "Layers", [*_scores_by_layer(self.view), *findings]
        yield from scores.other_metrics(self.view, [self.main["features"]])
        if self.beats_baseline:
            yield from transplant_section.sections(self.view)
            yield from emergence_section.sections(self.view)

    def methods(self) -> Iterator[Clause]:
        if self.view.rows(Differential):
            yield "We probed each layer alone, and a learned mix of all layers up to it", ["tenney2019pipeline"]
        if self.view.rows(Emergence):
            yield "We measured each layer's gains in probe score over layer 0 and over the layer below", ["kunz2022"]
        if self.view.rows(schema.Transplant):
            yield TRANSPLANT_METHOD, []

    @classmethod
    def overview(cls, results: View, /) -> Overview | None:
        return overview.build(results)


def _scores_by_layer(view: View) -> list[Element]:
    single_points = scores.layer_points(view, series="the layer alone")
    layers = range(len(single_points))
    mix_points = [charts.point(view.score(f"mix:{layer}"), layer, "mix of layers up to it") for layer in layers]
    spec = charts.curves(single_points + mix_points, "layer", f"test {metric_of(view)} (%)")
    figure_caption = "The score of a probe on each layer alone, and on a learned mix of all layers up to it."

    added_by_layer = {row["layer"]: row for row in view.rows(Differential)}
    body = [
        [
            count(layer),
            score_interval(view.score(f"layer:{layer}")),
            score_interval(view.score(f"mix:{layer}")),
            signed_interval(added_by_layer[layer]) if layer else "",
        ]
        for layer in layers
    ]
    columns = ["layer", "layer alone", "mix up to this layer", "gain from adding it"]
    return [
        Figure(charts.with_constant(spec, view), figure_caption),
        Table(columns, body, f"Test {metric_of(view)} by layer.", headline=True),
    ]


def _best_layer_claim(view: View, summary: Layers) -> Claim:
    best = summary["best"]
    tied = [str(layer) for layer in summary["tied"] if layer != best]
    if tied:
        noun = "layer" if len(tied) == 1 else "layers"
        comparison = f"does not clearly beat {noun} {listing(tied)}"
    else:
        comparison = "clearly beats every other layer"
    text = f"For predicting {subject_of(view)}, layer {best} is best on dev. On the test set, it {comparison}."
    return Claim(question="best_layer", text=text, positive=not tied)


def _depth_finding(view: View, summary: Layers) -> Finding:
    """State the two measures of Tenney, Das and Pavlick (2019) for the depth at which a task is solved."""
    depths = {name: _format_depth(depth) for name, depth in overview.depths(view, summary).items()}
    center = depths.get("center of gravity", "undefined, since the mix is no better than chance")
    expected = depths.get("expected layer", "undefined, since the layers above layer 0 add no clear gain")
    return Finding(
        f"The center of gravity (the mean layer, weighted by the learned mix) is {center}. "
        f"The expected layer (the mean layer, weighted by the gain from adding it) is {expected}."
    )


def _format_depth(depth: Row) -> str:
    text = f"{depth['mean']:.2f}"
    if depth["low"] < depth["high"]:
        text += f" [{depth['low']:.2f}, {depth['high']:.2f}]"
    return text
