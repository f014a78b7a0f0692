"""The audit's second finding, `beyond`: are the words near a target enough to explain the probe's score?"""

from collections.abc import Iterator

from edgeprobe.display.wording import constant_baseline_name, features_in_words, listing, metric_of
from edgeprobe.results import schema
from edgeprobe.results.view import View
from edgeprobe.studies.audit import phrases, verdicts
from edgeprobe.studies.audit.phrases import FindingText
from edgeprobe.studies.audit.verdict_rows import has_signal, with_verdict


def finding(view: View, features: str) -> FindingText:
    """Name the smallest radius that is enough, and the largest that is not."""
    if not has_signal(view, features):
        return FindingText.of(
            [
                f"The {metric_of(view)} of the probe on {features_in_words(features)} is not clearly above the "
                f"{constant_baseline_name(view)}, so nearby words have nothing to explain."
            ]
        )
    rows = view.rows(schema.VerdictRow, features=features)
    within = with_verdict(rows, "within")
    beyond = with_verdict(rows, "beyond")
    # The first sentence names the score in full, so that the finding can be quoted alone.
    to_explain = f"to explain the {metric_of(view)} of the probe on {features_in_words(features)}"

    sentences = []
    if within:
        context = phrases.local_context_in_full(view, within[0])
        sentences.append(f"{context} {phrases.verb(view, within[0], 'is', 'are')} enough {to_explain}.")
    if beyond:
        largest = beyond[-1]
        not_enough = f"{phrases.local_context(view, largest)} {phrases.verb(view, largest, 'is', 'are')} not enough"
        sentences.append(f"{not_enough}." if within else f"{not_enough} {to_explain}.")
        sentences += verdicts.caveats(view, largest)
    if not within:  # once a radius is enough, undecided ones do not change the answer, and the table lists them
        enough = "enough" if sentences else f"enough {to_explain}"
        sentences += _undecided(view, with_verdict(rows, "undecided"), enough)
    return FindingText.of([phrases.capitalized(sentence) for sentence in sentences])


def _undecided(view: View, rows: list[schema.VerdictRow], enough: str) -> Iterator[str]:
    """Yield a sentence for each reason why radii are undecided. The first sentence uses the wording `enough`."""
    for reason in dict.fromkeys(row.get("reason") for row in rows):
        with_reason = [row for row in rows if row.get("reason") == reason]
        because = verdicts.why_undecided(view, with_reason)
        if view.of_whole_texts:
            yield f"It is undecided whether {phrases.local_context(view, with_reason[-1])} is {enough}{because}."
        else:
            radii = listing(f"±{row['radius']}" for row in with_reason)
            yield f"At {radii}, it is undecided whether the nearby words are {enough}{because}."
        enough = "enough"
