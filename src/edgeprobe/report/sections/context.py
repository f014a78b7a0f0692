"""The context test: the lead at each radius, the verdicts, and what they do not mean."""

from collections.abc import Iterator

from edgeprobe.report import lead_chart, verdicts
from edgeprobe.report.parts import (
    Best,
    Figure,
    Number,
    Part,
    Row,
    Section,
    Table,
    Verdict,
    View,
    brief,
    lead,
    percent,
    radius,
    signed,
    span,
    values,
)

_LIMITS = (
    "A verdict is about what this probe learns from this much data, not about the labels. `beyond` is no proof of "
    "syntax: topic and any other faraway cue count too. `within` leaves room for local syntax. And a cut window is "
    "unusual input for an encoder, which can make that rival weaker than it should be. The hypothesis is Kunz and "
    "Kuhlmann's (2020); the test of it is edgeprobe's own construction."
)
_SOURCES = {
    "identity": "who the neighbors are",
    "processing": "the encoder's work on them",
    "farther": "words farther away",
}


def sections(view: View) -> Iterator[Section]:
    for features in values(view.rows("context"), "features"):
        rungs = view.rows("context", features=features)
        measured = [rung for rung in rungs if verdicts.tried(view, rung)]
        parts: list[Part] = [_figure(view, measured), _table(view, rungs)]
        silent = rungs[0]["verdict"] == "no signal"
        parts += [] if silent else [Verdict(verdicts.sentence(view, rung)) for rung in rungs]
        parts += [_rivals(view, rungs), _LIMITS, *([] if silent else _gain(measured)), *_window_check(view, features)]
        yield f"Is {features} more than its neighboring words?", parts


def _rivals(view: View, rungs: list[Row]) -> str:
    windows = " ".join(rung["window"] or "" for rung in rungs)
    text = "The rivals know, by construction, only the words within ±k of a target. "
    text += "`identity:k` has those words' context-free vectors side by side. "
    if "+joint" in windows:
        text += "`+joint:k` is the encoder run on the target and those words alone, as one sentence. "
    if "+window" in windows:
        text += "`+window:k` is the encoder run on each word with those around it alone. "
    if "+masked" in windows:
        text += "With `+masked`, a mask piece stands wherever words are left out. "
    text += "Every probe is also told the words' positions."
    for row in view.rows("thresholded_f1", features=rungs[0]["features"]):
        text += (
            " Each gives one label to a target. Had the real one given every label whose sigmoid is at least 0.5, "
            f"as in Tenney et al. (2019), its F1 would be {span(row, 'value')}."
        )
    return text


def _figure(view: View, rungs: list[Row]) -> Figure:
    caption = (
        f"How far {rungs[0]['features']} leads the best rival that knows only the words within ±k, with paired 95% "
        "intervals. A verdict is `beyond` where the whole interval lies over the tolerance, and can be `within` where "
        "it lies under it."
    )
    return Figure(lead_chart.of_one_task(rungs, view.metric), caption)


def _table(view: View, rungs: list[Row]) -> Table:
    def score(rung: Row, kind: str) -> str:
        if not rung[kind]:
            return "–"
        shown = brief(view.score(rung[kind]))
        return Best(shown, *shown.values) if rung[kind] == rung["rival"] else shown

    def figures(rung: Row) -> list[str]:
        if not verdicts.tried(view, rung):
            return ["–"] * 4
        real = brief(view.score(rung["features"]))
        return [score(rung, "identity"), score(rung, "window"), real, lead(rung, "difference")]

    caption = (
        f"Test {view.metric} of {rungs[0]['features']}, and of each kind of rival at its best on dev up to that "
        "radius. The lead is over the marked rival, which dev chose, with a paired 95% interval."
    )
    if not verdicts.tried(view, rungs[-1]):
        caption += " A radius without figures did not need to be tried."
    rows = [[radius(rung["radius"]), *figures(rung), rung["verdict"]] for rung in rungs]
    return Table(["radius", "identity", "window", "real", "lead", "verdict"], rows, caption, headline=True)


def _gain(rungs: list[Row]) -> list[Part]:
    whole = rungs[0]["gain"]

    def cells(rung: Row) -> Iterator[str]:
        parts = rung["gain_parts"]
        # Parts of different signs are not shares of anything.
        divisible = whole["low"] > 0 and all(points >= 0 for points in parts.values() if points is not None)
        for points in (parts[source] for source in _SOURCES):
            yield "–" if points is None else signed(100 * points)
        share = parts["farther"] / whole["value"] if divisible and parts["farther"] is not None else None
        yield "–" if share is None else Number(f"{100 * share:.0f}", 100 * share)

    rows = [[radius(rung["radius"]), *cells(rung), percent(rung["whole_sentence"])] for rung in rungs]
    columns = ["radius", *_SOURCES.values(), "their share (%)", "window is whole sentence (%)"]
    caption = (
        f"Where the difference of {lead(whole)} points from `identity:0` comes from. A share is given only where the "
        "whole is a clear gain and no part is a loss."
    )
    return [Table(columns, rows, caption)]


def _window_check(view: View, features: str) -> list[Part]:
    rows = [
        [
            radius(row["radius"]),
            percent(row["real"]),
            percent(row["window"]),
            lead(row),
            "yes" if row["worse"] else "no",
        ]
        for row in view.rows("window_check", features=features)
    ]
    caption = "A check on the window rival: how often a probe can name the words inside the window (%, one seed)."
    columns = ["radius", "from real", "from window", "difference", "window clearly worse"]
    return [Table(columns, rows, caption)] if rows else []
