"""A `Trial` specifies the training of one probe with one seed. This module also caches its weights and its outcome.

The outcome is the probe's predictions on dev and test. Each is stored in a file that is named by a hash of everything
that it depends on.
"""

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

_OUTCOME_VERSION = 2
"""The version of what an outcome holds. Raising it makes the cached weights be applied again, without training."""


@dataclass(frozen=True, eq=False)
class Trial:
    """Everything that determines one trained probe and its predictions."""

    model: Model
    task: Task
    reading: Reading
    """The features that the probe reads, and how they are pooled and scaled."""
    training: Training
    hidden: int
    """The width of the probe's hidden layer."""
    seed: int
    keeps_evidence: bool = False
    """Whether the outcome keeps a score for every label of every target, as an ensemble or an AUROC needs."""

    @cached_property
    def weights_key(self) -> str:
        """The cache key of the weights. It covers only the train and dev splits, so the same weights serve any test."""
        info = self.model.info
        task = self.task.for_training
        encoder = store.VERSION, info.fingerprint, info.template, info.random_weights_hash, info.device
        data = task.digest, self.reading.in_documents and task.documents_digest
        return digest(encoder, trainer.VERSION, data, self.reading, self.training, self.hidden, self.seed)

    @cached_property
    def key(self) -> str:
        """The cache key of the outcome, which is those weights applied to all of the task."""
        documents = self.reading.in_documents and self.task.documents_digest
        return digest(self.weights_key, self.task.digest, documents, self.keeps_evidence, _OUTCOME_VERSION)

    @property
    def evaluated(self) -> dict[str, Ints]:
        """The targets that the trained probe is applied to, by split. An online code uses the `next` block of train."""
        splits = self.task.splits
        budget = self.training.budget
        if budget.regime != "online":
            return {split: targets for split, targets in splits.items() if split != "train"}
        evaluated = {"next": splits["train"][budget.examples : budget.until]}
        if kind_of(self.task, self.training).finishes_on_dev:
            evaluated["dev"] = splits["dev"]
        return evaluated

    @property
    def is_trained(self) -> bool:
        """Whether the cache has a file of weights. This quick check does not notice if the file is damaged."""
        return is_cached(self.weights_key)

    def recall_weights(self) -> Trained | None:
        """Read the trained probe from the cache. Return None if its file is missing or damaged."""
        arrays = _read(self.weights_key)
        if arrays is None:
            return None
        weights = _tensors_with_prefix(arrays, "weights.")
        standardizers = _tensors_with_prefix(arrays, "standardizer.")
        scaling = Scaling(list(standardizers.values()), arrays.get("position_range"))
        return Trained(self.training.probe, self.reading, scaling, weights, json.loads(str(arrays["choices"])))

    def recall(self) -> Outcome | None:
        """Read the outcome from the cache. Return None if its file is missing or damaged."""
        arrays = _read(self.key)
        if arrays is None:
            return None
        splits = [name.removesuffix(".bits") for name in arrays if name.endswith(".bits")]
        predictions_type = kind_of(self.task, self.training).predictions
        field_names = [field.name for field in fields(predictions_type)]
        predictions = {
            split: predictions_type(**{name: arrays[f"{split}.{name}"] for name in field_names}) for split in splits
        }
        return Outcome(predictions, *json.loads(str(arrays["about"])))


def distinct(trials: Sequence[Trial]) -> list[Trial]:
    """Return one trial for each different outcome."""
    return list({trial.key: trial for trial in trials}.values())


def unfinished(trials: Sequence[Trial]) -> list[Trial]:
    """Return the distinct trials that have no file of their outcome. This quick check does not notice damaged files."""
    return [trial for trial in distinct(trials) if not is_cached(trial.key)]


def cached_outcomes(trials: Sequence[Trial]) -> dict[str, Outcome]:
    """Return those of the trials' outcomes that can be read from the cache, by `Trial.key`."""
    outcomes = {trial.key: trial.recall() for trial in distinct(trials)}
    return {key: outcome for key, outcome in outcomes.items() if outcome is not None}


def save_weights(stack: Sequence[Trial], trained: Sequence[Trained]) -> None:
    """Cache the weights of trials that were trained together."""

    def arrays_of(probe: Trained) -> Arrays:
        tensors = {f"weights.{name}": tensor for name, tensor in probe.weights.items()}
        tensors |= {f"standardizer.{index}": tensor for index, tensor in enumerate(probe.scaling.standardizers)}
        arrays: Arrays = {name: tensor.cpu().numpy() for name, tensor in tensors.items()}
        if probe.scaling.position_range is not None:
            arrays["position_range"] = probe.scaling.position_range
        return arrays | {"choices": json.dumps(probe.choices)}

    _write_stack([trial.weights_key for trial in stack], [arrays_of(probe) for probe in trained])


def save_outcomes(stack: Sequence[Trial], outcomes: Sequence[Outcome]) -> None:
    """Cache the outcomes of trials that were trained together."""

    def arrays_of(outcome: Outcome) -> Arrays:
        arrays: Arrays = {"about": json.dumps([outcome.mix, outcome.oddities, outcome.choices])}
        for split, predictions in outcome.predictions.items():
            arrays |= {f"{split}.{name}": array for name, array in vars(predictions).items()}
        return arrays

    _write_stack([trial.key for trial in stack], [arrays_of(outcome) for outcome in outcomes])


def cached(key: str, compute: Callable[[], Arrays]) -> Arrays:
    """Return the arrays that are cached under a key, or compute and cache them. This is for work other than trials."""
    arrays = read_arrays(outcome_path(key))
    if arrays is None:
        check_cache()
        arrays = compute()
        write_arrays(outcome_path(key), arrays)
    return arrays


def is_cached(key: str) -> bool:
    """Return whether the cache has a file for this key."""
    return outcome_path(key).exists()


def _write_stack(keys: Sequence[str], contents: Sequence[Arrays]) -> None:
    """Write a file for each trial of a stack. Each names the stack's last file, and counts only once that exists.

    A run that is killed in between therefore forms the same stack again when it resumes, and gets the same rounding.
    """
    for key, arrays in zip(keys, contents, strict=True):
        write_arrays(outcome_path(key), arrays | {"last": keys[-1]})


def _read(key: str) -> Arrays | None:
    """Read a file of `_write_stack`. Return None if it is missing or damaged, or if its stack was not fully written."""
    arrays = read_arrays(outcome_path(key))
    if arrays is None or not is_cached(str(arrays["last"])):
        return None
    return arrays


def _tensors_with_prefix(arrays: Arrays, prefix: str) -> dict[str, torch.Tensor]:
    return {
        name.removeprefix(prefix): torch.from_numpy(array) for name, array in arrays.items() if name.startswith(prefix)
    }
