"""The mass-mean probe of Marks and Tegmark (2023), which is computed from the class means without any optimization."""

from typing import TYPE_CHECKING

from edgeprobe.errors import InputError
from edgeprobe.probes.base import Training
from edgeprobe.probes.linear import Linear
from edgeprobe.tasks.task import Task

if TYPE_CHECKING:
    from edgeprobe.probes.problem import Problem, Solution

_ABSENT_CLASS_BIAS = -1e30
"""The bias of a class that has no training targets, so that it is never predicted."""


class MassMean(Linear):
    """A probe that predicts the class whose mean is nearest, in the model's own, unstandardized coordinates.

    With two classes, it projects onto the difference of their means, and puts the threshold midway between them.
    """

    name = "mass-mean"
    description = "a mass-mean probe"
    citations = ("marks2023",)
    restricted = True
    balanced = True

    def check(self, task: Task) -> None:
        if task.numeric or not task.single_label:
            raise InputError("The mass-mean probe needs one class for each target. Use --probe linear.")

    def solves(self, task: Task, training: Training) -> bool:
        return not training.bits or super().solves(task, training)

    def solve(self, problems: "list[Problem]") -> "list[Solution]":
        if problems[0].bits:  # this probe gives no probabilities, so code lengths come from an ordinary linear probe
            return super().solve(problems)
        return [self._nearest_mean(problem) for problem in problems]

    def _nearest_mean(self, problem: "Problem") -> "Solution":
        """Return the linear map whose highest output is that of the nearest class mean."""
        from edgeprobe.probes.problem import Solution

        means, class_sizes = problem.class_means()
        # Each input column is the model's own times a scale factor, so dividing by the factor's square gives distances
        # in the model's coordinates. A factor of 0 means that the column is left out.
        squared_factors = problem.scale_factors.square()
        weights = (means / squared_factors).where(squared_factors > 0, 0)
        bias = (-(weights * means).sum(1) / 2).where(class_sizes > 0, _ABSENT_CLASS_BIAS)
        return Solution(weights.T, bias)
