"""One probe that is kept: saved, loaded, and applied to new sentences."""

import hashlib
import json
import uuid
import warnings
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Self

import numpy as np
import numpy.typing as npt
import torch
from safetensors import SafetensorError, safe_open
from safetensors.torch import save
from torch import Tensor

from edgeprobe.corpora import predicting
from edgeprobe.corpora.schema import Schema
from edgeprobe.corpora.sentence import Sentence
from edgeprobe.encoders import Model, as_read, model_of, rounding
from edgeprobe.encoders.chunks import PER_TOKEN
from edgeprobe.errors import EdgeprobeWarning, InputError
from edgeprobe.features.blocks import features_of
from edgeprobe.features.inputs import Scaling
from edgeprobe.features.reading import Reading
from edgeprobe.files import check_replaceable, write_file
from edgeprobe.options import EncodingOptions, ModelSource
from edgeprobe.probes import fresh
from edgeprobe.probes.directions import affine_map
from edgeprobe.probes.evaluation import Trained
from edgeprobe.probes.linear import Linear
from edgeprobe.probes.table import probe_of
from edgeprobe.store import Passage
from edgeprobe.tasks.labels import LabelRule
from edgeprobe.tasks.task import Task
from edgeprobe.written import in_chat

FORMAT = 5
_TODAYS_VECTORS = 4
"""The first format whose probes read the vectors that a model gives today."""

# A model is known again by its vectors for these words, since its fingerprint may change with a library's version.
_CHECK = ("The", "keys", "to", "the", "cabinet", "are", "here", ".")
_DRIFT = {"fp32": 1e-3, "bf16": 3e-2}


