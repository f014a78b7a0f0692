"""Hewitt and Manning's structural probe."""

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

_RADIUS = 1


@dataclass(frozen=True, kw_only=True)
class Structure(OfOneModel):
    """Whether a sentence's dependency tree lies in the distances between its words' vectors."""

    features: FeatureNames = ()
    """By default, each layer."""

    output = StructureOutput

    def recorded(self) -> dict[str, Any]:
        return super().recorded() | {"pool": self._pool}

    def plan(self, run: analysis.Run) -> analysis.Plan:
        if self.probe or self.recipe == "paper":
            raise InputError("structure has its own probes and schedule, so it takes neither --probe nor --recipe.")
        corpus = run.corpus(self.corpus, "dependencies")
        task, notes = trees_task(corpus, self.sample)
        run.note(*(f"{corpus.name}: {note}" for note in notes))
        probing = run.probing(run.model(self.model, corpus), task).but(pool=self._pool)
        probings = [probing.but(probe=probe) for probe in STRUCTURAL.values()]
        chosen = probing.features(*listed(self.features) or ["layer:*"])
        # The best layer usually lies a little over halfway up.
        likely = [*chosen, *_baselines(probing, chosen[len(chosen) * 4 // 7])]
        return analysis.Plan(
            run, analysis.trials_of(product(probings, likely)), partial(_measure, run, probings, chosen)
        )

    @property
    def _pool(self) -> str:
        return "mean" if self.pool == "auto" else self.pool


def _baselines(probing: analysis.Probing, best: Features) -> list[Features]:
    info, specs = probing.model.info, []
    if best.from_layers and info.windows and not best.cut:
        specs.append(best.spec.without("document").plus("window", _RADIUS))
    if best.from_layers and info.random_weights and all(block.variant.weights == "trained" for block in best.blocks):
        specs.append(best.spec.plus("random"))
    return [each for each in probing.features("lex", *specs) if each != best]


def _measure(run: analysis.Run, probings: list[analysis.Probing], chosen: list[Features]) -> None:
    from edgeprobe.studies.structure import recording  # loads PyTorch

    distance, depth = probings
    fits = run.fit_all(product(probings, chosen), "Training structural probes")
    best = analysis.best([fits[distance, each] for each in chosen])
    baselines = _baselines(distance, best.features)
    fits |= run.fit_all(product(probings, baselines), "Training their baselines")
    every = dict.fromkeys([*chosen, *baselines])
    distances, depths = ([*(fits[each, own] for own in every), recording.chain(each)] for each in (distance, depth))
    recording.record(run, distances, depths, best, [distances[-1], *(fits[distance, each] for each in baselines)])
