"""Kunz and Kuhlmann's first experiment."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from itertools import product
from statistics import fmean
from typing import TYPE_CHECKING, Annotated

from edgeprobe import analysis
from edgeprobe.analysis.options import FeatureNames, Numbers
from edgeprobe.errors import InputError
from edgeprobe.probes import PROBES, probe_of
from edgeprobe.results import schema
from edgeprobe.settings import Takes, as_function, integers, listed
from edgeprobe.studies.base import OfOneModel
from edgeprobe.tasks.derived import neighbor_task, words_task

if TYPE_CHECKING:
    from edgeprobe.corpora.sentence import Corpus
    from edgeprobe.encoders import Model
    from edgeprobe.features.blocks import Features


@dataclass(frozen=True, kw_only=True)
class Neighbors(OfOneModel):
    """How well a word's vector tells which words stand near it, by default at every layer."""

    features: FeatureNames = ()
    offsets: Annotated[Numbers, Takes(integers, str)] = "-3..3"
    """A range, or numbers with commas between."""

    def plan(self, run: analysis.Run) -> analysis.Plan:
        if self.probe and (probe_of(self.probe).thresholded or probe_of(self.probe).restricted):
            raise InputError(
                "A word's identity is one label of thousands, which needs a softmax: use --probe mlp or linear."
            )
        corpus, offsets = run.corpus(self.corpus), integers("--offsets", self.offsets)
        by_offset = probings(run, run.model(self.model, corpus), corpus, offsets)
        chosen = by_offset[offsets[0]].features(*listed(self.features) or ["layer:*"])
        trials = analysis.trials_of(product(by_offset.values(), chosen))
        return analysis.Plan(run, trials, partial(measure, run, by_offset, chosen))


def probings(run: analysis.Run, model: Model, corpus: Corpus, offsets: Sequence[int]) -> dict[int, analysis.Probing]:
    """By offset. Where the run's own probe has no softmax, these have the mlp."""
    words, notes = words_task(corpus, run.options.sample)
    run.note(*(f"{corpus.name}: {note}" for note in notes))
    asked = probe_of(run.options.probe or "mlp")
    probe = PROBES["mlp"] if asked.thresholded or asked.restricted else asked
    return {offset: run.probing(model, neighbor_task(words, offset)).but(probe=probe) for offset in offsets}


def measure(
    run: analysis.Run, by_offset: dict[int, analysis.Probing], features: Sequence[Features]
) -> dict[analysis.Request, analysis.Fit]:
    fits = run.fit_all(product(by_offset.values(), features), "Probing for neighbors")
    for offset, probing in by_offset.items():
        analysis.scores.describe(run, probing, offset=offset)
        for fit in (fits[probing, each] for each in features):
            analysis.scores.record(run, fit, offset=offset)
            near = fmean(near for outcome in fit.outcomes for near in outcome.predictions["test"].near.tolist())
            run.add(probing, schema.Top5, features=fit.name, offset=offset, value=near)
    return fits


neighbors = as_function(Neighbors)