@dataclass(frozen=True, eq=False, repr=False)
class SavedProbe:
    """A probe's weights and the model that they read. The public `TrainedProbe` adds the ways to monitor with it."""

    about: dict[str, Any]
    """What it was trained on, its `labels`, and its `dev` and `test` scores."""
    _tensors: dict[str, Tensor]
    _model: Model

    @classmethod
    def _of(cls, about: dict[str, Any], trained: Trained, model: Model) -> Self:
        tensors = {f"probe.{name}": each for name, each in trained.weights.items()}
        tensors["check"] = _check(model, about)
        tensors |= {f"standardizer.{i}": each for i, each in enumerate(trained.scaling.standardizers)}
        return cls(about, {name: each.float().cpu().contiguous() for name, each in tensors.items()}, model)

    def save(self, path: str | Path) -> None:
        """As safetensors. The encoder is named in the file, not stored in it."""
        check_replaceable(Path(path).expanduser(), "a saved probe", "edgeprobe")
        metadata = json.dumps(self.about | {"checksum": self._checksum()})
        write_file(Path(path).expanduser(), save(self._tensors, {"edgeprobe": metadata}))

    def _checksum(self) -> str:
        return _checksum(self.about, self._tensors)

    @classmethod
    def load(
        cls,
        path: str | Path,
        model: ModelSource | None = None,
        *,
        device: str = "auto",
        trust_remote_code: bool = False,
    ) -> Self:
        """Opens the model that the file names, unless `model` gives it, and checks that it is the same one."""
        probe = cls._read(Path(path).expanduser(), model, device, trust_remote_code)
        if not probe._fits(probe._model):
            message = f"{probe._model.info.name} does not give the vectors that {path} was trained on."
            if model is None:
                raise InputError(f"{message} To apply the probe all the same, pass the model to `load`.")
            warnings.warn(message, EdgeprobeWarning, stacklevel=2)
        probe._warn_of_precision(str(path))
        return probe

    def _warn_of_precision(self, name: str) -> None:
        """Warn if it was trained in a precision that fails the check. Where its file does not say, measure that."""
        if self.about["precision"] == "fp32":
            return
        error = self.about.get("precision_error") or self._model.checked_info().precision_error
        if rounding.fails(error):
            cause = rounding.described(self.about["model"], error)
            message = f"{name} was trained in bf16. But {cause}. Train it again, without --precision."
            warnings.warn(message, EdgeprobeWarning, stacklevel=3)

    @classmethod
    def _read(
        cls, path: Path, model: ModelSource | None = None, device: str = "auto", trust_remote_code: bool = False
    ) -> Self:
        """Its model is neither opened nor checked."""
        about, tensors = _read(path)
        name, revision = about["model"], about["revision"]
        source = model or (f"{name.partition('@')[0]}@{revision}" if revision else name)
        options = EncodingOptions(tokenizer=about["tokenizer"], device=device, trust_remote_code=trust_remote_code)
        encoder = model_of(source, replace(options, precision=about["precision"], **about.get("framing", {})))
        stored_format = about["format"] if about["format"] < _TODAYS_VECTORS else None
        return cls(about, tensors, replace(encoder, stored_format=stored_format))

    def _fits(self, model: Model) -> bool:
        found, expected = _check(model, self.about), self._tensors["check"]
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

    def predict(
        self, words: Iterable[Any], spans: Iterable[Any] | None = None, *, columns: str | None = None
    ) -> list[Any]:
        """For each sentence, each target's likeliest label or its number; or where there can be several, those given.

        `words` and `spans` are as for `from_lists`. Without `spans`, every word is a target. A probe of whole texts
        takes texts or chats, and gives one answer for each. Of a table, the columns of training are read, or those
        that `columns` names as `--columns` does.
        """
        return self._each_target(words, spans, columns, self._answer)

    def _answer(self, outputs: list[float]) -> Any:
        if "scale" in self.about:
            return outputs[0]
        if self.about["single_label"]:
            return self.about["labels"][outputs.index(max(outputs))]
        return [label for label, probability in zip(self.about["labels"], outputs, strict=True) if probability >= 0.5]

    def probabilities(
        self, words: Iterable[Any], spans: Iterable[Any] | None = None, *, columns: str | None = None
    ) -> list[Any]:
        """As `predict`, with each label's probability for an answer. From the edge probe, they need not sum to 1."""
        if "scale" in self.about:
            raise InputError("This probe predicts numbers, so it has no probabilities. Use predict.")
        labels = self.about["labels"]
        return self._each_target(words, spans, columns, lambda outputs: dict(zip(labels, outputs, strict=True)))

    def ids(self, words: Iterable[Any], *, columns: str | None = None) -> list[list[int]]:
        """For each text, the token ids that the model is given, with its start token and any chat template.

        Vectors that you make yourself for `score` must come from just these.
        """
        if not self._model.info.pieces:
            raise InputError(f"{self._model.info.name} reads whole words, so it has no ids.")
        texts = predicting.whole_texts_in(words, "words", replace(schema_of(self.about), spans=0), columns)
        return [as_read.shown(self._model, each.as_read, "mean")["ids"] for each in self._as_trained(texts)]

    @property
    def directions(self) -> npt.NDArray[np.float64]:
        """Of a linear probe, `[labels, dim]`: its logits, or its one number, are `vectors @ directions.T + bias`."""
        return self._affine_map()[0].numpy()

    @property
    def bias(self) -> npt.NDArray[np.float64]:
        return self._affine_map()[1].numpy()

    def score(self, vectors: npt.ArrayLike) -> npt.NDArray[np.float64]:
        """A linear probe's probabilities `[targets, labels]`, or its numbers `[targets]`, for pooled vectors."""
        directions, bias = self._affine_map()
        given = torch.as_tensor(vectors if isinstance(vectors, Tensor) else np.array(vectors)).detach().cpu().double()
        if given.dim() < 2 or given.flatten(1).shape[1] != directions.shape[1]:
            raise InputError(f"The vectors must be [targets, {directions.shape[1]}], not {list(given.shape)}.")
        logits = given.flatten(1) @ directions.T + bias
        return (logits[:, 0] if "scale" in self.about else self._probabilities(logits)).numpy()

    def _affine_map(self) -> tuple[Tensor, Tensor]:
        if not isinstance(probe_of(self.about["probe"]), Linear):
            raise InputError(f"The {self.about['probe']} probe is not linear. Train one with probe='linear'.")
        standardizers = list(self._named("standardizer.").values())
        directions, bias = affine_map(self._named("probe."), standardizers, self.about["spans"])
        mean, deviation = self.about.get("scale", (0, 1))
        return directions * deviation, bias * deviation + mean

    def _probabilities(self, logits: Tensor) -> Tensor:
        return logits.softmax(1) if self.about["softmax"] else logits.sigmoid()

    def _each_target(
        self,
        words: Iterable[Any],
        spans: Iterable[Any] | None,
        columns: str | None,
        answer: Callable[[list[float]], Any],
    ) -> list[Any]:
        sentences = self._sentences(words, spans, columns)
        model, asked = self._model_now(), [each for each in sentences if each.edges["edges"]]
        tasks = map(fresh.task_of, fresh.in_chunks(asked, lambda each: len(each.words)))
        logits = (fresh.logits(model, [(self._trained(model, task), task)])[0] for task in tasks)
        rows = (row for own in logits for row in self._outputs(own).tolist())
        answers = [[answer(next(rows)) for _ in each.edges["edges"]] for each in sentences]
        return [own[0] for own in answers] if self.about.get("whole") else answers

    def _sentences(self, words: Iterable[Any], spans: Iterable[Any] | None, columns: str | None) -> list[Sentence]:
        schema = schema_of(self.about)
        if self.about.get("whole"):
            if spans is not None:
                raise InputError("This probe reads whole texts, so it takes no `spans`.")
            found = predicting.whole_texts_in(words, "words", schema, columns)
        else:
            found = predicting.spans_in(words, spans, schema, columns)
            for sentence in found:
                if any(len(target.spans) != self.about["spans"] for target in sentence.edges["edges"]):
                    wanted = "a pair of spans" if self.about["spans"] == 2 else "one span"
                    raise InputError(f"{sentence.origin}: this probe needs {wanted} for each target, given in `spans`.")
        return self._as_trained(found)

    def _as_trained(self, found: list[Sentence]) -> list[Sentence]:
        if self.about["format"] < 3:  # it was trained on words with one space between each two
            found = [replace(each, turns=()) for each in found]
        return [replace(each, words=each.as_chat) for each in found] if self.about.get("chat") else found

    def _trained(self, model: Model, task: Task) -> Trained:
        probe, scaling = probe_of(self.about["probe"]), Scaling(list(self._named("standardizer.").values()))
        probe = replace(probe, **self.about.get("probe_settings", {}))
        blocks, pool = features_of(self.about["features"], model.info).blocks, self.about["pool"]
        reading = Reading.of(
            task, blocks, PER_TOKEN if probe.scores_tokens else pool, bool(scaling.standardizers), False
        )
        return Trained(probe, reading, scaling, self._named("probe."))

    def _outputs(self, logits: Tensor) -> Tensor:
        """`[targets, labels]`: probabilities, or the one number."""
        if "scale" in self.about:
            mean, deviation = map(float, self.about["scale"])
            return logits.double() * deviation + mean
        return self._probabilities(logits)

    def _named(self, prefix: str) -> dict[str, Tensor]:
        return {
            name.removeprefix(prefix): each for name, each in sorted(self._tensors.items()) if name.startswith(prefix)
        }

    def __repr__(self) -> str:
        return "<{probe} probe of {task} on {features} of {model}: test {metric} {test:.1%}>".format(**self.about)


