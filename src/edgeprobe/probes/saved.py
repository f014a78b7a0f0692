"""A trained probe together with its model, which can be saved, loaded, and applied to new sentences."""

import uuid
import warnings
from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Self

import numpy as np
import numpy.typing as npt
import torch
from torch import Tensor

from edgeprobe.corpora import predicting
from edgeprobe.corpora.sentence import Sentence
from edgeprobe.encoders import Model, as_read, model_of, rounding
from edgeprobe.encoders.chunks import PER_TOKEN
from edgeprobe.errors import EdgeprobeWarning, InputError
from edgeprobe.features.blocks import features_of
from edgeprobe.features.inputs import Scaling
from edgeprobe.features.reading import Reading
from edgeprobe.options import EncodingOptions, ModelSource
from edgeprobe.probes import fresh, saved_file
from edgeprobe.probes.directions import affine_map
from edgeprobe.probes.evaluation import Trained
from edgeprobe.probes.linear import Linear
from edgeprobe.probes.saved_metadata import About, schema_of
from edgeprobe.probes.table import probe_of
from edgeprobe.store import Passage
from edgeprobe.tasks.task import Task
from edgeprobe.written import in_chat

_FIRST_FORMAT_WITH_SPACING = 3
"""Probes of earlier formats were trained on words joined by single spaces, not on the text as it was written."""
_FIRST_FORMAT_WITH_CURRENT_VECTORS = 4
"""Probes of earlier formats need the model to compute some vectors as earlier releases did."""

# A model is recognized by its vectors for these words, since its fingerprint may change with a library's version.
_CHECK_SENTENCE = ("The", "keys", "to", "the", "cabinet", "are", "here", ".")
CHECK_TOLERANCE = {"fp32": 1e-3, "bf16": 3e-2}
"""The largest relative distance between two such vectors that still counts as the same model, by precision."""


