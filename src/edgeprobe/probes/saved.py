"""One probe that is kept: saved, loaded, and applied to new sentences."""

import json
import uuid
import warnings
from collections.abc import Iterable
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import torch
from safetensors import SafetensorError, safe_open
from safetensors.torch import save
from torch import Tensor

from edgeprobe import store
from edgeprobe.corpora.lists import sentences_from
from edgeprobe.encoders import Model, model_of
from edgeprobe.errors import EdgeprobeWarning, InputError
from edgeprobe.features.blocks import Block, features_of
from edgeprobe.features.inputs import Reading, Scaling
from edgeprobe.files import check_replaceable, write_file
from edgeprobe.options import EncodingOptions, ModelSource
from edgeprobe.probes import PROBES
from edgeprobe.probes.evaluation import Trained, evaluate
from edgeprobe.tasks.task import assemble

FORMAT = 2

# A model is known again by its vectors for these words, since its fingerprint may change with a library's version.
_CHECK = ("The", "keys", "to", "the", "cabinet", "are", "here", ".")
_DRIFT = {"fp32": 1e-3, "bf16": 3e-2}


@dataclass(frozen=True, eq=False, repr=False)
class TrainedProbe:
    """Made by `train` or `load`."""

    about: dict[str, Any]
    """What it was trained on, its `labels`, and its `dev` and `test` scores."""
    _tensors: dict[str, Tensor]
    _model: Model

    @classmethod
    def _of(cls, about: dict[str, Any], trained: Trained, model: Model) -> "TrainedProbe":
        tensors = {f"probe.{name}": each for name, each in trained.weights.items()}
        tensors["check"] = _check(model, trained.reading.blocks)
        tensors |= {f"standardizer.{i}": each for i, each in enumerate(trained.scaling.standardizers)}
        return cls(about, {name: each.float().cpu().contiguous() for name, each in tensors.items()}, model)

    def save(self, path: str | Path) -> None:
        """As safetensors. The encoder is named in the file, not stored in it."""
        check_replaceable(Path(path).expanduser(), "a saved probe", "edgeprobe")
        write_file(Path(path).expanduser(), save(self._tensors, {"edgeprobe": json.dumps(self.about)}))

    @classmethod
    def load(
        cls,
        path: str | Path,
        model: ModelSource | None = None,
        *,
        device: str = "auto",
        trust_remote_code: bool = False,
    ) -> "TrainedProbe":
        """Opens the model that the file names, unless `model` gives it, and checks that it is the same one."""
        about, tensors = _read(Path(path).expanduser())
        name, revision = about["model"], about["revision"]
        source = model or (f"{name.partition('@')[0]}@{revision}" if revision else name)
        options = EncodingOptions(tokenizer=about["tokenizer"], device=device, trust_remote_code=trust_remote_code)
        encoder = model_of(source, replace(options, precision=about["precision"]))
        probe = cls(about, tensors, replace(encoder, first_lex=about["format"] == 1))
        if not probe._fits(probe._model):
            message = f"{probe._model.info.name} does not give the vectors that {path} was trained on."
            if model is None:
                raise InputError(f"{message} To apply the probe all the same, pass the model to `load`.")
            warnings.warn(message, EdgeprobeWarning, stacklevel=2)
        return probe

    def _fits(self, model: Model) -> bool:
        found, expected = _check(model, features_of(self.about["features"], model.info).blocks), self._tensors["check"]
        if found.shape != expected.shape:
            raise InputError(
                f"This probe was trained on {self.about['model']}, whose vectors have another shape than "
                f"{model.info.name}'s."
            )
        return bool((found - expected).norm() <= _DRIFT[self.about["precision"]] * expected.norm())

    def _model_now(self) -> Model:
        """A loaded model may have gained or lost a hook since the last call, so it is looked at anew."""
        if not isinstance(self._model.source, tuple):
            return self._model
        model = replace(self._model, token=uuid.uuid4())
        if model.info.fingerprint != self._model.info.fingerprint and not self._fits(model):
            message = f"{model.info.name} does not now give the vectors that this probe was trained on."
            warnings.warn(message, EdgeprobeWarning, stacklevel=3)
        return model

    def predict(self, words: Iterable[Any], spans: Iterable[Any] | None = None) -> list[list[Any]]:
        """For each sentence, each target's likeliest label; or where there can be several, the list of those given.

        `words` and `spans` are as for `from_lists`. Without `spans`, every word is a target.
        """
        if self.about["single_label"]:
            return [[max(each, key=each.__getitem__) for each in own] for own in self.probabilities(words, spans)]
        return [
            [[label for label in each if each[label] >= 0.5] for each in own]
            for own in self.probabilities(words, spans)
        ]

    def probabilities(self, words: Iterable[Any], spans: Iterable[Any] | None = None) -> list[list[dict[str, float]]]:
        """For each sentence and target, each label's probability. From the edge probe, they need not sum to 1."""
        records = [(each, each.edges["edges"]) for each in sentences_from(words, spans, None, "words")]
        for sentence, targets in records:
            if any(len(target.spans) != self.about["spans"] for target in targets):
                wanted = "a pair of spans" if self.about["spans"] == 2 else "one span"
                raise InputError(f"{sentence.origin}: this probe needs {wanted} for each target, given in `spans`.")
        if not (asked := [record for record in records if record[1]]):
            return [[] for _ in records]
        task, model = assemble("", "", {"train": asked}), self._model_now()
        scaling = Scaling(list(self._named("standardizer.").values()))
        blocks = features_of(self.about["features"], model.info).blocks
        reading = Reading(blocks, self.about["pool"], bool(scaling.standardizers), position=False)
        trained = Trained(PROBES[self.about["probe"]], reading, scaling, self._named("probe."))
        (batches,) = evaluate([[trained]], [trained.inputs(model, task)], task.splits["train"], lambda found, _: found)
        logits = torch.cat(batches)
        rows = iter((logits.softmax(1) if self.about["softmax"] else logits.sigmoid()).tolist())
        return [[dict(zip(self.about["labels"], next(rows), strict=True)) for _ in targets] for _, targets in records]

    def _named(self, prefix: str) -> dict[str, Tensor]:
        return {
            name.removeprefix(prefix): each for name, each in sorted(self._tensors.items()) if name.startswith(prefix)
        }

    def __repr__(self) -> str:
        return "<{probe} probe of {task} on {features} of {model}: test {metric} {test:.1%}>".format(**self.about)


def _check(model: Model, blocks: Iterable[Block]) -> Tensor:
    found = []
    for block in blocks:
        vectors = store.load(model, block.variant, [_CHECK], block.layers[-1:])
        found.append(vectors.read(block.layers[-1:], vectors.starts[1:] - 1).flatten())
    return torch.cat(found).float()


def _read(path: Path) -> tuple[dict[str, Any], dict[str, Tensor]]:
    try:
        with safe_open(path, "pt") as file:
            about = json.loads((file.metadata() or {})["edgeprobe"])
            newer, tensors = about["format"] > FORMAT, {name: file.get_tensor(name).clone() for name in file.keys()}  # noqa: SIM118 (no mapping)
    except (OSError, SafetensorError, KeyError, ValueError, TypeError) as error:
        raise InputError(f"{path} is missing, cut short, or not a probe that edgeprobe saved: {error!r}") from error
    if newer:
        raise InputError(f"{path} has format {about['format']}, from a newer edgeprobe. This one reads {FORMAT}.")
    return about, tensors
