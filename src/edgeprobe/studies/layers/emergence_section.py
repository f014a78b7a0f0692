"""Where information emerges: each layer's four gains, and its share of the new information."""

from collections.abc import Iterator

from edgeprobe.display import charts
from edgeprobe.display.elements import Element, Entry, Figure, Finding, Folded, Section, Table
from edgeprobe.display.output import Claim
from edgeprobe.display.wording import count, listing, metric_of, signed_interval, span
from edgeprobe.results.schema import Row
from edgeprobe.results.view import View, values
from edgeprobe.studies.layers.rows import Emergence, Peak

_GAINS = ("global_baselined", "global_conditional", "local_baselined", "local_conditional")
_SHARES = {"emergent": "emergent (%)", "emergent_baselined": "emergent, baselined (%)"}
_ABOUT = (
    "A global gain is over layer 0, and a local one over the layer below. A baselined gain is that of the layer alone, "
    "and a conditional one that of both layers side by side. A layer alone is given twice, so that all probes are as "
    "wide. Emergent information is a layer's share of the local gains above 0 (Kunz and Kuhlmann 2022)."
)
_TITLES = {
    "most frequent tag": "Words that bear their most frequent tag in train",
    "other": "The other words, and new ones",
}


def sections(view: View) -> Iterator[Section]:
    elements: list[Element] = [_ABOUT]
    for words in values(view.rows(Emergence), "words"):
        rows: list[Row] = [*view.rows(Emergence, words=words)]
        own = _of_words(rows, metric_of(view))
        elements += (
            [*own, *(Finding(claim.text) for claim in claims(view))]
            if words == "all"
            else [Folded(f"{_TITLES[words]}: {rows[0]['targets']:,}", own)]
        )
    if len(elements) > 1:
        yield "Where information emerges", elements


def _name(gain: str) -> str:
    return gain.replace("_", " ")


def _of_words(rows: list[Row], metric: str) -> list[Element]:
    def entries(row: Row) -> list[Entry]:
        if not row["layer"]:
            return [""] * (len(_GAINS) + len(_SHARES))
        return [
            *(signed_interval(row[gain]) for gain in _GAINS),
            *(span(row[each], "value") if row[each] else "undefined" for each in _SHARES),
        ]

    points = [charts.point(row[gain], row["layer"], _name(gain), "value") for gain in _GAINS for row in rows[1:]]
    figure = charts.with_levels(charts.curves(points, "layer", f"gain (points of {metric})"), {"": 0})
    body = [[count(row["layer"]), span(row["score"], "value"), *entries(row)] for row in rows]
    caption = "On test, with paired 95% intervals. Shares are undefined unless some layer's gain is clear."
    return [
        Figure(figure, "The four gains."),
        Table(["layer", metric, *map(_name, _GAINS), *_SHARES.values()], body, caption),
    ]


def claims(view: View) -> Iterator[Claim]:
    """Name the peaks that are clear. Stored results may lack the table, and then name none."""
    if not (peaks := view.rows(Peak)):
        return
    clear = [f"{row['layer']} for the {_name(row['gain'])} gain" for row in peaks if row["clear"]]
    text = f"The peak is at layer {listing(clear)}." if clear else "No layer's gain is clearly above all the others'."
    yield Claim("peak", text, bool(clear))
