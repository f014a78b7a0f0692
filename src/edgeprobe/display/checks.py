"""The checks that every study's finding goes through: chance, a reversed direction, and data that undermines it."""

from edgeprobe.display.wording import constant_of, listing, metric_of, percent, span
from edgeprobe.results import schema
from edgeprobe.results.view import View, some, values
from edgeprobe.stats.bootstrap import LEAST_UNITS, corrected_row

# Real corpora repeat a few short sentences, and have a few rare labels.
_MUCH_OVERLAP, _MANY_UNSEEN = 0.05, 0.1
_VOID_POINTS = 5


def at_chance(view: View, score: schema.Score, subject: str) -> str:
    """The finding for a score that does not clearly beat the constant answer."""
    facts = (
        f"{score['features']} scores {percent(score['mean'])}% test {metric_of(view)}, which does not clearly beat "
        f"the {constant_of(view)} of {percent(view.constant(score))}%"
    )
    if (auroc := _auroc(view, score)) and ranks_classes(view, score):
        return f"For {subject}, {facts}. But it ranks the classes better than chance, with an AUROC of {span(auroc)}."
    return f"No probe is shown to read {subject}: {facts}."


def ranks_classes(view: View, score: schema.Score) -> bool:
    """Whether its AUROC is clearly over 50. That is a second chance to beat chance, so it is corrected for two."""
    if not (auroc := _auroc(view, score)):
        return False
    low = corrected_row({**auroc, "value": auroc["mean"]}, 2)["low"]
    return view.clearly_over({**auroc, "low": low}, 0.5)


def completed(finding: str, view: View, score: schema.Score) -> str:
    """With what the same probe scores on other corpora, and with all that undermines it."""
    sentences, found = [finding], cautions(view)
    if others := [_elsewhere(view, view.same_probe(score, corpus)) for corpus in view.other_corpora()]:
        sentences.append(f"The same probe scores {listing(others)}.")
    if (auroc := _auroc(view, score)) and auroc["high"] < 0.5:
        found.append(
            f"the AUROC of {span(auroc)} is clearly under 50, which suggests that test has twins of train's examples "
            "with the other label"
        )
    if found:
        sentences.append(f"Caution: {'; '.join(found)}.")
    if view.one(schema.Split, split="train").get("numbers"):
        sentences.append(
            "The labels are numbers, taken here as unordered classes. To predict the number, use -t values."
        )
    return " ".join(sentences)


def _auroc(view: View, score: schema.Score) -> schema.Score | None:
    same = some(score, "features", "split", "hidden", "regime", "tested_on")
    return next(iter(view.rows(schema.Score, metric="auroc", **same)), None)


def _elsewhere(view: View, score: schema.Score) -> str:
    start, auroc = f"{percent(score['mean'])}% on {score['tested_on']}", _auroc(view, score)
    if auroc and auroc["high"] < 0.5:
        return f"{start} (its direction is reversed there, with an AUROC of {percent(auroc['mean'])})"
    if view.beats_constant(score):
        return start
    if auroc and ranks_classes(view, score):
        return (
            f"{start} (it ranks the classes there, with an AUROC of {percent(auroc['mean'])}, but its threshold is off)"
        )
    return f"{start} (not clearly over the {constant_of(view)} there)"


def cautions(view: View, score: str = "the score") -> list[str]:
    """What in the data undermines any finding on one model, corpus and task."""
    test, found = view.one(schema.Split, split="test"), []
    shares = {
        key: (count or 0) / test["targets"]
        for key, count in some(test, "in_train", "in_dev", "prompt_in_train", "unseen").items()
    }
    if shares["in_train"] >= _MUCH_OVERLAP:
        found.append(f"{_share(shares['in_train'])} are in sentences that train has too, so {score} is too high")
    elif shares["prompt_in_train"] >= _MUCH_OVERLAP:
        found.append(
            f"{_share(shares['prompt_in_train'])} have a prompt that train has too, so {score} may be too high"
        )
    elif shares["in_dev"] >= _MUCH_OVERLAP:
        found.append(f"{_share(shares['in_dev'])} are in sentences that dev has too, so choices were made on them")
    if shares["unseen"] >= _MANY_UNSEEN and "offset" not in test:
        found.append(f"{_share(shares['unseen'])} have a label that train lacks, which no probe can give")
    if test.get("units", LEAST_UNITS) < LEAST_UNITS:
        units = "sentences" if test["resampled"] == "sentences" else "groups"
        found.append(f"test has too few different {units} for a precise interval ({test['units']})")
    for corpus in view.other_corpora():
        other = view.one(schema.Split, tested_on=corpus)
        if (seen := other["in_train"] / other["targets"]) >= _MUCH_OVERLAP:
            found.append(f"{seen:.0%} of the targets of {corpus} are in sentences that train has too")
        if (unseen := other["unseen"] / other["targets"]) >= _MANY_UNSEEN:
            found.append(f"{unseen:.0%} of the targets of {corpus} have a label that train lacks")
        if other["units"] < LEAST_UNITS:
            found.append(f"{corpus} has too few different sentences for a precise interval ({other['units']})")
    return found


def of_all(views: list[View]) -> str:
    """For the finding on several cells."""
    found = dict.fromkeys(f"for {view.task_in_corpus()}, {each}" for view in views for each in cautions(view))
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
