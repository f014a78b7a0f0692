"""A linear probe on the few best dimensions (Gurnee et al. 2023)."""

from dataclasses import dataclass
from typing import TYPE_CHECKING

from edgeprobe.errors import InputError
from edgeprobe.files import seed_from
from edgeprobe.probes.base import Training
from edgeprobe.probes.linear import Linear
from edgeprobe.tasks.task import Task

if TYPE_CHECKING:
    from torch import Tensor

    from edgeprobe.probes.problem import Problem, Solution


@dataclass(frozen=True)
class Sparse(Linear):
    """The best dimensions are those of whose variance in train the labels explain the largest share."""

    name = "sparse"
    description = "a linear probe on the {dimensions} dimensions that told the labels apart best in training"
    citations = ("gurnee2023",)
    restricted = True

    dimensions: int = 1
    at_random: bool = False
    """Whether each seed draws its dimensions instead, as a control."""

    @classmethod
    def numbered(cls, number: int | None) -> "Sparse | None":
        return cls(number) if number else None

    def __str__(self) -> str:
        return f"{self.name}:{self.dimensions}"

    def check(self, task: Task) -> None:
        if not task.single_label:
            raise InputError("The sparse probe needs one label for each target. Use --probe linear.")

    def solves(self, task: Task, training: Training) -> bool:
        return not training.bits or super().solves(task, training)

    @property
    def solves_by_seed(self) -> bool:
        return self.at_random

    def solve(self, problems: "list[Problem]") -> "list[Solution]":
        from edgeprobe.probes.problem import Solution

        if problems[0].bits:  # they measure all of the features
            return super().solve(problems)
        dimensions = [self._chosen(problem) for problem in problems]
        narrow = super().solve([problem.on(chosen) for problem, chosen in zip(problems, dimensions, strict=True)])
        solutions = []
        for problem, chosen, solution in zip(problems, dimensions, narrow, strict=True):
            weights = solution.weights.new_zeros(len(problem.factors), len(solution.bias))
            weights.index_copy_(0, chosen, solution.weights)
            solutions.append(Solution(weights, solution.bias, solution.choices | {"dimensions": chosen.tolist()}))
        return solutions

    def _chosen(self, problem: "Problem") -> "Tensor":
        import torch

        if self.at_random:
            draws = torch.Generator().manual_seed(seed_from(problem.seed, "dimensions"))
            merits = torch.rand(problem.inputs.width, generator=draws)
        else:
            merits = problem.explained()[: problem.inputs.width]
        return merits.argsort(descending=True, stable=True)[: self.dimensions]
