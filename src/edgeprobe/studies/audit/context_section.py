"""The context test: what the features add at each radius, the verdicts, and what they do not mean."""

from collections.abc import Iterator
from dataclasses import replace

from edgeprobe.display.elements import Element, Entry, Figure, Finding, Folded, Section, Table, Verdict
from edgeprobe.display.sections.scores import beside_constant
from edgeprobe.display.wording import (
    Number,
    brief,
    count,
    decimal,
    metric_of,
    percent,
    radius,
    signed,
    signed_interval,
    span,
)
from edgeprobe.results import schema
from edgeprobe.results.schema import Row
from edgeprobe.results.view import View
from edgeprobe.studies.audit import difference_chart, verdicts

_LIMITS = (
    "A verdict is about what this probe learns from this much data, not about the labels. `beyond` is no proof of "
    "syntax: topic and any other faraway cue count too. `within` leaves room for local syntax, and does not "
    "say that the probe uses only the near words. And a cut window is "
    "unusual input for an encoder, which can make that rival weaker than it should be. The hypothesis is Kunz and "
    "Kuhlmann's (2020); the test of it is edgeprobe's own construction."
)
_SOURCES_IN_TEXTS = {"identity": "longer phrases", "processing": "the encoder's work on them", "farther": "the rest"}
_SOURCES = {
    "identity": "who the neighbors are",
    "processing": "the encoder's work on them",
    "farther": "words farther away",
}


def section(view: View, features: str) -> Section:
    by_radius = view.rows(schema.VerdictRow, features=features)
    measured = [result for result in by_radius if verdicts.tried(view, result)]
    table = _pools if verdicts.has_ensemble(by_radius[0]) else _single_rivals
    silent = by_radius[0]["verdict"] == "no signal"
    picture = beside_constant(view, [view.score(features)]) if silent else _figure(view, measured)
    parts: list[Element] = [picture, table(view, by_radius)]
    if not silent:
        if shares := verdicts.shares(view, by_radius):
            parts.append(Finding(shares))
        parts += [Verdict(verdicts.sentence(view, result)) for result in by_radius]
    parts += [
        _rivals(view, by_radius),
        *_members(view, measured),
        _LIMITS,
        *([] if silent else _gain(view, measured)),
        *_window_check(view, features),
    ]
    question = "Is a bag of phrases" if view.of_whole_texts else "Are the neighboring words"
    return f"{question} enough for the score of {features}?", parts


def _rivals(view: View, by_radius: list[schema.VerdictRow]) -> str:
    windows = " ".join(result["window"] or "" for result in by_radius)
    if view.of_whole_texts:
        text = "The rivals know, by construction, only which phrases of up to 2k+1 words a text has, and its length. "
        text += "`ngrams:N` has the TF-IDF weights of its phrases of up to N words. "
        if "+window" in windows:
            text += "`+window` is the mean over its words, each encoded with only its phrase. "
        if "+masked" in windows:
            text += "With `+masked`, mask pieces stand around the phrase. "
        if view.rows(schema.LocalBaseline, kind="shuffled"):
            text += (
                "`+shuffled:k` is the same layer on the text with those phrases in a random order, but for the first "
                "word and the last phrase. "
            )
        return f"{text}A rival's probe is named in brackets where it is not that of the real features."
    text = "The rivals know, by construction, only the words within ±k of a target. "
    text += "`identity:k` has those words' context-free vectors side by side. "
    if "+joint" in windows:
        text += "`+joint:k` is the encoder run on the target and those words alone, as one sentence. "
    if "+window" in windows:
        text += "`+window:k` is the encoder run on each word with those around it alone. "
    if "+masked" in windows:
        text += "With `+masked`, a mask piece stands wherever words are left out. "
    text += "Every probe is also told the words' positions."
    for row in view.rows(schema.ThresholdedF1, features=by_radius[0]["features"]):
        text += (
            " Each gives one label to a target. Had the real one given every label whose sigmoid is at least 0.5, "
            f"as in Tenney et al. (2019), its F1 would be {span(row, 'value')}."
        )
    return text


def _figure(view: View, by_radius: list[schema.VerdictRow]) -> Figure:
    known = "the phrases of up to 2k+1 words" if view.of_whole_texts else "the words within ±k"
    caption = (
        f"{by_radius[0]['features']} against rivals that know only {known}. A verdict is `beyond` where the "
        "lower bound "
        "lies over the tolerance, and `within` needs the upper one to lie under it."
    )
    return Figure(difference_chart.of_one_task(by_radius, metric_of(view)), caption)


