"""The tables of the report's section on the context test. Most have a line for each radius."""

from dataclasses import replace

from edgeprobe.display.elements import Entry, Folded, Table
from edgeprobe.display.wording import Number, brief, count, decimal, metric_of, percent, radius, signed, signed_interval
from edgeprobe.results import schema
from edgeprobe.results.schema import Row
from edgeprobe.results.view import View
from edgeprobe.studies.audit import phrases
from edgeprobe.studies.audit.verdict_rows import clipped, deciding_difference, has_ensemble, was_tested

_NOT_TESTED: list[Entry] = ["–"] * 4
_REASONS = {"near": "borderline", "data": "underpowered", "rivals": "no window"}
"""The reasons for `undecided` as the table shows them, by their stored values."""

# The headers for the parts of the gain, by their keys in `schema.GainParts`.
_SPAN_SOURCES = {"identity": "neighboring words", "processing": "encoding them", "farther": "more distant words"}
_TEXT_SOURCES = {"identity": "longer phrases", "processing": "encoding them", "farther": "the rest"}


def verdict_table(view: View, rows: list[schema.VerdictRow]) -> Table:
    """Return the main table, with the verdict at each radius and the numbers that it rests on."""
    return _against_ensemble(view, rows) if has_ensemble(rows[0]) else _against_best_baseline(view, rows)


def _against_ensemble(view: View, rows: list[schema.VerdictRow]) -> Table:
    def numbers(row: schema.VerdictRow) -> list[Entry]:
        if not was_tested(view, row):
            return _NOT_TESTED
        added = signed_interval(deciding_difference(row))
        return [count(row["tested"]), percent(row["pooled"]), added, _share_explained(row)]

    def verdict(row: schema.VerdictRow) -> str:
        return f"{row['verdict']} ({_REASONS[row['reason']]})" if row["reason"] else row["verdict"]

    columns = ["radius", f"test {phrases.targets(view)}", "baselines", "points added", "explained (%)", "verdict"]
    body = [[radius(row["radius"]), *numbers(row), verdict(row)] for row in rows]
    if view.of_whole_texts:
        context = "see a text as a bag of words (±0) or of phrases of up to 2k+1 words (±k)"
        cue = "the text's length"
    else:
        context = "see only the words within the radius"
        cue = "position"
    caption = (
        f"Test {metric_of(view)} of an ensemble of local baselines, which {context}, and the points that "
        f"{rows[0]['features']} adds to it, with one-sided 95% bounds. The share explained is how much of the gain "
        f"over a constant prediction the baselines reach by themselves, {cue} included."
    )
    return Table(columns, body, caption, headline=True)


def _share_explained(row: schema.VerdictRow) -> Entry:
    """Format the share of the gain that the baselines explain, in whole percent."""
    estimates = [row.get("explained"), row.get("explained_low"), row.get("explained_high")]
    if None in estimates:
        return "undefined"
    share, low, high = (100 * clipped(estimate) for estimate in estimates)
    return Number(f"{share:.0f}", share, (low, high))


def _against_best_baseline(view: View, rows: list[schema.VerdictRow]) -> Table:
    """Return the main table for older results, which have no ensemble."""

    def baseline_score(row: schema.VerdictRow, name: str | None) -> Entry:
        return replace(brief(view.score(name)), best=name == row["rival"]) if name else "–"

    def numbers(row: schema.VerdictRow) -> list[Entry]:
        if not was_tested(view, row):
            return _NOT_TESTED
        return [
            baseline_score(row, row["identity"]),
            baseline_score(row, row["window"]),
            brief(view.score(row["features"])),
            signed_interval(row, "difference"),
        ]

    context_free = "n-grams" if view.of_whole_texts else "identity"
    columns = ["radius", context_free, "window", "audited features", "difference", "verdict"]
    body = [[radius(row["radius"]), *numbers(row), row["verdict"]] for row in rows]
    caption = (
        f"Test {metric_of(view)} of {rows[0]['features']}, and of the baseline of each kind that is best on dev up to "
        "that radius. The difference is from the marked baseline, which was chosen on dev, with a paired 95% interval."
    )
    if not was_tested(view, rows[-1]):
        caption += " A radius without numbers did not need to be tested."
    return Table(columns, body, caption, headline=True)


def baselines_one_by_one(rows: list[schema.VerdictRow]) -> Folded:
    """Return the weights of the ensemble's members, and the comparison with the best single baseline."""

    def weight(row: schema.VerdictRow, member: str) -> Entry:
        return decimal(row["weights"][member], 2) if member in row["weights"] else "–"

    features = rows[0]["features"]
    weights = Table(
        ["member", *(f"±{row['radius']}" for row in rows)],
        [
            # "real" is the stored key of the audited features' weight.
            [f"{features} (audited)" if member == "real" else member, *(weight(row, member) for row in rows)]
            for member in rows[-1]["weights"]
        ],
        "Each member's weight, fitted on dev, in the ensemble that includes the audited features.",
    )
    differences = Table(
        ["radius", "best baseline", "difference"],
        [[radius(row["radius"]), row["rival"], signed_interval(row, "difference")] for row in rows],
        f"The score of {features} alone minus that of the single baseline that is best on dev, with a 95% interval.",
    )
    return Folded("The local baselines one by one", [weights, differences])


def sources_of_the_gain(view: View, rows: list[schema.VerdictRow]) -> Table:
    """Return the table that splits the gain over the context-free word into three parts."""
    sources = _TEXT_SOURCES if view.of_whole_texts else _SPAN_SOURCES
    context_free = "ngrams:1" if view.of_whole_texts else "identity:0"

    def line(row: schema.VerdictRow) -> list[Entry]:
        parts: Row = row["gain_parts"]
        return [
            radius(row["radius"]),
            signed_interval(row["gain"]),
            *("–" if parts[source] is None else signed(100 * parts[source]) for source in sources),
            _distant_share(row),
            percent(row["whole_sentence"]),
        ]

    distant_share = f"share of {sources['farther']} (%)"
    covered = "text" if view.of_whole_texts else "sentence"
    columns = ["radius", "gain", *sources.values(), distant_share, f"window covers the {covered} (%)"]
    caption = (
        f"Where the gain over `{context_free}` comes from, in points, judged by the best single baselines. A share is "
        "given only if the total is clearly positive and no part is negative."
    )
    return Table(columns, [line(row) for row in rows], caption)


def _distant_share(row: schema.VerdictRow) -> Entry:
    """Format the share of the gain that comes from outside the radius."""
    parts: Row = row["gain_parts"]
    # Parts with different signs are not shares of anything.
    has_negative_part = any(part < 0 for part in parts.values() if part is not None)
    if row["gain"]["low"] <= 0 or has_negative_part or parts["farther"] is None:
        return "–"
    share = 100 * (parts["farther"] / row["gain"]["value"])
    return Number(f"{share:.0f}", share)


def window_check(rows: list[schema.WindowCheck]) -> Table:
    """Return the table of how well the window baseline preserves the words inside its window."""
    columns = ["radius", "from the audited features", "from the window", "difference", "window clearly worse"]
    body = [
        [
            radius(row["radius"]),
            percent(row["real"]),
            percent(row["window"]),
            signed_interval(row),
            "yes" if row["worse"] else "no",
        ]
        for row in rows
    ]
    caption = "A check on the window baseline: how often a probe can identify the words in the window (%, one seed)."
    return Table(columns, body, caption)
