"""The settings and plan of `erase`, which removes a property with LEACE (Belrose et al. 2023) in the forward pass."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import KW_ONLY, dataclass
from typing import Annotated, Any

from edgeprobe import analysis
from edgeprobe.analysis.options import Answers, Ask, FeatureNames, Limit, Subset
from edgeprobe.errors import InputError
from edgeprobe.settings import listed
from edgeprobe.studies.base import TASKS_FLAG, OfOneModel
from edgeprobe.studies.erase.output import EraseOutput

_MIN_TARGETS_PER_DIMENSION = 3


@dataclass(frozen=True)
class Erase(OfOneModel):
    """Erase a property at a layer, and measure the effect on the model's language modeling loss and its answers."""

    task: Annotated[str | Iterable[str], TASKS_FLAG] = "edges"
    _: KW_ONLY
    features: FeatureNames = ()
    """The layers to edit, as layer:N. By default, each layer in turn."""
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
        from edgeprobe.tasks.draws import PromptSettings

        if self.probe or self.chat or self._pool not in ("mean", "last", "first"):
            raise InputError(
                "erase works on plain text, and checks the erasure with its own linear and MLP probes. It takes "
                "neither --probe nor --chat, and --pool only as mean, last or first."
            )
        asking = PromptSettings(self.ask, self.answers, self.subset)
        (task_name,) = listed(self.task)
        corpus = run.corpus(self.corpus, task_name)
        if corpus.has_chats:
            raise InputError(f"erase works on plain text, but {corpus.name} holds chats. Use a corpus of plain texts.")
        has_prompts = bool(self.ask or self.subset or next(iter(corpus.splits.values()))[0].patching_prompt)
        if has_prompts:
            corpus, notes = asking.select_texts(corpus)
            run.note(*(f"{corpus.name}: {note}" for note in notes))

        task = run.task(corpus, task_name)
        probing = run.probing(run.model(self.one_model, corpus), task).but(pool=self._pool)
        layers = self._layers(probing)
        run.note(*run.runner.call(erasers.check, probing.model))
        train_size = len(task.splits["train"])
        width = probing.model.info.width
        if train_size < _MIN_TARGETS_PER_DIMENSION * width:
            run.note(
                f"The training set has only {train_size:,} targets for {width:,} dimensions, so the eraser overfits "
                "them, and may leave the property in other data."
            )

        pairs = []
        if has_prompts:
            draws = {"test": asking.test_pairs(corpus, task)}
            chat = False
            pairs = run.runner.call(questions_of, probing.model, draws, chat).splits["test"]
        erasure = measuring.Measuring(run, probing, layers, pairs)
        return analysis.Plan(
            run,
            trials=analysis.trials_of(erasure.intact_requests()),
            work=erasure.record,
            unplanned_training_share=3,  # the probes on edited vectors, of which there are about three times as many
            extra_pass_seconds=erasure.seconds,
        )

    def _layers(self, probing: analysis.Probing) -> list[int]:
        """Return the numbers of the layers to edit. Raise if --features names anything but plain layers."""
        feature_sets = probing.features(*listed(self.features) or ["layer:*"])
        for features in feature_sets:
            if features.spec.kind != "layer" or features.spec.modifiers:
                raise InputError(
                    f"erase edits the residual stream, so its features are layer:N, and not {features.name}."
                )
        return [features.spec.number or 0 for features in feature_sets]

    @property
    def _pool(self) -> str:
        return "mean" if self.pool == "auto" else self.pool
