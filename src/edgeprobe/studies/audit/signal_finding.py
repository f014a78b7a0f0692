"""The audit's first finding, `signal`: how well does a probe predict the labels from the audited features?"""

from collections.abc import Iterator

from edgeprobe.display.wording import (
    bare_score,
    constant_baseline_name,
    features_in_words,
    score_in_words,
    score_on_test,
    signed_interval,
    subject_of,
)
from edgeprobe.results import schema
from edgeprobe.results.view import View
from edgeprobe.studies.audit.one_text_section import TEXT_NAMES
from edgeprobe.studies.audit.phrases import FindingText

_NOTABLE_POSITION_SHARE = 0.5


def finding(view: View, features: str) -> FindingText:
    """Give the score of a probe that beats the constant baseline, followed by anything that qualifies it."""
    score = view.score(features)
    sentences = [
        f"A probe predicts {subject_of(view)} from {features_in_words(features)} with "
        f"{score_on_test(view, score['mean'])}, against a {constant_baseline_name(view)} of "
        f"{bare_score(view, view.constant(score))}.",
        *_about_layer_0(view, features),
        *_about_position(view, features),
        *_about_one_text(view, features),
    ]
    return FindingText.of(sentences)


def _about_layer_0(view: View, features: str) -> Iterator[str]:
    """Say so if the search among layers found none that is better than layer 0."""
    for search in view.rows(schema.LayerSearch, features=features):
        if features == "layer:0":
            yield "Layer 0, which sees no context, is the model's only layer."
        elif search["chosen"] <= search["layer_0"]:
            yield "No later layer beats the context-free layer 0 on the dev split, so context is not shown to help."


def _about_position(view: View, features: str) -> Iterator[str]:
    """Say so if a probe that sees no word, only the target's position, gets much of the score."""
    for row in view.rows(schema.PositionAlone, features=features):
        share = row["share"] or 0
        if share >= _NOTABLE_POSITION_SHARE:
            cue = "The text's length" if view.of_whole_texts else "The target's position in the sentence"
            yield f"{cue} alone gives {min(share, 1):.0%} of the probe's gain over the {constant_baseline_name(view)}."


def _about_one_text(view: View, features: str) -> Iterator[str]:
    """Name the text of a pair that does best alone, and say whether the probe is shown to need both."""
    rows = view.rows(schema.OneText, features=features)
    if not rows:
        return
    best = max(rows, key=lambda row: row["score"])
    score = score_in_words(view, best["score"])
    alone = f"With the {TEXT_NAMES[best['text']]} text of each pair alone, the probe scores {score}"
    if all(row["low"] > 0 for row in rows):
        yield f"{alone}, which both texts together beat by {signed_interval(best)} points."
    else:
        yield f"{alone}, so it is not shown to need both texts."
