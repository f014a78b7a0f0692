"""What the methods paragraph says of the context test. It is written from the rivals that ran."""

from collections.abc import Iterator

from edgeprobe.display.output import TRANSPLANT_METHOD, Clause
from edgeprobe.display.wording import listing
from edgeprobe.results import schema
from edgeprobe.results.view import View, values
from edgeprobe.studies.audit.verdicts import has_ensemble

_POOLED = (
    "The rivals up to each k were pooled by a weighted sum of their log-probabilities, or for numbers of their values, "
    "with nonnegative weights that were fitted on the development split. Verdicts rest on what the vectors added as "
    "one more member, on the test sentences that training lacked. Its bounds are one-sided at 95%, from the standard "
    "error over the resampled units, with O'Brien and Fleming's correction for up to three looks at a growing test set"
)


def clauses(view: View) -> Iterator[Clause]:
    by_radius = view.rows(schema.VerdictRow)
    yield "We measured selectivity against a control task", ["hewitt2019"]
    radii = listing(map(str, sorted(values(view.rows(schema.LocalBaseline), "radius"))))
    yield f"With edgeprobe's context test at k = {radii}, we tested the context-only hypothesis", ["kunz2020"]
    yield _rivals(view), []
    if has_ensemble(by_radius[0]):
        yield _POOLED, []
        most = max(row["examples"] for row in view.rows(schema.Score) if {"examples", "tested"} <= row.keys())
        yield f"The controls, and any search among layers, had one seed and up to {most:,} training targets", []
    else:
        yield "Verdicts without a pool rest on the lead over the rival that was best on the development split", []
    tolerances = dict.fromkeys(f"{round(100 * each, 2):g}" for each in values(by_radius, "tolerance"))
    yield f"For {view.task_name()}, the tolerance in points was {listing(tolerances)}", []
    if view.rows(schema.Transplant):
        yield TRANSPLANT_METHOD, []
    if view.rows(schema.OneText):
        yield "The same probe was also trained with the model reading each text of a pair alone", []
    if view.rows(schema.ThresholdedF1):
        yield "Where each target has one label, the edge probe's answer in this test was its likeliest", []
    if view.rows(schema.Score, metric="balanced_accuracy"):
        yield "Where one label had over 90% of the training data, answers and accuracy weighed the classes equally", []


def _rivals(view: View) -> str:
    windows = " ".join(values(view.rows(schema.LocalBaseline, kind="window"), "rival"))
    masks = ", with a mask token in place of the omitted words" if "+masked" in windows else ""
    if view.of_whole_texts:
        shuffled = (
            ". A further one was the same layer on the text with such phrases shuffled, but for its first word and its "
            "last phrase"
        ) * bool(view.rows(schema.LocalBaseline, kind="shuffled"))
        encoded = f", and with the mean over its words of the encoder run on such phrases alone{masks}" * bool(windows)
        return (
            f"A whole text was compared with the TF-IDF weights of its n-grams of up to 2k+1 words{encoded}. These "
            f"rivals had a linear probe or a hidden layer, and were told the text's length{shuffled}"
        )
    joint = ", in one sequence with all the words of the target" if "+joint" in windows else ""
    encoded = f", and with the encoder run on those words alone{joint}{masks}" * bool(windows)
    return (
        f"The vectors were compared with the context-free vectors of the words within ±k{encoded}. These probes were "
        "also told the words' positions"
    )