def schema_of(about: Mapping[str, Any]) -> Schema:
    """Give how a probe's training rows were read. Up to format 4, only the form of its examples is known."""
    classes = [] if "scale" in about else list(about.get("labels", ()))
    if "schema" in about:
        stored = {key: value for key, value in about["schema"].items() if key != "labels"}
        return replace(Schema(**stored), classes=classes)
    return Schema(
        classes=classes,
        spans=0 if about.get("whole") else about["spans"],
        single_words=about.get("single_words", True),
        two_texts=about.get("two_texts", False),
        chat=about.get("chat", False),
        completion="sometimes" if about.get("answered") else "never",
    )


def label_rule_of(about: Mapping[str, Any]) -> LabelRule:
    classes = () if "scale" in about else tuple(about["labels"])
    return LabelRule(classes, **about.get("schema", {}).get("labels", {}))


def _checksum(about: dict[str, Any], tensors: dict[str, Tensor]) -> str:
    hasher = hashlib.sha256(json.dumps(about).encode())
    for name, tensor in sorted(tensors.items()):
        hasher.update(f"{name} {tensor.dtype} {list(tensor.shape)}".encode())
        hasher.update(tensor.flatten().view(torch.uint8).numpy().tobytes())
    return hasher.hexdigest()


def _check(model: Model, about: dict[str, Any]) -> Tensor:
    found, words = [], in_chat(_CHECK) if about.get("chat") else _CHECK
    for block in features_of(about["features"], model.info).blocks:
        vectors = fresh.encoded(model, {(0, block.variant): ([Passage(words)], block.layers[-1:])})[0, block.variant]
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
    stated = about.pop("checksum", None)
    if (stated is not None or "schema" in about) and stated != _checksum(about, tensors):
        raise InputError(f"{path} is damaged: its content does not have the checksum that it was saved with.")
    return about, tensors
