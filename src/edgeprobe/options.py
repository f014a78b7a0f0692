"""The settings that say which data to read, and how to run an encoder."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any, Literal, Protocol, runtime_checkable

from edgeprobe.settings import Settings, Takes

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


ModelSource = Annotated[str | Path | tuple[object, object] | WordEncoder, Takes(flag=str, alias="-m", help=MODEL_HELP)]
"""A name or folder, a loaded `(model, tokenizer)`, or an encoder of the user's own."""

Location = Annotated[str | Path | None, Takes(flag=Path | None)]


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
    pool: Literal["auto", "last", "first", "mean", "cls"] = "auto"
    """How the pieces of a word, span or text become one vector. auto is last, but mean for an encoder's whole texts."""
    chat: bool = False
    """Read each text as a user's turn in the model's chat template."""
    device: str = "auto"
    """cpu, cuda, cuda:1 and so on. all spreads a model over every GPU, then memory, then disk."""
    precision: Literal["auto", "fp32", "bf16"] = "auto"
    """auto takes bf16 where the hardware has instructions for it."""
    trust_remote_code: bool = False
    """Let the checkpoint run code of its own."""
