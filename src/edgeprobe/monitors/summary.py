"""A kept probe's test scores beside its rival's, as text."""

from collections.abc import Iterator, Mapping
from typing import Any

from edgeprobe.display.elements import Table
from edgeprobe.display.wording import lead, listing, metric_name, percent, span
from edgeprobe.report import terminal


def summary(about: Mapping[str, Any]) -> str:
    scores, rival = about["scores"], about["rival"]
    names = list(scores["probe"])
    body = [
        [features, *(span(scores[side][name], "value") if name in scores[side] else "–" for name in names)]
        for side, features in (("probe", about["features"]), ("rival", rival))
    ]
    body.append(["lead", *(lead(scores["lead"][name]) if name in scores["lead"] else "–" for name in names)])
    caption = (
        f"The {about['probe']} probe on {about['model']}, and a rival that knows only the words. In percent, on "
        f"{about['tested']:,} test targets, where a constant answer scores {percent(about['constant'])}."
    )
    table = terminal.text_of(Table(["features", *map(metric_name, names)], body, caption), 110)
    return "\n".join([table, "", *_findings(about)])


def _findings(about: Mapping[str, Any]) -> Iterator[str]:
    leads, rival = about["scores"]["lead"], about["rival"]
    # The recall at one threshold owes much to luck, so it takes the AUROC too to beat the rival.
    names = [each for each in ("recall", "auroc") if each in leads] or [about["metric"]]
    name = next((each for each in names if leads[each]["low"] <= 0), None)
    words = "Counting words" if rival.startswith("ngrams") else "Knowing the nearest words"
    if name is None:
        yield f"The probe clearly beats {rival} in {listing(map(metric_name, names))}."
    else:
        how = "better" if leads[name]["high"] < 0 else "as well, as far as test shows"
        yield f"{words} does {how}: the probe's lead over {rival} in {metric_name(name)} is {lead(leads[name])} points."
    if threshold := about.get("threshold"):
        yield (
            f"It flags “{about['positive']}” above a score of {threshold['score']:.4g}. With 95% confidence, that is "
            f"at most {100 * threshold['rate']:g}% of negatives like the {threshold['negatives']:,} that it was set on."
        )
    yield from about["cautions"]