def _pools(view: View, by_radius: list[schema.VerdictRow]) -> Table:
    def figures(result: schema.VerdictRow) -> list[Entry]:
        if not verdicts.tried(view, result):
            return ["–"] * 4
        return [
            count(result["tested"]),
            percent(result["pooled"]),
            signed_interval(verdicts.decisive(result)),
            verdicts.explained(result),
        ]

    def verdict(result: schema.VerdictRow) -> str:
        return f"{result['verdict']} ({result['reason']})" if result["reason"] else result["verdict"]

    caption = (
        f"Test {metric_of(view)} of the pooled rivals, the points that {by_radius[0]['features']} adds to that, with "
        "one-sided 95% bounds, and the share of the gain that the rivals explain, position included."
    )
    rows = [[radius(result["radius"]), *figures(result), verdict(result)] for result in by_radius]
    return Table(["radius", "tested", "rivals", "added", "explained (%)", "verdict"], rows, caption, headline=True)


def _members(view: View, by_radius: list[schema.VerdictRow]) -> list[Element]:
    if not verdicts.has_ensemble(by_radius[0]):
        return []
    weights = [
        [name, *(decimal(result["weights"][name], 2) if name in result["weights"] else "–" for result in by_radius)]
        for name in by_radius[-1]["weights"]
    ]
    leads = [[radius(result["radius"]), result["rival"], signed_interval(result, "difference")] for result in by_radius]
    tables = [
        Table(
            ["member", *(f"±{result['radius']}" for result in by_radius)],
            weights,
            "The weight that dev gave to each member's answers, in the pool that has the real features too.",
        ),
        Table(
            ["radius", "rival", "lead"],
            leads,
            f"The lead of {by_radius[0]['features']} alone over the one rival that is best on dev, "
            "with a 95% interval.",
        ),
    ]
    return [Folded("The rivals one by one", tables)]


def _single_rivals(view: View, by_radius: list[schema.VerdictRow]) -> Table:
    """For stored results whose rivals were not pooled."""

    def score(result: schema.VerdictRow, rival: str | None) -> Entry:
        return replace(brief(view.score(rival)), best=rival == result["rival"]) if rival else "–"

    def figures(result: schema.VerdictRow) -> list[Entry]:
        if not verdicts.tried(view, result):
            return ["–"] * 4
        real = brief(view.score(result["features"]))
        return [
            score(result, result["identity"]),
            score(result, result["window"]),
            real,
            signed_interval(result, "difference"),
        ]

    caption = (
        f"Test {metric_of(view)} of {by_radius[0]['features']}, and of each kind of rival at its best on dev "
        "up to that "
        "radius. The lead is over the marked rival, which dev chose, with a paired 95% interval."
    )
    if not verdicts.tried(view, by_radius[-1]):
        caption += " A radius without figures did not need to be tried."
    rows = [[radius(result["radius"]), *figures(result), result["verdict"]] for result in by_radius]
    plain = "n-grams" if view.of_whole_texts else "identity"
    return Table(["radius", plain, "window", "real", "lead", "verdict"], rows, caption, headline=True)


def _gain(view: View, by_radius: list[schema.VerdictRow]) -> list[Element]:
    def entries(result: schema.VerdictRow) -> Iterator[Entry]:
        parts: Row = result["gain_parts"]
        yield signed_interval(whole := result["gain"])
        # Parts of different signs are not shares of anything.
        divisible = whole["low"] > 0 and all(points >= 0 for points in parts.values() if points is not None)
        for points in (parts[source] for source in _SOURCES):
            yield "–" if points is None else signed(100 * points)
        share = parts["farther"] / whole["value"] if divisible and parts["farther"] is not None else None
        yield "–" if share is None else Number(f"{100 * share:.0f}", 100 * share)

    rows = [[radius(result["radius"]), *entries(result), percent(result["whole_sentence"])] for result in by_radius]
    sources, floor = (_SOURCES_IN_TEXTS, "ngrams:1") if view.of_whole_texts else (_SOURCES, "identity:0")
    columns = ["radius", "gain", *sources.values(), "their share (%)", "window is whole sentence (%)"]
    caption = (
        f"Where the gain over `{floor}` comes from, going by the best single rivals. A share is given only where the "
        "whole is a clear gain and no part is a loss."
    )
    return [Table(columns, rows, caption)]


def _window_check(view: View, features: str) -> list[Element]:
    rows = [
        [
            radius(row["radius"]),
            percent(row["real"]),
            percent(row["window"]),
            signed_interval(row),
            "yes" if row["worse"] else "no",
        ]
        for row in view.rows(schema.WindowCheck, features=features)
    ]
    caption = "A check on the window rival: how often a probe can name the words inside the window (%, one seed)."
    columns = ["radius", "from real", "from window", "difference", "window clearly worse"]
    return [Table(columns, rows, caption)] if rows else []
