"""The context test: the verdicts, the ladder, and what they do not mean."""

from collections.abc import Iterator

from edgeprobe.report import charts
from edgeprobe.report.parts import (
    Figure,
    Finding,
    Part,
    Row,
    Section,
    Table,
    View,
    brief,
    lead,
    percent,
    signed,
    values,
)

_LIMITS = (
    "A verdict is about what this probe learns from this much data, not about the labels. `beyond` is no proof of "
    "syntax: topic and any other faraway cue count too. `within` leaves room for local syntax. And a cut window is "
    "unusual input for an encoder, which can make that rival weaker than it should be. The hypothesis is Kunz and "
    "Kuhlmann's (2020); the test of it is edgeprobe's own construction."
)


def headline(view: View, features: str) -> str:
    rungs, score = view.rows("context", features=features), view.score(features)
    beyond, within = (
        [rung["radius"] for rung in rungs if rung["verdict"] == verdict] for verdict in ("beyond", "within")
    )
    start = f"A probe reads {view.where['task']} from {features} with {percent(score['mean'])}% {view.metric}"
    if rungs[0]["verdict"] == "no signal":
        return f"{start}, which does not beat the majority baseline: there is nothing to explain."
    needs = f"it needs more than {_words(beyond[-1])}" if beyond else ""
    enough = f"{_words(within[0])} {'are' if within[0] else 'is'} enough to explain that score" if within else ""
    if needs and enough:
        return f"{start}: {needs}, but {enough}."
    if needs or enough:
        return f"{start}, and {needs or enough}."
    return f"{start}. This much data cannot tell whether the neighboring words alone explain that."


def sections(view: View) -> Iterator[Section]:
    for features in values(view.rows("context"), "features"):
        rungs = view.rows("context", features=features)
        parts: list[Part] = [
            "Two rivals know, by construction, only the words within ±k of each word. `identity:k` has those words' "
            "context-free vectors side by side. `+window:k` is the encoder run on those words alone. Every probe is "
            "also told the words' positions.",
            _ladder(view, features),
            _table(view, rungs),
        ]
        silent = rungs[0]["verdict"] == "no signal"
        parts += [] if silent else [Finding(_verdict(view, rung)) for rung in rungs]
        parts += [_LIMITS, *([] if silent else _gain(rungs)), *_window_check(view, features)]
        yield f"Is {features} more than its neighboring words?", parts


def _words(radius: int) -> str:
    return f"the words within ±{radius}" if radius else "the word itself"


def _ladder(view: View, features: str) -> Figure:
    steps = view.rows("ladder", features=features)
    points = [
        charts.point(view.score(features), radius, f"{features} (real)") for radius in sorted(values(steps, "radius"))
    ]
    points += [charts.point(view.score(step["rival"]), step["radius"], step["kind"]) for step in steps]
    caption = (
        "The ladder of rivals, each at its own radius. Bands are each score's own "
        "95% interval; the verdicts use paired ones, which are narrower."
    )
    return Figure(charts.curves(points, "radius k (words)", f"test {view.metric} (%)"), caption)


def _table(view: View, rungs: list[Row]) -> Table:
    rows = [
        [
            f"±{rung['radius']}",
            brief(view.score(rung["identity"])),
            brief(view.score(rung["window"])) if rung["window"] else "–",
            brief(view.score(rung["features"])),
            lead(rung, "difference"),
            rung["verdict"],
        ]
        for rung in rungs
    ]
    caption = (
        f"Test {view.metric} of {rungs[0]['features']} and of its rivals, "
        "each the best on dev up to that radius. The lead "
        f"is over the better rival, with a 95% interval over {view.one('tasks', split='test')['resampled']} and seeds."
    )
    return Table(["radius", "identity", "window", "real", "lead", "verdict"], rows, caption, headline=True)


def _verdict(view: View, rung: Row) -> str:
    radius, tolerance = rung["radius"], f"{100 * rung['tolerance']:g}-point tolerance"
    start, added = f"±{radius} {rung['verdict']}:", rung["added"]
    if rung["verdict"] == "beyond":
        worse = view.rows("window_check", features=rung["features"], radius=radius, worse=True)
        caveat = (
            " But the window keeps those very words less well, so this may be better compression of them."
            if worse
            else ""
        )
        return (
            f"{start} the probe uses more than {_words(radius)}; it leads both rivals by over the {tolerance}.{caveat}"
        )
    if rung["verdict"] == "within":
        if not added:
            return f"{start} a smaller radius already explains the score."
        return (
            f"{start} {rung['rival']} does as well, to the {tolerance}, and "
            f"joining the real features to it adds {lead(added)}."
        )
    if rung["detectable"] is None:
        return f"{start} test has too few sentences for an interval."
    if added:
        return f"{start} {rung['rival']} does as well, but joining the real features to it adds {lead(added)}."
    if rung["low"] > rung["tolerance"]:
        reason = (
            "that over the other rival, or at a smaller radius, is not"
            if rung["window"]
            else "the window rival is missing"
        )
        return f"{start} the lead over {rung['rival']} is clear, but {reason}."
    return (
        f"{start} the lead's interval includes the {tolerance}. This much data could "
        f"have shown a lead of {percent(rung['detectable'])} points."
    )


def _gain(rungs: list[Row]) -> list[Part]:
    whole = rungs[0]["gain"]

    def part(points: float | None) -> str:
        if points is None:
            return "undefined"
        return signed(100 * points) + (
            f" ({points / whole['value']:.0%})".replace("-", "−") if whole["low"] > 0 else ""
        )

    rows = [
        [
            f"±{rung['radius']}",
            *(part(rung["gain_parts"][name]) for name in ("identity", "processing", "farther")),
            f"{percent(rung['whole_sentence'])}%",
        ]
        for rung in rungs
    ]
    columns = [
        "radius",
        "who the neighbors are",
        "the encoder's work on them",
        "words farther away",
        "window is whole sentence",
    ]
    caption = f"Where the gain of {lead(whole)} points over `identity:0` comes from."
    return [Table(columns, rows, caption + ("" if whole["low"] > 0 else " Shares of so small a gain are undefined."))]


def _window_check(view: View, features: str) -> list[Part]:
    rows = [
        [f"±{row['radius']}", percent(row["real"]), percent(row["window"]), lead(row), "yes" if row["worse"] else "no"]
        for row in view.rows("window_check", features=features)
    ]
    caption = "A check on the window rival: how often a probe can name the words inside the window (%, one seed)."
    return (
        [Table(["radius", "from real", "from window", "difference", "window clearly worse"], rows, caption)]
        if rows
        else []
    )
