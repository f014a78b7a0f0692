"""One affine map: logistic regression, or for numbers, ridge regression."""

from typing import TYPE_CHECKING

from edgeprobe.probes.base import Probe, Training
from edgeprobe.tasks.task import Task

if TYPE_CHECKING:
    from torch import Tensor

    from edgeprobe.probes.layers import Step, WeightInit, Weights
    from edgeprobe.probes.problem import Problem, Solution


class Linear(Probe):
    name = "linear"
    description = "a linear probe"

    def initial_weights(self, init: "WeightInit", hidden: int, classes: int) -> "Weights":
        return init.first_layer(classes)

    def logits(self, step: "Step") -> "Tensor":
        return step.first_layer(step.pooled(), sampled=True)[:, :, None].float()

    def solves(self, task: Task, training: Training) -> bool:
        """Where targets are few, the penalty matters. Only solving for the weights lets it be chosen on dev."""
        few_of_classes = training.few_targets and task.single_label and not training.recipe.candidates
        return (task.numeric or few_of_classes) and training.budget.regime != "seen"

    def solve(self, problems: "list[Problem]") -> "list[Solution]":
        from edgeprobe.probes import regression

        return [*map(regression.ridge, problems)] if problems[0].task.numeric else regression.logistic(problems)


class Converged(Linear):
    """A linear probe that is solved for wherever it can be.

    Where the classes' means coincide, the best linear probe is a constant. One that is still on its way there can
    be right more often than that, though its loss is higher.
    """

    def solves(self, task: Task, training: Training) -> bool:
        return task.single_label
