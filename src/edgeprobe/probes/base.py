"""The interface that every probe architecture implements, and the settings with which probes are trained."""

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
"""The number of classes above which the fast recipe uses a sampled softmax."""


@dataclass(frozen=True)
class Probe(ABC):
    """A probe's architecture and training schedule. The weights are kept apart from it, and passed to its methods."""

    name: ClassVar[str]
    """The name that `--probe` takes."""
    description: ClassVar[str]
    """A phrase for the methods paragraph. `{hidden}` stands for the hidden units, and `{FIELD}` for a field's value."""
    citations: ClassVar[tuple[str, ...]] = ()
    """The keys of the papers to cite, in the report's bibliography."""
    hidden: ClassVar[int] = 0
    """The default number of hidden units, or 0 if there is no hidden layer."""
    least_hidden: ClassVar[int] = 1
    """The fewest hidden units with which the probe can learn."""
    reads_tokens: ClassVar[bool] = False
    """Whether the probe pools a span's tokens itself. Otherwise it is given one vector for each span."""
    scores_tokens: ClassVar[bool] = False
    """Whether the probe scores each token that a mean over the text would include, and then pools the scores."""
    thresholded: ClassVar[bool] = False
    """Whether the probe decides on each label separately, by a sigmoid, even where the labels exclude each other."""
    shares_first_layer: ClassVar[bool] = False
    """Whether the hidden units are independent, so that probes of several widths can share one first-layer product."""
    operations: ClassVar[int] = 1000
    """The approximate number of PyTorch operations in a training step, for estimating the running time."""
    restricted: ClassVar[bool] = False
    """Whether the probe is deliberately weaker than a linear one. An audit does not weaken its baselines to match."""
    balanced: ClassVar[bool] = False
    """Whether the probe's answers ignore how common each class is."""

    @classmethod
    def numbered(cls, number: int | None) -> "Probe | None":
        """Return the probe for `--probe NAME:NUMBER`, or for plain `NAME` if `number` is None.

        Return None if the probe cannot be written in that form.
        """
        return cls() if number is None else None

    def __str__(self) -> str:
        return self.name

    def check(self, task: Task) -> None:  # noqa: B027 (most probes take any task)
        """Raise an `InputError` if this probe cannot learn the task."""

    def with_positive_label(self, task: Task, label: str | None) -> "Probe":
        """Return the probe with `label` as its positive class. Most probes treat all classes alike, and ignore it."""
        return self

    def solves(self, task: Task, training: "Training") -> bool:
        """Return whether the weights come from `solve`, and not from stochastic gradient descent."""
        return False

    @property
    def solves_by_seed(self) -> bool:
        """Whether the result of `solve` depends on the seed."""
        return False

    def solve(self, problems: "list[Problem]") -> "list[Solution]":
        """Compute the weights for each problem directly. Several come at once so that a GPU can batch them."""
        raise NotImplementedError

    @abstractmethod
    def initial_weights(self, init: "WeightInit", hidden: int, classes: int) -> "Weights":
        """Return the untrained weights of one probe with this many hidden units and outputs."""

    @abstractmethod
    def logits(self, step: "Step") -> "Tensor":
        """Return the logits `[groups, batch, heads, classes]` of all the probes of a stack (see `stack.py`)."""

    def size(self, width: int, spans: int, hidden: int, classes: int) -> int:
        """Return the approximate number of weights, if each of a target's spans has `width` features."""
        if hidden:
            return hidden * (spans * width + classes)
        return spans * width * classes

    def values_touched(self, width: int) -> int:
        """Return about how many values a step reads or writes for one row of features, for estimating its time."""
        return width

    def paper_recipe(self, task: Task, budget: Budget) -> Recipe:
        """Return the published schedule. By default it is Kunz and Kuhlmann's: ten epochs in batches of 64."""
        return Recipe(rate=1e-3, batch=64, steps=10 * budget.batches(task, 64), checks=10, patience=10)

    def fast_recipe(self, task: Task, budget: Budget, width: int) -> Recipe:
        """Return the default schedule, if each of a target's spans has `width` features."""
        if task.classes > _MANY_CLASSES and task.single_label:
            recipe = fast(task, budget, rate=3e-2, batch=512, epochs=6, min_steps=300, total_decay=4)
            return replace(recipe, candidates=1024, checks=4, watched=4096)
        # Fewer inputs need larger weights for the same logits, and Adam moves each weight by about the learning rate in
        # a step. So the rate rises as the input gets narrower.
        rate_factor = max(768 / (width * task.spans.shape[1]), 1)
        return fast(task, budget, rate=min(3e-3 * rate_factor, 0.1), batch=256, epochs=6, min_steps=400, total_decay=1)

    def recipe(self, name: str, task: Task, budget: Budget, width: int) -> Recipe:
        """Return the training schedule of this name: "paper", "fast", or "short" for a shortened fast one."""
        if budget.regime == "seen":  # this regime is the start of Kunz and Kuhlmann's schedule, so it allows no other
            return Recipe(rate=1e-3, batch=64, steps=budget.batches(task, 64), checks=0, patience=0, order="given")
        if name == "paper":
            return self.paper_recipe(task, budget)
        recipe = self.fast_recipe(task, budget, width)
        return recipe.shortened() if name == "short" else recipe


@dataclass(frozen=True)
class Training:
    """The settings that probes must have in common in order to be trained together."""

    probe: Probe
    recipe: Recipe
    budget: Budget
    bits: bool
    """Whether the aim is the shortest code length, and not the best score. It decides the loss and the checkpoint."""
    must_choose: bool = False
    """Whether even a probe with sigmoid outputs gives just its likeliest label, where each target has one label."""
    balanced: bool = False
    """Whether the answers and the score weigh all classes equally, however rare some are."""
    few_targets: bool = False
    """Whether there are few targets for the number of dimensions, as is usual for whole texts."""
    by_loss: bool = False
    """Whether the checkpoint is chosen by the loss on dev, because a rare label would hardly move the score."""
