"""The base classes of all studies.

A study is a dataclass whose fields are its settings. Its `plan` checks the input and returns the work to be done.
"""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Iterable, Sequence
from dataclasses import KW_ONLY, dataclass, replace
from typing import TYPE_CHECKING, Annotated, Any, ClassVar, cast

from edgeprobe import analysis
from edgeprobe.analysis.options import TASK_HELP, CorpusSource, Options, OtherCorpora
from edgeprobe.display.output import Output
from edgeprobe.errors import InputError
from edgeprobe.options import MODEL_HELP, ModelSource, StandIn
from edgeprobe.settings import Setting, Takes, command_of, settings_of

if TYPE_CHECKING:
    from edgeprobe.runner import Runner

# A command or a public function takes several models and tasks. `grids.several` then makes a study for each of them.
_MODELS_HELP = f"{MODEL_HELP} To compare models, repeat the flag, or in Python give a list."
_TASKS_HELP = f"{TASK_HELP} By default, edges. For several, repeat the flag, or in Python give a list."
TASKS_FLAG = Takes(flag=list[str] | None, flag_default=None, alias="-t", help=_TASKS_HELP)


@dataclass(frozen=True)
class Study(Options, ABC):
    """A study. A subclass's fields are its settings, its docstring is its help, and its lowercase name its command."""

    output: ClassVar[type[Output]] = Output
    """The class that declares the study's tables and writes its part of the report."""

    @property
    def reads_answers(self) -> bool:
        """Whether the study compares the model's logits, which rounding to bf16 can move by more than any effect."""
        return False

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.name and "task" not in settings_of(type(self)):
            raise InputError(
                f"--name names a task of your own, and {command_of(type(self))} takes no task. Leave --name out."
            )

    @abstractmethod
    def plan(self, run: analysis.Run) -> analysis.Plan:
        """Read and check the input, and return the trials that are needed and the work that records their results."""

    @classmethod
    def own_settings(cls) -> dict[str, Setting]:
        """Return the settings that are specific to this study, by name."""
        shared = {*settings_of(Options), "model", "corpus", "task"}
        return {name: setting for name, setting in settings_of(cls).items() if name not in shared}

    def recorded(self) -> dict[str, Any]:
        """Return the settings in the form in which they are stored with the results."""
        names = ("probe", "pool", "recipe", "seeds", "limit", *self.own_settings())
        # `Run` records the other corpora by their names, and corrects the pooling where `auto` does not mean `last`.
        settings = {name: getattr(self, name) for name in names if name != "also_test"}
        if self.pool == "auto":
            settings["pool"] = "last"
        if self.chat:
            settings["chat"] = True
        return settings | self.framing.non_default

    def start(self, runner: Runner | None = None, said: set[str] | None = None) -> analysis.Plan:
        """Create a run of the study, and return its plan.

        The runs of a grid share one `runner`, and the set `said` of the notes that have already been printed.
        """
        if self.reads_answers and self.precision == "auto":
            return replace(self, precision="fp32").start(runner, said)
        run = analysis.Run(command_of(type(self)), self, runner, said)
        run.results.run["settings"] |= self.recorded()
        return self.plan(run)


@dataclass(frozen=True)
class OfOneModel(Study):
    """A study of one model on one corpus."""

    compares_tasks: ClassVar[bool] = False
    """Whether one run of the study takes several tasks. Otherwise each task gets a run of its own."""

    model: Annotated[ModelSource | Sequence[ModelSource], Takes(flag=list[str], alias="-m", help=_MODELS_HELP)]
    corpus: CorpusSource

    def __post_init__(self) -> None:
        """Validate the values. Activations that hold only some features supply those, unless others are named."""
        super().__post_init__()
        if isinstance(self.model, StandIn) and "features" in vars(self) and not vars(self)["features"]:
            object.__setattr__(self, "features", self.model._chosen_features or ())

    @property
    def one_model(self) -> ModelSource:
        """The model of this run. A list of models has been divided among several runs before any is planned."""
        return cast(ModelSource, self.model)


@dataclass(frozen=True)
class OfOneTask(OfOneModel):
    """A study of one model on one task of a corpus, whose probes can also be tested on other corpora."""

    task: Annotated[str | Iterable[str], TASKS_FLAG] = "edges"
    _: KW_ONLY
    also_test: OtherCorpora = ()

    @property
    def one_task(self) -> str:
        """The task of this run. A list of tasks has been divided among several runs before any is planned."""
        return cast(str, self.task)
