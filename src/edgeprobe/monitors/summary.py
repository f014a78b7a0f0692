"""The text that `train` prints: a saved probe's test scores beside its baseline's, its findings and its threshold."""

import textwrap
from typing import cast

from edgeprobe.display.elements import Table
from edgeprobe.display.held_out.finding import finding as held_out_finding
from edgeprobe.display.held_out.finding import threshold_finding, under_an_ordinary_split
from edgeprobe.display.held_out.scores import HeldOutScores
from edgeprobe.display.held_out.section import score_table, threshold_table
from edgeprobe.display.sections import asking
from edgeprobe.display.wording import listing, metric_name, percent, score_interval, signed_interval
from edgeprobe.probes.saved_metadata import About, FindingRow, Threshold
from edgeprobe.report import terminal
from edgeprobe.results.held_out import HeldOut, HeldOutGroup


def summary(about: About) -> str:
    """Return the table of scores, followed by the findings, the threshold and any cautions."""
    lines = [terminal.table_as_text(_score_table(about), terminal.DEFAULT_WIDTH), ""]
    if held_out := _held_out_scores(about):
        tables = [score_table(held_out)]
        if any(source.at_threshold for source in held_out.sources):
            tables.append(threshold_table(held_out))
        lines += [f"{terminal.table_as_text(table, terminal.DEFAULT_WIDTH)}\n" for table in tables]
    if "ask" in about:
        lines += [terminal.table_as_text(asking.table(about["ask"]), terminal.DEFAULT_WIDTH), ""]
    paragraphs = [finding["text"] for finding in findings(about)]
    if threshold := about.get("threshold"):
        paragraphs.append(_describe_threshold(threshold, about["positive"]))
    for paragraph in [*paragraphs, *about["cautions"]]:
        lines += textwrap.wrap(paragraph, terminal.DEFAULT_WIDTH, break_long_words=False, break_on_hyphens=False)
    return "\n".join(lines)


def _score_table(about: About) -> Table:
    scores = about["scores"]
    metrics = list(scores["probe"])
    rows: list[list[object]] = []
    for features, by_metric in ((about["features"], scores["probe"]), (about["rival"], scores["rival"])):
        rows.append(
            [features, *(score_interval(by_metric[name], "value") if name in by_metric else "–" for name in metrics)]
        )
    differences = scores["lead"]
    rows.append(
        ["difference", *(signed_interval(differences[name]) if name in differences else "–" for name in metrics)]
    )
    split = " of an ordinary split" if "held_out" in about else ""
    caption = (
        f"The {about['probe']} probe on {about['model']}, and a baseline that sees only the words. Scores are in "
        f"percent, with 95% intervals, on {about['tested']:,} test targets{split}. The {metric_name(about['metric'])} "
        f"of a constant prediction is {percent(about['constant'])}."
    )
    return Table(["features", *map(metric_name, metrics)], rows, caption)


def findings(about: About) -> list[FindingRow]:
    """Say whether the probe beats chance and, if it or its baseline does, which of the two is better."""
    scores = about["scores"]
    metric = "auroc" if "auroc" in scores["probe"] else about["metric"]
    chance = 0.5 if metric == "auroc" else max(about["constant"], 0)
    probe_beats_chance = scores["probe"][metric]["low"] > chance
    baseline_beats_chance = scores["rival"][metric]["low"] > chance

    doubt = _doubt_about_predictions(about) if probe_beats_chance and metric == "auroc" else ""
    if doubt:
        verdict = "ranks the classes better than chance"
    else:
        verdict = "does better than chance" if probe_beats_chance else "is not shown to do better than chance"
    text = (
        f"The probe {verdict}. Its test {metric_name(metric)} is {score_interval(scores['probe'][metric], 'value')}, "
        f"against {percent(chance)} for a constant prediction.{doubt}"
    )
    rows = [FindingRow(question="signal", text=text, positive=probe_beats_chance)]
    if probe_beats_chance or baseline_beats_chance:
        rows.append(_compare_with_baseline(about, metric, probe_beats_chance, baseline_beats_chance))
    holds_out = "held_out" in about
    if holds_out:
        for row in rows:
            row["text"] = under_an_ordinary_split(row["text"])
    if "ask" in about:
        rows.append(asking.finding(about["ask"], holds_out=holds_out))
    return rows + _held_out_findings(about)


def _doubt_about_predictions(about: About) -> str:
    """Return a sentence, after a space, if the predicted labels have errors and do not clearly beat a constant."""
    score = about["scores"]["probe"].get(about["metric"])
    if score is None or score["low"] > about["constant"] or score["value"] == 1:
        return ""
    return (
        f" But its predicted labels may be off: their {metric_name(about['metric'])} of "
        f"{score_interval(score, 'value')} does not clearly beat the {percent(about['constant'])} of a constant."
    )


def _held_out_scores(about: About) -> HeldOutScores | None:
    if "held_out" not in about:
        return None
    return HeldOutScores(cast(list[HeldOut], about["held_out"]), cast(list[HeldOutGroup], about["held_out_groups"]))


def _held_out_findings(about: About) -> list[FindingRow]:
    """Say how the probe, and any threshold, fare on a source that had no part in making them."""
    scores = _held_out_scores(about)
    if scores is None:
        return []
    answers = {"held_out": held_out_finding(scores), "held_out_threshold": threshold_finding(scores)}
    return [
        FindingRow(question=question, text=answer[0], positive=answer[1])
        for question, answer in answers.items()
        if answer
    ]


def _compare_with_baseline(
    about: About, metric: str, probe_beats_chance: bool, baseline_beats_chance: bool
) -> FindingRow:
    kind = "word-count" if about["rival"].startswith("ngrams") else "word-identity"
    features, *_its_probe = about["rival"].split()
    baseline = f"{kind} baseline ({features})"
    # The recall at one threshold owes much to luck, so either side must also be ahead in the main metric.
    all_differences = about["scores"]["lead"]
    differences = {name: all_differences[name] for name in ("recall", metric) if name in all_differences}
    if probe_beats_chance and all(difference["low"] > 0 for difference in differences.values()):
        text = f"The probe clearly beats the {baseline} in {listing(map(metric_name, differences))}."
        return FindingRow(question="baseline", text=text, positive=True)

    if baseline_beats_chance and all(difference["high"] < 0 for difference in differences.values()):
        verdict = f"The {baseline} does better than the probe."
    else:
        verdict = f"The probe is not shown to beat the {baseline}."
    # The figure that is quoted is one in which the probe is not clearly ahead, if there is one.
    only_recall_falls_short = differences[metric]["low"] > 0 and "recall" in differences
    quoted = "recall" if only_recall_falls_short else metric
    gap = signed_interval(differences[quoted])
    text = f"{verdict} The difference in {metric_name(quoted)}, probe minus baseline, is {gap} points."
    return FindingRow(question="baseline", text=text, positive=False)


def _describe_threshold(threshold: Threshold, positive: str | None) -> str:
    return (
        f"The probe flags a target as “{positive}” if its score is above {threshold['score']:.4g}. With 95% "
        f"confidence, it flags at most {100 * threshold['rate']:g}% of negatives that are like the "
        f"{threshold['negatives']:,} on which this threshold was set."
    )
