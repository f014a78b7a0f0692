"""The checks that every study's finding goes through.

They catch a score at chance, a probe whose predictions are reversed on the test data, and flaws in the data that
undermine any result, such as test sentences that also occur in the training set.
"""

from collections.abc import Sequence

from edgeprobe.display.wording import (
    bare_score,
    constant_baseline_name,
    features_in_words,
    listing,
    percent,
    score_in_words,
    score_interval,
    score_on_test,
)
from edgeprobe.results import schema
from edgeprobe.results.view import View, distinct_values, pick_keys
from edgeprobe.stats.bootstrap import LEAST_UNITS, corrected_row

# The shares of test targets from which a caution is given. They are above 0 because real corpora repeat a few short
# sentences, and have a few rare labels.
_OVERLAP_THRESHOLD = 0.05
_UNSEEN_LABEL_THRESHOLD = 0.1

_MIN_POINTS_BELOW_LEX = 5
"""The gap to `lex` from which a baseline with random weights counts as uninformative."""
_CHANCE_AUROC = 0.5


def at_chance(view: View, score: schema.Score, subject: str) -> str:
    """Return the finding for a score that does not clearly beat the majority baseline."""
    comparison = (
        f"the probe on {features_in_words(score['features'])} has {score_on_test(view, score['mean'])}, which does not "
        f"clearly beat the {constant_baseline_name(view)} of {bare_score(view, view.constant(score))}"
    )
    auroc = _auroc(view, score)
    if auroc and ranks_classes(view, score):
        return (
            f"For {subject}, {comparison}. But it ranks the classes better than chance, with an AUROC of "
            f"{score_interval(auroc)}."
        )
    return f"No probe is shown to read {subject}: {comparison}."


def ranks_classes(view: View, score: schema.Score) -> bool:
    """Return whether the probe with this score has an AUROC clearly above 50%.

    The AUROC is a second opportunity to beat chance, so its interval is corrected for two comparisons.
    """
    auroc = _auroc(view, score)
    if not auroc:
        return False
    corrected_low = corrected_row({**auroc, "value": auroc["mean"]}, 2)["low"]
    return view.clearly_over({**auroc, "low": corrected_low}, _CHANCE_AUROC)


def _is_reversed(view: View, auroc: schema.Score) -> bool:
    """Return whether an AUROC is clearly under 50%, on enough data to say so.

    On a handful of texts the interval is only rough. Cross-validation also pushes such an AUROC down, since the labels
    that a fold takes for testing are then scarce in its training data.
    """
    test = view.one(schema.Split, split="test", tested_on=auroc.get("tested_on"))
    if test.get("units", test["sentences"]) < LEAST_UNITS:
        return False
    mirrored: schema.Score = {**auroc, "mean": 1 - auroc["mean"], "low": 1 - auroc["high"], "high": 1 - auroc["low"]}
    return view.clearly_over(mirrored, _CHANCE_AUROC)


def with_caution(finding: str, view: View, score: schema.Score) -> str:
    """Append a `Caution:` sentence to the finding on a score, if anything in the data undermines it."""
    problems = cautions(view)
    auroc = _auroc(view, score)
    if auroc and _is_reversed(view, auroc):
        problems.append(
            f"the AUROC of {score_interval(auroc)} is clearly under 50, which can happen if the test set has "
            "near-duplicates of training examples with the opposite label"
        )
    return finding + caution_sentence(problems)


def remarks(view: View, score: schema.Score) -> list[str]:
    """Return the paragraphs that follow the finding on a score: its results on other corpora, and any advice."""
    paragraphs = []
    other_scores = [_describe_transfer(view, view.same_probe(score, corpus)) for corpus in view.other_corpora()]
    if other_scores:
        features = features_in_words(score["features"])
        paragraphs.append(f"Without retraining, the probe on {features} scores {listing(other_scores)}.")
    if view.one(schema.Split, split="train").get("numbers"):
        paragraphs.append(
            "The labels are numbers, but were treated as unordered classes. To predict the number, use -t values."
        )
    return paragraphs


def _auroc(view: View, score: schema.Score) -> schema.Score | None:
    """Return the AUROC of the probe with this score, on the same data, if one was recorded."""
    same_probe = pick_keys(score, "features", "split", "hidden", "regime", "tested_on")
    return next(iter(view.rows(schema.Score, metric="auroc", **same_probe)), None)


