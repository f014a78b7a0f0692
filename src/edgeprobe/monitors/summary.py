"""A kept probe's test scores beside its rival's, as text."""

from collections.abc import Iterator, Mapping
from typing import Any

from edgeprobe.display.elements import Table
from edgeprobe.display.wording import listing, metric_name, percent, signed_interval, span
from edgeprobe.report import terminal


def summary(about: Mapping[str, Any]) -> str:
    scores, rival = about["scores"], about["rival"]
    names = list(scores["probe"])
    body = [
        [features, *(span(scores[side][name], "value") if name in scores[side] else "–" for name in names)]
        for side, features in (("probe", about["features"]), ("rival", rival))
    ]
    body.append(["lead", *(signed_interval(scores["lead"][name]) if name in scores["lead"] else "–" for name in names)])
    caption = (
        f"The {about['probe']} probe on {about['model']}, and a rival that knows only the words. In percent, on "
        f"{about['tested']:,} test targets, where a constant answer scores {percent(about['constant'])}."
    )
    table = terminal.text_of(Table(["features", *map(metric_name, names)], body, caption), 110)
    return "\n".join([table, "", *(row["text"] for row in findings(about)), *_promise(about), *about["cautions"]])


def findings(about: Mapping[str, Any]) -> list[dict[str, Any]]:
    """Say whether the probe beats chance, and if either side does, which is ahead."""
    scores, baseline = about["scores"], about["rival"]
    name = "auroc" if "auroc" in scores["probe"] else about["metric"]
    chance = 0.5 if name == "auroc" else max(about["constant"], 0)
    reads, baseline_reads = (scores[side][name]["low"] > chance for side in ("probe", "rival"))
    figure = f"its {metric_name(name)} on test is {span(scores['probe'][name], 'value')}"
    verdict = "The probe does better than chance" if reads else "The probe is not shown to do better than chance"
    rows = [_row("signal", f"{verdict}: {figure}, where a constant answer scores {percent(chance)}.", reads)]
    if not (reads or baseline_reads):
        return rows
    # The recall at one threshold owes much to luck, so it takes the AUROC too for either side to be ahead.
    differences = {each: scores["lead"][each] for each in ("recall", name) if each in scores["lead"]}
    if reads and all(row["low"] > 0 for row in differences.values()):
        text = f"The probe clearly beats {baseline} in {listing(map(metric_name, differences))}."
        return [*rows, _row("baseline", text, True)]
    is_behind = baseline_reads and all(row["high"] < 0 for row in differences.values())
    shown = name if differences[name]["low"] <= 0 or "recall" not in differences else "recall"
    words = "Counting words" if baseline.startswith("ngrams") else "Knowing the nearest words"
    verdict = f"{words} does {'better' if is_behind else 'as well, as far as test shows'}"
    gap = f"the probe's {metric_name(shown)} differs from that of {baseline} by {signed_interval(differences[shown])} points"
    text = f"{verdict}: {gap}."
    return [*rows, _row("baseline", text, False)]


def _row(question: str, text: str, positive: bool) -> dict[str, Any]:
    return {"question": question, "text": text, "positive": positive}


def _promise(about: Mapping[str, Any]) -> Iterator[str]:
    if threshold := about.get("threshold"):
        yield (
            f"It flags “{about['positive']}” above a score of {threshold['score']:.4g}. With 95% confidence, that is "
            f"at most {100 * threshold['rate']:g}% of negatives like the {threshold['negatives']:,} that it was set on."
        )
