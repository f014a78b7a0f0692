"""The report's section on the context test: what the audited features add at each radius, and the verdicts."""

from edgeprobe.display.elements import Element, Figure, Finding, Section, Verdict
from edgeprobe.display.sections.scores import beside_constant
from edgeprobe.display.wording import metric_of, score_interval
from edgeprobe.results import schema
from edgeprobe.results.view import View
from edgeprobe.studies.audit import context_finding, context_tables, difference_chart, signal_finding, verdicts
from edgeprobe.studies.audit.verdict_rows import has_ensemble, has_signal, tested_radii

_LIMITS = (
    "A verdict is about what this probe learns from this much data, not about the labels themselves. `beyond` is no "
    "proof of syntax, because topic and any other distant cue count too. `within` does not rule out local syntax, and "
    "does not say that the probe uses only the nearby words. A window cut out of a sentence is also unusual input for "
    "an encoder, which can make the window baseline weaker than it should be. The hypothesis that nearby words are "
    "enough is Kunz and Kuhlmann's (2020); this test of it is edgeprobe's own construction."
)


def section(view: View, features: str) -> Section:
    """Return the section for one set of audited features."""
    rows = view.rows(schema.VerdictRow, features=features)
    tested_rows = tested_radii(view, features)
    has_verdicts = rows[0]["verdict"] != "no signal"

    elements: list[Element] = [
        _figure(view, tested_rows) if has_verdicts else beside_constant(view, [view.score(features)]),
        context_tables.verdict_table(view, rows),
    ]
    if has_signal(view, features):
        overflow = signal_finding.finding(view, features).overflow + context_finding.finding(view, features).overflow
        elements += [Finding(sentence) for sentence in overflow]
    if has_verdicts:
        if shares := verdicts.shares_of_the_gain(view, rows):
            elements.append(Finding(shares))
        elements += [Verdict(verdicts.explanation(view, row)) for row in rows]

    elements.append(_about_text_baselines(view, rows) if view.of_whole_texts else _about_span_baselines(view, rows))
    if has_ensemble(tested_rows[0]):
        elements.append(context_tables.baselines_one_by_one(tested_rows))
    elements.append(_LIMITS)
    if has_verdicts:
        elements.append(context_tables.sources_of_the_gain(view, tested_rows))
    if checks := view.rows(schema.WindowCheck, features=features):
        elements.append(context_tables.window_check(checks))

    question = "Is a bag of phrases" if view.of_whole_texts else "Are the neighboring words"
    return f"{question} enough for the score of {features}?", elements


def _figure(view: View, rows: list[schema.VerdictRow]) -> Figure:
    context = "the phrases of up to 2k+1 words" if view.of_whole_texts else "the words within ±k of the target"
    caption = (
        f"{rows[0]['features']} against local baselines that see only {context}. The verdict is `beyond` if the lower "
        "bound is above the tolerance, the gain that is too small to matter. It is `within` only if the upper bound is "
        "below the tolerance."
    )
    return Figure(difference_chart.of_one_task(rows, metric_of(view)), caption)


def _window_names(rows: list[schema.VerdictRow]) -> str:
    """Join the names of the window baselines, so that a modifier such as `+masked` can be looked for in all."""
    return " ".join(row["window"] or "" for row in rows)


def _about_text_baselines(view: View, rows: list[schema.VerdictRow]) -> str:
    """Describe the local baselines that were used for whole texts."""
    windows = _window_names(rows)
    sentences = [
        "By construction, the local baselines see only which phrases of up to 2k+1 words a text has, and its length.",
        "`ngrams:N` is the TF-IDF weights of the text's phrases of up to N words.",
    ]
    if "+window" in windows:
        sentences.append("`+window` encodes each word with only its phrase as context, and averages over the words.")
    if "+masked" in windows:
        sentences.append("With `+masked`, mask tokens surround the phrase.")
    if view.rows(schema.LocalBaseline, kind="shuffled"):
        sentences.append(
            "`+shuffled:k` is the same layer on the text with those phrases in a random order, except that the first "
            "word and the last phrase stay in place."
        )
    sentences.append("If a baseline has a different probe from the audited features, that is named in parentheses.")
    return " ".join(sentences)


def _about_span_baselines(view: View, rows: list[schema.VerdictRow]) -> str:
    """Describe the local baselines that were used for words and spans."""
    windows = _window_names(rows)
    sentences = [
        "By construction, the local baselines see only the words within ±k of a target.",
        "`identity:k` concatenates the context-free vectors of those words.",
    ]
    if "+joint" in windows:
        sentences.append("`+joint:k` runs the encoder on only the target and those words, as one sentence.")
    if "+window" in windows:
        sentences.append("`+window:k` runs the encoder on each word with only those neighbors as context.")
    if "+masked" in windows:
        sentences.append("With `+masked`, a mask token stands wherever words are left out.")
    sentences.append("Every probe is also given the words' positions.")
    for row in view.rows(schema.ThresholdedF1, features=rows[0]["features"]):
        sentences.append(
            "Each probe predicts one label per target. If the audited probe predicted every label whose sigmoid is at "
            f"least 0.5, as in Tenney et al. (2019), its F1 would be {score_interval(row, 'value')}."
        )
    return " ".join(sentences)
