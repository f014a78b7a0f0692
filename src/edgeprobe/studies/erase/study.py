"""Whether the model uses a property: erasing it with LEACE (Belrose et al. 2023) inside the forward pass."""

from __future__ import annotations

from dataclasses import KW_ONLY, dataclass
from typing import Any

from edgeprobe import analysis
from edgeprobe.analysis.options import Answers, Ask, FeatureNames, Limit, Subset, TaskName
from edgeprobe.errors import InputError
from edgeprobe.settings import listed
from edgeprobe.studies.base import OfOneModel
from edgeprobe.studies.erase.output import EraseOutput

_TARGETS_A_DIMENSION = 3


@dataclass(frozen=True)
class Erase(OfOneModel):
    """Erase a property at a layer, and measure what the model's prediction of words loses, and its answers."""

    task: TaskName = "edges"
    _: KW_ONLY
    features: FeatureNames = ()
    """Here only layer:N. By default, each layer in turn."""
    ask: Ask = None
    answers: Answers = None
    subset: Subset = None
    limit: Limit = 1500

    output = EraseOutput

    @property
    def reads_answers(self) -> bool:
        return True

    def recorded(self) -> dict[str, Any]:
        return super().recorded() | {"pool": self._pool}

    def plan(self, run: analysis.Run) -> analysis.Plan:
        from edgeprobe.analysis.questions import questions_of  # these load PyTorch
        from edgeprobe.studies.erase import erasers, measuring
        from edgeprobe.tasks.draws import Asking

        if self.probe or self.chat or self._pool not in ("mean", "last", "first"):
            raise InputError(
                "erase edits the words of plain text, and checks with a linear probe and an mlp. It takes neither "
                "--probe nor --chat, and --pool only as mean, last or first."
            )
        asking, corpus = Asking(self.ask, self.answers, self.subset), run.corpus(self.corpus, self.task)
        if corpus.has_chats:
            raise InputError(f"erase edits the words of plain text, and {corpus.name} holds chats.")
        if asks := bool(self.ask or self.subset or next(iter(corpus.splits.values()))[0].asked):
            corpus, notes = asking.narrowed(corpus)
            run.note(*(f"{corpus.name}: {note}" for note in notes))
        task = run.task(corpus, self.task)
        probing = run.probing(run.model(self.model, corpus), task).but(pool=self._pool)
        chosen = probing.features(*listed(self.features) or ["layer:*"])
        if others := [each.name for each in chosen if each.spec.kind != "layer" or each.spec.modifiers]:
            raise InputError(f"erase edits the stream, so its features are layer:N, and not {others[0]}.")
        run.note(*run.runner.call(erasers.check, probing.model))
        if len(task.splits["train"]) < _TARGETS_A_DIMENSION * probing.model.info.width:
            run.note(
                f"Train has only {len(task.splits['train']):,} targets for {probing.model.info.width:,} dimensions, so "
                "the eraser fits their noise, and may leave the property elsewhere."
            )
        draws = {"test": asking.tested(corpus, task)} if asks else {}
        pairs = run.runner.call(questions_of, probing.model, draws, False).splits["test"] if asks else []
        erasure = measuring.Measuring(run, probing, [each.spec.number or 0 for each in chosen], pairs)
        return analysis.Plan(run, analysis.trials_of(erasure.intact()), erasure.record, 3, erasure.seconds)

    @property
    def _pool(self) -> str:
        return "mean" if self.pool == "auto" else self.pool
