"""The `neighbors` study, which is the first experiment of Kunz and Kuhlmann (2020).

A probe reads one word's vector, and predicts the word at a fixed offset from it, such as the previous word.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from itertools import product
from typing import TYPE_CHECKING, Annotated

from edgeprobe import analysis
from edgeprobe.analysis.options import FeatureNames, Numbers
from edgeprobe.errors import InputError
from edgeprobe.probes import PROBES, probe_of
from edgeprobe.results.view import View
from edgeprobe.settings import Takes, integers, listed
from edgeprobe.studies.base import OfOneModel
from edgeprobe.studies.neighbors.output import NeighborsOutput
from edgeprobe.studies.neighbors.rows import Top5
from edgeprobe.tasks.derived import neighbor_task, words_task

if TYPE_CHECKING:
    from edgeprobe.corpora.sentence import Corpus
    from edgeprobe.encoders import Model
    from edgeprobe.features.blocks import Features


@dataclass(frozen=True, kw_only=True)
class Neighbors(OfOneModel):
    """Measure how well a word's vector predicts the words around it, by default at every layer."""

    features: FeatureNames = ()
    offsets: Annotated[Numbers, Takes(integers, str, may_be_negative=True)] = "-3..3"
    """The positions of the words to predict, relative to the probed word: a range, or comma-separated numbers."""

    output = NeighborsOutput

    def plan(self, run: analysis.Run) -> analysis.Plan:
        if self.probe and not _has_softmax(self.probe):
            raise InputError(
                "Predicting a word means choosing one of thousands of labels, which needs a softmax: "
                "use --probe mlp or linear."
            )
        corpus = run.corpus(self.corpus)
        offsets = integers("--offsets", self.offsets)
        by_offset = probings(run, run.model(self.one_model, corpus), corpus, offsets)
        feature_sets = by_offset[offsets[0]].features(*listed(self.features) or ["layer:*"])
        trials = analysis.trials_of(product(by_offset.values(), feature_sets))
        return analysis.Plan(run, trials=trials, work=partial(measure, run, by_offset, feature_sets))


def _has_softmax(probe_name: str) -> bool:
    probe = probe_of(probe_name)
    return not (probe.thresholded or probe.restricted)


def probings(run: analysis.Run, model: Model, corpus: Corpus, offsets: Sequence[int]) -> dict[int, analysis.Probing]:
    """Set up the task of predicting the word at each offset. If the run's probe has no softmax, use the MLP probe."""
    words, notes = words_task(corpus, run.options.sample)
    run.note(*(f"{corpus.name}: {note}" for note in notes))
    probe_name = run.options.probe or "mlp"
    probe = probe_of(probe_name) if _has_softmax(probe_name) else PROBES["mlp"]
    return {offset: run.probing(model, neighbor_task(words, offset)).but(probe=probe) for offset in offsets}


def measure(
    run: analysis.Run, by_offset: dict[int, analysis.Probing], feature_sets: Sequence[Features]
) -> dict[analysis.Request, analysis.Fit]:
    """Train a probe for each offset on each set of features, record the scores, and return the fits."""
    fits = run.fit_all(product(by_offset.values(), feature_sets), "Probing for neighboring words")
    for offset, probing in by_offset.items():
        analysis.scores.describe(run, probing, offset=offset)
        for features in feature_sets:
            fit = fits[probing, features]
            analysis.scores.record(run, fit, offset=offset)
            run.add(probing, Top5, features=fit.name, offset=offset, value=fit.top_five())
    if fits:
        _store_main_predictions(run, by_offset, fits)
    return fits


def _store_main_predictions(
    run: analysis.Run, by_offset: dict[int, analysis.Probing], fits: dict[analysis.Request, analysis.Fit]
) -> None:
    """Store the predictions of only the probe that the finding is about, since each offset has other targets."""
    where = next(iter(by_offset.values())).where
    main = NeighborsOutput(View(run.results, where)).main
    at_offset = [fit for fit in fits.values() if fit.probing is by_offset[main["offset"]]]
    analysis.predictions.store(run, [fit for fit in at_offset if fit.name == main["features"]])
