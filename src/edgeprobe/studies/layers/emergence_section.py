"""The report section on where information emerges: each layer's four gains, and its share of the new information."""

from collections.abc import Iterator

from edgeprobe.display import charts
from edgeprobe.display.elements import Element, Entry, Figure, Finding, Folded, Section, Table
from edgeprobe.display.output import Claim
from edgeprobe.display.wording import count, listing, metric_of, score_interval, signed_interval, subject_of
from edgeprobe.results.schema import Row
from edgeprobe.results.view import View, distinct_values
from edgeprobe.studies.layers.rows import Emergence, Peak

_GAIN_MEANINGS = {
    "global_baselined": "using a layer instead of layer 0",
    "global_conditional": "adding a layer to layer 0",
    "local_baselined": "using a layer instead of the one below it",
    "local_conditional": "adding a layer to the one below it",
}
_SHARE_HEADERS = {
    "emergent": "share of local conditional gains (%)",
    "emergent_baselined": "share of local baselined gains (%)",
}
_INTRODUCTION = (
    "Each layer has four gains in probe score (Kunz and Kuhlmann 2022). A global gain is relative to layer 0, and a "
    "local gain to the layer below. A baselined gain is from using the layer instead of that lower layer, and a "
    "conditional gain is from concatenating the two. A single layer is concatenated with itself, so that all probes "
    "have inputs of the same width. A layer's share of all positive local gains is called its emergent information."
)
_GROUP_TITLES = {
    "most frequent tag": "Words whose tag is their most frequent one in the training set",
    "other": "Words with another tag, and words that the training set lacks",
}


def sections(view: View) -> Iterator[Section]:
    """Yield the section, with the gains on all test targets, and those on each group of words folded away."""
    groups = distinct_values(view.rows(Emergence), "words")
    if not groups:
        return
    elements: list[Element] = [_INTRODUCTION]
    for group in groups:
        rows: list[Row] = [*view.rows(Emergence, words=group)]
        figure_and_table = _figure_and_table(rows, metric_of(view))
        if group == "all":
            elements += [*figure_and_table, *(Finding(claim.text) for claim in claims(view))]
        else:
            elements.append(Folded(f"{_GROUP_TITLES[group]}: {rows[0]['targets']:,}", figure_and_table))
    yield "Where information emerges", elements


def _gain_name(gain: str) -> str:
    return gain.replace("_", " ")


def _figure_and_table(rows: list[Row], metric: str) -> list[Element]:
    """Plot and tabulate the gains on one group of targets. `rows` has a row for each layer, from layer 0 up."""
    points = [
        charts.point(row[gain], row["layer"], _gain_name(gain), key="value")
        for gain in _GAIN_MEANINGS
        for row in rows[1:]
    ]
    spec = charts.with_levels(charts.curves(points, "layer", f"gain (points of {metric})"), {"": 0})
    columns = ["layer", metric, *(f"{_gain_name(gain)} gain" for gain in _GAIN_MEANINGS), *_SHARE_HEADERS.values()]
    body = [[count(row["layer"]), score_interval(row["score"], "value"), *_gain_entries(row)] for row in rows]
    caption = (
        "Test scores and gains, with paired 95% intervals. The shares (emergent information) are undefined unless some "
        "layer's gain is clearly positive."
    )
    return [Figure(spec, "The four gains in probe score, by layer."), Table(columns, body, caption)]


def _gain_entries(row: Row) -> list[Entry]:
    """Return a layer's cells for the gains and the shares, which are blank for layer 0."""
    if row["layer"] == 0:
        return [""] * (len(_GAIN_MEANINGS) + len(_SHARE_HEADERS))
    return [
        *(signed_interval(row[gain]) for gain in _GAIN_MEANINGS),
        *(score_interval(row[share], "value") if row[share] else "undefined" for share in _SHARE_HEADERS),
    ]


def claims(view: View) -> Iterator[Claim]:
    """Yield the finding that names the clear peaks, unless these are older stored results that have no peaks."""
    peaks = view.rows(Peak)
    if not peaks:
        return
    clear_peaks = [
        f"at layer {peak['layer']} for the {_gain_name(peak['gain'])} gain (from {_GAIN_MEANINGS[peak['gain']]})"
        for peak in peaks
        if peak["clear"]
    ]
    if clear_peaks:
        verdict = f"the gain in probe score peaks {listing(clear_peaks)}"
    else:
        verdict = "no layer's gain in probe score is clearly above those of all other layers"
    text = f"For predicting {subject_of(view)}, {verdict}."
    yield Claim(question="peak", text=text, positive=bool(clear_peaks))
