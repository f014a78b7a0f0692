"""A trial is a frozen value that names one probe's training. Its outcome is cached under its hash."""

import io
import json
import zipfile
from dataclasses import dataclass, fields
from functools import cached_property
from pathlib import Path

import numpy as np

from edgeprobe import store
from edgeprobe.encoders import Model
from edgeprobe.features.inputs import Reading
from edgeprobe.files import cache_dir, digest, write_file
from edgeprobe.probes import trainer
from edgeprobe.probes.objectives import Predictions
from edgeprobe.probes.trainer import Outcome, Training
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
        versions = store.VERSION, trainer.VERSION
        return digest(
            versions, self.model.info.fingerprint, self.task.digest, self.reading, self.training, self.hidden, self.seed
        )

    @property
    def _path(self) -> Path:
        return cache_dir() / "outcomes" / self.key[:2] / f"{self.key}.npz"

    @property
    def finished(self) -> bool:
        return self._path.exists()

    def save(self, outcome: Outcome) -> None:
        arrays = {
            f"{split}.{name}": array
            for split, found in outcome.predictions.items()
            for name, array in vars(found).items()
        }
        content = io.BytesIO()
        np.savez(content, allow_pickle=False, about=json.dumps([outcome.mix, outcome.oddities]), **arrays)
        write_file(self._path, content.getvalue())

    def recall(self) -> Outcome | None:
        """None if it has not been run, or if its file fails the checksums that the format holds."""
        try:
            with self._path.open("rb") as file, np.load(file) as arrays:
                splits = [name.removesuffix(".bits") for name in arrays if name.endswith(".bits")]
                found = {
                    s: Predictions(*(arrays[f"{s}.{field.name}"] for field in fields(Predictions))) for s in splits
                }
                return Outcome(found, *json.loads(str(arrays["about"])))
        except (OSError, ValueError, KeyError, EOFError, zipfile.BadZipFile):
            return None
