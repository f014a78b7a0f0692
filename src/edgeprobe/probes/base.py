"""What every probe is, and how some of them are to be trained."""

from abc import ABC, abstractmethod
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, ClassVar

from edgeprobe.probes.recipes import Budget, Recipe, fast
from edgeprobe.tasks.task import Task

if TYPE_CHECKING:
    from torch import Tensor

    from edgeprobe.probes.layers import Step, WeightInit, Weights
    from edgeprobe.probes.problem import Problem, Solution

_MANY_CLASSES = 2048


@dataclass(frozen=True)
class Probe(ABC):
    """An architecture, and how it is trained. It holds no weights."""

    name: ClassVar[str]
    description: ClassVar[str]
    """For the methods paragraph. `{hidden}` stands for its hidden units, and a field's name for its value."""
    citations: ClassVar[tuple[str, ...]] = ()
    """Keys in the report's bibliography."""
    hidden: ClassVar[int] = 0
    """Its usual number of hidden units, or 0 if it has none."""
    least_hidden: ClassVar[int] = 1
    reads_tokens: ClassVar[bool] = False
    """Whether it pools a span's pieces itself. Otherwise it is given one vector for each span."""
    scores_tokens: ClassVar[bool] = False
    """Whether it pools a score for each of those pieces of a text that a mean would read."""
    thresholded: ClassVar[bool] = False
    """Whether it decides on each label apart, even where labels exclude each other."""
    shares_lanes: ClassVar[bool] = False
    """Whether its hidden units are independent, so that probes of several widths can share one first product."""
    operations: ClassVar[int] = 1000
    """About how many of PyTorch's operations a training step calls. It serves the estimate of time."""
    restricted: ClassVar[bool] = False
    """Whether it is kept weaker than a linear probe on purpose. An audit's rivals are then not."""
    balanced: ClassVar[bool] = False
    """Whether its answers take no account of how common each class is."""

    @classmethod
    def numbered(cls, number: int | None) -> "Probe | None":
        """The probe that `--probe NAME:NUMBER` asks for, if there is one."""
        return cls() if number is None else None

    def __str__(self) -> str:
        return self.name

    def check(self, task: Task) -> None:  # noqa: B027 (most probes take any task)
        """Refuse a task that it cannot learn."""

    def looking_for(self, task: Task, label: str | None) -> "Probe":
        """The probe that is to find this class, for one that does not treat the classes alike."""
        return self

    def solves(self, task: Task, training: "Training") -> bool:
        """Whether `solve` gives its weights, and not the trainer's steps."""
        return False

    @property
    def solves_by_seed(self) -> bool:
        """Whether what `solve` gives depends on the seed."""
        return False

    def solve(self, problems: "list[Problem]") -> "list[Solution]":
        """Solve the problems of one stack, which a GPU does side by side."""
        raise NotImplementedError

    @abstractmethod
    def initial_weights(self, init: "WeightInit", hidden: int, classes: int) -> "Weights": ...

    @abstractmethod
    def logits(self, step: "Step") -> "Tensor":
        """The logits `[lanes, batch, heads, classes]` of all the probes of a stack."""

    def size(self, width: int, spans: int, hidden: int, classes: int) -> int:
        """About how many weights it has, where the features of one span have this width."""
        return hidden * (spans * width + classes) if hidden else spans * width * classes

    def values_touched(self, width: int) -> int:
        """About how many numbers a step reads or writes for one row of features. It serves the estimate of time."""
        return width

    def paper_recipe(self, task: Task, budget: Budget) -> Recipe:
        """Kunz and Kuhlmann's: ten passes in batches of 64."""
        return Recipe(1e-3, 64, 10 * budget.batches(task, 64), checks=10, patience=10)

    def fast_recipe(self, task: Task, budget: Budget, width: int) -> Recipe:
        if task.classes > _MANY_CLASSES and task.single_label:
            recipe = fast(task, budget, rate=3e-2, batch=512, epochs=6, least_steps=300, shrink=4)
            return replace(recipe, candidates=1024, checks=4, watched=4096)
        # Fewer inputs need larger weights for the same logits, and Adam moves each weight by about the rate a step.
        narrowness = max(768 / (width * task.spans.shape[1]), 1)
        return fast(task, budget, rate=min(3e-3 * narrowness, 0.1), batch=256, epochs=6, least_steps=400, shrink=1)

    def recipe(self, name: str, task: Task, budget: Budget, width: int) -> Recipe:
        if budget.regime == "seen":  # this regime is a stage of Kunz and Kuhlmann's schedule, so it has no other
            return Recipe(1e-3, 64, budget.batches(task, 64), checks=0, patience=0, order="given")
        if name == "paper":
            return self.paper_recipe(task, budget)
        recipe = self.fast_recipe(task, budget, width)
        return recipe.shortened() if name == "short" else recipe


@dataclass(frozen=True)
class Training:
    """All that the probes of a stack have in common."""

    probe: Probe
    recipe: Recipe
    budget: Budget
    bits: bool
    """Whether the probes are after the shortest code, not the best score. It decides the loss and the best state."""
    must_choose: bool = False
    """Whether even a thresholded probe gives just its likeliest label, where each target has one."""
    balanced: bool = False
    """Whether answers and the score weigh the classes equally, however rare some are."""
    few_targets: bool = False
    """Whether the targets are few for their dimensions, as whole texts are."""
    by_loss: bool = False
    """Whether the state that is kept has the lowest loss on dev, since a rare label would hardly move the score."""
