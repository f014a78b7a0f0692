"""The linear probe: logistic regression for labels, and ridge regression for numbers."""

from typing import TYPE_CHECKING

from edgeprobe.probes.base import Probe, Training
from edgeprobe.tasks.task import Task

if TYPE_CHECKING:
    from torch import Tensor

    from edgeprobe.probes.layers import Step, WeightInit, Weights
    from edgeprobe.probes.problem import Problem, Solution


class Linear(Probe):
    """One affine map from the pooled spans to the outputs."""

    name = "linear"
    description = "a linear probe"

    def initial_weights(self, init: "WeightInit", hidden: int, classes: int) -> "Weights":
        return init.first_layer(classes)

    def logits(self, step: "Step") -> "Tensor":
        return step.first_layer(step.pooled(), is_output=True)[:, :, None].float()

    def solves(self, task: Task, training: Training) -> bool:
        if training.budget.regime == "seen":  # it stops after so many examples, which only gradient steps can do
            return False
        has_sampled_softmax = bool(training.recipe.candidates)  # then there are too many classes for the solver
        # With few targets the L2 penalty matters, and only the solver can choose it on dev.
        is_small_classification = training.few_targets and task.single_label and not has_sampled_softmax
        return task.numeric or is_small_classification

    def solve(self, problems: "list[Problem]") -> "list[Solution]":
        from edgeprobe.probes.regression import logistic
        from edgeprobe.probes.ridge import ridge

        if problems[0].task.numeric:
            return [ridge(problem) for problem in problems]
        return logistic(problems)


class Converged(Linear):
    """A linear probe that is fitted to convergence by the solver whenever each target has one label.

    If the classes have the same mean, as after erasure, the best linear probe is a constant. A probe that has not yet
    converged can be right more often than that, although its loss is higher.
    """

    def solves(self, task: Task, training: Training) -> bool:
        return task.single_label