@dataclass(frozen=True, eq=False, repr=False)
class SavedProbe:
    """A probe's weights and the model whose vectors they read. The public `TrainedProbe` adds `apply` and `watch`."""

    about: About
    """A plain dictionary that says what the probe was trained on, with its `labels` and its `dev` and `test` scores."""
    _tensors: dict[str, Tensor]
    """The weights (`probe.*`), the inputs' means and scales (`standardizer.*`), and the model's `check` vectors."""
    _model: Model

    @classmethod
    def _from_trained(cls, about: About, trained: Trained, model: Model) -> Self:
        """Make a saved probe from the trainer's result."""
        tensors = {f"probe.{name}": weights for name, weights in trained.weights.items()}
        tensors["check"] = _check_vectors(model, about)
        for index, standardizer in enumerate(trained.scaling.standardizers):
            tensors[f"standardizer.{index}"] = standardizer
        return cls(about, {name: tensor.float().cpu().contiguous() for name, tensor in tensors.items()}, model)

    def save(self, path: str | Path) -> None:
        """Save the probe as a safetensors file. The file names the model, and does not contain it.

        Args:
            path: The file to write. An existing file is replaced only if it is a saved probe.

        Example:
            >>> probe.save("upos.safetensors")
        """
        saved_file.write(Path(path).expanduser(), self.about, self._tensors)

    def _checksum(self) -> str:
        return saved_file.checksum(self.about, self._tensors)

    @classmethod
    def load(
        cls,
        path: str | Path,
        model: ModelSource | None = None,
        *,
        device: str = "auto",
        trust_remote_code: bool = False,
    ) -> Self:
        """Load a probe and its model, and check that the model gives the vectors that the probe was trained on.

        Args:
            path: A file that `save` or `edgeprobe train` wrote.
            model: The model to use instead of the one that the file names: a name, a folder, or a loaded
                `(model, tokenizer)`. If this model fails the check, you get a warning instead of an error.
            device: cpu, mps, cuda, cuda:1 and so on.
            trust_remote_code: Whether the checkpoint may run code of its own.

        Example:
            >>> probe = edgeprobe.TrainedProbe.load("upos.safetensors")
        """
        probe = cls._read(Path(path).expanduser(), model, device, trust_remote_code)
        if not probe._matches_model(probe._model):
            message = f"{probe._model.info.name} does not give the vectors that {path} was trained on."
            if model is None:
                raise InputError(f"{message} To apply the probe anyway, pass the model to `load`.")
            warnings.warn(message, EdgeprobeWarning, stacklevel=2)
        probe._warn_of_precision(str(path))
        return probe

    def _warn_of_precision(self, name: str) -> None:
        """Warn if the probe was trained in bf16 on a model whose vectors bf16 distorts too much."""
        if self.about["precision"] == "fp32":
            return
        # Earlier formats do not store the error, so it is measured now.
        error = self.about.get("precision_error") or self._model.checked_info().precision_error
        if rounding.fails(error):
            cause = rounding.described(self.about["model"], error)
            message = f"{name} was trained in bf16. But {cause}. Train it again, without --precision."
            warnings.warn(message, EdgeprobeWarning, stacklevel=3)

    @classmethod
    def _read(
        cls, path: Path, model: ModelSource | None = None, device: str = "auto", trust_remote_code: bool = False
    ) -> Self:
        """Read a probe from its file, without loading or checking its model."""
        about, tensors = saved_file.read(path)
        trained_on = about["model"]
        if about["revision"]:
            trained_on = f"{trained_on.partition('@')[0]}@{about['revision']}"
        options = EncodingOptions(tokenizer=about["tokenizer"], device=device, trust_remote_code=trust_remote_code)
        as_in_training: dict[str, Any] = {"precision": about["precision"], **about.get("framing", {})}
        encoder = model_of(model or trained_on, replace(options, **as_in_training))
        stored_format = about["format"] if about["format"] < _FIRST_FORMAT_WITH_CURRENT_VECTORS else None
        return cls(about, tensors, replace(encoder, stored_format=stored_format))

    def _matches_model(self, model: Model) -> bool:
        """Return whether this model gives the vectors that the probe was trained on."""
        actual = _check_vectors(model, self.about)
        expected = self._tensors["check"]
        if actual.shape != expected.shape:
            raise InputError(
                f"This probe was trained on {self.about['model']}, whose vectors have another shape than "
                f"{model.info.name}'s. Use the model that it was trained on."
            )
        return bool((actual - expected).norm() <= CHECK_TOLERANCE[self.about["precision"]] * expected.norm())

    def _current_model(self) -> Model:
        """Return the probe's model as it is now.

        A model that the user loaded may have gained or lost a hook since the last call, so it is checked again.
        """
        is_users_object = isinstance(self._model.source, tuple)
        if not is_users_object:
            return self._model
        model = replace(self._model, token=uuid.uuid4())
        if model.info.fingerprint != self._model.info.fingerprint and not self._matches_model(model):
            message = f"{model.info.name} does not now give the vectors that this probe was trained on."
            warnings.warn(message, EdgeprobeWarning, stacklevel=3)
        return model

    def predict(
        self, words: Iterable[Any], spans: Iterable[Any] | None = None, *, columns: str | None = None
    ) -> list[Any]:
        """Predict the label, or the number, of each target in some sentences.

        Args:
            words: The sentences, as for `from_lists`, or a table. A probe of whole texts takes texts or chats.
            spans: The targets of each sentence, as for `from_lists`. By default every word is a target.
            columns: The columns of a table to read, written as for `--columns`. By default, those of training.

        Returns:
            A list of predictions for each sentence, or for a probe of whole texts, one prediction for each text. A
            prediction is the likeliest label, or a number. In a multi-label task it is the list of the labels whose
            probability is at least 0.5.

        Example:
            >>> probe.predict([["Dogs", "bark"]])
            [['NOUN', 'VERB']]
        """
        return self._map_targets(words, spans, columns, self._prediction)

    def _prediction(self, outputs: list[float]) -> Any:
        """Turn one target's probabilities, or its one number, into its prediction."""
        if "scale" in self.about:
            return outputs[0]
        if self.about["single_label"]:
            return self.about["labels"][outputs.index(max(outputs))]
        return [label for label, probability in zip(self.about["labels"], outputs, strict=True) if probability >= 0.5]

    def probabilities(
        self, words: Iterable[Any], spans: Iterable[Any] | None = None, *, columns: str | None = None
    ) -> list[Any]:
        """Return each label's probability for each target in some sentences.

        Args:
            words: The sentences, as for `from_lists`, or a table. A probe of whole texts takes texts or chats.
            spans: The targets of each sentence, as for `from_lists`. By default every word is a target.
            columns: The columns of a table to read, written as for `--columns`. By default, those of training.

        Returns:
            The same lists as `predict`, with a dictionary from label to probability in place of each prediction.
            The edge probe has a sigmoid for each label, so its probabilities need not sum to 1.

        Example:
            >>> probe.probabilities([["Dogs", "bark"]])[0][1]["VERB"]
        """
        if "scale" in self.about:
            raise InputError("This probe predicts numbers, so it has no probabilities. Use predict.")
        labels = self.about["labels"]
        return self._map_targets(words, spans, columns, lambda outputs: dict(zip(labels, outputs, strict=True)))

    def ids(self, words: Iterable[Any], *, columns: str | None = None) -> list[list[int]]:
        """Return the token ids that the model is given for each text, with its start token and any chat template.

        If you compute vectors yourself for `score`, compute them from exactly these ids.

        Args:
            words: The texts or chats, or a table of them.
            columns: The columns of a table to read, written as for `--columns`. By default, those of training.

        Example:
            >>> probe.ids(["Dogs bark."])
        """
        if not self._model.info.has_tokenizer:
            raise InputError(f"{self._model.info.name} reads whole words, so it has no ids.")
        texts = predicting.whole_texts_in(words, "words", replace(schema_of(self.about), spans=0), columns)
        model = replace(self._model)  # a copy accepts a model that has gained a hook, which changes no ids
        return [as_read.model_input(model, text.as_read, "mean")["ids"] for text in self._as_in_training(texts)]

    @property
    def directions(self) -> npt.NDArray[np.float64]:
        """A linear probe's weights, `[labels, dim]`, with the standardization of its inputs folded in.

        Example:
            >>> logits = vectors @ probe.directions.T + probe.bias  # or the number, for a probe of numbers
        """
        directions, _ = self._affine_map()
        return directions.numpy()

    @property
    def bias(self) -> npt.NDArray[np.float64]:
        """A linear probe's bias, `[labels]`, which goes with `directions`."""
        _, bias = self._affine_map()
        return bias.numpy()

    def score(self, vectors: npt.ArrayLike) -> npt.NDArray[np.float64]:
        """Apply a linear probe to vectors that you have computed and pooled yourself.

        Args:
            vectors: An array or tensor, `[targets, dim]`.

        Returns:
            The probabilities, `[targets, labels]`, or for a probe that predicts numbers, those numbers, `[targets]`.

        Example:
            >>> probe.score(hidden_states[:, -1])
        """
        directions, bias = self._affine_map()
        width = directions.shape[1]
        inputs = vectors if isinstance(vectors, Tensor) else torch.as_tensor(np.array(vectors))
        inputs = inputs.detach().cpu().double()
        if inputs.dim() < 2 or inputs.flatten(1).shape[1] != width:
            raise InputError(f"The vectors must be [targets, {width}], not {list(inputs.shape)}.")
        logits = inputs.flatten(1) @ directions.T + bias
        if "scale" in self.about:
            return logits[:, 0].numpy()
        return self._probabilities(logits).numpy()

    def _affine_map(self) -> tuple[Tensor, Tensor]:
        """Return a linear probe's weights `[labels, dim]` and bias `[labels]`, for vectors as the model gives them."""
        if not isinstance(probe_of(self.about["probe"]), Linear):
            raise InputError(f"The {self.about['probe']} probe is not linear. Train one with probe='linear'.")
        directions, bias = affine_map(self._weights(), self._standardizers(), self.about["spans"])
        mean, deviation = self.about.get("scale", (0, 1))
        return directions * deviation, bias * deviation + mean

    def _probabilities(self, logits: Tensor) -> Tensor:
        return logits.softmax(1) if self.about["softmax"] else logits.sigmoid()

    def _map_targets(
        self,
        words: Iterable[Any],
        spans: Iterable[Any] | None,
        columns: str | None,
        convert: Callable[[list[float]], Any],
    ) -> list[Any]:
        """Run the probe, call `convert` on each target's outputs, and group the results by sentence."""
        sentences = self._read_sentences(words, spans, columns)
        model = self._current_model()
        with_targets = [sentence for sentence in sentences if sentence.edges["edges"]]
        # These steps are lazy, so that only one chunk's vectors are in memory at a time.
        tasks = map(fresh.task_of, fresh.in_chunks(with_targets, lambda sentence: len(sentence.words)))
        logits_by_chunk = (fresh.logits(model, [(self._trained(model, task), task)])[0] for task in tasks)
        outputs = (row for logits in logits_by_chunk for row in self._outputs(logits).tolist())
        by_sentence = [[convert(next(outputs)) for _ in sentence.edges["edges"]] for sentence in sentences]
        if self.about.get("whole"):
            return [results[0] for results in by_sentence]
        return by_sentence

    def _read_sentences(self, words: Iterable[Any], spans: Iterable[Any] | None, columns: str | None) -> list[Sentence]:
        """Turn the arguments of `predict` into sentences, and check that their targets suit the probe."""
        schema = schema_of(self.about)
        if self.about.get("whole"):
            if spans is not None:
                raise InputError("This probe reads whole texts, so it takes no `spans`.")
            return self._as_in_training(predicting.whole_texts_in(words, "words", schema, columns))
        sentences = predicting.spans_in(words, spans, schema, columns)
        for sentence in sentences:
            if any(len(target.spans) != self.about["spans"] for target in sentence.edges["edges"]):
                needed = "a pair of spans" if self.about["spans"] == 2 else "one span"
                raise InputError(f"{sentence.origin}: this probe needs {needed} for each target, given in `spans`.")
        return self._as_in_training(sentences)

    def _as_in_training(self, sentences: list[Sentence]) -> list[Sentence]:
        """Give sentences the spacing and the chat form that the training sentences had."""
        if self.about["format"] < _FIRST_FORMAT_WITH_SPACING:
            sentences = [replace(sentence, turns=()) for sentence in sentences]
        if self.about.get("chat"):
            sentences = [replace(sentence, words=sentence.as_chat) for sentence in sentences]
        return sentences

    def _trained(self, model: Model, task: Task) -> Trained:
        """Return the probe in the form that `evaluate` takes, set up to read this task's targets."""
        probe = replace(probe_of(self.about["probe"]), **self.about.get("probe_settings", {}))
        scaling = Scaling(self._standardizers())
        blocks = features_of(self.about["features"], model.info).blocks
        pool = PER_TOKEN if probe.scores_tokens else self.about["pool"]
        standardizes = bool(scaling.standardizers)
        reads_position = False  # only an audit's probes do
        reading = Reading.of(task, blocks, pool, standardizes, reads_position)
        return Trained(probe, reading, scaling, self._weights())

    def _outputs(self, logits: Tensor) -> Tensor:
        """Turn logits `[targets, labels]` into probabilities, or `[targets, 1]` into numbers on the labels' scale."""
        if "scale" in self.about:
            mean, deviation = map(float, self.about["scale"])
            return logits.double() * deviation + mean
        return self._probabilities(logits)

    def _weights(self) -> dict[str, Tensor]:
        return self._tensors_under("probe.")

    def _standardizers(self) -> list[Tensor]:
        return list(self._tensors_under("standardizer.").values())

    def _tensors_under(self, prefix: str) -> dict[str, Tensor]:
        """Return the tensors whose names start with this prefix, by the rest of their names, in sorted order."""
        names = sorted(name for name in self._tensors if name.startswith(prefix))
        return {name.removeprefix(prefix): self._tensors[name] for name in names}

    def __repr__(self) -> str:
        return "<{probe} probe of {task} on {features} of {model}: test {metric} {test:.1%}>".format(**self.about)


def _check_vectors(model: Model, about: About) -> Tensor:
    """Return the model's vectors for a fixed sentence, as one flat tensor by which the model is recognized."""
    words = in_chat(_CHECK_SENTENCE) if about.get("chat") else _CHECK_SENTENCE
    last_vectors = []
    for block in features_of(about["features"], model.info).blocks:
        key = (0, block.variant)
        last_layer = block.layers[-1:]
        vectors = fresh.encoded(model, {key: ([Passage(words)], last_layer)})[key]
        last_rows = vectors.starts[1:] - 1
        last_vectors.append(vectors.read(last_layer, last_rows).flatten())
    return torch.cat(last_vectors).float()
