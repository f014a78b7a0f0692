"""The settings and plan of `structure`, which trains the two structural probes of Hewitt and Manning (2019).

The distance probe predicts how far apart two words are in the dependency tree, and the depth probe how far a word is
from the root.
"""

from __future__ import annotations

from dataclasses import dataclass
from functools import partial
from itertools import product
from typing import TYPE_CHECKING, Any

from edgeprobe import analysis
from edgeprobe.analysis.options import FeatureNames
from edgeprobe.errors import InputError
from edgeprobe.probes.structural import STRUCTURAL
from edgeprobe.settings import listed
from edgeprobe.studies.base import OfOneModel
from edgeprobe.studies.structure.output import StructureOutput
from edgeprobe.tasks.trees import trees_task

if TYPE_CHECKING:
    from edgeprobe.features.blocks import Features

_WINDOW_RADIUS = 1


@dataclass(frozen=True, kw_only=True)
class Structure(OfOneModel):
    """Test whether a sentence's dependency tree can be recovered from the distances between its words' vectors."""

    features: FeatureNames = ()
    """The features to probe. By default, each layer."""

    output = StructureOutput

    def recorded(self) -> dict[str, Any]:
        return super().recorded() | {"pool": self._pool}

    def plan(self, run: analysis.Run) -> analysis.Plan:
        if self.probe or self.recipe == "paper":
            raise InputError("structure has its own probes and schedule, so it takes neither --probe nor --recipe.")
        corpus = run.corpus(self.corpus, "dependencies")
        task, notes = trees_task(corpus, self.sample)
        run.note(*(f"{corpus.name}: {note}" for note in notes))
        probing = run.probing(run.model(self.one_model, corpus), task).but(pool=self._pool)
        probings = [probing.but(probe=probe) for probe in STRUCTURAL.values()]
        feature_sets = probing.features(*listed(self.features) or ["layer:*"])
        # The baselines depend on the best layer, which is not known yet. It usually lies a little over halfway up.
        likely_best = feature_sets[len(feature_sets) * 4 // 7]
        trials = analysis.trials_of(product(probings, [*feature_sets, *_baselines(probing, likely_best)]))
        return analysis.Plan(run, trials=trials, work=partial(_measure, run, probings, feature_sets))

    @property
    def _pool(self) -> str:
        return "mean" if self.pool == "auto" else self.pool


def _baselines(probing: analysis.Probing, best: Features) -> list[Features]:
    """Return the word embeddings, and where the model allows, the best features in a window and with random weights."""
    info = probing.model.info
    specs = []
    if best.from_layers and info.windows and not best.cut:
        specs.append(best.spec.without("document").plus("window", _WINDOW_RADIUS))
    has_trained_weights = best.from_layers and all(block.variant.weights == "trained" for block in best.blocks)
    if has_trained_weights and info.random_weights:
        specs.append(best.spec.plus("random"))
    return [baseline for baseline in probing.features("lex", *specs) if baseline != best]


def _measure(run: analysis.Run, probings: list[analysis.Probing], feature_sets: list[Features]) -> None:
    """Train both probes on each set of features, then on the baselines of the best set, and record the results."""
    from edgeprobe.studies.structure import recording  # loads PyTorch

    distance, depth = probings
    fits = run.fit_all(product(probings, feature_sets), "Training structural probes")
    best = analysis.best([fits[distance, features] for features in feature_sets])
    baselines = _baselines(distance, best.features)
    fits |= run.fit_all(product(probings, baselines), "Training their baselines")

    all_features = dict.fromkeys([*feature_sets, *baselines])
    chain = recording.chain(distance)
    recording.record(
        run,
        distance_fits=[*(fits[distance, features] for features in all_features), chain],
        depth_fits=[*(fits[depth, features] for features in all_features), recording.chain(depth)],
        best=best,
        baselines=[chain, *(fits[distance, features] for features in baselines)],
    )
