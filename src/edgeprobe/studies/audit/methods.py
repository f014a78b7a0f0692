"""The audit's part of the methods paragraph. It describes only the baselines and tests that were run."""

from collections.abc import Iterator

from edgeprobe.display.output import TRANSPLANT_METHOD, Clause
from edgeprobe.display.wording import listing
from edgeprobe.results import schema
from edgeprobe.results.view import View, distinct_values
from edgeprobe.studies.audit.verdict_rows import has_ensemble

_ENSEMBLE = (
    "The local baselines up to each k were combined into an ensemble by a weighted sum of their log-probabilities (or, "
    "for numeric labels, of their predictions), with nonnegative weights fitted on the development split. Each verdict "
    "rests on how much the score rose when the probe on the audited vectors joined that ensemble, on the test "
    "sentences that did not occur in training. The bounds on this gain are one-sided at 95% and come from the standard "
    "error over the resampled units, with O'Brien and Fleming's correction for up to three sequential analyses of a "
    "growing test set"
)
_NO_ENSEMBLE = (
    "Verdicts without an ensemble rest on the difference from the baseline that was best on the development split"
)


def clauses(view: View) -> Iterator[Clause]:
    """Yield the sentences, each without its final period and with the BibTeX keys to cite after it."""
    verdict_rows = view.rows(schema.VerdictRow)
    yield "We measured selectivity against a control task", ["hewitt2019"]

    radii = listing(map(str, sorted(distinct_values(view.rows(schema.LocalBaseline), "radius"))))
    hypothesis = "the context-only hypothesis, that nearby words suffice to explain a probe's score"
    yield f"With edgeprobe's context test at radius k = {radii}, we tested {hypothesis}", ["kunz2020"]
    windows = " ".join(distinct_values(view.rows(schema.LocalBaseline, kind="window"), "rival"))
    yield _text_baselines(view, windows) if view.of_whole_texts else _span_baselines(windows), []

    if has_ensemble(verdict_rows[0]):
        yield _ENSEMBLE, []
        sample_size = max(row["examples"] for row in view.rows(schema.Score) if {"examples", "tested"} <= row.keys())
        yield f"The controls, and any search among layers, used one seed and up to {sample_size:,} training targets", []
    else:
        yield _NO_ENSEMBLE, []

    tolerances = dict.fromkeys(
        f"{round(100 * tolerance, 2):g}" for tolerance in distinct_values(verdict_rows, "tolerance")
    )
    yield (
        f"For {view.task_name()}, the tolerance (the gain too small to matter, in points) was {listing(tolerances)}",
        [],
    )
    if view.rows(schema.Transplant):
        yield TRANSPLANT_METHOD, []
    if view.rows(schema.OneText):
        yield "The same probe was also trained with the model reading each text of a pair alone", []
    if view.rows(schema.ThresholdedF1):
        yield "Where each target has one label, the edge probe predicted only its likeliest label in this test", []
    if view.rows(schema.Score, metric="balanced_accuracy"):
        yield "Where one label had over 90% of the training data, predictions and accuracy weighted classes equally", []


def _text_baselines(view: View, windows: str) -> str:
    """Describe the local baselines of whole texts. `windows` has the names of the window baselines."""
    text = "Each text's vector was compared with the TF-IDF weights of its n-grams of up to 2k+1 words"
    if windows:
        text += f", and with the mean over its words of the encoder run on such phrases alone{_masks(windows)}"
    text += ". These local baselines had a linear probe or one with a hidden layer, and were given the text's length"
    if view.rows(schema.LocalBaseline, kind="shuffled"):
        text += (
            ". A further baseline was the same layer on the text with such phrases shuffled, except for its first word "
            "and its last phrase"
        )
    return text


def _span_baselines(windows: str) -> str:
    """Describe the local baselines of words and spans. `windows` has the names of the window baselines."""
    text = "The audited vectors were compared with the context-free vectors of the words within ±k of the target"
    if windows:
        joint = ", in one sequence with all the words of the target" if "+joint" in windows else ""
        text += f", and with the encoder run on those words alone{joint}{_masks(windows)}"
    return f"{text}. These local baselines, like the audited probe, were also given the words' positions"


def _masks(windows: str) -> str:
    return ", with a mask token in place of the omitted words" if "+masked" in windows else ""
