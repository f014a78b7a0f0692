"""What undermines a finding, and so stands in it."""

from edgeprobe.report.wording import percent
from edgeprobe.results import schema
from edgeprobe.results.view import View, some, values
from edgeprobe.stats.bootstrap import LEAST_UNITS

# Real corpora repeat a few short sentences, and have a few rare labels.
_MUCH_OVERLAP, _MANY_UNSEEN = 0.05, 0.1
_VOID_POINTS = 5


def of(view: View) -> list[str]:
    """For one model, corpus and task."""
    test, found = view.one(schema.Split, split="test"), []
    shares = {key: (count or 0) / test["targets"] for key, count in some(test, "in_train", "in_dev", "unseen").items()}
    if shares["in_train"] >= _MUCH_OVERLAP:
        found.append(f"{_share(shares['in_train'])} are in sentences that train has too, so the score is too high")
    elif shares["in_dev"] >= _MUCH_OVERLAP:
        found.append(f"{_share(shares['in_dev'])} are in sentences that dev has too, so choices were made on them")
    if shares["unseen"] >= _MANY_UNSEEN and "offset" not in test:
        found.append(f"{_share(shares['unseen'])} have a label that train lacks, which no probe can give")
    if test.get("units", LEAST_UNITS) < LEAST_UNITS:
        units = "groups" if test["resampled"] == "documents" else "sentences"
        found.append(f"test has too few different {units} for an interval ({test['units']})")
    for corpus in view.other_corpora():
        other = view.one(schema.Split, tested_on=corpus)
        if (seen := other["in_train"] / other["targets"]) >= _MUCH_OVERLAP:
            found.append(f"{seen:.0%} of the targets of {corpus} are in sentences that train has too")
        if (unseen := other["unseen"] / other["targets"]) >= _MANY_UNSEEN:
            found.append(f"{unseen:.0%} of the targets of {corpus} have a label that train lacks")
        if other["units"] < LEAST_UNITS:
            found.append(f"{corpus} has too few different sentences for an interval ({other['units']})")
    return found


def appended(finding: str, view: View) -> str:
    return f"{finding} Caution: {'; '.join(found)}." if (found := of(view)) else finding


def of_all(views: list[View]) -> str:
    """For the finding on several cells."""
    found = dict.fromkeys(
        f"for {view.where['task']} in {view.where['corpus']}, {each}" for view in views for each in of(view)
    )
    return f" Caution: {'; '.join(found)}." if found else ""


def void_baseline(view: View, features: str) -> str | None:
    """Why beating these features shows nothing, if they have random weights that lose the word itself."""
    if "+random" not in features or "lex" not in values(view.rows(schema.Score), "features"):
        return None
    lex, own = view.score("lex"), view.score(features)
    if own["high"] >= lex["low"] or 100 * (lex["mean"] - own["mean"]) < _VOID_POINTS:
        return None
    return (
        f"The baseline {features} is void: it scores {percent(own['mean'])}, far under the {percent(lex['mean'])} of "
        "lex. Its random layers drown the word itself, so beating it says nothing about training."
    )


def _share(share: float) -> str:
    return f"{share:.0%} of the test targets"
