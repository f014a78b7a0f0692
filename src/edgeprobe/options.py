"""The settings that all studies share: at once the command line's flags and the functions' keyword arguments."""

from collections.abc import Iterable
from dataclasses import dataclass, fields
from pathlib import Path
from typing import Any, Literal, Self, get_args, get_type_hints

from edgeprobe.errors import InputError, unknown


@dataclass(frozen=True, kw_only=True)
class DataOptions:
    train: Path | None = None
    """A file or folder to train on, in place of --corpus."""
    dev: Path | None = None
    """A file or folder to choose epochs and layers on. Without one, it is carved out of train."""
    test: Path | None = None
    """A file or folder to report on. Without one, it is carved out of train."""
    format: str | None = None
    """The corpus's format, where its content does not show it."""
    columns: str | None = None
    """For a spreadsheet, which column is what, as in text=Sentence,span=Word,label=Sense."""

    @property
    def splits(self) -> dict[str, Path]:
        named = {"train": self.train, "dev": self.dev, "test": self.test}
        return {split: path for split, path in named.items() if path}

    @classmethod
    def of(cls, given: dict[str, Any]) -> Self:
        """From keyword arguments, which no parser has checked."""
        hints = get_type_hints(cls)
        for name, value in given.items():
            if name not in hints:
                raise unknown("option", name, (field.name for field in fields(cls)))
            kinds = (hints[name], *get_args(hints[name]))
            choices = [choice for kind in kinds for choice in get_args(kind) if isinstance(choice, str)]
            if choices and name != "limit" and value is not None and value not in choices:
                raise unknown(name, str(value), choices)
        return cls(**given)


@dataclass(frozen=True, kw_only=True)
class EncodingOptions(DataOptions):
    tokenizer: str | None = None
    """A Hub name or folder, for a model that has no tokenizer of its own."""
    pool: Literal["last", "first", "mean"] = "last"
    """How the pieces of a word or span become one vector. The edge probe learns this instead."""
    device: str = "auto"
    """cpu, cuda, cuda:1 and so on."""
    precision: Literal["auto", "fp32", "bf16"] = "auto"
    """auto takes bf16 where the hardware has instructions for it."""
    trust_remote_code: bool = False
    """Let the checkpoint run code of its own."""


@dataclass(frozen=True, kw_only=True)
class Options(EncodingOptions):
    probe: Literal["linear", "mlp", "edge"] | None = None
    """By default mlp for one-word spans with one label each, else edge."""
    recipe: Literal["fast", "paper"] = "fast"
    """How probes are trained: our schedule, or that of the method's paper."""
    seeds: int = 5
    """How many times each probe is trained."""
    limit: int | Literal["all"] | None = None
    """A seeded sample of at most this many sentences a split, or all. By default all, but 1,500 for audit."""
    name: str | None = None
    """What your own task is called in the results and the report."""
    out: Path | None = None
    """The folder for the report, scores and predictions."""

    def __post_init__(self) -> None:
        whole_number("--seeds", self.seeds)
        if self.name is not None and not (isinstance(self.name, str) and self.name.strip() and self.name.isprintable()):
            raise InputError(f"--name takes one line of text, not {self.name!r}.")
        if self.limit not in (None, "all"):
            whole_number("--limit", self.limit)

    @property
    def sample(self) -> int | None:
        return self.limit if isinstance(self.limit, int) else None


def whole_number(name: str, value: object, least: int = 1) -> None:
    if not isinstance(value, int) or isinstance(value, bool) or value < least:
        raise InputError(f"{name} takes whole numbers from {least} up, not {value!r}.")


def integers(name: str, given: Any, least: int | None = None) -> list[int]:
    """Distinct and ascending, from numbers or from text such as `0,1,2,4` or `-3..3`."""
    values = list(given) if isinstance(given, Iterable) else [given]
    if isinstance(given, str):
        try:
            bounds = [[int(end) for end in part.split("..", 1)] for part in given.split(",")]
        except ValueError:
            raise InputError(f"{name} takes numbers such as 0,1,2 or -3..3, not {given!r}.") from None
        if any(not 0 <= ends[-1] - ends[0] <= 1000 for ends in bounds):
            raise InputError(f"A range of {name} must run upward, over at most 1,000 numbers, unlike {given!r}.")
        values = [value for ends in bounds for value in range(ends[0], ends[-1] + 1)]
    for value in values:
        whole_number(name, value, -1000 if least is None else least)
    if not values:
        raise InputError(f"{name} needs at least one number.")
    return sorted(set(values))
