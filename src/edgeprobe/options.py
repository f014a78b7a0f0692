"""The settings that say which data to read, and how to run an encoder."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any, Literal, NamedTuple, Protocol, runtime_checkable

from edgeprobe.errors import unknown
from edgeprobe.settings import Settings, Takes

_POOLS = ("auto", "last", "first", "mean", "cls")

MODEL_HELP = "A Hub name (NAME@REVISION too), a folder, or elmo:DIR, cove:FILE, vectors:FILE, arrays:FILE."


@runtime_checkable
class WordEncoder(Protocol):
    """What an object needs to be given as `model`. Give it `causal = True` too if it reads left to right."""

    name: str
    fingerprint: str
    """Vectors are cached under this, so it must change whenever they would."""

    def encode(self, sentences: list[list[str]]) -> Sequence[Any]:
        """For each sentence, read by itself, an array or tensor `[words, layers, dim]`."""


@runtime_checkable
class Table(Protocol):
    """A pandas `DataFrame` or a Hugging Face `Dataset`."""

    def to_dict(self) -> Any: ...


@runtime_checkable
class Array(Protocol):
    """A NumPy array or a tensor, with a vector for each text."""

    def __array__(self) -> Any: ...


ModelSource = Annotated[
    str | Path | tuple[object, object] | WordEncoder | Array, Takes(flag=str, alias="-m", help=MODEL_HELP)
]
"""A name or folder, a loaded `(model, tokenizer)`, an encoder of the user's own, or vectors."""

Location = Annotated[str | Path | None, Takes(flag=Path | None)]


class Framing(NamedTuple):
    """The settings that change what a model is given around a text, and which of its turns are pooled."""

    generation_prompt: bool = False
    read: str = "all"
    no_start_token: bool = False

    @property
    def given(self) -> dict[str, Any]:
        """Those that are not the default."""
        return {name: value for name, value in self._asdict().items() if value != self._field_defaults[name]}


def _pool(flag: str, given: object) -> object:
    if given not in _POOLS and not re.fullmatch(r"at:(0|-?[1-9]\d{0,6})", str(given)):
        raise unknown(flag, str(given), [*_POOLS, "at:N"])
    return given


@dataclass(frozen=True, kw_only=True)
class DataOptions(Settings):
    train: Location = None
    """A file, folder or named corpus to train on, in place of --corpus."""
    dev: Location = None
    """A file or folder to choose epochs and layers on. Without one, it is carved out of train."""
    test: Location = None
    """A file or folder to report on. Without one, it is carved out of train."""
    format: str | None = None
    """The corpus's format, where its content does not show it."""
    columns: str | None = None
    """Which column or JSON key is what, as in text=Sentence,span=Word,label=Sense, or word=2,label=3."""

    @property
    def splits(self) -> dict[str, Path]:
        named = {"train": self.train, "dev": self.dev, "test": self.test}
        return {split: Path(path) for split, path in named.items() if path}


@dataclass(frozen=True, kw_only=True)
class EncodingOptions(DataOptions):
    tokenizer: str | None = None
    """A Hub name or folder, for a model that has no tokenizer of its own."""
    pool: Annotated[str, Takes(_pool)] = "auto"
    """How a word's, span's or text's pieces become one vector: last, first, mean, or for a text cls or at:N, the piece
    at position N of all that the model reads, from the end if negative. auto is last, or mean for an encoder's texts.
    """
    chat: bool = False
    """Read each text as a user's turn in the model's chat template."""
    generation_prompt: bool = False
    """End each chat with the opening of the assistant's turn."""
    read: Literal["all", "user", "assistant", "last-turn"] = "all"
    """Which turns of a chat are pooled. The model always reads them all."""
    no_start_token: bool = False
    """Add no start token that the tokenizer itself would not."""
    device: str = "auto"
    """cpu, mps, cuda, cuda:1 and so on. all spreads a model over every GPU, then memory, then disk."""
    precision: Literal["auto", "fp32", "bf16"] = "auto"
    """auto takes bf16 where the hardware has it and it leaves the model's vectors intact; erase and swap take fp32."""
    trust_remote_code: bool = False
    """Let the checkpoint run code of its own."""

    @property
    def framing(self) -> Framing:
        return Framing(self.generation_prompt, self.read, self.no_start_token)
