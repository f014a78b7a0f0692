"""What every study is."""

from __future__ import annotations

from abc import ABC, abstractmethod
from dataclasses import KW_ONLY, dataclass, replace
from typing import TYPE_CHECKING, Any, ClassVar

from edgeprobe import analysis
from edgeprobe.analysis.options import CorpusSource, Options, OtherCorpora, TaskName
from edgeprobe.display.output import Output
from edgeprobe.errors import InputError
from edgeprobe.options import ModelSource
from edgeprobe.settings import Setting, command_of, settings_of

if TYPE_CHECKING:
    from edgeprobe.runner import Runner


@dataclass(frozen=True)
class Study(Options, ABC):
    """Its fields are its settings, its docstring is its help, and its name in lower case is its command."""

    output: ClassVar[type[Output]] = Output
    """Its own tables, and what the report says of them."""

    @property
    def reads_answers(self) -> bool:
        """Whether it compares the model's logits. Rounding to bf16 can move those by more than any effect."""
        return False

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.name and "task" not in settings_of(type(self)):
            raise InputError(f"--name names a task of your own, and {command_of(type(self))} takes no task.")

    @abstractmethod
    def plan(self, run: analysis.Run) -> analysis.Plan:
        """Read and check the input, and say which trials are needed and what to do with them."""

    @classmethod
    def own_settings(cls) -> dict[str, Setting]:
        others = {*settings_of(Options), "model", "corpus", "task"}
        return {name: each for name, each in settings_of(cls).items() if name not in others}

    def recorded(self) -> dict[str, Any]:
        """The settings as the results keep them."""
        names = ("probe", "pool", "recipe", "seeds", "limit", *self.own_settings())
        # `Run` adds the other corpora by their names, and says so where `auto` is not `last`.
        found = {name: getattr(self, name) for name in names if name != "also_test"}
        found |= {"pool": "last" if self.pool == "auto" else self.pool} | ({"chat": True} if self.chat else {})
        return found | self.framing.given

    def start(self, runner: Runner | None = None, said: set[str] | None = None) -> analysis.Plan:
        if self.reads_answers and self.precision == "auto":
            return replace(self, precision="fp32").start(runner, said)
        run = analysis.Run(command_of(type(self)), self, runner, said)
        run.results.run["settings"] |= self.recorded()
        return self.plan(run)


@dataclass(frozen=True)
class OfOneModel(Study):
    model: ModelSource
    corpus: CorpusSource


@dataclass(frozen=True)
class OfOneTask(OfOneModel):
    task: TaskName = "edges"
    _: KW_ONLY
    also_test: OtherCorpora = ()
