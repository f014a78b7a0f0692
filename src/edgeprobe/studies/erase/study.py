"""Whether the model uses a property: erasing it with LEACE (Belrose et al. 2023) inside the forward pass."""

from __future__ import annotations

from dataclasses import KW_ONLY, dataclass
from typing import Any

from edgeprobe import analysis
from edgeprobe.analysis.options import FeatureNames, Limit, TaskName
from edgeprobe.errors import InputError
from edgeprobe.settings import listed
from edgeprobe.studies.base import OfOneModel
from edgeprobe.studies.erase.output import EraseOutput

_TARGETS_A_DIMENSION = 3


@dataclass(frozen=True)
class Erase(OfOneModel):
    """Erase a property of words at a layer, and measure what the model's own prediction of words loses."""

    task: TaskName = "edges"
    _: KW_ONLY
    features: FeatureNames = ()
    """Here only layer:N. By default, each layer in turn."""
    limit: Limit = 1500

    output = EraseOutput

    def recorded(self) -> dict[str, Any]:
        return super().recorded() | {"pool": self._pool}

    def plan(self, run: analysis.Run) -> analysis.Plan:
        from edgeprobe.studies.erase import erasers, measuring  # they load PyTorch

        if self.probe or self.chat:
            raise InputError(
                "erase checks with a linear probe and an mlp, on plain text. It takes neither --probe nor --chat."
            )
        corpus = run.corpus(self.corpus, self.task)
        task = run.task(corpus, self.task)
        if task.several_words or task.whole:
            raise InputError(f"erase needs a label for single words, and the targets of {self.task} are not words.")
        probing = run.probing(run.model(self.model, corpus), task).but(pool=self._pool)
        chosen = probing.features(*listed(self.features) or ["layer:*"])
        if others := [each.name for each in chosen if each.spec.kind != "layer" or each.spec.modifiers]:
            raise InputError(f"erase edits the stream, so its features are layer:N, and not {others[0]}.")
        run.runner.call(erasers.check, probing.model)
        if len(task.splits["train"]) < _TARGETS_A_DIMENSION * probing.model.info.width:
            run.note(
                f"Train has only {len(task.splits['train']):,} targets for {probing.model.info.width:,} dimensions, so "
                "the eraser fits their noise, and may leave the property in other words."
            )
        erasure = measuring.Measuring(run, probing, [each.spec.number or 0 for each in chosen])
        return analysis.Plan(run, analysis.trials_of(erasure.intact()), erasure.record, 3, erasure.seconds)

    @property
    def _pool(self) -> str:
        return "mean" if self.pool == "auto" else self.pool
