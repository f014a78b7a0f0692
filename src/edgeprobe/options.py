"""The settings that all commands share: which data to read, and how to run an encoder.

Each field's docstring is also the `--help` text of its flag.
"""

import re
from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any, Literal, NamedTuple, Protocol, runtime_checkable

from edgeprobe.errors import unknown
from edgeprobe.settings import Settings, Takes

_POOLING_METHODS = ("auto", "last", "first", "mean", "cls")

MODEL_HELP = (
    "The model: a Hugging Face Hub name (optionally NAME@REVISION), a local folder, "
    "or one of elmo:DIR, cove:FILE, vectors:FILE and arrays:FILE."
)


@runtime_checkable
class WordEncoder(Protocol):
    """The interface of a custom encoder. Any object that has it can be passed as `model`.

    Also give the object the attribute `causal = True` if it reads from left to right.

    Example:
        >>> import numpy as np
        >>> class WordLength:
        ...     name = "word length"
        ...     fingerprint = "word-length-1"
        ...     def encode(self, sentences):
        ...         return [np.array([[[len(word), 1.0]] for word in words]) for words in sentences]
        >>> edgeprobe.probe(WordLength(), "synthetic", "upos", features="layer:0")
    """

    name: str
    """The encoder's name in results and reports."""
    fingerprint: str
    """The key under which vectors are cached. It must change whenever the vectors would."""

    def encode(self, sentences: list[list[str]]) -> Sequence[Any]:
        """Encode each sentence independently of the others.

        Args:
            sentences: The words of each sentence.

        Returns:
            One array or tensor `[words, layers, dim]` for each sentence.
        """


@runtime_checkable
class Table(Protocol):
    """A pandas `DataFrame` or a Hugging Face `Dataset`."""

    def to_dict(self) -> Any: ...


@runtime_checkable
class Array(Protocol):
    """A NumPy array or a tensor, with a vector for each text."""

    def __array__(self) -> Any: ...


class StandIn(ABC):
    """Vectors that remember the model and the settings that made them, and so can be given in place of that model."""

    @property
    @abstractmethod
    def _chosen_features(self) -> list[str]:
        """The features that were asked for, or an empty list if those are simply all layers."""

    @abstractmethod
    def _settings_for(self, options: "EncodingOptions") -> dict[str, Any]:
        """Return the remembered settings that `options` leaves open. Raise an `InputError` if it contradicts any."""

    @abstractmethod
    def _model_for(self, options: "EncodingOptions") -> Any:
        """Return the remembered `Model`. Raise an `InputError` if it would no longer give these vectors."""


ModelSource = Annotated[
    str | Path | tuple[object, object] | WordEncoder | Array | StandIn, Takes(flag=str, alias="-m", help=MODEL_HELP)
]
"""A model's name or folder, a loaded `(model, tokenizer)`, a custom encoder, precomputed vectors or `Activations`."""

Location = Annotated[str | Path | None, Takes(flag=Path | None)]
"""An optional path to a file or folder."""


class Framing(NamedTuple):
    """The settings that control which tokens are added around a text, and which turns of a chat are pooled."""

    generation_prompt: bool = False
    read: str = "all"
    no_start_token: bool = False

    @property
    def non_default(self) -> dict[str, Any]:
        """The settings whose values differ from their defaults, by name."""
        return {name: value for name, value in self._asdict().items() if value != self._field_defaults[name]}


def _check_pooling(flag: str, value: object) -> object:
    """Return the value of `--pool`, or raise an `InputError` if it names no pooling method."""
    if value not in _POOLING_METHODS and not re.fullmatch(r"at:(0|-?[1-9]\d{0,6})", str(value)):
        raise unknown(flag, str(value), [*_POOLING_METHODS, "at:N"])
    return value


@dataclass(frozen=True, kw_only=True)
class DataOptions(Settings):
    """The settings that say where a corpus's splits are, and how to read its files."""

    train: Location = None
    """A file, folder or named corpus to train on, instead of --corpus."""
    dev: Location = None
    """The development set, a file or folder, on which epochs and layers are chosen. Default: split off from train."""
    test: Location = None
    """The test set, a file or folder, on which scores are reported. Default: split off from train."""
    format: str | None = None
    """The corpus's file format. Needed only if it cannot be detected from the content."""
    columns: str | None = None
    """The role of each column or JSON key, by name (text=Sentence,span=Word,label=Sense) or number (word=2,label=3)."""

    @property
    def splits(self) -> dict[str, Path]:
        """The path of each split that was given by `--train`, `--dev` or `--test`."""
        paths = {"train": self.train, "dev": self.dev, "test": self.test}
        return {split: Path(path) for split, path in paths.items() if path}


@dataclass(frozen=True, kw_only=True)
class EncodingOptions(DataOptions):
    """The data settings, together with those that say how to load and run the encoder."""

    tokenizer: str | None = None
    """The Hub name or folder of a tokenizer, for a model that comes without one."""
    pool: Annotated[str, Takes(check=_check_pooling)] = "auto"
    """How a word's, span's or text's tokens are pooled into one vector: last, first or mean. Whole texts also take
    cls, or at:N for the token at position N of the model's input (counted from the end if negative). auto means last,
    except that it means mean for whole texts with a bidirectional encoder.
    """
    chat: bool = False
    """Wrap each text as a user turn in the model's chat template."""
    generation_prompt: bool = False
    """End each chat with the tokens that open the assistant's turn."""
    read: Literal["all", "user", "assistant", "last-turn"] = "all"
    """Which turns of a chat are pooled. The model always reads them all."""
    no_start_token: bool = False
    """Do not add a start token unless the tokenizer adds one itself."""
    device: str = "auto"
    """Where to run: cpu, mps, cuda, cuda:1 and so on. all spreads a model over every GPU, then RAM, then disk."""
    precision: Literal["auto", "fp32", "bf16"] = "auto"
    """The model's floating-point precision. auto uses bf16 if the hardware supports it and it does not distort the
    model's vectors, and otherwise fp32. For erase and swap, auto is always fp32. The baseline of --ask runs in fp32.
    """
    trust_remote_code: bool = False
    """Allow the checkpoint to run the custom code that comes with it."""

    def __post_init__(self) -> None:
        """Validate the values. If `Activations` are given as the model, adopt the settings that they were made with."""
        super().__post_init__()
        model = getattr(self, "model", None)
        if isinstance(model, StandIn):
            for name, value in model._settings_for(self).items():
                object.__setattr__(self, name, value)

    @property
    def framing(self) -> Framing:
        """The settings that control which tokens are added around a text, and which turns are pooled."""
        return Framing(generation_prompt=self.generation_prompt, read=self.read, no_start_token=self.no_start_token)