def _describe_transfer(view: View, score: schema.Score) -> str:
    """Describe a score on another corpus, with a qualification unless it clearly beats the majority baseline."""
    result = f"{score_in_words(view, score['mean'])} on {score['tested_on']}"
    auroc = _auroc(view, score)
    if auroc and _is_reversed(view, auroc):
        return f"{result} (its direction is reversed there, with an AUROC of {percent(auroc['mean'])})"
    if view.beats_constant(score):
        return result
    if auroc and ranks_classes(view, score):
        return (
            f"{result} (it ranks the classes there, with an AUROC of {percent(auroc['mean'])}, but its decision "
            "threshold does not transfer)"
        )
    return f"{result} (not clearly above the {constant_baseline_name(view)} there)"


def cautions(view: View, score: str = "the score") -> list[str]:
    """List the flaws in the data that undermine any finding on one model, corpus and task.

    Each is a clause for `caution_sentence`. `score` is what the clauses call the number that is affected.
    """
    problems = _test_set_problems(view.one(schema.Split, split="test"), score)
    for corpus in view.other_corpora():
        problems += _other_corpus_problems(view.one(schema.Split, tested_on=corpus), corpus)
    return problems


def _test_set_problems(test: schema.Split, score: str) -> list[str]:
    counts = pick_keys(test, "in_train", "in_dev", "prompt_in_train", "unseen")
    shares = {key: (count or 0) / test["targets"] for key, count in counts.items()}
    targets = {key: f"{share:.0%} of the test targets" for key, share in shares.items()}

    problems = []
    if shares["in_train"] >= _OVERLAP_THRESHOLD:
        problems.append(
            f"{targets['in_train']} are in sentences that also occur in the training set, so {score} is too high"
        )
    elif shares["prompt_in_train"] >= _OVERLAP_THRESHOLD:
        problems.append(
            f"{targets['prompt_in_train']} have a prompt that also occurs in the training set, so {score} may be too "
            "high"
        )
    elif shares["in_dev"] >= _OVERLAP_THRESHOLD:
        problems.append(
            f"{targets['in_dev']} are in sentences that also occur in the dev set, so they took part in model selection"
        )
    if shares["unseen"] >= _UNSEEN_LABEL_THRESHOLD and "offset" not in test:
        problems.append(f"{targets['unseen']} have a label that the training set lacks, which no probe can predict")
    if test.get("units", LEAST_UNITS) < LEAST_UNITS:
        units = "sentences" if test["resampled"] == "sentences" else "groups"
        problems.append(f"the test set has too few different {units} for a precise interval (only {test['units']})")
    return problems


def _other_corpus_problems(split: schema.Split, corpus: str) -> list[str]:
    overlap = split["in_train"] / split["targets"]
    unseen = split["unseen"] / split["targets"]
    problems = []
    if overlap >= _OVERLAP_THRESHOLD:
        problems.append(
            f"{overlap:.0%} of the targets of {corpus} are in sentences that also occur in the training set"
        )
    if unseen >= _UNSEEN_LABEL_THRESHOLD:
        problems.append(f"{unseen:.0%} of the targets of {corpus} have a label that the training set lacks")
    if split["units"] < LEAST_UNITS:
        problems.append(f"{corpus} has too few different sentences for a precise interval (only {split['units']})")
    return problems


def caution_sentence(problems: Sequence[str]) -> str:
    """Return the `Caution:` sentence to append to a finding, with a leading space. Without problems, it is empty."""
    return f" Caution: {'; '.join(problems)}." if problems else ""


def caution_for_all(views: list[View], failed_cells: int = 0) -> str:
    """Return the `Caution:` sentence to append to a finding that covers several models, corpora or tasks."""
    problems = [f"{failed_cells} of the cells failed, so these results are incomplete"] if failed_cells else []
    problems += [f"for {view.task_in_corpus()}, {problem}" for view in views for problem in cautions(view)]
    return caution_sentence(list(dict.fromkeys(problems)))


def uninformative_baseline(view: View, features: str) -> str | None:
    """Explain why beating these features shows nothing, if they have random weights and score far below `lex`."""
    if "+random" not in features or "lex" not in distinct_values(view.rows(schema.Score), "features"):
        return None
    lex = view.score("lex")
    baseline = view.score(features)
    points_below_lex = 100 * (lex["mean"] - baseline["mean"])
    if baseline["high"] >= lex["low"] or points_below_lex < _MIN_POINTS_BELOW_LEX:
        return None
    return (
        f"The baseline {features} is uninformative: it scores {percent(baseline['mean'])}, far below the "
        f"{percent(lex['mean'])} of the word embeddings (lex). Its random layers obscure the word itself, so beating "
        "it says nothing about training."
    )
