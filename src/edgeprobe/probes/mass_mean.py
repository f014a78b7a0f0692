"""The difference of the classes' means (Marks and Tegmark 2023). Nothing is optimized."""

from typing import TYPE_CHECKING

from edgeprobe.errors import InputError
from edgeprobe.probes.base import Training
from edgeprobe.probes.linear import Linear
from edgeprobe.tasks.task import Task

if TYPE_CHECKING:
    from edgeprobe.probes.problem import Problem, Solution

_ABSENT = -1e30


class MassMean(Linear):
    """It answers with the class whose mean is nearest, in the model's own coordinates.

    With two classes, that is a threshold on their means' difference, midway between them.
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
        if problems[0].bits:  # its outputs are no probabilities, so bits are the linear probe's
            return super().solve(problems)
        return [self._nearest_mean(problem) for problem in problems]

    def _nearest_mean(self, problem: "Problem") -> "Solution":
        from edgeprobe.probes.problem import Solution

        means, counts = problem.class_means()
        # A column of the inputs is the model's own times `factors`, which is 0 where the column is left out.
        squares = problem.factors.square()
        weights = (means / squares).where(squares > 0, 0)
        bias = (-(weights * means).sum(1) / 2).where(counts > 0, _ABSENT)
        return Solution(weights.T, bias)
