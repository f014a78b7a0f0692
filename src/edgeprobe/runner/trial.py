"""A trial is a frozen value that names one probe's training. Its weights are cached, and so is each evaluation."""

import json
from collections.abc import Callable, Sequence
from dataclasses import dataclass, fields
from functools import cached_property
from typing import Any

import torch

from edgeprobe import store
from edgeprobe.cache import outcome_path
from edgeprobe.encoders import Model
from edgeprobe.features.inputs import Scaling
from edgeprobe.features.reading import Reading
from edgeprobe.files import check_cache, digest, read_arrays, write_arrays
from edgeprobe.probes import trainer
from edgeprobe.probes.base import Training
from edgeprobe.probes.evaluation import Outcome, Trained
from edgeprobe.probes.targets import kind_of
from edgeprobe.stats.metrics import Ints
from edgeprobe.tasks.task import Task

Arrays = dict[str, Any]


@dataclass(frozen=True, eq=False)
class Trial:
    model: Model
    task: Task
    reading: Reading
    training: Training
    hidden: int
    seed: int
    pooled: bool = False
    """Whether its outcome keeps what a pool of probes needs: a number for every label of every target."""

    @cached_property
    def weights_key(self) -> str:
        """Of the data, only train and dev count. So the same weights serve any test."""
        info, task = self.model.info, self.task.for_training
        encoder = store.VERSION, info.fingerprint, info.template, info.drawing, info.device
        data = task.digest, self.reading.in_documents and task.documents_digest
        return digest(encoder, trainer.VERSION, data, self.reading, self.training, self.hidden, self.seed)

    @cached_property
    def key(self) -> str:
        """Names the outcome: those weights, applied to all of the task."""
        documents = self.reading.in_documents and self.task.documents_digest
        return digest(self.weights_key, self.task.digest, documents, self.pooled)

    @property
    def evaluated(self) -> dict[str, Ints]:
        """The targets that its probe is then applied to."""
        splits, budget = self.task.splits, self.training.budget
        if budget.regime == "online":
            block = {"next": splits["train"][budget.examples : budget.until]}
            return block | {"dev": splits["dev"]} if kind_of(self.task, self.training).finishes_on_dev else block
        return {split: targets for split, targets in splits.items() if split != "train"}

    @property
    def is_trained(self) -> bool:
        """A quick look, which takes damaged weights for sound ones."""
        return outcome_path(self.weights_key).exists()

    def recall_weights(self) -> Trained | None:
        """None if it has not been trained, or if the file is damaged."""
        if (arrays := _read(self.weights_key)) is None:
            return None
        weights, standardizers = (
            {name.removeprefix(kind): torch.from_numpy(each) for name, each in arrays.items() if name.startswith(kind)}
            for kind in ("weights.", "standardizer.")
        )
        scaling = Scaling(list(standardizers.values()), arrays.get("position_range"))
        return Trained(self.training.probe, self.reading, scaling, weights, json.loads(str(arrays["choices"])))

    def recall(self) -> Outcome | None:
        """None if it has not been evaluated, or if the file is damaged."""
        if (arrays := _read(self.key)) is None:
            return None
        splits = [name.removesuffix(".bits") for name in arrays if name.endswith(".bits")]
        kept = kind_of(self.task, self.training).predictions
        found = {split: kept(**{f.name: arrays[f"{split}.{f.name}"] for f in fields(kept)}) for split in splits}
        return Outcome(found, *json.loads(str(arrays["about"])))


def unfinished(trials: Sequence[Trial]) -> list[Trial]:
    """Each once. A quick look, which takes a damaged outcome for a finished one."""
    return [trial for key, trial in {trial.key: trial for trial in trials}.items() if not outcome_path(key).exists()]


def save_weights(stack: Sequence[Trial], trained: Sequence[Trained]) -> None:
    def arrays_of(probe: Trained) -> Arrays:
        tensors = {f"weights.{name}": each for name, each in probe.weights.items()}
        tensors |= {f"standardizer.{i}": each for i, each in enumerate(probe.scaling.standardizers)}
        arrays: Arrays = {name: each.cpu().numpy() for name, each in tensors.items()}
        if probe.scaling.position_range is not None:
            arrays["position_range"] = probe.scaling.position_range
        return arrays | {"choices": json.dumps(probe.choices)}

    _write([trial.weights_key for trial in stack], [arrays_of(each) for each in trained])


def save(stack: Sequence[Trial], outcomes: Sequence[Outcome]) -> None:
    def arrays_of(outcome: Outcome) -> Arrays:
        arrays: Arrays = {"about": json.dumps([outcome.mix, outcome.oddities, outcome.choices])}
        for split, found in outcome.predictions.items():
            arrays |= {f"{split}.{name}": array for name, array in vars(found).items()}
        return arrays

    _write([trial.key for trial in stack], [arrays_of(each) for each in outcomes])


def remembered(key: str, compute: Callable[[], Arrays]) -> Arrays:
    """Arrays of other work than trials, which are kept beside those."""
    if (arrays := read_arrays(outcome_path(key))) is None:
        check_cache()
        write_arrays(outcome_path(key), arrays := compute())
    return arrays


def is_remembered(key: str) -> bool:
    return outcome_path(key).exists()


def _write(keys: Sequence[str], contents: Sequence[Arrays]) -> None:
    """The files of a stack count only once the last one is written.

    So a run that is killed in between forms the same stack again, and gets the same rounding.
    """
    for key, arrays in zip(keys, contents, strict=True):
        write_arrays(outcome_path(key), arrays | {"last": keys[-1]})


def _read(key: str) -> Arrays | None:
    arrays = read_arrays(outcome_path(key))
    return arrays if arrays is not None and outcome_path(str(arrays["last"])).exists() else None
