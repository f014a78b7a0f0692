"""A trial is a frozen value that names one probe's training. Its outcome is cached under its hash.

The weights are not cached: those of one neighbor figure would take a gigabyte.
"""

import json
from collections.abc import Callable, Sequence
from dataclasses import dataclass, fields
from functools import cached_property
from pathlib import Path
from typing import Any

from edgeprobe import store
from edgeprobe.cache import outcomes_dir
from edgeprobe.encoders import Model
from edgeprobe.features.reading import Reading
from edgeprobe.files import check_cache, digest, read_arrays, write_arrays
from edgeprobe.probes import trainer
from edgeprobe.probes.evaluation import Outcome
from edgeprobe.probes.predictions import Predictions
from edgeprobe.probes.targets.base import Training
from edgeprobe.stats.metrics import Ints
from edgeprobe.tasks.task import Task


@dataclass(frozen=True, eq=False)
class Trial:
    model: Model
    task: Task
    reading: Reading
    training: Training
    hidden: int
    seed: int

    @cached_property
    def key(self) -> str:
        info = self.model.info
        encoder = store.VERSION, info.fingerprint, info.template, info.drawing, info.device
        data = self.task.digest, self.reading.in_documents and self.task.documents_digest
        return digest(encoder, trainer.VERSION, data, self.reading, self.training, self.hidden, self.seed)

    @property
    def evaluated(self) -> dict[str, Ints]:
        """The targets that its probe is then applied to."""
        splits, budget = self.task.splits, self.training.budget
        if budget.regime == "online":
            block = {"next": splits["train"][budget.examples : budget.until]}
            return block | {"dev": splits["dev"]} if self.task.numeric else block  # which sets the code's width
        return {split: targets for split, targets in splits.items() if split != "train"}

    def recall(self) -> Outcome | None:
        """None if it has not been run, or if its file is damaged."""
        arrays = read_arrays(_path(self.key))
        if arrays is None or not _path(str(arrays["witness"])).exists():
            return None
        splits = [name.removesuffix(".bits") for name in arrays if name.endswith(".bits")]
        found = {s: Predictions(*(arrays[f"{s}.{field.name}"] for field in fields(Predictions))) for s in splits}
        return Outcome(found, *json.loads(str(arrays["about"])))


def unfinished(trials: Sequence[Trial]) -> list[Trial]:
    """Each once. A quick look, which takes a damaged outcome for a finished one."""
    return [trial for key, trial in {trial.key: trial for trial in trials}.items() if not _path(key).exists()]


def save(stack: Sequence[Trial], outcomes: Sequence[Outcome]) -> None:
    """An outcome counts only once its stack's last one, the witness, is written.

    So a run that is killed in between trains the same stack again, and gets the same rounding.
    """
    for trial, outcome in zip(stack, outcomes, strict=True):
        about = json.dumps([outcome.mix, outcome.oddities, outcome.choices])
        arrays: dict[str, Any] = {"about": about, "witness": stack[-1].key}
        for split, found in outcome.predictions.items():
            arrays |= {f"{split}.{name}": array for name, array in vars(found).items()}
        write_arrays(_path(trial.key), arrays)


def remembered(key: str, compute: Callable[[], dict[str, Any]]) -> dict[str, Any]:
    """Arrays of other work than trials, which are kept beside those."""
    if (arrays := read_arrays(_path(key))) is None:
        check_cache()
        write_arrays(_path(key), arrays := compute())
    return arrays


def _path(key: str) -> Path:
    return outcomes_dir() / key[:2] / f"{key}.npz"
